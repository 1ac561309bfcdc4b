//! The gradient of a convolution's weight: the windows times the result's gradient, summed over the batch.

use sconce_base::{HostSliceMut, Result};

use super::Sliding;
use super::depthwise::Depthwise;
use super::windows::Unfolding;
use crate::memory::element::{convert, zeros};
use crate::memory::matrix::{Matrix, MatrixMut, cuts};
use crate::memory::strided::{Source, Strided};
use crate::parallel;
use crate::product::gemm::{self, Base, Single};
use crate::product::matmul::match_single;
use crate::simd;

/// Into how many parts a batch is cut at most, each with a sum of its own.
const MOST_PARTS: usize = 8;

/// The most floats in those sums together, unless one is larger.
const MOST_SUMS: usize = 1 << 20;

impl Sliding {
    /// Fills `out` with the gradient of the weight, given the input `x` and the gradient `g` of the
    /// result, as `[batch, channels, windows]`.
    pub fn correlate(&self, x: Source<'_>, g: Source<'_>, out: HostSliceMut<'_>) -> Result<()> {
        match_single!(out.dtype(), T => {
            let (x, g, out) = (x.typed::<T>()?, g.typed::<T>()?, out.typed::<T>()?);
            let is_depthwise = [x.axes.shape[1], g.axes.shape[1]] == [self.groups; 2];
            if let Some(depthwise) = is_depthwise.then(|| Depthwise::new(self)).flatten() {
                depthwise.correlate(x, g, out)?;
                if out.iter().all(|slope| slope.is_finite()) {
                    return Ok(());
                }
            }
            self.correlate_windows(x, g, out)
        })
    }

    fn correlate_windows<T: Single>(
        &self,
        x: Strided<'_, T>,
        g: Strided<'_, T>,
        out: &mut [T],
    ) -> Result<()> {
        let (batch, groups, count) = (x.axes.shape[0], self.groups, self.count());
        let (outputs, depth) = (g.axes.shape[1] / groups, x.axes.shape[1] / groups * self.places());
        let (unfolding, len) = (Unfolding::new(self, x.axes.shape[1] / groups)?, depth * outputs);
        let parts = (MOST_SUMS / (groups * len)).clamp(1, MOST_PARTS.div_ceil(groups));
        let parts: Vec<_> = cuts(batch, 1, parts).collect();
        let mut sums = zeros::<f32>(parts.len() * groups * len)?;
        let work = gemm::work(depth * outputs.max(16), count.saturating_mul(parts[0].len()));
        parallel::divisible_units(&mut sums, len, work, &|number, sum| {
            let (group, strides) = (number % groups, g.axes.strides);
            parts[number / groups].clone().try_for_each(|image| {
                let elements = &g.elements[image * strides[0] + group * outputs * strides[1]..];
                let g = Matrix::new(elements, [count, outputs], [strides[2], strides[1]]);
                unfolding.with_windows(x, [image, group], |windows| {
                    gemm::blocked(windows, &g, Base::Held, MatrixMut::row_major(sum, outputs))
                })
            })
        })?;
        let (total, others) = sums.split_at_mut(groups * len);
        others.chunks(groups * len).for_each(|part| simd::zip(total, part, |a, b| a + b));
        parallel::units(out, depth, depth, &|filter, out| {
            let column = total[filter / outputs * len + filter % outputs..].iter().step_by(outputs);
            out.iter_mut().zip(column).for_each(|(out, &sum)| *out = convert(sum));
            Ok(())
        })
    }
}
