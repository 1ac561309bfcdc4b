//! Functions of two elements, with broadcasting.

use smallvec::SmallVec;

use super::index_check::Rule;
use crate::args::{Arg, IntoOperand};
use crate::autodiff::{Call, recorder};
use crate::backend::{BinaryOp, CompareOp, Operand, Side, View};
use crate::domain::Domain;
use crate::error::op;
use crate::layout::{Layout, Plan};
use crate::memory::Refusal;
use crate::storage::Shared;
use crate::structured::elementwise;
use crate::{Backend, DType, Result, Scalar, Tensor, memory};

macro_rules! binary_ops {
    ($($(#[$doc:meta])+ $name:ident => $op:ident,)+) => {
        impl<B: Backend> Tensor<B> {$(
            $(#[$doc])+
            #[allow(clippy::should_implement_trait)]
            pub fn $name(mut self, other: impl IntoOperand<B>) -> Result<Self> {
                self.binary(stringify!($name), BinaryOp::$op, Side::Left, other.into_arg()?)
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
    sub => Sub,
    /// `self * other`. Integers wrap.
    #[doc = example!(x = [-7, 7] => x.mul(2)?.to_vec::<i32>()?, [-14, 14])]
    mul => Mul,
    /// `self / other`. Integers truncate, and a zero among integer divisors is `DivideByZero`.
    #[doc = example!(x = [-7, 7] => x.div(2)?.to_vec::<i32>()?, [-3, 3])]
    div => Div,
    /// The quotient rounded down. A zero among integer divisors is `DivideByZero`.
    #[doc = example!(x = [-7, 7] => x.floor_div(2)?.to_vec::<i32>()?, [-4, 3])]
    floor_div => FloorDiv,
    /// What [`floor_div`](Self::floor_div) leaves over, which has the divisor's sign.
    #[doc = example!(x = [-7, 7] => x.rem(2)?.to_vec::<i32>()?, [1, 1])]
    rem => Rem,
    /// What a division that truncates leaves over, which has the sign of `self`.
    #[doc = example!(x = [-7, 7] => x.fmod(2)?.to_vec::<i32>()?, [-1, 1])]
    fmod => Fmod,
    /// `self` to the power `other`. A negative integer exponent is `InvalidArgument`.
    #[doc = example!(x = [-7, 7] => x.pow(2)?.to_vec::<i32>()?, [49, 49])]
    pow => Pow,
    /// The greater of each pair. NaN passes through, from either side.
    #[doc = example!(x = [-7, 7] => x.maximum(2)?.to_vec::<i32>()?, [2, 7])]
    maximum => Maximum,
    /// The lesser of each pair. NaN passes through, from either side.
    #[doc = example!(x = [-7, 7] => x.minimum(2)?.to_vec::<i32>()?, [-7, 2])]
    minimum => Minimum,
    /// The angle of the point (`other`, `self`).
    #[doc = example!(x = [1.0] => format!("{:.4}", x.atan2(-1)?), "[2.3562]")]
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
    shl => Shl,
    /// Shifts the bits of integers right, and keeps the sign. A shift that is negative, or not less than
    /// their width, leaves only that.
    #[doc = example!(x = [-12] => x.shr(2)?.to_vec::<i32>()?, [-3])]
    shr => Shr,
    /// Logical and of bools, bitwise and of integers.
    #[doc = example!(x = [0b110] => x.and(0b101)?.to_vec::<i32>()?, [0b100])]
    and => And,
    /// Logical or of bools, bitwise or of integers.
    #[doc = example!(x = [0b110] => x.or(0b101)?.to_vec::<i32>()?, [0b111])]
    or => Or,
    /// Logical exclusive or of bools, bitwise of integers.
    #[doc = example!(x = [0b110] => x.xor(0b101)?.to_vec::<i32>()?, [0b011])]
    xor => Xor,
}

macro_rules! comparisons {
    ($($symbol:literal $name:ident => $op:ident, $expected:expr;)+) => {
        impl<B: Backend> Tensor<B> {$(
            #[doc = concat!("`self ", $symbol, " other` for each pair, as `Bool`.")]
            #[doc = example!(x = [1, 2, 3] => x.$name(2)?.to_vec::<bool>()?, $expected)]
            pub fn $name(self, other: impl IntoOperand<B>) -> Result<Self> {
                let other = other.into_arg()?;
                op(stringify!($name), || self.compare(CompareOp::$op, other))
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
    /// Applies `function` with this tensor on `side`.
    ///
    /// If the result takes this tensor's buffer, this one is left empty. On an error it is as it
    /// was, which is what the `_assign` methods promise.
    pub(crate) fn binary(
        &mut self,
        name: &'static str,
        function: BinaryOp,
        side: Side,
        mut other: Arg<B>,
    ) -> Result<Self> {
        op(name, || {
            domain(function).check(self.dtype)?;
            if let Some(record) = recorder([&*self].into_iter().chain(other.tensor())) {
                return record(Call::Binary(name, function, side, self, other));
            }
            let Plan { output, operands } = self.plan_with(&mut other, self.dtype.widened())?;
            if output.numel() == 0 {
                return Ok(Self::empty(output, self.dtype, self.storage.device()));
            }
            self.check_integer_operand(function, side, &other)?;

            let (ours, theirs) = (&operands[0], &operands[operands.len() - 1]);
            let operand = other.operand(theirs)?;
            let mut why = match self.overwrite(ours, |device, x| {
                elementwise::binary_in_place(device, function, (x, side), operand)
            })? {
                Ok(()) => return Ok(self.take().with_layout(output.at(ours.offset()))),
                Err(why) => why,
            };
            let (view, device) = (self.view(ours)?, self.storage.device());
            if let Arg::Tensor(other) = &mut other {
                match other.overwrite(theirs, |device, x| {
                    elementwise::binary_in_place(device, function, (x, side.other()), view.into())
                })? {
                    Ok(()) => return Ok(other.take().with_layout(output.at(theirs.offset()))),
                    Err(refusal) => why = why.or(refusal),
                }
            }
            memory::record_refusal(name, why);
            let operand = other.operand(theirs)?;
            let kernel = || elementwise::binary(name, device, function, (view, side), operand);
            Self::compute(device, &other.inputs_with(self), self.dtype, output, kernel)
        })
    }

    /// Whether both are untracked floats that lie alike and in order, so that an op on them needs no plan.
    #[inline]
    pub(super) fn is_plainly_beside(&self, other: &Self) -> bool {
        let (ours, theirs) = (&self.layout, &other.layout);
        self.node.is_none()
            && other.node.is_none()
            && self.dtype.is_float()
            && ours.lies_like(theirs)
            && ours.is_contiguous()
            && self.storage.bytes() > 0
    }

    /// What [`binary`](Self::binary) gives for clones of two such tensors, without making them.
    /// On tiny tensors, that would take most of the time.
    pub(super) fn binary_of_borrowed(
        &self,
        name: &'static str,
        function: BinaryOp,
        other: &Self,
    ) -> Result<Self> {
        op(name, || {
            domain(function).check(self.dtype)?;
            self.check_same_kind(other)?;
            memory::record_refusal(name, Refusal::Shared);
            let (dtype, len) = (self.dtype, self.numel());
            let flat = |x: &Self| Layout::flat(len).at(x.layout.offset());
            let (ours, theirs) = (flat(self), flat(other));
            let (lhs, rhs) = (
                View::<B>::new(self.storage.read()?, &ours)?,
                View::<B>::new(other.storage.read()?, &theirs)?,
            );
            let device = self.storage.device();
            let result = memory::isolated(|| {
                elementwise::binary(name, device, function, (lhs, Side::Left), rhs.into())
            })?;
            let inputs = [&self.storage, &other.storage].into_iter();
            let storage = Shared::admit(result, device, dtype, len, inputs)?;
            let layout =
                if self.rank() == 1 { Layout::flat(len) } else { self.layout.packed_row_major() };
            Ok(Self { storage, layout, dtype, node: None })
        })
    }

    fn compare(self, function: CompareOp, mut other: Arg<B>) -> Result<Self> {
        let Plan { output, operands } = self.plan_with(&mut other, self.dtype)?;
        let (ours, theirs) = (&operands[0], &operands[operands.len() - 1]);
        let kernel = || B::compare(function, self.view(ours)?, other.operand(theirs)?);
        Self::compute(self.storage.device(), &other.inputs_with(&self), DType::Bool, output, kernel)
    }

    /// Checks `other` and lines it up with this tensor. A number becomes a value of `number_dtype`.
    fn plan_with(&self, other: &mut Arg<B>, number_dtype: DType) -> Result<Plan> {
        match other {
            Arg::Tensor(other) => {
                self.check_same_kind(other)?;
                Plan::new(&[&self.layout, &other.layout])
            }
            Arg::Number(number) => {
                *number = number.fit(number_dtype)?;
                Plan::new(&[&self.layout])
            }
        }
    }

    fn check_integer_operand(&self, function: BinaryOp, side: Side, other: &Arg<B>) -> Result<()> {
        let rule = match function {
            _ if !self.dtype.is_integer() => return Ok(()),
            BinaryOp::Div | BinaryOp::FloorDiv | BinaryOp::Rem | BinaryOp::Fmod => Rule::Divisor,
            BinaryOp::Pow => Rule::Exponent,
            _ => return Ok(()),
        };
        match (side, other) {
            (Side::Right, _) => self.check_integers(rule),
            (Side::Left, Arg::Tensor(other)) => other.check_integers(rule),
            (Side::Left, &Arg::Number(Scalar::Int(number))) => rule.check(number),
            (Side::Left, Arg::Number(_)) => Ok(()),
        }
    }
}

impl<B: Backend> Arg<B> {
    fn operand<'a>(&'a self, cells: &'a Layout) -> Result<Operand<'a, B>> {
        match self {
            Self::Tensor(tensor) => tensor.view(cells).map(Operand::View),
            Self::Number(number) => Ok(Operand::Scalar(*number)),
        }
    }

    fn inputs_with<'a>(&'a self, first: &'a Tensor<B>) -> SmallVec<[&'a Tensor<B>; 2]> {
        match self {
            Self::Tensor(tensor) => SmallVec::from_buf([first, tensor]),
            Self::Number(_) => SmallVec::from_slice(&[first]),
        }
    }

    /// The tensor, or the number as a scalar of `dtype` on the device of `beside`.
    pub(crate) fn into_tensor_beside(self, beside: &Tensor<B>, dtype: DType) -> Result<Tensor<B>> {
        match self {
            Self::Tensor(tensor) => Ok(tensor),
            Self::Number(number) => Tensor::full((), number, dtype, &beside.device()),
        }
    }
}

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
