//! Showing how far long work has come, on standard error.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

/// How often a log gets a line, in place of the bar.
const LOG_EVERY: Duration = Duration::from_secs(10);

/// What is told how many `units` are done, and of how many. Each run from 0 gets a bar of its own.
pub(crate) fn reporter(
    doing: &'static str,
    units: &'static str,
) -> impl Fn(usize, usize) + Send + Sync {
    let state = Mutex::new((ProgressBar::hidden(), Instant::now()));
    move |done, total| {
        let (bar, logged) = &mut *state.lock().unwrap_or_else(PoisonError::into_inner);
        if done == 0 {
            let style = ProgressStyle::with_template(&format!(
                "{doing} {{wide_bar}} {{pos}}/{{len}} {units} {{eta}}"
            ));
            *bar = ProgressBar::new(total as u64)
                .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
        }
        bar.set_position(done as u64);
        if done == total {
            bar.finish_and_clear();
        } else if bar.is_hidden() && (done == 0 || logged.elapsed() >= LOG_EVERY) {
            eprintln!("{doing}: {done} of {total} {units}");
            *logged = Instant::now();
        }
    }
}
