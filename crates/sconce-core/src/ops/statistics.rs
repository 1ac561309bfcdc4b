//! Reductions that are composed from others. Each keeps its axes at length 1.

use crate::args::AxisSet;
use crate::autodiff::{Call, recorder};
use crate::backend::ReduceOp;
use crate::domain::Domain;
use crate::{Backend, Result, Tensor};

impl<B: Backend> Tensor<B> {
    pub(crate) fn log_sum_exp(self, axes: AxisSet) -> Result<Self> {
        let dtype = self.dtype;
        Domain::Floats.check(dtype)?;
        if let Some(record) = recorder([&self]) {
            return record(Call::LogSumExp(self, axes));
        }
        let (total, shift) = self.shifted_total(axes)?;
        total.log()?.add(shift)?.cast(dtype)
    }

    /// The sum of `exp(self - shift)`, and the shift that keeps that from overflowing, both widened.
    pub(crate) fn shifted_total(self, axes: AxisSet) -> Result<(Self, Self)> {
        if self.count(axes) == 0 {
            let zeros = self.reduced_to(axes, 0, self.dtype.widened())?;
            return Ok((zeros.clone(), zeros));
        }
        let x = self.widen()?;
        let max = x.clone().reduce(ReduceOp::Max, axes)?;
        // Shifting by an infinity would make NaN of it.
        let shift = max.clone().is_finite()?.where_cond(max, 0)?;
        Ok((x.sub(&shift)?.exp()?.reduce(ReduceOp::Sum, axes)?, shift))
    }

    pub(super) fn variance(self, axes: AxisSet, correction: usize) -> Result<Self> {
        let dtype = self.dtype;
        self.wide_variance(axes, correction)?.cast(dtype)
    }

    pub(super) fn deviation(self, axes: AxisSet, correction: usize) -> Result<Self> {
        let dtype = self.dtype;
        let variance = self.wide_variance(axes, correction)?;
        if !variance.is_tracked() {
            return variance.sqrt()?.cast(dtype);
        }
        // The root's slope is infinite at 0, where PyTorch gives the elements no gradient.
        let is_zero = variance.clone().eq(0)?;
        variance.masked_fill(&is_zero, 1)?.sqrt()?.masked_fill(is_zero, 0)?.cast(dtype)
    }

    /// Subtracts the mean twice. A large mean is rounded by more than the elements differ, and
    /// the second pass removes what that left.
    pub(crate) fn centered(self, axes: AxisSet) -> Result<Self> {
        let subtract_mean = |x: Self| {
            let mean = x.clone().reduce(ReduceOp::Mean, axes)?;
            x.sub(mean)
        };
        subtract_mean(subtract_mean(self)?)
    }

    fn wide_variance(self, axes: AxisSet, correction: usize) -> Result<Self> {
        let freedom = self.count(axes).saturating_sub(correction);
        self.widen()?.centered(axes)?.square()?.reduce(ReduceOp::Sum, axes)?.div(freedom)
    }
}
