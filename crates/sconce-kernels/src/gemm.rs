//! One matrix product: `rten-gemm` for `f32`, `matrixmultiply` for `f64`, and a loop for integers.

use std::fmt::Display;

use rten_gemm::{BiasVector, GemmExecutor, GemmInputA, GemmInputB, GemmOptions};
use rten_tensor::NdTensorView;
use sconce_core::{Error, ErrorKind, Result};

use crate::cell::Int;
use crate::strided::Strided;
use crate::{parallel, simd};

/// A matrix with at least one element, all of which are in `cells`.
#[derive(Clone, Copy)]
pub(crate) struct Matrix<'a, T> {
    cells: &'a [T],
    shape: [usize; 2],
    strides: [usize; 2],
}

impl<'a, T> Matrix<'a, T> {
    pub(crate) fn of(view: Strided<'a, T>) -> Self {
        let pair = |numbers: &[usize]| [numbers[0], numbers[1]];
        let (shape, strides) = (pair(view.axes.shape), pair(view.axes.strides));
        let last = (shape[0] - 1) * strides[0] + (shape[1] - 1) * strides[1];
        Self { cells: &view.cells[..=last], shape, strides }
    }

    pub(crate) fn row_major(cells: &'a [T], columns: usize) -> Self {
        Self { cells, shape: [cells.len() / columns, columns], strides: [columns, 1] }
    }

    pub(crate) fn transposed(mut self) -> Self {
        self.shape.reverse();
        self.strides.reverse();
        self
    }
}

/// The work in `results` dot products of `depth` terms. A vector unit does many terms in the time
/// that an element-wise kernel moves one cell.
pub(crate) fn work(results: usize, depth: usize) -> usize {
    results.saturating_mul(depth.div_ceil(8))
}

/// A float type with a tuned product.
pub(crate) trait Gemm: Sized {
    /// Fills `out` with `a` times `b`, in row-major order.
    fn multiply(a: Matrix<'_, Self>, b: Matrix<'_, Self>, out: &mut [Self]) -> Result<()>;
}

impl Gemm for f32 {
    fn multiply(a: Matrix<'_, f32>, b: Matrix<'_, f32>, out: &mut [f32]) -> Result<()> {
        single(a, b, None, out)
    }
}

/// Fills `out` with `a` times `b`, plus `bias` on each row.
pub(crate) fn single(
    a: Matrix<'_, f32>,
    b: Matrix<'_, f32>,
    bias: Option<&[f32]>,
    out: &mut [f32],
) -> Result<()> {
    let [a, b] = [a, b].map(|m| {
        NdTensorView::from_slice_with_strides(m.shape, m.cells, m.strides).map_err(failed)
    });
    let options = GemmOptions { bias: bias.map(BiasVector::Row), ..GemmOptions::default() };
    let executor = GemmExecutor::<f32>::new();
    executor.gemm(out, GemmInputA::Unpacked(a?), GemmInputB::Unpacked(b?), options).map_err(failed)
}

impl Gemm for f64 {
    fn multiply(a: Matrix<'_, f64>, b: Matrix<'_, f64>, out: &mut [f64]) -> Result<()> {
        // Each band packs all of `b` again, so it has to be tall enough to repay that.
        const BAND: usize = 128;
        let ([rows, depth], [_, columns]) = (a.shape, b.shape);
        assert!(b.shape[0] == depth && out.len() == rows * columns, "the core checks the shapes");
        let ([a_down, a_across], [b_down, b_across]) =
            (a.strides.map(usize::cast_signed), b.strides.map(usize::cast_signed));
        parallel::chunks(out, BAND * columns, work(BAND * columns, depth), &|start, band| {
            let a_band = a.cells[start / columns * a.strides[0]..].as_ptr();
            let (height, b, to) = (band.len() / columns, b.cells.as_ptr(), band.as_mut_ptr());
            // SAFETY: a `Matrix` holds all of its elements, and the shapes agree. `band` is
            // `height` whole rows of the result, and `a_band` starts at the first of those rows.
            unsafe {
                matrixmultiply::dgemm(
                    height,
                    depth,
                    columns,
                    1.0,
                    a_band,
                    a_down,
                    a_across,
                    b,
                    b_down,
                    b_across,
                    0.0,
                    to,
                    columns.cast_signed(),
                    1,
                );
            }
            Ok(())
        })
    }
}

/// Fills `out` with `a` times the row-major `b`, wrapping on overflow.
pub(crate) fn integer<T: Int>(a: Matrix<'_, T>, b: &[T], out: &mut [T]) -> Result<()> {
    let columns = b.len() / a.shape[1];
    parallel::units(out, columns, b.len(), &|row, totals| {
        totals.fill(T::zero());
        for (term, b_row) in b.chunks_exact(columns).enumerate() {
            let factor = a.cells[row * a.strides[0] + term * a.strides[1]];
            simd::zip(totals, b_row, move |total, b| total.wrapping_add(&factor.wrapping_mul(&b)));
        }
        Ok(())
    })
}

fn failed(cause: impl Display) -> Error {
    Error::new(ErrorKind::Backend, format_args!("the matrix product failed: {cause}"))
}
