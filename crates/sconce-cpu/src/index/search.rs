//! Binary search.

use sconce_base::{Result, match_dtype};

use crate::memory::element::Numeric;
use crate::memory::strided::Source;
use crate::parallel::{self, SCALAR};
use crate::reduction::fold::is_nan;

/// Fills `out` with where each of `values` would go in its row of `sorted`: before the elements that
/// equal it, or to the `right` of them. A NaN goes at the end.
pub fn search_sorted(
    sorted: Source<'_>,
    values: Source<'_>,
    right: bool,
    out: &mut [i64],
) -> Result<()> {
    let len = sorted.shape[sorted.shape.len() - 1];
    match_dtype!(sorted.dtype(), T => {
        let (sorted, values) = (sorted.typed::<T>()?.to_wide()?, values.typed::<T>()?);
        let each = out.len() / (sorted.len() / len);
        parallel::blocks(out, SCALAR, &|start, block| {
            values.with_wide(start, block.len(), &mut |values| {
                for ((out, &value), position) in block.iter_mut().zip(values).zip(start..) {
                    *out = search(&sorted[position / each * len..][..len], value, right) as i64;
                }
            });
        })
    })
}

fn search<T: Numeric>(row: &[T], value: T, right: bool) -> usize {
    match right {
        _ if is_nan(value) => row.len(),
        true => row.partition_point(|&it| it <= value),
        false => row.partition_point(|&it| it < value),
    }
}
