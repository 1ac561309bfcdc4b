//! Softmax over rows too short to fill a vector. Many rows are turned into columns, and go together.

use rten_simd::SimdUnaryOp;
use rten_vecmath as vecmath;
use sconce_base::Result;

use crate::memory::matrix::{Matrix, MatrixMut};
use crate::memory::scratch::with_floats;
use crate::memory::strided::Strided;
use crate::parallel::{self, POLYNOMIAL};
use crate::product::gemm::{Factor, Single};
use crate::product::matmul::write_wide;
use crate::simd::vectorized;

/// The longest row that is short.
pub(super) const LONGEST: usize = 32;

/// How many rows go together.
const TOGETHER: usize = 128;

/// Applies softmax or its `log` to each `len` cells of `out`, after filling them from `x` if there is one.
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

/// `cells` has a column for each of `totals`. That and `powers` are working space.
fn down_columns(log: bool, cells: &mut [f32], powers: &mut [f32], totals: &mut [f32]) {
    totals.fill(f32::NEG_INFINITY);
    fold_rows(totals, cells, |most, x| if x > most { x } else { most });
    map_rows(cells, totals, |x, most| x - most);
    let powers = if log {
        powers.copy_from_slice(cells);
        powers
    } else {
        &mut *cells
    };
    vecmath::Exp {}.map_mut(powers);
    totals.fill(0.0);
    fold_rows(totals, powers, |sum, power| sum + power);
    if log {
        vecmath::Ln {}.map_mut(totals);
        map_rows(cells, totals, |x, log_total| x - log_total);
    } else {
        map_rows(cells, totals, |power, total| power / total);
    }
}

#[inline(always)]
fn fold_rows(totals: &mut [f32], cells: &[f32], merge: impl Fn(f32, f32) -> f32) {
    vectorized(
        #[inline(always)]
        || {
            for row in cells.chunks_exact(totals.len()) {
                totals.iter_mut().zip(row).for_each(|(total, &x)| *total = merge(*total, x));
            }
        },
    );
}

#[inline(always)]
fn map_rows(cells: &mut [f32], totals: &[f32], function: impl Fn(f32, f32) -> f32) {
    vectorized(
        #[inline(always)]
        || {
            for row in cells.chunks_exact_mut(totals.len()) {
                row.iter_mut().zip(totals).for_each(|(x, &total)| *x = function(*x, total));
            }
        },
    );
}
