//! Timing contenders fairly.

use std::hint::black_box;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

/// The least time that one sample covers. A quicker workload is repeated to fill it.
const SAMPLE: f64 = 0.03;
/// A run that takes longer than this needs no warm-up.
const LONG: f64 = 0.75;
/// Long enough for one engine's threads to stop spinning before the next one's start.
const PAUSE: Duration = Duration::from_millis(40);

/// Our contenders.
pub(crate) const BACKENDS: [&str; 3] = ["sconce/ndarray", "sconce/candle", "sconce/tch"];

/// One way to do a workload.
pub(crate) struct Contender {
    pub(crate) name: &'static str,
    /// Does the work some times to warm up, and some more, and gives the seconds that those took.
    pub(crate) timed: Box<dyn FnMut(u32, u32) -> Result<f64>>,
    /// What the work gives, unless it is only a yardstick.
    pub(crate) output: Option<Vec<f32>>,
    /// How far that may be from the first contender's, as a share of the largest value, or of 1.
    pub(crate) tolerance: f32,
    /// The most tensor memory that one run takes, above the level at its start, if that is known.
    pub(crate) peak_bytes: Option<usize>,
}

impl Contender {
    /// Runs `work` once, to `read` its output.
    pub(crate) fn new<T>(
        name: &'static str,
        mut work: impl FnMut() -> Result<T> + 'static,
        read: impl FnOnce(T) -> Result<Vec<f32>>,
    ) -> Result<Self> {
        let output = Some(read(work()?)?);
        Ok(Self { output, ..Self::yardstick(name, work) })
    }

    pub(crate) fn yardstick<T>(
        name: &'static str,
        mut work: impl FnMut() -> Result<T> + 'static,
    ) -> Self {
        let timed = move |warm_ups, times| {
            let mut run = |times| (0..times).try_for_each(|_| work().map(|it| drop(black_box(it))));
            run(warm_ups)?;
            let start = Instant::now();
            run(times)?;
            Ok(start.elapsed().as_secs_f64())
        };
        Self::timed_by(name, timed)
    }

    pub(crate) fn timed_by(
        name: &'static str,
        timed: impl FnMut(u32, u32) -> Result<f64> + 'static,
    ) -> Self {
        Self { name, timed: Box::new(timed), output: None, tolerance: 1e-4, peak_bytes: None }
    }

    /// How many runs warm it up, and how many fill a sample.
    fn repeats(&mut self) -> Result<[u32; 2]> {
        if (self.timed)(0, 1)? > LONG {
            return Ok([0, 1]);
        }
        let mut times = 1;
        while (self.timed)(1, times)? < SAMPLE {
            times *= 2;
        }
        Ok([times.div_ceil(4), times])
    }
}

/// The timings of one workload.
pub(crate) struct Race {
    pub(crate) workload: &'static str,
    pub(crate) timings: Vec<Timing>,
}

/// Seconds for one run.
pub(crate) struct Timing {
    pub(crate) contender: &'static str,
    pub(crate) median: f64,
    pub(crate) quartiles: [f64; 2],
    pub(crate) peak_bytes: Option<usize>,
}

impl Timing {
    pub(crate) fn is_ours(&self) -> bool {
        BACKENDS.contains(&self.contender)
    }
}

impl Race {
    /// Checks that the contenders agree, then runs them in turn, so that a busy moment on the
    /// machine costs them all alike.
    pub(crate) fn run(
        workload: &'static str,
        mut contenders: Vec<Contender>,
        rounds: usize,
    ) -> Result<Self> {
        check_outputs(&contenders)?;
        let repeats = contenders.iter_mut().map(Contender::repeats).collect::<Result<Vec<_>>>()?;
        let mut samples = vec![Vec::new(); contenders.len()];
        for _ in 0..rounds {
            for ((contender, &[warm_ups, times]), samples) in
                contenders.iter_mut().zip(&repeats).zip(&mut samples)
            {
                std::thread::sleep(PAUSE);
                // The warm-up wakes its threads and takes the caches back.
                samples.push((contender.timed)(warm_ups, times)? / f64::from(times));
            }
        }
        let summarize = |(contender, mut samples): (&Contender, Vec<f64>)| {
            samples.sort_by(f64::total_cmp);
            let [low, median, high] = [1, 2, 3].map(|quarter| samples[rounds * quarter / 4]);
            Timing {
                contender: contender.name,
                median,
                quartiles: [low, high],
                peak_bytes: contender.peak_bytes,
            }
        };
        Ok(Self { workload, timings: contenders.iter().zip(samples).map(summarize).collect() })
    }

    /// The time of the contender `name` over the quickest peer's.
    pub(crate) fn ratio(&self, name: &str) -> Option<f64> {
        Some(self.timings.iter().find(|it| it.contender == name)?.median / self.best_peer()?.median)
    }

    /// The quickest contender that is another library.
    pub(crate) fn best_peer(&self) -> Option<&Timing> {
        let peers = self.timings.iter().filter(|it| !it.is_ours() && it.contender != "limit");
        peers.min_by(|a, b| a.median.total_cmp(&b.median))
    }
}

fn check_outputs(contenders: &[Contender]) -> Result<()> {
    let mut outputs = contenders.iter().filter_map(|it| Some((it, it.output.as_ref()?)));
    let Some((first, expected)) = outputs.next() else { return Ok(()) };
    let scale = expected.iter().fold(1.0, |largest: f32, it| largest.max(it.abs()));
    for (contender, output) in outputs {
        let (first, name, allowed) = (first.name, contender.name, contender.tolerance * scale);
        let is_close = output.iter().zip(expected).all(|(a, b)| (a - b).abs() <= allowed);
        ensure!(
            is_close && output.len() == expected.len(),
            "{first} and {name} give different results"
        );
    }
    Ok(())
}
