//! The filters times the windows.

use sconce_base::{HostSliceMut, Result};

use super::Sliding;
use super::depthwise::Depthwise;
use super::windows::Unfolding;
use crate::memory::matrix::{Matrix, MatrixMut};
use crate::memory::strided::{Source, Strided};
use crate::parallel;
use crate::product::gemm::{self, Base, Single};
use crate::product::matmul::{match_single, write_wide};

impl Sliding {
    /// Slides `weight` over `x`, and adds `bias` to each channel.
    pub fn convolve(
        &self,
        x: Source<'_>,
        weight: Source<'_>,
        bias: Option<Source<'_>>,
        out: HostSliceMut<'_>,
    ) -> Result<()> {
        match_single!(out.dtype(), T => {
            let bias = bias.map(|bias| bias.typed::<T>()?.to_wide()).transpose()?;
            let filters = weight.typed::<T>()?.to_wide()?;
            self.convolve_by(x.typed::<T>()?, &filters, bias.as_deref(), out.typed()?)
        })
    }

    pub(super) fn convolve_by<T: Single>(
        &self,
        x: Strided<'_, T>,
        filters: &[f32],
        bias: Option<&[f32]>,
        out: &mut [T],
    ) -> Result<()> {
        let (groups, pixels, inputs) = (self.groups, self.count(), x.axes.shape[1] / self.groups);
        let depth = inputs * self.places();
        let outputs = filters.len() / depth / groups;
        if let Some(depthwise) =
            (inputs == 1 && outputs <= 3).then(|| Depthwise::new(self)).flatten()
        {
            return depthwise.convolve(x, filters, bias, out);
        }
        let (unfolding, work) =
            (Unfolding::new(self, inputs)?, gemm::work(outputs.max(8) * pixels, depth));
        parallel::divisible_units(out, outputs * pixels, work, &|number, out| {
            let first = number % groups * outputs;
            let filters = Matrix::row_major(&filters[first * depth..][..outputs * depth], depth);
            unfolding.with_windows(x, [number / groups, number % groups], |windows| {
                write_wide(out, |out| {
                    let base = fill_channels(out, pixels, bias.map(|bias| &bias[first..]));
                    gemm::blocked(&filters, windows, base, MatrixMut::row_major(out, pixels))
                })
            })
        })
    }
}

/// Fills each channel with its bias, if there are those, and says what a product should be added to.
fn fill_channels(out: &mut [f32], pixels: usize, bias: Option<&[f32]>) -> Base<'static> {
    let Some(bias) = bias else { return Base::Zero };
    out.chunks_mut(pixels).zip(bias).for_each(|(channel, &bias)| channel.fill(bias));
    Base::Held
}
