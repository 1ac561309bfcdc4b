//! Functions of two elements, with broadcasting.

use super::index_check::Rule;
use crate::args::{Arg, IntoOperand, Other};
use crate::autodiff::{Call, recorder};
use crate::backend::{BinaryOp, CompareOp, Side};
use crate::domain::Domain;
use crate::error::op;
use crate::layout::{Layout, Lineup, Planner};
use crate::memory::Refusal;
use crate::structured::elementwise;
use crate::{Backend, DType, Result, Scalar, Tensor, memory};

macro_rules! binary_ops {
    ($($(#[$doc:meta])+ $name:ident => $op:ident,)+) => {
        /// # Arithmetic and logic
        impl<B: Backend> Tensor<B> {$(
            $(#[$doc])+
            #[allow(clippy::should_implement_trait)]
            pub fn $name(mut self, other: impl IntoOperand<B>) -> Result<Self> {
                let (name, function) = (stringify!($name), (BinaryOp::$op, Side::Left));
                Other::with(other, |other| self.combine(name, function, other))?;
                Ok(self)
            }
        )+}
    };
}

binary_ops! {
    /// `self + other`. Integers wrap.
    #[doc = example!(x = [-7, 7] => x.add(2)?.to_vec::<i32>()?, [-5, 9])]
    add => Add,
    /// `self - other`. Integers wrap.
    #[doc = example!(x = [-7, 7] => x.sub(2)?.to_vec::<i32>()?, [-9, 5])]
    #[doc(alias("subtract"))]
    sub => Sub,
    /// `self * other`. Integers wrap.
    #[doc = example!(x = [-7, 7] => x.mul(2)?.to_vec::<i32>()?, [-14, 14])]
    #[doc(alias("multiply"))]
    mul => Mul,
    /// `self / other`. Integers truncate, and a zero among integer divisors is `DivideByZero`.
    #[doc = example!(x = [-7, 7] => x.div(2)?.to_vec::<i32>()?, [-3, 3])]
    #[doc(alias("divide", "true_divide"))]
    div => Div,
    /// The quotient rounded down. A zero among integer divisors is `DivideByZero`.
    #[doc = example!(x = [-7, 7] => x.floor_div(2)?.to_vec::<i32>()?, [-4, 3])]
    #[doc(alias("floor_divide"))]
    floor_div => FloorDiv,
    /// What [`floor_div`](Self::floor_div) leaves over, which has the divisor's sign.
    #[doc = example!(x = [-7, 7] => x.rem(2)?.to_vec::<i32>()?, [1, 1])]
    #[doc(alias("remainder", "mod"))]
    rem => Rem,
    /// What a division that truncates leaves over, which has the sign of `self`.
    #[doc = example!(x = [-7, 7] => x.fmod(2)?.to_vec::<i32>()?, [-1, 1])]
    fmod => Fmod,
    /// `self` to the power `other`. A negative integer exponent is `InvalidArgument`.
    #[doc = example!(x = [-7, 7] => x.pow(2)?.to_vec::<i32>()?, [49, 49])]
    #[doc(alias("power"))]
    pow => Pow,
    /// The greater of each pair. NaN passes through, from either side.
    #[doc = example!(x = [-7, 7] => x.maximum(2)?.to_vec::<i32>()?, [2, 7])]
    maximum => Maximum,
    /// The lesser of each pair. NaN passes through, from either side.
    #[doc = example!(x = [-7, 7] => x.minimum(2)?.to_vec::<i32>()?, [-7, 2])]
    minimum => Minimum,
    /// The angle of the point (`other`, `self`).
    #[doc = example!(x = [1.0] => format!("{:.4}", x.atan2(-1)?), "[2.3562]")]
    #[doc(alias("arctan2"))]
    atan2 => Atan2,
    /// `sqrt(self² + other²)`, with no overflow on the way.
    #[doc = example!(x = [3.0] => x.hypot(4)?.to_vec::<f64>()?, [5.0])]
    hypot => Hypot,
    /// `log(exp(self) + exp(other))`, with no overflow on the way.
    #[doc = example!(x = [1000.0] => format!("{:.4}", x.logaddexp(1000)?), "[1000.6931]")]
    logaddexp => LogAddExp,
    /// The magnitude of `self` with the sign of `other`.
    #[doc = example!(x = [3.0] => x.copysign(-1)?.to_vec::<f64>()?, [-3.0])]
    copysign => CopySign,
    /// `self * log(other)`, but 0 where `self` is 0 and `other` is not NaN.
    #[doc = example!(x = [0.0] => x.xlogy(0)?.to_vec::<f64>()?, [0.0])]
    xlogy => Xlogy,
    /// Shifts the bits of integers left. A shift that is negative, or not less than their width, gives 0.
    #[doc = example!(x = [3] => x.shl(2)?.to_vec::<i32>()?, [12])]
    #[doc(alias("bitwise_left_shift", "left_shift"))]
    shl => Shl,
    /// Shifts the bits of integers right, and keeps the sign. A shift that is negative, or not less than
    /// their width, leaves only that.
    #[doc = example!(x = [-12] => x.shr(2)?.to_vec::<i32>()?, [-3])]
    #[doc(alias("bitwise_right_shift", "right_shift"))]
    shr => Shr,
    /// Logical and of bools, bitwise and of integers.
    #[doc = example!(x = [0b110] => x.and(0b101)?.to_vec::<i32>()?, [0b100])]
    #[doc(alias("logical_and", "bitwise_and"))]
    and => And,
    /// Logical or of bools, bitwise or of integers.
    #[doc = example!(x = [0b110] => x.or(0b101)?.to_vec::<i32>()?, [0b111])]
    #[doc(alias("logical_or", "bitwise_or"))]
    or => Or,
    /// Logical exclusive or of bools, bitwise of integers.
    #[doc = example!(x = [0b110] => x.xor(0b101)?.to_vec::<i32>()?, [0b011])]
    #[doc(alias("logical_xor", "bitwise_xor"))]
    xor => Xor,
}

macro_rules! comparisons {
    ($($symbol:literal $name:ident => $op:ident, $expected:expr;)+) => {
        /// # Comparisons
        impl<B: Backend> Tensor<B> {$(
            #[doc = concat!("`self ", $symbol, " other` for each pair, as `Bool`.")]
            #[doc = example!(x = [1, 2, 3] => x.$name(2)?.to_vec::<bool>()?, $expected)]
            pub fn $name(mut self, other: impl IntoOperand<B>) -> Result<Self> {
                Other::with(other, |other| self.compare(stringify!($name), CompareOp::$op, other))?;
                Ok(self)
            }
        )+}
    };
}

comparisons! {
    "==" eq => Eq, [false, true, false];
    "!=" ne => Ne, [true, false, true];
    "<" lt => Lt, [true, false, false];
    "<=" le => Le, [true, true, false];
    ">" gt => Gt, [false, false, true];
    ">=" ge => Ge, [false, true, true];
}

impl<B: Backend> Tensor<B> {
    /// Applies `function` with this tensor on `side`, and leaves it empty. On an error it is as it
    /// was, which is what the `_assign` methods promise.
    pub(crate) fn binary(
        &mut self,
        name: &'static str,
        function: BinaryOp,
        side: Side,
        other: Arg<B>,
    ) -> Result<Self> {
        Other::with(other, |other| self.combine(name, (function, side), other))?;
        Ok(self.take())
    }

    /// Becomes the result of [`binary`](Self::binary).
    #[inline(never)]
    fn combine(
        &mut self,
        name: &'static str,
        (function, side): (BinaryOp, Side),
        mut other: Other<'_, B>,
    ) -> Result<()> {
        op(name, || {
            domain(function).check(self.dtype)?;
            if let Some(record) = recorder([&*self].into_iter().chain(other.tensor())) {
                let call = Call::Binary(name, function, side, self, other.into_arg());
                return record(call).map(|y| *self = y);
            }
            self.check_operand(&mut other, self.dtype.widened())?;
            let mut planner = Planner::default();
            let lineup = planner.line_up(&self.layout, other.tensor().map(|it| &it.layout))?;
            let Lineup { ours, theirs, .. } = lineup;
            if ours.numel() > 0 {
                self.check_integer_operand(function, side, &other)?;
                match self.combine_in_place((function, side), &mut other, lineup)? {
                    Ok(()) => return Ok(()),
                    Err(why) => memory::record_refusal(name, why),
                }
            }
            self.refill(other.tensor(), (lineup, self.dtype), |x, device| {
                elementwise::binary(name, device, function, (x, side), other.operand(theirs)?)
            })
        })
    }

    /// Becomes the result in its own buffer, or else in the other operand's.
    #[inline(always)]
    fn combine_in_place(
        &mut self,
        (function, side): (BinaryOp, Side),
        other: &mut Other<'_, B>,
        lineup: Lineup<'_>,
    ) -> Result<Result<(), Refusal>> {
        let (ours, theirs, operand) = (lineup.ours, lineup.theirs, other.operand(lineup.theirs)?);
        let Err(why) = self.overwrite(ours, |device, x| {
            elementwise::binary_in_place(device, function, (x, side), operand)
        })?
        else {
            self.settle(lineup, ours.offset());
            return Ok(Ok(()));
        };
        let other = match other {
            Other::Given(other) => other,
            Other::Lent(other) if theirs.is_contiguous() && other.layout.is_dense() => {
                return Ok(Err(why.or(Refusal::Shared)));
            }
            Other::Lent(_) | Other::Number(_) => return Ok(Err(why)),
        };
        let view = self.view(ours)?;
        let outcome = other.overwrite(theirs, |device, x| {
            elementwise::binary_in_place(device, function, (x, side.other()), view.into())
        })?;
        if outcome.is_ok() {
            std::mem::swap(&mut self.storage, &mut other.storage);
            self.settle(lineup, theirs.offset());
        }
        Ok(outcome.map_err(|refusal| why.or(refusal)))
    }

    /// What [`combine`](Self::combine) makes of a clone. On tiny tensors, making that would take much of
    /// the time, so it is left out for untracked floats that are row-major.
    #[inline(never)]
    pub(super) fn combined(
        &self,
        name: &'static str,
        function: BinaryOp,
        mut other: Other<'_, B>,
    ) -> Result<Self> {
        let is_plain = match other {
            Other::Lent(other) => {
                other.node.is_none() && other.layout.is_strided_like(&self.layout)
            }
            Other::Given(_) => false,
            Other::Number(_) => true,
        };
        let is_plain = is_plain && self.node.is_none() && self.dtype.is_float();
        let Some(len) = self.layout.packed_len().filter(|_| is_plain) else {
            let mut x = self.clone();
            return x.combine(name, (function, Side::Left), other).map(|()| x);
        };
        op(name, || {
            domain(function).check(self.dtype)?;
            self.check_operand(&mut other, self.dtype.widened())?;
            memory::record_refusal(name, Refusal::Shared);
            let flat = |x: &Self| Layout::of([len], [1], x.layout.offset());
            let (ours, theirs) = (flat(self), flat(other.tensor().unwrap_or(self)));
            let storage = self.new_buffer(other.tensor(), (&ours, self.dtype), |x, device| {
                elementwise::binary(
                    name,
                    device,
                    function,
                    (x, Side::Left),
                    other.operand(&theirs)?,
                )
            })?;
            Ok(Self { storage, layout: self.layout.clone().at(0), dtype: self.dtype, node: None })
        })
    }

    #[inline(never)]
    fn compare(
        &mut self,
        name: &'static str,
        function: CompareOp,
        mut other: Other<'_, B>,
    ) -> Result<()> {
        op(name, || {
            self.check_operand(&mut other, self.dtype)?;
            let mut planner = Planner::default();
            let lineup = planner.line_up(&self.layout, other.tensor().map(|it| &it.layout))?;
            self.refill(other.tensor(), (lineup, DType::Bool), |x, _| {
                B::compare(function, x, other.operand(lineup.theirs)?)
            })
        })
    }

    /// Checks that `other` suits this tensor. A number becomes a value of `number_dtype`.
    #[inline(always)]
    fn check_operand(&self, other: &mut Other<'_, B>, number_dtype: DType) -> Result<()> {
        if let Other::Number(number) = other {
            *number = number.fit(number_dtype)?;
        }
        other.tensor().map_or(Ok(()), |other| self.check_same_kind(other))
    }

    #[inline]
    fn check_integer_operand(
        &self,
        function: BinaryOp,
        side: Side,
        other: &Other<'_, B>,
    ) -> Result<()> {
        let rule = match function {
            _ if !self.dtype.is_integer() => return Ok(()),
            BinaryOp::Div | BinaryOp::FloorDiv | BinaryOp::Rem | BinaryOp::Fmod => Rule::Divisor,
            BinaryOp::Pow => Rule::Exponent,
            _ => return Ok(()),
        };
        match (side, other) {
            (Side::Right, _) => self.check_integers(rule),
            (Side::Left, &Other::Number(Scalar::Int(number))) => rule.check(number),
            (Side::Left, _) => other.tensor().map_or(Ok(()), |other| other.check_integers(rule)),
        }
    }
}

#[inline]
fn domain(function: BinaryOp) -> Domain {
    use sconce_base::exhaustive::BinaryOp::*;
    match function.exhaustive() {
        Add | Sub | Mul | Div | FloorDiv | Rem | Fmod | Pow | Maximum | Minimum => Domain::Numbers,
        Atan2 | Hypot | LogAddExp | CopySign | GeluGradient | LeakyRelu | Elu | Xlogy => {
            Domain::Floats
        }
        Shl | Shr => Domain::Integers,
        And | Or | Xor => Domain::Bits,
    }
}
