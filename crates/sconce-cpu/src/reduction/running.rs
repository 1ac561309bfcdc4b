//! Running totals along the last axis that are not sums or products.

use sconce_base::{HostSliceMut, Order, Result, match_dtype};

use super::fold::is_nan;
use crate::elementwise::log_add_exp;
use crate::memory::element::{convert, match_real};
use crate::memory::lanes::map_lanes;
use crate::memory::strided::Source;
use crate::parallel::SCALAR;

/// Fills `out` with the position of the element so far that would sort first in `order`. The last of
/// equal ones is taken, and a NaN beats any number.
pub fn running_extreme(x: Source<'_>, order: Order, out: &mut [i64]) -> Result<()> {
    let len = x.shape[x.shape.len() - 1];
    match_dtype!(x.dtype(), T => {
        map_lanes(x.typed::<T>()?, out, [len; 2], len.saturating_mul(2), || Ok(()), |(), lane, out| {
            let mut best = (lane[0], 0);
            for ((&value, at), out) in lane.iter().zip(0..).zip(out) {
                let (low, high) = if order == Order::Ascending { (value, best.0) } else { (best.0, value) };
                if low.le(&high) || is_nan(value) {
                    best = (value, at);
                }
                *out = best.1;
            }
            Ok(())
        })
    })
}

/// Fills `out` with the logarithm of the sum so far of the exponentials.
pub fn running_log_sum_exp(x: Source<'_>, out: HostSliceMut<'_>) -> Result<()> {
    let len = x.shape[x.shape.len() - 1];
    match_real!(x.dtype(), T => {
        let (x, out) = (x.typed::<T>()?, out.typed::<T>()?);
        map_lanes(x, out, [len; 2], len.saturating_mul(2 * SCALAR), || Ok(()), |(), lane, out| {
            let mut total = f64::NEG_INFINITY;
            for (&value, out) in lane.iter().zip(out) {
                total = log_add_exp(total, convert(value));
                *out = convert(total);
            }
            Ok(())
        })
    })
}
