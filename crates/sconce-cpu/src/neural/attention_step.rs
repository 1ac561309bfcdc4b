//! Attention for one query, as in decoding, where the time goes into reading the cache.
//!
//! The keys are cut into parts of a fixed length, which any thread may take. All the query heads that
//! share a key head read a part together, so it comes from memory once.

use rten_simd::ops::{BitOps, NumOps};
use rten_simd::{Isa, SimdOp, SimdUnaryOp};
use rten_vecmath::Exp;
use sconce_base::Result;

use super::attention::{Attention, of_head};
use crate::memory::matrix::Matrix;
use crate::memory::scratch::{LINE, with_floats};
use crate::memory::strided::Source;
use crate::product::gemm::Single;
use crate::{parallel, simd};

/// The keys in a part.
const PART: usize = 128;

impl Attention<'_> {
    /// Whether [`step`](Self::step) takes these operands.
    pub(super) fn is_step(&self) -> bool {
        let has_rows = |x: &Source<'_>| x.strides[3] == 1 && x.shape[3].is_multiple_of(2 * LINE);
        self.queries.shape[2] == 1
            && self.mask.is_none()
            && [self.keys, self.values].iter().all(has_rows)
    }

    /// Fills `out`, which is `[batch, heads, value width]`.
    pub(super) fn step<T: Single>(&self, out: &mut [f32]) -> Result<()> {
        let (queries, keys, values) = (
            self.queries.typed::<T>()?.to_wide()?,
            self.keys.typed::<T>()?,
            self.values.typed::<T>()?,
        );
        let [key_heads, len, width] = [1, 2, 3].map(|axis| self.keys.shape[axis]);
        let (group, value_width) = (self.queries.shape[1] / key_heads, self.values.shape[3]);
        // A part gives each head the weighted sum of its values, its greatest score and its total weight.
        let (parts, stride) = (len.div_ceil(PART), value_width + LINE);
        with_floats((out.len() / value_width * stride).saturating_mul(parts), |results| {
            let work = PART.min(len) * (width + value_width) * group.next_multiple_of(2);
            parallel::units(results, group * stride, work, &|number, out| {
                let (head, first) = (number / parts, number % parts * PART);
                let part = |x, width| {
                    of_head(x, head / key_heads, head % key_heads)
                        .part([first, 0], [PART.min(len - first), width])
                };
                let (keys, values) = (part(keys, width), part(values, value_width));
                let queries = &queries[head * group * width..][..group * width];
                Part { queries, keys, values, scale: self.scale, out }.dispatch();
                Ok(())
            })?;
            for (head, out) in out.chunks_mut(value_width).enumerate() {
                let own = &results[(head / group * parts * group + head % group) * stride..];
                join(own.chunks(group * stride).take(parts), out);
            }
            Ok(())
        })
    }
}

/// Weighs each part by its share of the softmax.
fn join<'a>(parts: impl Iterator<Item = &'a [f32]> + Clone, out: &mut [f32]) {
    let width = out.len();
    let greatest = parts.clone().map(|part| part[width]).fold(f32::NEG_INFINITY, f32::max);
    let mut total = 0.0;
    out.fill(0.0);
    for part in parts {
        let factor = (part[width] - greatest).exp();
        total += factor * part[width + 1];
        simd::zip(out, part, move |sum, x| sum + factor * x);
    }
    simd::map(out, move |sum| sum / total);
}

struct Part<'a, T> {
    queries: &'a [f32],
    keys: Matrix<'a, T>,
    values: Matrix<'a, T>,
    scale: f32,
    out: &'a mut [f32],
}

impl<T: Single> SimdOp for Part<'_, T> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        let Self { queries, keys, values, scale, out } = self;
        let (width, stride) = (keys.shape()[1], values.shape()[1] + LINE);
        for (queries, out) in queries.chunks(4 * width).zip(out.chunks_mut(4 * stride)) {
            let part = Part { queries, keys, values, scale, out };
            match queries.len() / width {
                1 => part.heads::<I, 1>(isa),
                2 => part.heads::<I, 2>(isa),
                3 => part.heads::<I, 3>(isa),
                _ => part.heads::<I, 4>(isa),
            }
        }
    }
}

impl<T: Single> Part<'_, T> {
    /// While it reads the keys it asks for the values, and then for the next part's keys.
    #[inline(always)]
    fn heads<I: Isa, const HEADS: usize>(self, isa: I) {
        let (ops, lanes) = (isa.f32(), isa.f32().len());
        let ([len, width], value_width) = (self.keys.shape(), self.values.shape()[1]);
        let mut weights = [[f32::NEG_INFINITY; PART]; HEADS];
        for key in 0..len {
            prefetch(isa, self.values.row(key).as_ptr(), value_width);
            let mut sums = [ops.zero(); HEADS];
            for (pair, row) in self.keys.row(key).chunks_exact(2 * lanes).enumerate() {
                let [low, high] = T::load_pair(isa, row);
                for (head, sum) in sums.iter_mut().enumerate() {
                    let [a, b] =
                        f32::load_pair(isa, &self.queries[head * width + pair * 2 * lanes..]);
                    *sum = ops.mul_add(a, low, ops.mul_add(b, high, *sum));
                }
            }
            for (weights, sum) in weights.iter_mut().zip(sums) {
                weights[key] = ops.sum(sum) * self.scale;
            }
        }
        let stride = value_width + LINE;
        for (weights, out) in weights.iter_mut().zip(self.out.chunks_mut(stride)) {
            let weights = &mut weights[..len.next_multiple_of(lanes)];
            // Above `-inf`, so that a part whose scores are all that low adds nothing.
            let mut tops = ops.splat(f32::MIN);
            for scores in weights.chunks_exact(lanes) {
                tops = ops.max(tops, ops.load(scores));
            }
            let mut elements = [f32::MIN; LINE];
            ops.store(tops, &mut elements);
            let (greatest, mut total) = (elements.into_iter().fold(f32::MIN, f32::max), ops.zero());
            for scores in weights.chunks_exact_mut(lanes) {
                let powers = Exp::apply(isa, ops.sub(ops.load(scores), ops.splat(greatest)));
                ops.store(powers, scores);
                total = ops.add(total, powers);
            }
            (out[value_width], out[value_width + 1]) = (greatest, ops.sum(total));
        }
        for left in (0..value_width).step_by(2 * lanes) {
            let mut sums = [[ops.zero(); 2]; HEADS];
            for key in 0..len {
                if left < width {
                    let next = (key + PART) * self.keys.strides()[0] + left;
                    prefetch(isa, self.keys.elements().as_ptr().wrapping_add(next), 2 * lanes);
                }
                let [low, high] = T::load_pair(isa, &self.values.row(key)[left..]);
                for (sums, weights) in sums.iter_mut().zip(&weights) {
                    let weight = ops.splat(weights[key]);
                    *sums = [ops.mul_add(weight, low, sums[0]), ops.mul_add(weight, high, sums[1])];
                }
            }
            for (sums, out) in sums.into_iter().zip(self.out.chunks_mut(stride)) {
                ops.store(sums[0], &mut out[left..]);
                ops.store(sums[1], &mut out[left + lanes..]);
            }
        }
    }
}

/// Asks for the `len` elements from `first` on, which may be anywhere.
#[inline(always)]
fn prefetch<I: Isa, T>(isa: I, first: *const T, len: usize) {
    for byte in (0..len * size_of::<T>()).step_by(64) {
        isa.f32().prefetch(first.wrapping_byte_add(byte).cast());
    }
}
