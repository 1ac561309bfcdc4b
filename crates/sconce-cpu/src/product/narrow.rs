//! Products whose right side is so small that it stays in registers or near them: points times a
//! transform, or a batch of tiny matrices.

use std::array::from_fn;

use sconce_base::{HostSliceMut, Result};

use crate::memory::element::{Real, match_real};
use crate::memory::strided::{Source, Strided};
use crate::parallel;

const MOST_TERMS: usize = 8;

/// Whether `rhs`, which is `[batch.., k, n]`, is such a side.
pub(super) fn suits(rhs: Source<'_>) -> bool {
    let dtype = rhs.dtype();
    dtype.is_float() && dtype == dtype.widened() && matches!(rhs.shape, [.., 0..=MOST_TERMS, 0..=8])
}

pub(super) fn multiply(lhs: Source<'_>, rhs: Source<'_>, out: HostSliceMut<'_>) -> Result<()> {
    match_real!(out.dtype(), T => {
        let by_width = [
            run::<T, 1>, run::<T, 2>, run::<T, 3>, run::<T, 4>,
            run::<T, 5>, run::<T, 6>, run::<T, 7>, run::<T, 8>,
        ];
        by_width[rhs.shape[rhs.shape.len() - 1] - 1](lhs.typed()?, rhs.typed()?, out.typed()?)
    })
}

fn run<T: Real, const N: usize>(
    lhs: Strided<'_, T>,
    rhs: Strided<'_, T>,
    out: &mut [T],
) -> Result<()> {
    let batch_axes = lhs.axes.shape.len() - 2;
    let ((a_batch, a), (b_batch, b)) =
        (lhs.axes.split_at(batch_axes), rhs.axes.split_at(batch_axes));
    let ([rows, depth], [down, across]) = ([a.shape[0], a.shape[1]], [a.strides[0], a.strides[1]]);
    parallel::chunks(out, N, N + 2 * depth, &|start, chunk| {
        let (mut batch, mut first) = (start / N / rows, start / N % rows);
        let (mut rest, mut right) = (chunk.as_chunks_mut::<N>().0, [[T::zero(); N]; MOST_TERMS]);
        while !rest.is_empty() {
            let (left, elements) =
                (&lhs.elements[a_batch.element(batch)..], &rhs.elements[b_batch.element(batch)..]);
            for (term, row) in right[..depth].iter_mut().enumerate() {
                *row = from_fn(|column| elements[term * b.strides[0] + column * b.strides[1]]);
            }
            let own;
            (own, rest) = rest.split_at_mut(rest.len().min(rows - first));
            for (row, out) in (first..).zip(own) {
                let mut sums = [T::zero(); N];
                for (term, right) in right[..depth].iter().enumerate() {
                    let factor = left[row * down + term * across];
                    sums = from_fn(|column| sums[column] + factor * right[column]);
                }
                *out = sums;
            }
            (batch, first) = (batch + 1, 0);
        }
        Ok(())
    })
}
