//! The distance between each pair of points of two sets.

use std::array::from_fn;

use sconce_base::{HostSliceMut, Result};

use super::gemm;
use crate::memory::element::{Real, convert, match_real, zeros};
use crate::memory::strided::Source;
use crate::parallel::{self, SCALAR};
use crate::simd::{self, vectorized};

/// How many terms are summed before they join the total, so that a long sum keeps its digits.
const TERMS: usize = 256;

/// The rows and columns of the results whose sums stay in registers together.
const POINTS: usize = 4;
const OTHERS: usize = 16;

/// Fills `out` with the `p`-norm of each row of `a`, `[.., rows, width]`, less each column of `b`,
/// `[.., width, columns]`.
pub fn distances(a: Source<'_>, b: Source<'_>, p: f64, out: HostSliceMut<'_>) -> Result<()> {
    let last = a.shape.len() - 1;
    let (rows, width, columns) = (a.shape[last - 1], a.shape[last], b.shape[last]);
    let cost = if [0.0, 1.0, 2.0, f64::INFINITY].contains(&p) { 1 } else { 4 * SCALAR };
    let work = |rows: usize| gemm::work(rows * columns, width.saturating_mul(cost));
    match_real!(out.dtype(), T => {
        let (a, b) = (a.typed::<T>()?.to_wide()?, b.typed::<T>()?);
        // A tile may read past the last column.
        let mut padded = zeros::<T>(b.axes.numel().saturating_add(OTHERS))?;
        b.read_unmerged(0, &mut padded[..b.axes.numel()]);
        parallel::divisible_units(out.typed::<T>()?, rows * columns, work(rows), &|batch, out| {
            parallel::units(out, POINTS * columns, work(POINTS), &|band, out| {
                let points = &a[(batch * rows + band * POINTS) * width..][..out.len() / columns * width];
                Band { points, others: &padded[batch * width * columns..], width, columns }.fill(p, out);
                Ok(())
            })
        })
    })
}

/// Up to [`POINTS`] points, each a row, and the `others`, each a column.
struct Band<'a, T> {
    points: &'a [T],
    others: &'a [T],
    width: usize,
    columns: usize,
}

impl<T: Real> Band<'_, T> {
    fn fill(&self, p: f64, out: &mut [T]) {
        let greater = |a: T, b: T| if (b > a) | b.is_nan() { b } else { a };
        match p {
            0.0 => self.in_tiles(out, |gap| convert(gap != T::zero()), T::add),
            1.0 => self.in_tiles(out, T::abs, T::add),
            f64::INFINITY => self.in_tiles(out, T::abs, greater),
            2.0 => {
                self.in_tiles(out, |gap| gap * gap, T::add);
                simd::map(out, T::sqrt);
            }
            _ => self.one_by_one(convert(p), out),
        }
    }

    #[inline(always)]
    fn in_tiles(&self, out: &mut [T], term: impl Fn(T) -> T, merge: impl Fn(T, T) -> T) {
        let &Self { others, width, columns, .. } = self;
        let last = out.len() / columns - 1;
        let points: [_; POINTS] = from_fn(|row| &self.points[row.min(last) * width..][..width]);
        out.fill(T::zero());
        vectorized(
            #[inline(always)]
            move || {
                for left in (0..columns).step_by(OTHERS) {
                    for first in (0..width).step_by(TERMS) {
                        let mut sums = [[T::zero(); OTHERS]; POINTS];
                        for at in first..width.min(first + TERMS) {
                            let others = &others[at * columns + left..][..OTHERS];
                            for row in 0..POINTS {
                                let x = points[row][at];
                                for lane in 0..OTHERS {
                                    sums[row][lane] =
                                        merge(sums[row][lane], term(x - others[lane]));
                                }
                            }
                        }
                        for (out, sums) in out.chunks_mut(columns).zip(sums) {
                            for (out, sum) in out[left..].iter_mut().zip(sums) {
                                *out = merge(*out, sum);
                            }
                        }
                    }
                }
            },
        );
    }

    fn one_by_one(&self, p: T, out: &mut [T]) {
        for (point, out) in self.points.chunks(self.width).zip(out.chunks_mut(self.columns)) {
            for (column, out) in out.iter_mut().enumerate() {
                let other = self.others[column..].iter().step_by(self.columns);
                let powers = point.iter().zip(other).map(|(&x, &y)| (x - y).abs().powf(p));
                *out = convert::<f64, T>(powers.map(convert::<T, f64>).sum()).powf(p.recip());
            }
        }
    }
}
