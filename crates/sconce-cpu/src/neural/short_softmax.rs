//! Softmax down many columns at once. Rows that are too short to fill a vector are turned into those.

use rten_simd::SimdUnaryOp;
use rten_vecmath as vecmath;
use sconce_base::Result;

use crate::memory::matrix::{Matrix, MatrixMut};
use crate::memory::scratch::{LINE, with_floats};
use crate::memory::strided::{Source, Strided};
use crate::parallel::{self, BLOCK, POLYNOMIAL};
use crate::product::gemm::{Factor, Single};
use crate::product::matmul::write_wide;
use crate::simd::vectorized;

/// The longest row that is short.
pub(super) const LONGEST: usize = 32;

/// The longest column whose sum keeps its digits in `f32`.
pub const LONGEST_COLUMN: usize = 256;

/// How many rows go together.
const TOGETHER: usize = 128;

/// Applies softmax or its `log` to each `len` elements of `out`, after filling them from `x` if there is one.
pub(super) fn run<T: Single>(
    log: bool,
    x: Option<Strided<'_, T>>,
    len: usize,
    out: &mut [T],
) -> Result<()> {
    parallel::units(out, TOGETHER * len, TOGETHER * len * 2 * POLYNOMIAL, &|number, out| {
        let (first, rows) = (number * TOGETHER, out.len() / len);
        with_floats(2 * out.len() + rows, |space| {
            let (columns, spare) = space.split_at_mut(out.len());
            let from = match x {
                Some(x) if x.axes.shape.len() == 2 => Matrix::of(x).part([first, 0], [rows, len]),
                _ => {
                    x.inspect(|x| x.read_unmerged(first * len, out));
                    Matrix::row_major(out, len)
                }
            };
            from.transposed().read([0, 0], &mut MatrixMut::row_major(columns, rows));
            let (powers, totals) = spare.split_at_mut(columns.len());
            down_columns(log, columns, powers, totals);
            write_wide(out, |out| {
                let turned = Matrix::row_major(columns, rows).transposed();
                turned.read([0, 0], &mut MatrixMut::row_major(out, len));
                Ok(())
            })
        })
    })
}

/// Applies softmax or its `log` down the middle axis of `out`, as `[.., len, inner]`, after filling it
/// from `x`, which is contiguous, if there is one.
pub fn softmax_of_columns(
    log: bool,
    x: Option<Source<'_>>,
    [len, inner]: [usize; 2],
    out: &mut [f32],
) -> Result<()> {
    let (x, work) =
        (x.map(Source::typed::<f32>).transpose()?, (len * inner).saturating_mul(POLYNOMIAL));
    parallel::divisible_units(out, len * inner, work, &|number, out| {
        let from =
            x.map(|x| Matrix::row_major(&x.elements[number * out.len()..][..out.len()], inner));
        let counts = [1, inner.div_ceil(4 * BLOCK / len).next_multiple_of(2)];
        let parts = MatrixMut::row_major(out, inner).into_grid(counts, [1, LINE]);
        parallel::each(parallel::threads_for(work), parts, |([_, left], mut out)| {
            let width = out.shape()[1];
            with_floats((2 * len + 1) * width, |space| {
                let (columns, spare) = space.split_at_mut(len * width);
                for (row, elements) in columns.chunks_mut(width).enumerate() {
                    elements.copy_from_slice(
                        from.map_or(out.row(row), |x| &x.row(row)[left..][..width]),
                    );
                }
                let (powers, totals) = spare.split_at_mut(len * width);
                down_columns(log, columns, powers, totals);
                Matrix::row_major(columns, width).read([0, 0], &mut out);
                Ok(())
            })
        })
    })
}

/// `elements` has a column for each of `totals`. That and `powers` are working space.
fn down_columns(log: bool, elements: &mut [f32], powers: &mut [f32], totals: &mut [f32]) {
    totals.fill(f32::NEG_INFINITY);
    fold_rows(totals, elements, |most, x| if x > most { x } else { most });
    map_rows(elements, totals, |x, most| x - most);
    let powers = if log {
        powers.copy_from_slice(elements);
        powers
    } else {
        &mut *elements
    };
    vecmath::Exp {}.map_mut(powers);
    totals.fill(0.0);
    fold_rows(totals, powers, |sum, power| sum + power);
    if log {
        vecmath::Ln {}.map_mut(totals);
        map_rows(elements, totals, |x, log_total| x - log_total);
    } else {
        map_rows(elements, totals, |power, total| power / total);
    }
}

#[inline(always)]
fn fold_rows(totals: &mut [f32], elements: &[f32], merge: impl Fn(f32, f32) -> f32) {
    vectorized(
        #[inline(always)]
        || {
            for row in elements.chunks_exact(totals.len()) {
                totals.iter_mut().zip(row).for_each(|(total, &x)| *total = merge(*total, x));
            }
        },
    );
}

#[inline(always)]
fn map_rows(elements: &mut [f32], totals: &[f32], function: impl Fn(f32, f32) -> f32) {
    vectorized(
        #[inline(always)]
        || {
            for row in elements.chunks_exact_mut(totals.len()) {
                row.iter_mut().zip(totals).for_each(|(x, &total)| *x = function(*x, total));
            }
        },
    );
}
