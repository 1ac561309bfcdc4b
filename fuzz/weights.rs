//! Opens any bytes as a weight file, reads any GGUF metadata, and loads each tensor that is small enough.

#![no_main]

use sconce_backend_tests::example::Plain;
use sconce_core::{DType, Device};
use sconce_io::{Budget, Weights};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(weights) = Weights::from_bytes(bytes.to_vec()) else { return };
    for key in weights.gguf_keys().take(32) {
        assert!(weights.gguf_value(key).unwrap().is_some());
    }
    for name in weights.names().take(32) {
        let wanted = (name, weights.dtype(name).unwrap_or(DType::F32), Device::<Plain>::default());
        if let Ok(tensors) = weights.get_all(&[wanted], Budget::bytes(1 << 16)) {
            assert_eq!(tensors[0].shape(), weights.shape(name).unwrap());
        }
    }
});
