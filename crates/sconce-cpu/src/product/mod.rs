//! Matrix products.

pub(crate) mod gemm;
pub(crate) mod matmul;

pub use matmul::{linear, matmul};
