//! Element-wise ops that are a few others in a row.

use sconce_cpu::elementwise;

use super::read::check_tolerances;
use crate::args::{Arg, IntoOperand};
use crate::autodiff::{Call, recorder};
use crate::backend::{BinaryOp, Side};
use crate::domain::Domain;
use crate::error::op;
use crate::layout::Plan;
use crate::structured::shortcut;
use crate::{Backend, DType, Result, Scalar, Tensor};

/// Up to this many elements, a second pass takes less time than the way to a host kernel.
const SMALL: usize = 256;

/// # Clamping and blending
impl<B: Backend> Tensor<B> {
    /// Raises elements to `low`, then lowers them to `high`. NaN passes through.
    #[doc = example!(x = [1, 5, 9] => x.clamp(2, 8)?.to_vec::<i32>()?, [2, 5, 8])]
    #[doc(alias("clip", "hardtanh"))]
    pub fn clamp(self, low: impl IntoOperand<B>, high: impl IntoOperand<B>) -> Result<Self> {
        let (low, high) = (low.into_arg()?, high.into_arg()?);
        if let Some(record) = recorder([&self].into_iter().chain(low.tensor()).chain(high.tensor()))
        {
            return record(Call::Clamp(self, [low, high]));
        }
        if let (&Arg::Number(low), &Arg::Number(high)) = (&low, &high)
            && self.dtype.is_float()
            && self.numel() > SMALL
            && shortcut::suits(&[&self])
        {
            return op("clamp", || {
                let Plan { output, mut operands } = Plan::new(&[&self.layout])?;
                shortcut::over_elements("clamp", self, [operands.swap_remove(0), output], &|call| {
                    elementwise::clamp(call.optional(0), [low, high], call.output()?)
                })
            });
        }
        let mut raised = { self }.binary("clamp", BinaryOp::Maximum, Side::Left, low)?;
        raised.binary("clamp", BinaryOp::Minimum, Side::Left, high)
    }

    /// Raises elements to `low`. NaN passes through.
    #[doc = example!(x = [1, 5] => x.clamp_min(2)?.to_vec::<i32>()?, [2, 5])]
    pub fn clamp_min(self, low: impl IntoOperand<B>) -> Result<Self> {
        let low = low.into_arg()?;
        op("clamp_min", || self.bounded("clamp_min", BinaryOp::Maximum, Self::gt, low))
    }

    /// Lowers elements to `high`. NaN passes through.
    #[doc = example!(x = [1, 5] => x.clamp_max(2)?.to_vec::<i32>()?, [1, 2])]
    pub fn clamp_max(self, high: impl IntoOperand<B>) -> Result<Self> {
        let high = high.into_arg()?;
        op("clamp_max", || self.bounded("clamp_max", BinaryOp::Minimum, Self::lt, high))
    }

    /// `self + weight * (end - self)`, which is exactly `end` at a weight of 1. All three broadcast.
    #[doc = example!(x = [2.0] => x.lerp(6, 0.25)?.to_vec::<f64>()?, [3.0])]
    pub fn lerp(self, end: impl IntoOperand<B>, weight: impl IntoOperand<B>) -> Result<Self> {
        let (end, weight) = (end.into_arg()?, weight.into_arg()?);
        op("lerp", || {
            let dtype = self.dtype;
            Domain::Floats.check(dtype)?;
            if let (Arg::Tensor(end), &Arg::Number(weight)) = (&end, &weight)
                && shortcut::suits_singles(&[&self, end])
                && self.layout.is_contiguous()
                && self.layout.is_strided_like(&end.layout)
            {
                self.check_same_device(end)?;
                return shortcut::over("lerp", self, &[end], &|call| {
                    elementwise::lerp(
                        call.optional(0),
                        call.input(1)?,
                        weight,
                        call.output()?.typed()?,
                    )
                });
            }
            let (end, weight) = (self.widened_operand(end)?, self.widened_operand(weight)?);
            let (start, is_nearer_end) = (self.widen()?, weight.clone().abs()?.ge(0.5)?);
            let base = is_nearer_end.clone().where_cond(&end, &start)?;
            let share = is_nearer_end.where_cond(&weight - 1.0, weight)?;
            (((end - start)? * share)? + base)?.cast(dtype)
        })
    }

    /// Replaces NaN with `nan`, infinity with `high`, and negative infinity with `low`.
    #[doc = example!(
        x = [f64::NAN, f64::INFINITY, 2.0] => x.nan_to_num(0, 9, -9)?.to_vec::<f64>()?, [0.0, 9.0, 2.0]
    )]
    pub fn nan_to_num(
        self,
        nan: impl Into<Scalar>,
        high: impl Into<Scalar>,
        low: impl Into<Scalar>,
    ) -> Result<Self> {
        op("nan_to_num", || {
            if !self.dtype.is_float() {
                return Ok(self.unchanged());
            }
            let is = |value: f64| self.clone().eq(value);
            let (is_nan, is_high, is_low) =
                (self.clone().is_nan()?, is(f64::INFINITY)?, is(f64::NEG_INFINITY)?);
            self.masked_fill(is_nan, nan.into())?
                .masked_fill(is_high, high.into())?
                .masked_fill(is_low, low.into())
        })
    }

    /// Whether each element is within `atol + rtol * |other|` of `other`. NaN is close to nothing.
    #[doc = example!(x = [1.0, 2.0] => x.isclose(1.05, 0.1, 0.0)?.to_vec::<bool>()?, [true, false])]
    pub fn isclose(self, other: impl IntoOperand<B>, rtol: f64, atol: f64) -> Result<Self> {
        let other = other.into_arg()?;
        op("isclose", || {
            check_tolerances(rtol, atol)?;
            let (other, x) = (self.widened_operand(other)?.detach(), self.detach().widen()?);
            let is_equal = x.clone().eq(&other)?;
            let distance =
                if x.dtype.is_float() { (x - &other)?.abs()? } else { x.integer_distance(&other)? };
            let allowed = ((other.cast(distance.dtype)?.abs()? * rtol)? + atol)?;
            distance.clone().is_finite()?.and(distance.le(allowed))?.or(is_equal)
        })
    }

    /// `|self - other|` as a float. It is rounded only once it is known.
    fn integer_distance(self, other: &Self) -> Result<Self> {
        let (a, b) = (self.cast(DType::I64)?, other.clone().cast(DType::I64)?);
        let wrapped = (a.clone().maximum(&b)? - a.minimum(b))?.widest()?;
        wrapped.clone().lt(0)?.where_cond(&wrapped + 2f64.powi(64), wrapped)
    }

    /// An element that is at a number has no gradient, as in [`clamp`](Self::clamp).
    fn bounded(
        mut self,
        name: &'static str,
        function: BinaryOp,
        is_inside: fn(Self, Scalar) -> Result<Self>,
        bound: Arg<B>,
    ) -> Result<Self> {
        match bound {
            Arg::Number(number) if recorder([&self]).is_some() => {
                let values = self.clone().detach().binary(name, function, Side::Left, bound)?;
                is_inside(self.clone(), number)?.where_cond(self, values)
            }
            _ => self.binary(name, function, Side::Left, bound),
        }
    }

    /// An operand that is like this tensor, in the dtype that arithmetic runs in.
    fn widened_operand(&self, operand: Arg<B>) -> Result<Self> {
        operand.tensor().map_or(Ok(()), |tensor| self.check_same_kind(tensor))?;
        operand.into_tensor_beside(self, self.dtype.widened())?.widen()
    }
}
