//! Totals along axes.

pub(crate) mod fold;
mod reduce;
mod row_sums;
mod running;
mod scan;

pub use reduce::reduce;
pub use running::{running_extreme, running_log_sum_exp};
pub use scan::scan;
