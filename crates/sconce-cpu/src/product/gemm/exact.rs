//! The products that do not run in `f32`: `matrixmultiply` for `f64`, and a loop for integers.

use sconce_base::Result;

use super::work;
use crate::memory::element::Int;
use crate::memory::matrix::Matrix;
use crate::{parallel, simd};

/// Fills `out` with `a` times `b`, in row-major order.
pub(crate) fn double(a: Matrix<'_, f64>, b: Matrix<'_, f64>, out: &mut [f64]) -> Result<()> {
    // Each band packs all of `b` again, so it has to be tall enough to repay that.
    const BAND: usize = 128;
    let ([rows, depth], [_, columns]) = (a.shape(), b.shape());
    assert!(b.shape()[0] == depth && out.len() == rows * columns, "the core checks the shapes");
    let ([a_down, a_across], [b_down, b_across]) =
        (a.strides().map(usize::cast_signed), b.strides().map(usize::cast_signed));
    let len = columns * rows.div_ceil((rows / BAND).next_power_of_two());
    parallel::chunks(out, len, work(len, depth), &|start, band| {
        let height = band.len() / columns;
        let a = a.part([start / columns, 0], [height, depth]).elements().as_ptr();
        let (b, to, down) = (b.elements().as_ptr(), band.as_mut_ptr(), columns.cast_signed());
        // SAFETY: a `Matrix` holds all of its elements, and the shapes agree. `band` is `height`
        // whole rows of the result.
        unsafe {
            matrixmultiply::dgemm(
                height, depth, columns, 1.0, a, a_down, a_across, b, b_down, b_across, 0.0, to,
                down, 1,
            );
        }
        Ok(())
    })
}

/// Fills `out` with `a` times the row-major `b`, wrapping on overflow.
pub(crate) fn integer<T: Int>(a: Matrix<'_, T>, b: &[T], out: &mut [T]) -> Result<()> {
    let (columns, [down, across]) = (b.len() / a.shape()[1], a.strides());
    parallel::units(out, columns, b.len(), &|row, totals| {
        totals.fill(T::zero());
        for (term, b_row) in b.chunks_exact(columns).enumerate() {
            let factor = a.elements()[row * down + term * across];
            simd::zip(totals, b_row, move |total, b| total.wrapping_add(&factor.wrapping_mul(&b)));
        }
        Ok(())
    })
}
