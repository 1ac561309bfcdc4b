//! The commonest reduction: sums of `f32`.
//!
//! A block is added in `f32`, which is twice as fast as widening each element, and the blocks in
//! `f64`. No lane gets more than 36 terms, so the rounding stays under a relative 3e-6. A block may
//! overflow where the whole sum does not, so a sum that is not finite has to be taken again.

use rten_simd::ops::{BitOps, NumOps};
use rten_simd::{Isa, SimdOp, SimdUnaryOp};
use rten_vecmath::Exp;
use sconce_base::{Result, Scalar};

use super::fold::{Fold, LAYERS};
use crate::memory::element::convert;
use crate::memory::scratch::LINE;
use crate::memory::strided::{Source, Strided};
use crate::parallel::{self, BLOCK, THRESHOLD};
use crate::product::gemm::Single;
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

    fn all(elements: &[f32], _: usize) -> f64 {
        sum(elements)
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

pub(crate) fn sum(elements: &[f32]) -> f64 {
    struct Total<'a>(&'a [f32]);

    impl SimdOp for Total<'_> {
        type Output = f64;

        #[inline(always)]
        fn eval<I: Isa>(self, isa: I) -> f64 {
            sum_with(isa, self.0)
        }
    }

    Total(elements).dispatch()
}

#[inline(always)]
fn sum_with<I: Isa, T: Single>(isa: I, elements: &[T]) -> f64 {
    let (ops, lanes, mut total) = (isa.f32(), isa.f32().len(), 0.0);
    if let Some(short) = T::as_wide(elements).filter(|elements| elements.len() < 4 * lanes) {
        let vectors = short.chunks_exact(lanes);
        let mut sum = ops.load_pad(vectors.remainder()).0;
        for elements in vectors {
            sum = ops.add(sum, ops.load(elements));
        }
        return ops.sum(sum).into();
    }
    for block in elements.chunks(32 * 4 * lanes) {
        let (groups, mut sums) = (block.chunks_exact(4 * lanes), [ops.zero(); 4]);
        let (rest, mut wide) = (groups.remainder(), [0.0; 4 * LINE]);
        for elements in groups {
            let ([a, b], [c, d]) =
                (T::load_pair(isa, elements), T::load_pair(isa, &elements[2 * lanes..]));
            for (sum, vector) in sums.iter_mut().zip([a, b, c, d]) {
                *sum = ops.add(*sum, vector);
            }
        }
        let rest = T::as_wide(rest).unwrap_or_else(|| {
            T::widen(rest, &mut wide[..rest.len()]);
            &wide[..rest.len()]
        });
        let vectors = rest.chunks_exact(lanes);
        sums[1] = ops.add(sums[1], ops.load_pad(vectors.remainder()).0);
        for elements in vectors {
            sums[0] = ops.add(sums[0], ops.load(elements));
        }
        total += f64::from(ops.sum(ops.add(ops.add(sums[0], sums[1]), ops.add(sums[2], sums[3]))));
    }
    total
}

/// The sums of `x - shift` and of its square, over `elements`.
pub(crate) fn moments(elements: &[f32], shift: f32) -> [f64; 2] {
    struct Moments<'a>(&'a [f32], f32);

    impl SimdOp for Moments<'_> {
        type Output = [f64; 2];

        #[inline(always)]
        fn eval<I: Isa>(self, isa: I) -> [f64; 2] {
            let (ops, lanes, mut totals) = (isa.f32(), isa.f32().len(), [0.0; 2]);
            let shift = ops.splat(self.1);
            for block in self.0.chunks(64 * lanes) {
                let vectors = block.chunks_exact(lanes);
                let (rest, is_held) = ops.load_pad(vectors.remainder());
                let rest = ops.select(ops.sub(rest, shift), ops.zero(), is_held);
                // Two of each take turns, so that neither waits for its last term.
                let (mut sums, mut squares) =
                    ([rest, ops.zero()], [ops.mul(rest, rest), ops.zero()]);
                for elements in vectors {
                    let x = ops.sub(ops.load(elements), shift);
                    sums = [sums[1], ops.add(sums[0], x)];
                    squares = [squares[1], ops.mul_add(x, x, squares[0])];
                }
                totals[0] += f64::from(ops.sum(ops.add(sums[0], sums[1])));
                totals[1] += f64::from(ops.sum(ops.add(squares[0], squares[1])));
            }
            totals
        }
    }

    Moments(elements, shift).dispatch()
}

/// The sum of `exp(x - shift)` over `elements`.
pub(crate) fn sum_of_powers(elements: &[f32], shift: f32) -> f64 {
    struct Powers<'a>(&'a [f32], f32);

    impl SimdOp for Powers<'_> {
        type Output = f64;

        #[inline(always)]
        fn eval<I: Isa>(self, isa: I) -> f64 {
            let (ops, lanes, mut total) = (isa.f32(), isa.f32().len(), 0.0);
            let shift = ops.splat(self.1);
            for block in self.0.chunks(32 * lanes) {
                let vectors = block.chunks_exact(lanes);
                let (rest, is_held) = ops.load_pad(vectors.remainder());
                let mut sum =
                    ops.select(Exp::apply(isa, ops.sub(rest, shift)), ops.zero(), is_held);
                for elements in vectors {
                    sum = ops.add(sum, Exp::apply(isa, ops.sub(ops.load(elements), shift)));
                }
                total += f64::from(ops.sum(sum));
            }
            total
        }
    }

    Powers(elements, shift).dispatch()
}

/// The sum of `term` of each element of `a` and its partner in `b`.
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
    axes == 1 && x.shape.last().is_some_and(is_row)
}

/// Many rows go with one choice of instruction set.
pub(super) fn of_rows<T: Single>(x: Strided<'_, T>, is_mean: bool, out: &mut [T]) -> Result<()> {
    let len = x.axes.numel() / out.len();
    let divisor = if is_mean { len as f64 } else { 1.0 };
    parallel::chunks(out, 1, len, &|first, out| {
        Rows { x, first, divisor, out }.dispatch();
        Ok(())
    })
}

struct Rows<'a, T> {
    x: Strided<'a, T>,
    first: usize,
    divisor: f64,
    out: &'a mut [T],
}

impl<T: Single> SimdOp for Rows<'_, T> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        let (kept, row) = self.x.axes.split_at(self.x.axes.shape.len() - 1);
        for (out, number) in self.out.iter_mut().zip(self.first..) {
            let elements = &self.x.elements[kept.element(number)..][..row.shape[0]];
            let quick = sum_with(isa, elements);
            let exact = || elements.iter().map(|&element| convert::<T, f64>(element)).sum();
            *out = convert(if quick.is_finite() { quick } else { exact() } / self.divisor);
        }
    }
}
