//! Sums over the deviations of `F32` from a mean, with no tensor of those in between.

use sconce_base::Result;

use super::fold::{Fold, Sum};
use super::single_sums::{moments, sum_of_pairs};
use crate::memory::strided::Source;
use crate::parallel::{self, POLYNOMIAL};

/// Fills `out` with the sum of the squares over the last `axes` axes of `x`, the last of which has the
/// stride 1. The mean is taken out first if it is to `center`.
pub fn sums_of_squares(x: Source<'_>, axes: usize, center: bool, out: &mut [f32]) -> Result<()> {
    let x = x.typed::<f32>()?;
    let (kept, reduced) = x.axes.split_at(x.axes.shape.len() - axes);
    let count = reduced.numel();
    parallel::units(out, 1, count.saturating_mul(POLYNOMIAL), &|number, out| {
        let total = |of_run: &dyn Fn(&[f32]) -> f64| {
            let (elements, mut total) = (&x.elements[kept.element(number)..], 0.0);
            reduced
                .runs(0, count, |element, run| total += of_run(&elements[element..][..run.len()]));
            total
        };
        // In two parts, because a large mean is rounded by more than the elements differ.
        let mean = if center { total(&|run| Sum::<f64>::all(run, 0)) / count as f64 } else { 0.0 };
        let (high, low) = (mean as f32, (mean - f64::from(mean as f32)) as f32);
        out[0] = match center {
            true => total(&|run| sum_of_pairs(run, run, |x, _| (x - high - low).powi(2))),
            false => total(&|run| moments(run, 0.0)[1]),
        } as f32;
        Ok(())
    })
}

/// Fills `out` with each channel's sum of `g * (x - mean)`. Both are contiguous, as `[batch, channels, ..]`.
pub fn weighted_deviations([g, x, mean]: [Source<'_>; 3], out: &mut [f32]) -> Result<()> {
    let (batch, channels, run) = (x.shape[0], x.shape[1], x.shape[2..].iter().product::<usize>());
    let (g, x, mean) = (g.typed::<f32>()?, x.typed::<f32>()?, mean.typed::<f32>()?.to_wide()?);
    parallel::units(out, 1, 2 * batch * run, &|channel, out| {
        let of_image = |image: usize| {
            let (start, mean) = ((image * channels + channel) * run, mean[channel]);
            sum_of_pairs(&g.elements[start..][..run], &x.elements[start..][..run], |g, x| {
                g * (x - mean)
            })
        };
        out[0] = (0..batch).map(of_image).sum::<f64>() as f32;
        Ok(())
    })
}
