//! What the conformance suite cannot express of the public API, on every enabled backend.

#![cfg(feature = "ndarray")]

mod arguments;
mod devices;
mod display;
#[cfg(feature = "dlpack")]
mod dlpack;
mod errors;
mod extremes;
mod gradients;
mod higher_gradients;
#[cfg(feature = "io")]
mod io;
mod large_windows;
#[cfg(feature = "linalg")]
mod linalg;
#[cfg(feature = "nn")]
mod nn;
mod ownership;
#[cfg(feature = "serde")]
mod serialization;
mod special_shapes;
mod structured;
mod threads;

/// The code in the README is an example that cargo compiles.
mod readme {
    #[test]
    fn has_the_example_that_is_compiled() {
        let example = include_str!("../../examples/normalize.rs");
        let code = example.split_once("\n\n").unwrap().1;
        assert!(include_str!("../../../../README.md").contains(code), "the README lacks:\n{code}");
    }
}

/// `AnyBackend` forwards every method, so the suite's widest checks run through it too.
#[test]
fn any_backend_conforms_on_each_engine() {
    for device in devices() {
        let suite = sconce_backend_tests::Suite::new(device).programs(500);
        ["op_cases", "reuse", "fused_kernels", "mismatched_views", "programs"]
            .into_iter()
            .for_each(|check| suite.assert(check));
    }
}

/// The suite asks less of a device that lacks a dtype, or does not declare that it checks views.
#[test]
fn no_cpu_is_excused_from_any_of_the_suite() {
    for device in devices() {
        assert!(<sconce::AnyBackend as sconce::Backend>::checks_views(device.inner()), "{device}");
        assert_eq!(sconce_backend_tests::Suite::new(device).missing_dtypes(), []);
    }
}

type Device = sconce::Device<sconce::AnyBackend>;

/// The CPU of each enabled backend.
fn devices() -> Vec<Device> {
    let names =
        [("ndarray", true), ("candle", cfg!(feature = "candle")), ("tch", cfg!(feature = "tch"))];
    names
        .into_iter()
        .filter(|(_, enabled)| *enabled)
        .map(|(name, _)| name.parse().unwrap())
        .collect()
}

/// Runs `test` on each of [`devices`].
fn on_each(test: impl Fn(&Device) -> sconce::Result<()>) {
    for device in devices() {
        test(&device).unwrap_or_else(|error| panic!("on {device}: {error:?}"));
    }
}
