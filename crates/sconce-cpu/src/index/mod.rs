//! Kernels that take or find positions.

mod gather;
mod sort;

pub use gather::{SHORTEST_ROW, all_below, gather, scatter, select_rows};
pub use sort::sort;
