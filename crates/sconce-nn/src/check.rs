//! Checking a number that a user chose.

use std::ops::{Bound, RangeBounds};

use sconce_core::{Error, ErrorKind, Result};

/// `value`, or an error that calls it `what`. A range that ends at `f64::MAX` means "finite".
pub(crate) fn in_range(what: &str, value: f64, range: impl RangeBounds<f64>) -> Result<f64> {
    if range.contains(&value) {
        return Ok(value);
    }
    let low = match range.start_bound() {
        Bound::Included(low) => format!("at least {low}"),
        Bound::Excluded(low) => format!("above {low}"),
        Bound::Unbounded => "a number".to_owned(),
    };
    let high = match range.end_bound() {
        Bound::Included(&f64::MAX) => " and finite".to_owned(),
        Bound::Included(high) => format!(" and at most {high}"),
        Bound::Excluded(high) => format!(" and below {high}"),
        Bound::Unbounded => String::new(),
    };
    Err(Error::new(ErrorKind::InvalidArgument, format!("{what} must be {low}{high}, got {value}")))
}
