//! Resampling by weighted sums, one axis at a time. Interpolation and most pooling are built on it.

use sconce_base::with_capacity;
use sconce_cpu::signal::Taps;

use super::create::generate;
use crate::autodiff::Backward;
use crate::layout::dims;
use crate::structured::{self, Definition, HostCall, Kernel, Spec};
use crate::{Backend, Result, Tensor};

impl<B: Backend> Tensor<B> {
    /// Resamples each of the last one to three axes of these floats by its `taps`.
    pub(super) fn resampled(self, name: &'static str, taps: Vec<Taps>) -> Result<Self> {
        let dtype = self.dtype;
        let planes = |x, taps| structured::single(Resample { name, taps }, [x]);
        self.widen()?.by_planes(taps, Taps::identity, planes)?.cast(dtype)
    }

    /// Runs an op that treats the last one to three axes each on its own, given its form for two axes.
    /// `unchanged` describes what leaves an axis of some length as it is.
    pub(super) fn by_planes<A>(
        self,
        mut axes: Vec<A>,
        unchanged: impl Fn(usize) -> Result<A>,
        planes: impl Fn(Self, [A; 2]) -> Result<Self>,
    ) -> Result<Self> {
        match (axes.pop(), axes.pop(), axes.pop()) {
            (None, ..) => Ok(self),
            (Some(across), None, _) => {
                planes(self.unsqueeze(-2)?, [unchanged(1)?, across])?.select(-2, 0)
            }
            (Some(across), Some(down), None) => planes(self, [down, across]),
            (Some(across), Some(down), Some(deep)) => {
                let slices = planes(self, [down, across])?;
                let plane = dims(&slices.shape()[slices.rank() - 2..]);
                planes(slices.flatten(-2, -1)?, [deep, unchanged(plane[0] * plane[1])?])?
                    .unflatten(-1, plane.as_slice())
            }
        }
    }

    /// The last axis as `[windows, width]`. `position` says where each place of each window is read.
    pub(super) fn picked_windows(
        &self,
        [windows, width]: [usize; 2],
        position: impl Fn(usize, usize) -> usize,
    ) -> Result<Self> {
        let mut positions = with_capacity(windows.saturating_mul(width))?;
        positions.extend((0..windows * width).map(|at| position(at / width, at % width) as i64));
        self.index_select_unchecked(self.last_axis()?, self.vector_beside(positions)?)?
            .unflatten(-1, [windows, width])
    }

    /// The same as [`resampled`](Self::resampled) on two axes, from other ops.
    pub(super) fn resampled_by_ops(self, [down, across]: &[Taps; 2]) -> Result<Self> {
        let (dtype, last) = (self.dtype, self.last_axis()?);
        let rows = self.widen()?.weighted_windows(across)?;
        rows.along_last(last - 1, |columns| columns.weighted_windows(down))?.cast(dtype)
    }

    fn weighted_windows(self, taps: &Taps) -> Result<Self> {
        let (windows, shape): (Vec<_>, _) =
            (taps.windows().collect(), [taps.output(), taps.widest().max(1)]);
        let weight = |window: usize, place: usize| windows[window].1.get(place);
        let values = self.picked_windows(shape, |window, place| {
            weight(window, place).map_or(0, |_| windows[window].0 + place)
        })?;
        // NaN stands for a place that a window lacks.
        let table = |at: usize| weight(at / shape[1], at % shape[1]).copied().unwrap_or(f64::NAN);
        let weights =
            Self::vector(generate(shape[0] * shape[1], self.dtype, table)?, &self.device())?
                .reshape(shape)?;
        values.mul(&weights)?.masked_fill(weights.is_nan(), 0)?.sum(-1)
    }
}

/// Runs on the last two axes of `F32` or `F64`.
struct Resample {
    name: &'static str,
    taps: [Taps; 2],
}

impl Kernel for Resample {
    fn name(&self) -> &'static str {
        self.name
    }

    fn outputs(&self, inputs: &[Spec]) -> Result<Vec<Spec>> {
        inputs[0].ending_in(2, &self.taps.each_ref().map(Taps::output))
    }

    fn run(&self, call: HostCall<'_>) -> Result<()> {
        let (x, [out]) = (call.input(0)?, call.outputs()?);
        sconce_cpu::signal::resample(x, self.taps.each_ref(), out)
    }
}

impl<B: Backend> Definition<B> for Resample {
    fn gradient(&self, g: Tensor<B>, backward: &mut Backward<'_, '_, B>) -> Result<()> {
        if g.numel() == 0 {
            let zeros = Tensor::zeros(backward.shape(0), g.dtype, &g.device());
            return backward.give(0, || zeros);
        }
        let taps = [self.taps[0].transposed()?, self.taps[1].transposed()?];
        backward.give(0, || structured::single(Self { name: self.name, taps }, [g]))
    }

    fn compose(&self, inputs: &mut [Tensor<B>]) -> Result<Option<Vec<Tensor<B>>>> {
        Ok(Some(vec![inputs[0].take().resampled_by_ops(&self.taps)?]))
    }
}
