//! Totals along axes.

mod deviations;
pub(crate) mod fold;
mod reduce;
mod running;
mod scan;
pub(crate) mod single_sums;

pub use deviations::{sums_of_squares, weighted_deviations};
pub use reduce::reduce;
pub use running::{running_extreme, running_log_sum_exp};
pub use scan::scan;
