//! Solving triangular systems by substitution.

use sconce_base::{HostSliceMut, Result};

use super::gemm;
use crate::memory::element::{Real, match_real};
use crate::memory::matrix::Matrix;
use crate::memory::strided::Source;
use crate::parallel;
use crate::simd::vectorized;

/// Fills `out` with the `x` for which `a x = b`. Only the `upper` or the lower triangle of each `a` is
/// read. Both have the same batch axes.
pub fn solve_triangular(
    a: Source<'_>,
    b: Source<'_>,
    upper: bool,
    out: HostSliceMut<'_>,
) -> Result<()> {
    let batch = a.shape.len() - 2;
    let (size, columns) = (b.shape[batch], b.shape[batch + 1]);
    match_real!(out.dtype(), T => {
        let (a, b) = (a.typed::<T>()?, b.typed::<T>()?);
        let ((matrices, matrix), len) = (a.axes.split_at(batch), size * columns);
        parallel::units(out.typed::<T>()?, len, gemm::work(len, size), &|number, x| {
            b.read_unmerged(number * len, x);
            substitute(Matrix::of(a.part(matrices.element(number), matrix)), upper, x);
            Ok(())
        })
    })
}

fn substitute<T: Real>(a: Matrix<'_, T>, upper: bool, x: &mut [T]) {
    let ([size, _], [down, across]) = (a.shape(), a.strides());
    let columns = x.len() / size;
    vectorized(
        #[inline(always)]
        || {
            for step in 0..size {
                let row = if upper { size - 1 - step } else { step };
                let (above, rest) = x.split_at_mut(row * columns);
                let (unknown, below) = rest.split_at_mut(columns);
                let (first, solved) = if upper { (row + 1, below) } else { (0, above) };
                for (column, known) in (first..).zip(solved.chunks_exact(columns)) {
                    let factor = a.elements()[row * down + column * across];
                    unknown.iter_mut().zip(known).for_each(|(x, &known)| *x = *x - factor * known);
                }
                let pivot = a.elements()[row * (down + across)];
                unknown.iter_mut().for_each(|x| *x = *x / pivot);
            }
        },
    );
}
