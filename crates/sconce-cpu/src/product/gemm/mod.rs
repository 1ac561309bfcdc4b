//! One matrix product.
//!
//! The `f32` product is our own, since no library has the three things that models gain most from:
//! it reads a weight in place, with no packed copy to keep; it widens half precision on the way
//! in; and it runs on the crate's own threads.
//!
//! Which route a product takes depends on shapes and strides alone, and the order in which an
//! element's terms are added depends on the route alone. So addresses and threads change no bits.

mod blocked;
pub(crate) mod exact;
mod factor;
#[cfg(test)]
mod tests;
mod thin;
mod tile;

pub(crate) use blocked::multiply as blocked;
pub(crate) use factor::{Factor, Single};
use sconce_base::Result;
pub(crate) use tile::Base;

use crate::copy::transpose::transpose;
use crate::memory::matrix::{Matrix, MatrixMut, cuts};
use crate::memory::scratch::{LINE, with_floats};
use crate::{parallel, simd};

/// Up to this many rows on the left, the time goes into reading the right side, once.
const THIN: usize = 4;

/// Up to this many, packing a right side that is stored column by column does not repay itself.
const SHORT: usize = 128;

/// The fewest terms that are worth a thread of their own.
const PART: usize = 4096;

/// The work in `results` dot products of `depth` terms. A vector unit does many terms in the time
/// that an element-wise kernel moves one element.
pub(crate) fn work(results: usize, depth: usize) -> usize {
    results.saturating_mul(depth.div_ceil(4))
}

/// As [`single`], with routes for the shapes that it would leave to one thread or to one lane.
pub(crate) fn of_matrices<A: Single, T: Single>(
    a: Matrix<'_, A>,
    b: Matrix<'_, T>,
    bias: Option<&[f32]>,
    mut out: MatrixMut<'_>,
) -> Result<()> {
    let ([rows, depth], [_, columns]) = (a.shape(), b.shape());
    if rows.max(columns) <= 64 && depth >= 2 * PART {
        by_terms(a, b, &mut out)?;
    } else if columns <= THIN && rows > THIN && depth >= LINE && a.strides().contains(&1) {
        with_floats(rows * columns, |turned| {
            thin::multiply(
                &b.transposed(),
                a.transposed(),
                None,
                MatrixMut::row_major(turned, rows),
            )?;
            transpose(Matrix::row_major(turned, rows), &mut out);
            Ok(())
        })?;
    } else {
        return single(&a, b, bias, out);
    }
    add_bias(bias, 0, &mut out);
    Ok(())
}

/// Cuts the terms of a small result into parts, each with sums of its own.
fn by_terms<A: Single, T: Single>(
    a: Matrix<'_, A>,
    b: Matrix<'_, T>,
    out: &mut MatrixMut<'_>,
) -> Result<()> {
    let ([rows, columns], depth) = (out.shape(), a.shape()[1]);
    let parts: Vec<_> = cuts(depth, LINE, (depth / PART).next_multiple_of(2).min(16)).collect();
    with_floats(parts.len() * rows * columns, |sums| {
        let each = work((rows * columns).max(8), parts[0].len());
        parallel::units(sums, rows * columns, each, &|part, sums| {
            let (first, len) = (parts[part].start, parts[part].len());
            let (a, b) = (a.part([0, first], [rows, len]), b.part([first, 0], [len, columns]));
            single(&a, b, None, MatrixMut::row_major(sums, columns))
        })?;
        let (total, others) = sums.split_at_mut(rows * columns);
        others.chunks(total.len()).for_each(|part| simd::zip(total, part, |a, b| a + b));
        Matrix::row_major(total, columns).read([0, 0], out);
        Ok(())
    })
}

/// Fills `out` with `a` times `b`, plus `bias` on each row.
pub(crate) fn single<T: Single>(
    a: &dyn Factor,
    b: Matrix<'_, T>,
    bias: Option<&[f32]>,
    out: MatrixMut<'_>,
) -> Result<()> {
    let ([rows, depth], [_, columns]) = (a.shape(), b.shape());
    if rows <= THIN && b.strides().contains(&1) {
        thin::multiply(a, b, bias, out)
    } else if rows <= SHORT && rows < depth.min(columns) && b.strides()[0] == 1 {
        swapped(a, b, bias, out)
    } else {
        blocked(a, &b, bias.map_or(Base::Zero, Base::Row), out)
    }
}

/// Multiplies the transposes in reverse, so that `a` is packed and `b` is read with no copy.
fn swapped<T: Single>(
    a: &dyn Factor,
    b: Matrix<'_, T>,
    bias: Option<&[f32]>,
    out: MatrixMut<'_>,
) -> Result<()> {
    /// The most results in one task, which should stay in the L2 cache until they are transposed.
    const RESULTS: usize = 1 << 15;
    let ([rows, depth], [_, columns]) = (a.shape(), b.shape());
    let threads = parallel::threads_for(work(rows * columns, depth));
    let tasks = (rows * columns).div_ceil(RESULTS).next_multiple_of(threads);
    let parts = out.into_grid([1, tasks], [1, 3 * LINE]);
    parallel::each(threads, parts, |([_, first], mut out)| {
        let len = out.shape()[1];
        with_floats(len * rows, |turned| {
            let weights = b.part([0, first], [depth, len]).transposed();
            let product = MatrixMut::row_major(turned, rows);
            blocked::alone(&weights, &factor::Transposed(a), [0, 0], Base::Zero, product)?;
            transpose(Matrix::row_major(turned, rows), &mut out);
            add_bias(bias, first, &mut out);
            Ok(())
        })
    })
}

/// Adds the part of `bias` from `first` on to each row.
fn add_bias(bias: Option<&[f32]>, first: usize, out: &mut MatrixMut<'_>) {
    let Some(bias) = bias else { return };
    for row in 0..out.shape()[0] {
        simd::zip(out.row(row), &bias[first..], |sum, bias| sum + bias);
    }
}
