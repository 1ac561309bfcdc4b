//! The checks, by name.

mod accuracy;
mod aliasing;
mod bad_arguments;
pub(crate) mod cases;
mod gradients;
mod matrix;
mod programs;
mod reuse;
mod thread_counts;
mod threads;

use std::cell::{Cell, RefCell};
use std::path::Path;

use proptest::strategy::Strategy;
use proptest::test_runner::{Config, RngSeed, TestCaseError, TestError, TestRunner};
use sconce_core::DType;

use self::gradients::Derivative;
use crate::case::Program;
use crate::generate::{Builder, Rng};
use crate::pool::Pool;
use crate::records::Family;
use crate::verify::{Counts, Oracle, explain, verify};
use crate::{Failure, Outcome, Suite, quantized};

pub(crate) const HAS_THREADS: bool = !cfg!(target_family = "wasm");

/// Whether a tensor can have 2³¹ elements or more.
const HAS_LONG_AXES: bool = usize::BITS >= 64;

pub(crate) fn run(check: &str, run: &Run<'_>) {
    let built_in = |text| cases::run(text, Path::new(""), run);
    match check {
        "regression_cases" => built_in(include_str!("../../cases/regressions.jsonl")),
        "op_cases" => built_in(include_str!("../../cases/ops.jsonl")),
        "accuracy_cases" => built_in(include_str!("../../cases/accuracy.jsonl")),
        "program_cases" => built_in(include_str!("../../cases/programs.jsonl")),
        "semantics_cases" => built_in(include_str!("../../cases/semantics.jsonl")),
        "gradient_cases" => built_in(include_str!("../../cases/gradients.jsonl")),
        "kink_cases" => built_in(include_str!("../../cases/kinks.jsonl")),
        "second_derivative_cases" => built_in(include_str!("../../cases/second_derivatives.jsonl")),
        "function_cases" => built_in(include_str!("../../cases/functions.jsonl")),
        "extreme_cases" => built_in(include_str!("../../cases/extremes.jsonl")),
        "model_op_cases" => built_in(include_str!("../../cases/model_ops.jsonl")),
        "pytorch_cases" => built_in(include_str!("../../cases/pytorch.jsonl")),
        "linalg_cases" => built_in(include_str!("../../cases/linalg.jsonl")),
        "creation" => matrix::family(Family::Creation, run),
        "random" => matrix::family(Family::Random, run),
        "views" => matrix::family(Family::Views, run),
        "rearrangement" => matrix::family(Family::Rearrangement, run),
        "unary" => matrix::family(Family::Unary, run),
        "binary" => matrix::family(Family::Binary, run),
        "selection" => matrix::family(Family::Selection, run),
        "reductions" => matrix::family(Family::Reductions, run),
        "indexing" => matrix::family(Family::Indexing, run),
        "updates" => matrix::family(Family::Updates, run),
        "algebra" => matrix::family(Family::Algebra, run),
        "neural" => matrix::family(Family::Neural, run),
        "gradients" => gradients::check(Derivative::First, run),
        "second_derivatives" => gradients::check(Derivative::Second, run),
        "fused_kernels" => matrix::fused_kernels(run),
        "function_accuracy" => accuracy::functions(run),
        "distributions" => accuracy::distributions(run),
        "aliasing" => aliasing::chains(run),
        "no_ops" => aliasing::no_ops(run),
        "reuse" => reuse::check(run),
        "threads" | "thread_counts" if !HAS_THREADS => run.skip(),
        "threads" => threads::check(run),
        "thread_counts" => thread_counts::check(run),
        "mismatched_views" => {
            let dtypes = [DType::F32, DType::F64, DType::F16].into_iter();
            for dtype in dtypes.filter(|&dtype| !run.skips([dtype])) {
                run.subject().try_mismatches(dtype, &|name, result| run.record(name, result));
            }
        }
        "quantized_weights" if run.skips([DType::U8]) => {}
        "quantized_weights" => {
            run.subject().try_quantized(run.rng(check), &|name, result| run.record(name, result))
        }
        "quantized_kernels" => {
            quantized::in_kernels(run.rng(check), &|name, result| run.record(name, result))
        }
        "bad_arguments" => bad_arguments::check(run),
        "programs" => programs::check(run),
        _ => run.record(
            check,
            Err(format!("there is no such check: expected one of {:?}", crate::CHECKS)),
        ),
    }
}

