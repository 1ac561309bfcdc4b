//! Each deliberate fault is caught by the suite, or made harmless by a gate.

use std::sync::atomic::Ordering;

use sconce_backend_tests::{CHECKS, Failure, Outcome, Suite, spy};
use sconce_core::{DType, Device};

use crate::faulty::{ALIASES, Fault, Faulty};

fn suite(fault: Fault) -> Suite {
    Suite::new(Device::<Faulty>::new(fault))
}

/// The check that passes with no fault fails with `fault`, and says `message`.
fn assert_caught(fault: Fault, check: &str, message: &str) -> Failure {
    let failures = suite(fault).run(check, &|| {}).failures;
    let found = failures.iter().find(|failure| failure.message.contains(message));
    found
        .unwrap_or_else(|| panic!("{check} did not say {message:?} of {fault}: {failures:#?}"))
        .clone()
}

#[test]
fn with_no_fault_the_checks_used_here_pass() {
    for check in ["programs", "no_ops", "reuse", "regression_cases", "op_cases"] {
        suite(Fault::None).assert(check);
    }
}

#[test]
fn writing_through_a_shared_view_is_caught() {
    for check in ["aliasing", "programs"] {
        assert_caught(Fault::WritesThroughSharedView, check, "which is still held");
    }
    assert_caught(Fault::WritesThroughSharedView, "threads", "gave other bits");
}

#[test]
fn returning_an_alias_is_harmless() {
    for (fault, returned) in
        [Fault::ReturnsItsInput, Fault::ReturnsAliasAtOffset].into_iter().zip(&ALIASES)
    {
        for check in ["programs", "no_ops", "regression_cases"] {
            suite(fault).assert(check);
        }
        assert!(returned.load(Ordering::Relaxed) > 20, "{fault} hardly happened");
    }
}

#[test]
fn ignoring_the_offset_is_caught() {
    assert_caught(Fault::IgnoresOffset, "programs", "the result");
}

#[test]
fn swapping_operands_when_reusing_the_right_one_is_caught() {
    assert_caught(Fault::SwapsOperandsWhenReusingRight, "binary", "sub: the result");
}

#[test]
fn declaring_reuse_and_copying_is_caught() {
    assert_caught(Fault::DeclaresReuseAndCopies, "reuse", "did not reuse");
}

#[test]
fn summing_f16_in_f16_is_caught() {
    assert_caught(
        Fault::SumsF16InF16,
        "regression_cases",
        "has 2048.0 at element 0, expected 4096.0",
    );
}

#[test]
fn reuse_that_changes_one_bit_is_caught() {
    assert_caught(Fault::ReusesWithOtherBits, "aliasing", "other bits when nothing is reused");
}

#[test]
fn a_result_of_the_wrong_length_is_an_error() {
    assert_caught(Fault::ReturnsTooFewElements, "op_cases", "the backend returned");
}

#[test]
fn a_panic_is_a_failure() {
    assert_caught(Fault::PanicsInMatmul, "regression_cases", "panicked: on purpose");
}

#[test]
fn bits_that_depend_on_the_number_of_threads_are_caught() {
    assert_caught(Fault::SumsByThread, "thread_counts", "other bits on 2 threads");
}

#[test]
fn declaring_checks_and_trusting_views_is_caught() {
    assert_caught(Fault::TrustsViews, "mismatched_views", "ran on views that do not fit");
}

#[test]
fn methods_that_do_not_reach_the_spy_are_listed() {
    let missed = spy::unforwarded(&Device::<Faulty>::default()).unwrap();
    assert!(["describe", "rows", "invoke"].iter().all(|name| missed.contains(name)), "{missed:?}");
}

#[test]
fn functions_that_a_backend_does_not_know_run_on_the_host() {
    for check in ["unary", "binary", "updates", "gradient_cases", "reuse", "programs"] {
        suite(Fault::KnowsNoFunctions).assert(check);
    }
}

#[test]
fn a_device_without_f64_passes_and_its_skips_are_counted() {
    let suite = suite(Fault::LacksF64).programs(300);
    assert_eq!(suite.missing_dtypes(), [DType::F64]);
    let checks = CHECKS.iter().filter(|&&check| check != "thread_counts");
    let outcomes: Vec<_> = checks.map(|check| (check, suite.run(check, &|| {}))).collect();
    let failures = outcomes.iter().flat_map(|(_, outcome)| outcome.failures.iter().take(10));
    let failures: Vec<_> = failures.map(ToString::to_string).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
    for (check, Outcome { passed, skipped, .. }) in outcomes {
        match *check {
            "gradients" | "second_derivatives" => assert!(skipped == 0 && passed > 5000),
            "unary" | "programs" | "function_cases" => assert!(skipped > 0 && passed > 0),
            _ => {}
        }
    }
    for check in ["gradients", "second_derivatives"] {
        assert_caught(Fault::LacksF64AndCosIsOff, check, ".sin()");
    }
}

#[test]
fn a_failure_shrinks_to_a_short_case_that_fails_only_with_the_fault() {
    let fault = Fault::WritesThroughSharedView;
    let Failure { message, case, .. } = assert_caught(fault, "programs", "Tensor::from_vec");
    assert!(message.lines().count() <= 7, "{message}");
    let case = case.unwrap();
    assert_eq!(suite(fault).run_cases(&case, "", &|| {}).failures.len(), 1, "{case}");
    assert_eq!(suite(Fault::None).run_cases(&case, "", &|| {}).passed, 1, "{case}");
}
