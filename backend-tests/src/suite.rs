//! Running the checks on one device.

use std::fmt;
use std::io::{self, Write};
use std::path::Path;

use sconce_core::{Backend, DType, Device, ErrorKind, Tensor};

use crate::case::Fault;
use crate::checks::{self, Run};
use crate::pool::{self, Pool};
use crate::verify::guarded;

/// The suite, set up for one device.
pub struct Suite {
    pub(crate) subject: Box<dyn Pool>,
    pub(crate) missing_dtypes: Vec<DType>,
    pub(crate) seed: u64,
    pub(crate) programs: u32,
    pub(crate) reader: Option<Reader>,
}

pub(crate) type Reader = fn(&Path) -> io::Result<Vec<u8>>;

/// What one check found.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Outcome {
    /// How many cases passed.
    pub passed: usize,
    /// The cases that did not.
    pub failures: Vec<Failure>,
    /// How many cases were not run, for want of a [dtype](Suite::missing_dtypes), or on WebAssembly of threads, folders or 64-bit lengths.
    pub skipped: usize,
    /// How many steps of generated programs were checked.
    pub steps: usize,
    /// How many of those wrote over an operand.
    pub reuses: usize,
}

/// A case that failed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Failure {
    /// Which case it was.
    pub name: String,
    /// What was wrong. For a generated case, its shortest form follows as Rust.
    pub message: String,
    /// That shortest form as a line of a case file.
    pub case: Option<String>,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        /// A longer case is left to those who ask for the field.
        const LONGEST_SHOWN: usize = 8000;
        write!(f, "{}: {}", self.name, self.message.trim_end())?;
        match &self.case {
            Some(case) if case.len() <= LONGEST_SHOWN => write!(f, "\nAs a case file:\n{case}"),
            _ => Ok(()),
        }
    }
}

impl Suite {
    /// The suite for `device`, with the seed 0 and 2,000 random programs.
    pub fn new<B: Backend>(device: Device<B>) -> Self {
        // Masks, positions and losses need these three, so no device can do without them.
        let is_optional = |dtype: &DType| !matches!(dtype, DType::Bool | DType::I64 | DType::F32);
        let is_refused = |&dtype: &DType| {
            let made = guarded(|| Ok(Tensor::zeros([1], dtype, &device)?));
            matches!(made, Err(Fault::Op(error)) if error.kind() == ErrorKind::Unsupported)
        };
        let missing_dtypes =
            DType::ALL.iter().copied().filter(is_optional).filter(is_refused).collect();
        Self { subject: pool::empty(device), missing_dtypes, seed: 0, programs: 2000, reader: None }
    }

    /// The dtypes that the device answers with `Unsupported`. Cases that need one are skipped, and
    /// without `F64`, gradients are checked in `F32`.
    pub fn missing_dtypes(&self) -> &[DType] {
        &self.missing_dtypes
    }

    /// Sets the seed that all generated cases follow from.
    #[must_use]
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Sets how many random programs the check `programs` runs.
    #[must_use]
    pub fn programs(self, programs: u32) -> Self {
        Self { programs, ..self }
    }

    /// Has `reader` read the files of `load` steps, for a target that has no files of its own.
    #[doc(hidden)]
    #[must_use]
    pub fn reading_with(self, reader: Reader) -> Self {
        Self { reader: Some(reader), ..self }
    }

    /// Runs one of [`CHECKS`](crate::CHECKS), calling `progress` after each case. An unknown name
    /// is a failure.
    pub fn run(&self, check: &str, progress: &dyn Fn()) -> Outcome {
        let run = Run::new(self, progress);
        checks::run(check, &run);
        run.finish()
    }

    /// Runs the cases in the text of a case file, calling `progress` after each. The paths in it
    /// are relative to `folder`.
    pub fn run_cases(&self, text: &str, folder: impl AsRef<Path>, progress: &dyn Fn()) -> Outcome {
        let run = Run::new(self, progress);
        checks::cases::run(text, folder.as_ref(), &run);
        run.finish()
    }

    /// Runs one of [`CHECKS`](crate::CHECKS) as a test, and prints how many cases were skipped.
    ///
    /// # Panics
    ///
    /// If a case fails.
    #[track_caller]
    pub fn assert(&self, check: &str) {
        const MOST_SHOWN: usize = 10;
        let Outcome { passed, failures, skipped, .. } = self.run(check, &|| {});
        if skipped > 0 {
            // The test harness would swallow what `eprintln!` prints.
            let missing = &self.missing_dtypes;
            _ = writeln!(io::stderr(), "{check}: {skipped} cases skipped, for want of {missing:?}");
        }
        let shown: Vec<_> = failures.iter().take(MOST_SHOWN).map(Failure::to_string).collect();
        assert!(
            failures.is_empty(),
            "{} failed, {passed} passed\n\n{}",
            failures.len(),
            shown.join("\n\n")
        );
    }
}
