//! Gradients of `F32` in one pass over memory, where their compositions take several.
//!
//! One that takes an optional `g` works in place on `out`, after filling it from `g` if there is one.

use rten_simd::SimdUnaryOp;
use rten_vecmath as vecmath;
use sconce_base::{HostSliceMut, Result};

use super::rows;
use crate::memory::element::zeros;
use crate::memory::matrix::cuts;
use crate::memory::strided::Source;
use crate::parallel::{self, BLOCK, CHEAP, POLYNOMIAL};
use crate::reduction::single_sums::{sum, sum_of_pairs};
use crate::simd;

/// Keeps the gradient where the result `y` of a ReLU is not at most 0. `y` is contiguous.
pub fn through_relu(g: Option<Source<'_>>, y: Source<'_>, out: &mut [f32]) -> Result<()> {
    let (g, y) = (g.map(Source::typed::<f32>).transpose()?, y.typed::<f32>()?);
    parallel::blocks(out, CHEAP, &|start, block| {
        g.inspect(|g| g.read_unmerged(start, block));
        simd::zip(block, &y.elements[start..], |g, y| if y <= 0.0 { 0.0 } else { g });
    })
}

/// From the result `y` of a softmax, or of its `log`, to the scores. `y` is contiguous.
pub fn through_softmax(
    log: bool,
    g: Option<Source<'_>>,
    y: Source<'_>,
    out: HostSliceMut<'_>,
) -> Result<()> {
    let (len, y) = (y.shape[y.shape.len() - 1], y.typed::<f32>()?.elements);
    rows::run::<f32>(g, len, out, &|number, g| {
        let y = &y[number * len..][..len];
        if !log {
            return through_softmax_row(g, y, 1.0);
        }
        let total = sum(g) as f32;
        for (g, y) in g.chunks_mut(BLOCK).zip(y.chunks(BLOCK)) {
            parallel::with_scratch(y.len(), 0.0, |powers| {
                powers.copy_from_slice(y);
                vecmath::Exp {}.map_mut(powers);
                simd::zip(g, powers, move |g, power| g - power * total);
            });
        }
    })
}

pub(super) fn through_softmax_row(g: &mut [f32], y: &[f32], scale: f32) {
    let mean = sum_of_pairs(g, y, |g, y| g * y) as f32;
    simd::zip(g, y, move |g, y| (g - mean) * y * scale);
}

/// The operands of a layer norm, or of an RMS norm if it does not `center`, and its result's gradient.
#[allow(missing_docs)]
pub struct NormGradient<'a> {
    pub center: bool,
    pub eps: f64,
    pub x: Source<'a>,
    pub weight: Source<'a>,
    pub g: Source<'a>,
}

impl NormGradient<'_> {
    /// Fills the gradients of the input, the weight and the bias.
    pub fn run(&self, [of_x, of_weight, of_bias]: [&mut [f32]; 3]) -> Result<()> {
        /// The rows are cut into this many parts at most, each with sums of its own.
        const PARTS: usize = 16;
        let (x, g) = (self.x.typed::<f32>()?, self.g.typed::<f32>()?);
        let (weight, len) = (self.weight.typed::<f32>()?.to_wide()?, of_weight.len());
        let parts: Vec<_> = cuts(of_x.len() / len, 16, PARTS).collect();
        let mut sums = zeros::<f64>(parts.len() * 2 * len)?;
        let (threads, mut rest) = (parallel::threads_for(of_x.len() * POLYNOMIAL), of_x);
        let tasks = parts.into_iter().zip(sums.chunks_mut(2 * len)).map(|(rows, sums)| {
            let out;
            (out, rest) = std::mem::take(&mut rest).split_at_mut(rows.len() * len);
            (rows, sums, out)
        });
        parallel::each(threads, tasks, |(rows, sums, out)| {
            let ((of_weight, of_bias), mut unit) = (sums.split_at_mut(len), zeros(len)?);
            for (row, out) in rows.zip(out.chunks_mut(len)) {
                x.read_unmerged(row * len, &mut unit);
                g.read_unmerged(row * len, out);
                let standard = rows::Standard::of(&mut unit, self.center, self.eps);
                simd::map(&mut unit, move |x| standard.unit(x));
                simd::zip(of_bias, out, |sum, g| sum + f64::from(g));
                simd::zip2(of_weight, out, &unit, |sum, g, unit| sum + f64::from(g * unit));
                simd::zip(out, &weight, |g, weight| g * weight);
                let along = (sum_of_pairs(out, &unit, |g, unit| g * unit) / len as f64) as f32;
                let mean = if self.center { (sum(out) / len as f64) as f32 } else { 0.0 };
                let scale = standard.scale() as f32;
                simd::zip(out, &unit, move |g, unit| (g - unit * along - mean) * scale);
            }
            Ok(())
        })?;
        let (totals, others) = sums.split_at_mut(2 * len);
        others.chunks(2 * len).for_each(|part| simd::zip(totals, part, |a, b| a + b));
        of_weight.iter_mut().chain(of_bias).zip(totals).for_each(|(out, sum)| *out = *sum as f32);
        Ok(())
    }
}
