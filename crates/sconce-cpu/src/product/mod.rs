//! Matrix products, and the kernels that are like them.

mod distance;
pub(crate) mod gemm;
pub(crate) mod matmul;
mod narrow;
mod triangular;

pub use distance::distances;
pub use matmul::{linear, matmul};
pub use triangular::solve_triangular;
