//! The conformance suite for Sconce backends. It names no engine.
//!
//! Add this crate as a dev-dependency, and write one line in a test file:
//!
//! ```
//! # use sconce_backend_tests::example::Plain as MyBackend;
//! sconce_backend_tests::conformance_tests!(MyBackend);
//! ```
//!
//! Each of [`CHECKS`] becomes a test. Results are compared with a reference that always copies,
//! computes one scalar at a time, and shares no layout or kernel code with Sconce. A failure is
//! printed as Rust to paste, and as a line for a case file.

mod bridge;
mod case;
mod checks;
mod compare;
pub mod example;
mod generate;
mod interpret;
mod mismatches;
mod pool;
mod quantized;
mod records;
mod reference;
pub mod spy;
mod suite;
mod value;
mod verify;

pub use bridge::Bridge;
pub use suite::{Failure, Outcome, Suite};

/// Defines a `#[test]` for each of [`CHECKS`], on a backend's default device or on a named one:
/// `conformance_tests!(MyBackend)` or `conformance_tests!(MyBackend, "mine:gpu:0")`.
#[macro_export]
macro_rules! conformance_tests {
    (@checks $($output:tt)+) => {
        $crate::conformance_tests! {
            $($output)+
            regression_cases op_cases accuracy_cases program_cases semantics_cases
            gradient_cases kink_cases second_derivative_cases function_cases extreme_cases
            model_op_cases pytorch_cases linalg_cases
            creation random views rearrangement unary binary selection reductions indexing updates
            algebra neural gradients second_derivatives quantized_weights quantized_kernels
            function_accuracy distributions aliasing no_ops reuse fused_kernels threads
            thread_counts bad_arguments mismatched_views programs
        }
    };
    (@names $($check:ident)+) => { &[$(stringify!($check)),+] };
    (@tests $Backend:ty, $device:expr; $($check:ident)+) => {$(
        #[test]
        fn $check() {
            $crate::Suite::new::<$Backend>($device).assert(stringify!($check));
        }
    )+};
    ($Backend:ty) => {
        $crate::conformance_tests!(@checks @tests $Backend, Default::default(););
    };
    ($Backend:ty, $device:expr) => {
        $crate::conformance_tests!(@checks @tests $Backend, $device.parse().unwrap(););
    };
}

/// The names of the suite's checks.
pub const CHECKS: &[&str] = conformance_tests!(@checks @names);
