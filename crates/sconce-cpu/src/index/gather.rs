//! Reading at positions that a tensor of indices gives.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use sconce_base::{HostSliceMut, MAX_RANK, Result, match_dtype};

use super::places::Places;
use crate::memory::strided::{Axes, Source};
use crate::parallel::{self, BLOCK, POLYNOMIAL};
use crate::simd::vectorized;

/// Rows shorter than this are gathered faster element by element.
pub const SHORTEST_ROW: usize = 8;

/// Fills `out` with the element of `x` that each index names on `axis`.
pub fn gather(
    x: Source<'_>,
    axis: usize,
    indices: Source<'_>,
    out: HostSliceMut<'_>,
) -> Result<()> {
    let places = Places::new(x.strides, axis, indices)?;
    match_dtype!(out.dtype(), T => {
        let x = x.typed::<T>()?.elements;
        parallel::blocks(out.typed::<T>()?, POLYNOMIAL, &|start, block| {
            if places.picks_in_rows() {
                return places.rows(start, block.len(), |first, indices, run| {
                    let row = &x[first..];
                    block[run].iter_mut().zip(indices).for_each(|(out, &at)| *out = row[at as usize]);
                });
            }
            places.with_elements(start, block.len(), &mut |elements| {
                block.iter_mut().zip(elements).for_each(|(out, &element)| *out = x[element as usize]);
            });
        })
    })
}

/// Copies the part of `x` after `axis` for each index, and for each position before `axis`.
pub fn select_rows(
    x: Source<'_>,
    axis: usize,
    indices: Source<'_>,
    out: HostSliceMut<'_>,
) -> Result<()> {
    let indices = indices.typed::<i64>()?;
    let count = indices.axes.numel();
    match_dtype!(out.dtype(), T => {
        let x = x.typed::<T>()?;
        let (outer, row) = (x.axes.split_at(axis).0, x.axes.split_at(axis + 1).1);
        parallel::units(out.typed()?, row.numel(), row.numel(), &|number, out| {
            let index = indices.elements[indices.axes.element(number % count)] as usize;
            x.part(outer.element(number / count) + index * x.axes.strides[axis], row).read(0, out);
            Ok(())
        })
    })
}

/// Whether each of the `I64` `indices` is in `0..len`.
pub fn all_below(indices: Source<'_>, len: usize) -> Result<bool> {
    const TASK: usize = 16 * BLOCK;
    let indices = indices.typed::<i64>()?;
    // A broadcast axis repeats its indices, so one position of it is enough.
    let (mut shape, mut strides, mut rank) = ([1; MAX_RANK + 1], [1; MAX_RANK + 1], 0);
    for (&len, &stride) in indices.axes.shape.iter().zip(indices.axes.strides) {
        if rank > 0 && stride > 0 && strides[rank - 1] == stride * len {
            (shape[rank - 1], strides[rank - 1]) = (shape[rank - 1] * len, stride);
        } else if stride > 0 {
            (shape[rank], strides[rank], rank) = (len, stride, rank + 1);
        }
    }
    let distinct =
        indices.part(0, Axes { shape: &shape[..rank.max(1)], strides: &strides[..rank.max(1)] });
    let count = distinct.axes.numel();
    let is_in_range = |start: usize| {
        distinct.with_block(start, BLOCK.min(count - start), |block| {
            // The sign bit is set by a negative index, and by one that is too large.
            let last = (len as i64).wrapping_sub(1);
            vectorized(
                #[inline(always)]
                || {
                    block.iter().fold(0, |bits, &index| bits | index | last.wrapping_sub(index))
                        >= 0
                },
            )
        })
    };
    let all = AtomicBool::new(true);
    let starts = (0..count).step_by(TASK);
    parallel::each(parallel::threads_for(count), starts, |first| {
        all.fetch_and((first..count.min(first + TASK)).step_by(BLOCK).all(is_in_range), Relaxed);
        Ok(())
    })?;
    Ok(all.into_inner())
}
