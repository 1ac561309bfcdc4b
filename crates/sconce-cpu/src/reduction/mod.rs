//! Totals along axes.

pub(crate) mod fold;
mod reduce;
mod row_sums;
mod scan;

pub use reduce::reduce;
pub use scan::scan;
