//! Timing contenders fairly.

use std::hint::black_box;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

const ROUNDS: usize = 15;
const TOLERANCE: f32 = 1e-4;
/// Long enough for one engine's threads to stop spinning before the next one's start.
const PAUSE: Duration = Duration::from_millis(30);

/// One way to do a workload.
pub(crate) struct Contender {
    name: &'static str,
    /// Does the work, and frees the result.
    timed: Box<dyn Fn() -> Result<()>>,
    output: Vec<f32>,
}

/// Milliseconds for one run.
pub(crate) struct Timing {
    pub(crate) contender: &'static str,
    pub(crate) median: f64,
    pub(crate) quartiles: [f64; 2],
}

impl Contender {
    /// Runs `work` once, to warm it up and to `read` its output.
    pub(crate) fn new<T>(
        name: &'static str,
        work: impl Fn() -> Result<T> + 'static,
        read: impl FnOnce(T) -> Result<Vec<f32>>,
    ) -> Result<Self> {
        let output = read(work()?)?;
        Ok(Self {
            name,
            timed: Box::new(move || work().map(|result| drop(black_box(result)))),
            output,
        })
    }
}

/// Checks that the contenders agree, then runs them in turn, so that a busy moment on the machine
/// costs them all alike.
pub(crate) fn race(contenders: Vec<Contender>) -> Result<Vec<Timing>> {
    for pair in contenders.windows(2) {
        let (a, b) = (&pair[0].output, &pair[1].output);
        let agree = a.len() == b.len() && a.iter().zip(b).all(|(a, b)| (a - b).abs() <= TOLERANCE);
        ensure!(agree, "{} and {} give different results", pair[0].name, pair[1].name);
    }
    let mut samples = vec![Vec::new(); contenders.len()];
    for _ in 0..ROUNDS {
        for (contender, samples) in contenders.iter().zip(&mut samples) {
            std::thread::sleep(PAUSE);
            let start = Instant::now();
            (contender.timed)()?;
            samples.push(start.elapsed().as_secs_f64() * 1e3);
        }
    }
    let summarize = |(contender, mut samples): (&Contender, Vec<f64>)| {
        samples.sort_by(f64::total_cmp);
        let quartile = |number: usize| samples[ROUNDS * number / 4];
        Timing {
            contender: contender.name,
            median: quartile(2),
            quartiles: [quartile(1), quartile(3)],
        }
    };
    Ok(contenders.iter().zip(samples).map(summarize).collect())
}
