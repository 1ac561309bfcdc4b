//! A product with a few rows on the left. It reads the right side once, in memory order.

use std::array::from_fn;

use rten_simd::ops::{BitOps, NumOps};
use rten_simd::{Isa, SimdOp};
use sconce_base::Result;

use super::tile::{Base, store};
use super::{Factor, Single, add_bias};
use crate::memory::element::convert;
use crate::memory::matrix::{Matrix, MatrixMut};
use crate::memory::scratch::{LINE, with_floats};
use crate::parallel;

/// Sums start afresh after this many terms, which bounds their rounding.
const TERMS: usize = 4096;

/// How many bytes ahead of its reading a loop asks for memory.
const AHEAD: usize = 1024;

/// How many distant runs of memory are read together. A core fetches ahead in each, and one alone
/// leaves it waiting.
const STREAMS: usize = 4;

/// Fills `out` with `a` times `b`, plus `bias` on each row. `b` has a stride of 1.
pub(super) fn multiply<T: Single>(
    a: &dyn Factor,
    b: Matrix<'_, T>,
    bias: Option<&[f32]>,
    out: MatrixMut<'_>,
) -> Result<()> {
    let ([rows, depth], [_, columns]) = (a.shape(), b.shape());
    let threads = parallel::threads_for(depth.saturating_mul(columns).saturating_mul(rows));
    // Long runs of memory are read fastest, and a task of rows of `b` has only a part of each.
    let tasks = if b.strides()[0] == 1 && threads > 1 { 2 * threads } else { threads };
    parallel::each(threads, out.into_grid([1, tasks], [1, 2 * LINE]), |([_, left], mut out)| {
        let len = out.shape()[1];
        with_floats(rows * (TERMS.min(depth) + len), |space| {
            let (sums, copy) = space.split_at_mut(rows * len);
            for first in (0..depth).step_by(TERMS) {
                let terms = TERMS.min(depth - first);
                let (copy, b) = (&mut copy[..rows * terms], b.part([first, left], [terms, len]));
                // A copy starts on a cache line, which repays itself only if it is read often.
                let a = match a.in_place().filter(|_| len <= STREAMS) {
                    Some(a) => a.part([0, first], [rows, terms]),
                    None => {
                        a.read([0, first], &mut MatrixMut::row_major(copy, terms));
                        Matrix::row_major(copy, terms)
                    }
                };
                if first == 0 {
                    Thin { a, b, out: out.part([0, 0], [rows, len]) }.dispatch();
                    continue;
                }
                Thin { a, b, out: MatrixMut::row_major(sums, len) }.dispatch();
                for (row, sums) in sums.chunks(len).enumerate() {
                    add_bias(Some(sums), 0, &mut out.part([row, 0], [1, len]));
                }
            }
            add_bias(bias, left, &mut out);
            Ok(())
        })
    })
}

pub(super) struct Thin<'a, T> {
    pub(super) a: Matrix<'a, f32>,
    pub(super) b: Matrix<'a, T>,
    pub(super) out: MatrixMut<'a>,
}

impl<T: Single> SimdOp for Thin<'_, T> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        let Self { a, b, mut out } = self;
        let ([rows, depth], [_, columns]) = (a.shape(), b.shape());
        if b.strides()[0] == 1 && (depth > 1 || b.strides()[1] != 1) {
            let b = b.transposed();
            let apart = columns / STREAMS;
            for column in 0..apart {
                let weights: [_; STREAMS] = from_fn(|stream| b.row(column + stream * apart));
                for row in 0..rows {
                    for (stream, sum) in dots(isa, a.row(row), weights).into_iter().enumerate() {
                        out.row(row)[column + stream * apart] = sum;
                    }
                }
            }
            for column in apart * STREAMS..columns {
                for row in 0..rows {
                    [out.row(row)[column]] = dots(isa, a.row(row), [b.row(column)]);
                }
            }
            return;
        }
        const AT_ONCE: usize = 8;
        for first in (0..depth).step_by(AT_ONCE) {
            let b = b.part([first, 0], [AT_ONCE.min(depth - first), columns]);
            let base = if first == 0 { Base::Zero } else { Base::Held };
            for row in 0..rows {
                weigh_rows(isa, &a.row(row)[first..][..b.shape()[0]], b, base, out.row(row));
            }
        }
    }
}

/// `a` times each of `b`. The terms of each are added in the same order, whatever `N` is.
#[inline(always)]
fn dots<I: Isa, T: Single, const N: usize>(isa: I, a: &[f32], b: [&[T]; N]) -> [f32; N] {
    let (ops, pair) = (isa.f32(), 2 * isa.f32().len());
    let (mut sums, mut totals) = ([[ops.zero(); 2]; N], [0.0; N]);
    let whole = a.len() / pair * pair;
    assert!(b.iter().all(|b| b.len() == a.len()));
    let mut first = 0;
    while first + pair <= a.len() {
        let left = f32::load_pair(isa, &a[first..first + pair]);
        for (sums, b) in sums.iter_mut().zip(b) {
            let b = &b[first..first + pair];
            ops.prefetch(b.as_ptr().wrapping_byte_add(AHEAD).cast());
            let right = T::load_pair(isa, b);
            *sums =
                [ops.mul_add(left[0], right[0], sums[0]), ops.mul_add(left[1], right[1], sums[1])];
        }
        first += pair;
    }
    for at in 0..N {
        let rest = a[whole..].iter().zip(&b[at][whole..]);
        let total = ops.sum(ops.add(sums[at][0], sums[at][1]));
        totals[at] = rest.fold(total, |total, (a, &b)| total + a * convert::<T, f32>(b));
    }
    totals
}

/// Sets `out` to `base` plus the sum of the rows of `b`, each times its weight.
#[inline(always)]
fn weigh_rows<I: Isa, T: Single>(
    isa: I,
    weights: &[f32],
    b: Matrix<'_, T>,
    base: Base<'_>,
    out: &mut [f32],
) {
    let (ops, lanes) = (isa.f32(), isa.f32().len());
    let whole = out.len() / (2 * lanes) * (2 * lanes);
    for left in (0..whole).step_by(2 * lanes) {
        let mut sums = [ops.zero(); 2];
        for (row, &weight) in weights.iter().enumerate() {
            let (weight, [low, high]) = (ops.splat(weight), T::load_pair(isa, &b.row(row)[left..]));
            sums = [ops.mul_add(weight, low, sums[0]), ops.mul_add(weight, high, sums[1])];
        }
        store(isa, sums[0], base, &mut out[left..]);
        store(isa, sums[1], base, &mut out[left + lanes..]);
    }
    for (column, out) in out.iter_mut().enumerate().skip(whole) {
        let term = |(row, weight): (usize, &f32)| weight * convert::<T, f32>(b.row(row)[column]);
        let held = if matches!(base, Base::Held) { *out } else { 0.0 };
        *out = held + weights.iter().enumerate().map(term).sum::<f32>();
    }
}