/// One check in progress.
pub(crate) struct Run<'a> {
    suite: &'a Suite,
    progress: &'a dyn Fn(),
    outcome: RefCell<Outcome>,
}

impl<'a> Run<'a> {
    pub(crate) fn new(suite: &'a Suite, progress: &'a dyn Fn()) -> Self {
        Self { suite, progress, outcome: RefCell::default() }
    }

    pub(crate) fn finish(self) -> Outcome {
        self.outcome.into_inner()
    }

    /// An empty pool on the device under test.
    fn subject(&self) -> &dyn Pool {
        &*self.suite.subject
    }

    fn rng(&self, name: &str) -> Rng {
        Rng::named(self.suite.seed, name)
    }

    /// An empty program, whose random choices follow from the seed and `name`.
    fn builder(&self, name: &str) -> Builder {
        Builder::new(self.rng(name))
    }

    /// Whether the device lacks one of `dtypes`. If so, a case is counted as skipped.
    fn skips(&self, dtypes: impl IntoIterator<Item = DType>) -> bool {
        let lacks = dtypes.into_iter().any(|dtype| self.suite.missing_dtypes.contains(&dtype));
        self.outcome.borrow_mut().skipped += usize::from(lacks);
        lacks
    }

    fn skip(&self) {
        self.outcome.borrow_mut().skipped += 1;
    }

    fn record(&self, name: &str, result: Result<(), String>) {
        match result {
            Ok(()) => self.pass(Counts::default()),
            Err(message) => self.fail(name, message, None),
        }
    }

    /// Verifies a program, and says whether all is well.
    fn verify(&self, name: &str, program: Program, oracle: Oracle) -> bool {
        if self.skips(program.dtypes()) {
            return true;
        }
        let verified = verify(self.subject(), &program, oracle).map(|counts| self.pass(counts));
        let passed = verified.is_ok();
        if let Err(mismatch) = verified {
            let (message, case) = explain(self.subject(), program, oracle, mismatch);
            self.fail(name, message, case);
        }
        passed
    }

    /// Verifies `cases` programs, and stops at the first failure to shrink it.
    fn property<S: Strategy>(
        &self,
        name: &str,
        cases: u32,
        strategy: S,
        build: impl Fn(S::Value) -> Program,
    ) {
        let seed = RngSeed::Fixed(self.rng(name).bits());
        let config = Config {
            cases,
            rng_seed: seed,
            failure_persistence: None,
            max_shrink_iters: 2000,
            ..Config::default()
        };
        let shrinking = Cell::new(false);
        let result = TestRunner::new(config).run(&strategy, |input| {
            let program = build(input);
            if self.skips(program.dtypes()) {
                return Ok(());
            }
            let verified = verify(self.subject(), &program, Oracle::Reference);
            let counts = verified
                .inspect_err(|_| shrinking.set(true))
                .map_err(|mismatch| TestCaseError::fail(mismatch.message))?;
            if !shrinking.get() {
                self.pass(counts);
            }
            Ok(())
        });
        match result {
            Ok(()) => {}
            Err(TestError::Abort(reason)) => self.fail(name, reason.to_string(), None),
            Err(TestError::Fail(reason, input)) => {
                if self.verify(name, build(input), Oracle::Reference) {
                    self.fail(name, format!("failed once, and then passed: {reason}"), None);
                }
            }
        }
    }

    fn pass(&self, counts: Counts) {
        let mut outcome = self.outcome.borrow_mut();
        outcome.passed += 1;
        outcome.steps += counts.steps;
        outcome.reuses += counts.reuses;
        (self.progress)();
    }

    fn fail(&self, name: &str, message: String, case: Option<String>) {
        self.outcome.borrow_mut().failures.push(Failure { name: name.to_owned(), message, case });
        (self.progress)();
    }
}
