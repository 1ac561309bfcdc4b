//! The filters times the windows.

use sconce_base::{HostSliceMut, Result};

use super::Sliding;
use super::windows::Unfolding;
use crate::memory::matrix::{Matrix, MatrixMut};
use crate::memory::strided::Source;
use crate::parallel;
use crate::product::gemm::{self, Base};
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
        let (groups, pixels, unfolding) =
            (self.groups, self.count(), Unfolding::new(self, weight.shape[1])?);
        let (outputs, depth) = (weight.shape[0] / groups, weight.shape[1] * self.places());
        let work = gemm::work(outputs.max(8) * pixels, depth);
        match_single!(out.dtype(), T => {
            let bias = bias.map(|bias| bias.typed::<T>()?.to_wide()).transpose()?;
            let (x, filters) = (x.typed::<T>()?, weight.typed::<T>()?.to_wide()?);
            parallel::divisible_units(out.typed::<T>()?, outputs * pixels, work, &|number, out| {
                let first = number % groups * outputs;
                let filters = Matrix::row_major(&filters[first * depth..][..outputs * depth], depth);
                unfolding.with_windows(x, [number / groups, number % groups], |windows| {
                    write_wide(out, |out| {
                        let base = fill_channels(out, pixels, bias.as_deref().map(|bias| &bias[first..]));
                        gemm::blocked(&filters, windows, base, MatrixMut::row_major(out, pixels))
                    })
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
