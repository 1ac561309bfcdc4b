//! Kernels that take or find positions.

mod gather;
mod nms;
mod nonzero;
mod places;
mod scatter;
mod search;
mod sort;

pub use gather::{SHORTEST_ROW, all_below, gather, select_rows};
pub use nms::suppress_overlaps;
pub use nonzero::{count_true, true_positions};
pub use scatter::{Combine, scatter, scatter_combining};
pub use search::search_sorted;
pub use sort::sort;
