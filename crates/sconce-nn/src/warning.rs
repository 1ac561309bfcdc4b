//! Telling the user of something that is probably a mistake, but no error.

use std::fmt;
use std::io::{self, Write};

/// Writes a line to the log under `target` if the program has a logger, and else to stderr.
pub(crate) fn warn(target: &str, line: fmt::Arguments<'_>) {
    match log::max_level() {
        log::LevelFilter::Off => _ = writeln!(io::stderr(), "sconce: warning: {line}"),
        _ => log::warn!(target: target, "{line}"),
    }
}
