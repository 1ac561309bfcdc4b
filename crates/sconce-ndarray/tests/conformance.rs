//! The conformance suite, on the CPU.

sconce_backend_tests::conformance_tests!(sconce_ndarray::NdArray);
