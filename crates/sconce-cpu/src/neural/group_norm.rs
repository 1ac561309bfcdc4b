//! Normalising each group of channels by its own statistics.

use sconce_base::{HostSliceMut, Result, match_dtype, unsupported};

use super::rows;
use crate::memory::element::{Numeric, Real};
use crate::memory::strided::Source;
use crate::simd::vectorized;

/// The operands of a group norm but its input. The vectors have an element for each channel.
#[allow(missing_docs)]
pub struct GroupNorm<'a> {
    pub weight: Source<'a>,
    pub bias: Source<'a>,
    pub groups: usize,
    pub eps: f64,
    /// How many consecutive elements of the result belong to one channel.
    pub run: usize,
}

impl GroupNorm<'_> {
    /// Normalises `out`, after filling it from `x` if there is one.
    pub fn apply(&self, x: Option<Source<'_>>, out: HostSliceMut<'_>) -> Result<()> {
        match_dtype!(out.dtype(), T,
            bool => Err(unsupported("a group norm of bools")),
            integer => Err(unsupported("a group norm of integers")),
            float => self.apply_to::<T>(x, out),
        )
    }

    fn apply_to<T: Numeric<Wide: Real>>(
        &self,
        x: Option<Source<'_>>,
        out: HostSliceMut<'_>,
    ) -> Result<()> {
        let (weight, bias) =
            (self.weight.typed::<T>()?.to_wide()?, self.bias.typed::<T>()?.to_wide()?);
        let channels = weight.len() / self.groups;
        rows::run::<T>(x, channels * self.run, out, &|number, group| {
            let (standard, first) =
                (rows::Standard::of(group, true, self.eps), number % self.groups * channels);
            let affine = weight[first..].iter().zip(&bias[first..]);
            vectorized(
                #[inline(always)]
                move || {
                    for (channel, (&weight, &bias)) in group.chunks_mut(self.run).zip(affine) {
                        channel.iter_mut().for_each(|x| *x = standard.unit(*x) * weight + bias);
                    }
                },
            );
        })
    }
}
