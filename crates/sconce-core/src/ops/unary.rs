//! Functions of one element.

use crate::autodiff::{Call, recorder};
use crate::backend::UnaryOp;
use crate::dtype::Domain;
use crate::error::op;
use crate::layout::Plan;
use crate::{Backend, Result, Tensor, memory};

macro_rules! unary_ops {
    ($($domain:ident { $($(#[$doc:meta])+ $name:ident => $op:ident,)+ })+) => {
        impl<B: Backend> Tensor<B> {$($(
            $(#[$doc])+
            #[allow(clippy::should_implement_trait)]
            pub fn $name(self) -> Result<Self> {
                self.unary(stringify!($name), UnaryOp::$op, Domain::$domain)
            }
        )+)+}
    };
}

unary_ops! {
    Floats {
        /// `eˣ`.
        exp => Exp,
        /// `eˣ - 1`, accurate near 0.
        expm1 => Expm1,
        /// The natural logarithm.
        log => Log,
        /// `log(1 + x)`, accurate near 0.
        log1p => Log1p,
        /// The logarithm to base 2.
        log2 => Log2,
        /// The logarithm to base 10.
        log10 => Log10,
        /// The square root.
        sqrt => Sqrt,
        /// `1 / sqrt(x)`.
        rsqrt => Rsqrt,
        /// `1 / x`.
        recip => Recip,
        /// The sine of radians.
        sin => Sin,
        /// The cosine of radians.
        cos => Cos,
        /// The tangent of radians.
        tan => Tan,
        /// The inverse sine.
        asin => Asin,
        /// The inverse cosine.
        acos => Acos,
        /// The inverse tangent.
        atan => Atan,
        /// The hyperbolic sine.
        sinh => Sinh,
        /// The hyperbolic cosine.
        cosh => Cosh,
        /// The hyperbolic tangent.
        tanh => Tanh,
        /// The inverse hyperbolic sine.
        asinh => Asinh,
        /// The inverse hyperbolic cosine.
        acosh => Acosh,
        /// The inverse hyperbolic tangent.
        atanh => Atanh,
        /// The error function.
        erf => Erf,
        /// `1 / (1 + e⁻ˣ)`.
        sigmoid => Sigmoid,
        /// `x * sigmoid(x)`.
        silu => Silu,
        /// `x` times the standard normal distribution function of `x`: the form with `erf`.
        gelu => Gelu,
        /// The approximation of [`gelu`](Self::gelu) with `tanh`.
        gelu_tanh => GeluTanh,
        /// `log(1 + eˣ)`. As in PyTorch, it is `x` itself above 20.
        softplus => Softplus,
        /// Whether each float is NaN.
        is_nan => IsNan,
        /// Whether each float is an infinity.
        is_inf => IsInf,
        /// Whether each float is neither NaN nor an infinity.
        is_finite => IsFinite,
    }
    Numbers {
        /// `-x`. Integers wrap.
        neg => Neg,
        /// The absolute value. The lowest integer wraps to itself.
        abs => Abs,
        /// -1, 0 or 1. As in PyTorch, NaN gives 0.
        sign => Sign,
        /// `x * x`.
        square => Square,
        /// Rounds down.
        floor => Floor,
        /// Rounds up.
        ceil => Ceil,
        /// Rounds to the nearest integer, and a half to the even one.
        round => Round,
        /// Rounds toward zero.
        trunc => Trunc,
        /// The greater of `x` and 0. NaN passes through.
        relu => Relu,
    }
    Bits {
        /// Negates bools, and flips the bits of integers.
        not => Not,
    }
}

impl<B: Backend> Tensor<B> {
    pub(crate) fn unary(
        mut self,
        name: &'static str,
        function: UnaryOp,
        domain: Domain,
    ) -> Result<Self> {
        op(name, || {
            domain.check(self.dtype)?;
            if let Some(record) =
                recorder([&self]).filter(|_| function.output(self.dtype).is_float())
            {
                return record(Call::Unary(name, function, self));
            }
            let rounds = matches!(
                function,
                UnaryOp::Floor | UnaryOp::Ceil | UnaryOp::Round | UnaryOp::Trunc
            );
            if rounds && self.dtype.is_integer() {
                return Ok(self);
            }
            let Plan { output, operands } = Plan::new(&[&self.layout])?;
            let (cells, dtype) = (&operands[0], function.output(self.dtype));
            if dtype == self.dtype && self.numel() > 0 {
                match self.overwrite(cells, |x| B::unary_in_place(function, x))? {
                    Ok(()) => return Ok(self.with_layout(output.at(cells.offset()))),
                    Err(why) => memory::record_refusal(name, why),
                }
            }
            let kernel = || B::unary(function, self.view(cells)?);
            Self::compute(self.storage.device(), &[&self], dtype, output, kernel)
        })
    }
}
