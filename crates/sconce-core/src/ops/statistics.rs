//! Reductions that are composed from others. Each keeps its axes at length 1.

use super::reduce::{reduced_last, reduced_layout};
use crate::args::AxisSet;
use crate::autodiff::{Backward, Call, recorder};
use crate::backend::ReduceOp;
use crate::domain::Domain;
use crate::error::error;
use crate::layout::Layout;
use crate::structured::{self, Definition, HostCall, Kernel, Needs, Spec};
use crate::{Backend, DType, Result, Tensor};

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
        self.wide_variance(axes, correction)?.flat_at_zero(Self::sqrt, 0.0)?.cast(dtype)
    }

    /// `function`, which is `at_zero` at 0. Its slope may be infinite there, where PyTorch gives none.
    pub(super) fn flat_at_zero(
        self,
        function: impl Fn(Self) -> Result<Self>,
        at_zero: f64,
    ) -> Result<Self> {
        if !self.is_tracked() {
            return function(self);
        }
        let is_zero = self.clone().eq(0)?;
        function(self.masked_fill(&is_zero, 1)?)?.masked_fill(is_zero, at_zero)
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

    /// Each row of widened floats times `1 / sqrt(mean(x²) + eps)`, and that factor.
    ///
    /// A row whose squares would overflow or vanish is first scaled by a power of two, which is exact.
    pub(crate) fn over_root_mean_square(self, eps: f64) -> Result<(Self, Self)> {
        let power =
            |of_f32: i32| 2f64.powi(if self.dtype == DType::F64 { 8 * of_f32 } else { of_f32 });
        let (huge, tiny, step) = (power(50), power(-30), power(76));
        let mean_square = |x: &Self| x.clone().square()?.mean_keepdim(-1);
        // Asking a GPU would make it wait, which costs more than the scaling does.
        if self.numel() == 0 || B::as_host(self.storage.read()?).is_some() {
            let spread = mean_square(&self)?.add(eps)?;
            let is_extreme = spread.clone().gt(huge * huge)?.or(spread.clone().lt(tiny * tiny))?;
            if self.numel() == 0 || !is_extreme.any(..)?.item::<bool>()? {
                let factor = spread.rsqrt()?;
                return Ok((self.mul(&factor)?, factor));
            }
        }
        let largest = self.clone().detach().abs()?.max_keepdim(-1)?;
        let mut scale = largest.ones_like()?.masked_fill(largest.clone().gt(huge), step.recip())?;
        if eps < tiny * tiny {
            scale = scale.masked_fill(largest.lt(tiny), step)?;
        }
        let x = self.mul(&scale)?;
        let factor = mean_square(&x)?.add((&scale * eps)? * &scale)?.rsqrt()?;
        Ok((x.mul(&factor)?, factor.mul(scale)?))
    }

    fn wide_variance(self, axes: AxisSet, correction: usize) -> Result<Self> {
        let freedom = self.count(axes).saturating_sub(correction);
        self.widen()?.sum_of_squares(axes, true)?.div(freedom)
    }

    /// Of the deviations from the mean if it is to `center`, and else of the elements.
    pub(super) fn sum_of_squares(self, axes: AxisSet, center: bool) -> Result<Self> {
        let (elements, _) = reduced_last(&self.layout, axes);
        let has_long_runs =
            matches!((elements.shape(), elements.strides()), ([.., 16..=usize::MAX], [.., 1]));
        let (has_many, op) = (self.numel() > self.count(axes), SumOfSquares { axes, center });
        if has_long_runs && has_many && self.dtype == DType::F32 && self.storage.on_host() {
            return structured::single(op, [self]);
        }
        op.terms(self)?.square()?.reduce(ReduceOp::Sum, axes)
    }
}

/// [`Tensor::sum_of_squares`], over axes that hold runs of `F32`.
struct SumOfSquares {
    axes: AxisSet,
    center: bool,
}

impl SumOfSquares {
    /// What is squared.
    fn terms<B: Backend>(&self, x: Tensor<B>) -> Result<Tensor<B>> {
        if self.center { x.centered(self.axes) } else { Ok(x) }
    }
}

impl Kernel for SumOfSquares {
    fn name(&self) -> &'static str {
        if self.center { "var" } else { "norm" }
    }

    fn outputs(&self, inputs: &[Spec]) -> Result<Vec<Spec>> {
        let output = reduced_layout(&Layout::row_major(inputs[0].shape())?, self.axes);
        Ok(vec![Spec::new(DType::F32, output.shape())?])
    }

    fn run(&self, call: HostCall<'_>) -> Result<()> {
        let x = call.input(0)?;
        let layout = Layout::row_major(x.shape)?.with_strides(x.strides, x.offset);
        let layout = layout.ok_or_else(|| error!(Backend, "a view reaches too far"))?;
        let (elements, axes) = reduced_last(&layout, self.axes);
        sconce_cpu::reduction::sums_of_squares(
            elements.over(x.elements),
            axes,
            self.center,
            call.output()?.typed()?,
        )
    }
}

impl<B: Backend> Definition<B> for SumOfSquares {
    fn needs(&self, _: usize) -> &'static [Needs] {
        &[Needs::Input(0)]
    }

    fn gradient(&self, g: Tensor<B>, backward: &mut Backward<'_, '_, B>) -> Result<()> {
        let x = backward.input(0)?;
        backward.give(0, || self.terms(x)? * (g * 2.0))
    }
}
