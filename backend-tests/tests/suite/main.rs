//! The suite's own tests: the example backend passes it, and broken ones do not.

mod broken;
mod case_files;
mod faulty;
mod released;

mod example {
    sconce_backend_tests::conformance_tests!(sconce_backend_tests::example::Plain, "plain");

    #[test]
    fn is_under_500_lines() {
        assert!(include_str!("../../src/example.rs").lines().count() < 500);
    }
}
