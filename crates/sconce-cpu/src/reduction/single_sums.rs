//! The commonest reduction: sums of `f32`.
//!
//! A block is added in `f32`, which is twice as fast as widening each element, and the blocks in
//! `f64`. No lane gets more than 36 terms, so the rounding stays under a relative 3e-6. A block may
//! overflow where the whole sum does not, so a sum that is not finite has to be taken again.

use rten_simd::ops::{BitOps, NumOps};
use rten_simd::{Isa, SimdOp};
use sconce_base::{DType, Result, Scalar};

use super::fold::{Fold, LAYERS, Sum};
use crate::memory::strided::{Source, Strided};
use crate::parallel::{self, BLOCK, THRESHOLD};
use crate::simd::vectorized;

pub(super) struct QuickSum;

impl Fold<f32> for QuickSum {
    type Total = f64;

    fn empty() -> f64 {
        0.0
    }

    #[inline(always)]
    fn one(value: f32, _: usize) -> f64 {
        value.into()
    }

    #[inline(always)]
    fn merge(a: f64, b: f64) -> f64 {
        a + b
    }

    fn finish(total: f64) -> Scalar {
        total.into()
    }

    fn all(cells: &[f32], _: usize) -> f64 {
        sum(cells)
    }

    fn each_of_layers(totals: &mut [f64], layers: [&[f32]; LAYERS], _: usize) {
        vectorized(
            #[inline(always)]
            || {
                let [a, b, c, d, e, f, g, h] = layers.map(|layer| &layer[..totals.len()]);
                for (at, total) in totals.iter_mut().enumerate() {
                    let first = (a[at] + b[at]) + (c[at] + d[at]);
                    *total += f64::from(first + ((e[at] + f[at]) + (g[at] + h[at])));
                }
            },
        );
    }
}

pub(crate) fn sum(cells: &[f32]) -> f64 {
    struct Total<'a>(&'a [f32]);

    impl SimdOp for Total<'_> {
        type Output = f64;

        #[inline(always)]
        fn eval<I: Isa>(self, isa: I) -> f64 {
            sum_with(isa, self.0)
        }
    }

    Total(cells).dispatch()
}

#[inline(always)]
fn sum_with<I: Isa>(isa: I, cells: &[f32]) -> f64 {
    let (ops, lanes, mut total) = (isa.f32(), isa.f32().len(), 0.0);
    for block in cells.chunks(32 * 4 * lanes) {
        let (groups, mut sums) = (block.chunks_exact(4 * lanes), [ops.zero(); 4]);
        let vectors = groups.remainder().chunks_exact(lanes);
        for cells in groups {
            for (sum, vector) in sums.iter_mut().zip(ops.load_many::<4>(cells)) {
                *sum = ops.add(*sum, vector);
            }
        }
        sums[1] = ops.add(sums[1], ops.load_pad(vectors.remainder()).0);
        for cells in vectors {
            sums[0] = ops.add(sums[0], ops.load(cells));
        }
        total += f64::from(ops.sum(ops.add(ops.add(sums[0], sums[1]), ops.add(sums[2], sums[3]))));
    }
    total
}

/// The sum of `term` of each cell of `a` and its partner in `b`.
#[inline(always)]
pub(crate) fn sum_of_pairs(a: &[f32], b: &[f32], term: impl Fn(f32, f32) -> f32) -> f64 {
    const LANES: usize = 32;
    vectorized(
        #[inline(always)]
        || {
            let mut total = 0.0;
            for (a, b) in a.chunks(BLOCK).zip(b.chunks(BLOCK)) {
                let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
                let (mut lanes, mut last) = ([0.0; LANES], [0.0; LANES]);
                for (a, b) in a.iter().zip(b) {
                    for lane in 0..LANES {
                        lanes[lane] += term(a[lane], b[lane]);
                    }
                }
                for ((last, &a), &b) in last.iter_mut().zip(a_rest).zip(b_rest) {
                    *last = term(a, b);
                }
                let mut few = [0.0; 8];
                for lane in 0..LANES {
                    few[lane % 8] += lanes[lane] + last[lane];
                }
                let [a, b, c, d, e, f, g, h] = few;
                total += f64::from(((a + e) + (c + g)) + ((b + f) + (d + h)));
            }
            total
        },
    )
}

/// Whether the last `axes` axes of `x` are rows that [`of_rows`] takes. A very long one is better
/// shared among threads.
pub(super) fn are_rows(x: Source<'_>, axes: usize) -> bool {
    let is_row = |len: &usize| (16..THRESHOLD).contains(len) && x.strides.ends_with(&[1]);
    axes == 1 && x.dtype() == DType::F32 && x.shape.last().is_some_and(is_row)
}

/// Many rows go with one choice of instruction set.
pub(super) fn of_rows(x: Strided<'_, f32>, is_mean: bool, out: &mut [f32]) -> Result<()> {
    let len = x.axes.numel() / out.len();
    let divisor = if is_mean { len as f64 } else { 1.0 };
    parallel::chunks(out, 1, len, &|first, out| {
        Rows { x, first, divisor, out }.dispatch();
        Ok(())
    })
}

struct Rows<'a> {
    x: Strided<'a, f32>,
    first: usize,
    divisor: f64,
    out: &'a mut [f32],
}

impl SimdOp for Rows<'_> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        let (kept, row) = self.x.axes.split_at(self.x.axes.shape.len() - 1);
        for (out, number) in self.out.iter_mut().zip(self.first..) {
            let cells = &self.x.cells[kept.cell(number)..][..row.shape[0]];
            let quick = sum_with(isa, cells);
            let total = if quick.is_finite() { quick } else { Sum::<f64>::all(cells, 0) };
            *out = (total / self.divisor) as f32;
        }
    }
}
