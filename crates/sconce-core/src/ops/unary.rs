//! Functions of one element.

use crate::autodiff::{Call, recorder};
use crate::backend::UnaryOp;
use crate::domain::Domain;
use crate::error::op;
use crate::layout::Planner;
use crate::structured::elementwise;
use crate::{Backend, Result, Tensor, memory};

macro_rules! unary_ops {
    ($($domain:ident { $($(#[$doc:meta])+ $name:ident => $op:ident,)+ })+) => {
        /// # Functions of one element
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
        #[doc = example!(x = [1.0] => format!("{:.4}", x.exp()?), "[2.7183]")]
        exp => Exp,
        /// `eˣ - 1`, accurate near 0.
        #[doc = example!(x = [1.0] => format!("{:.4}", x.expm1()?), "[1.7183]")]
        expm1 => Expm1,
        /// The natural logarithm.
        #[doc = example!(x = [2.0] => format!("{:.4}", x.log()?), "[0.6931]")]
        log => Log,
        /// `log(1 + x)`, accurate near 0.
        #[doc = example!(x = [1.0] => format!("{:.4}", x.log1p()?), "[0.6931]")]
        log1p => Log1p,
        /// The logarithm to base 2.
        #[doc = example!(x = [8.0] => format!("{:.4}", x.log2()?), "[3.0000]")]
        log2 => Log2,
        /// The logarithm to base 10.
        #[doc = example!(x = [100.0] => format!("{:.4}", x.log10()?), "[2.0000]")]
        log10 => Log10,
        /// The square root.
        #[doc = example!(x = [2.0] => format!("{:.4}", x.sqrt()?), "[1.4142]")]
        sqrt => Sqrt,
        /// `1 / sqrt(x)`.
        #[doc = example!(x = [4.0] => format!("{:.4}", x.rsqrt()?), "[0.5000]")]
        rsqrt => Rsqrt,
        /// `1 / x`.
        #[doc = example!(x = [4.0] => format!("{:.4}", x.recip()?), "[0.2500]")]
        #[doc(alias("reciprocal"))]
        recip => Recip,
        /// The sine of radians.
        #[doc = example!(x = [1.0] => format!("{:.4}", x.sin()?), "[0.8415]")]
        sin => Sin,
        /// The cosine of radians.
        #[doc = example!(x = [1.0] => format!("{:.4}", x.cos()?), "[0.5403]")]
        cos => Cos,
        /// The tangent of radians.
        #[doc = example!(x = [1.0] => format!("{:.4}", x.tan()?), "[1.5574]")]
        tan => Tan,
        /// The inverse sine.
        #[doc = example!(x = [1.0] => format!("{:.4}", x.asin()?), "[1.5708]")]
        #[doc(alias("arcsin"))]
        asin => Asin,
        /// The inverse cosine.
        #[doc = example!(x = [0.0] => format!("{:.4}", x.acos()?), "[1.5708]")]
        #[doc(alias("arccos"))]
        acos => Acos,
        /// The inverse tangent.
        #[doc = example!(x = [1.0] => format!("{:.4}", x.atan()?), "[0.7854]")]
        #[doc(alias("arctan"))]
        atan => Atan,
        /// The hyperbolic sine.
        #[doc = example!(x = [1.0] => format!("{:.4}", x.sinh()?), "[1.1752]")]
        sinh => Sinh,
        /// The hyperbolic cosine.
        #[doc = example!(x = [1.0] => format!("{:.4}", x.cosh()?), "[1.5431]")]
        cosh => Cosh,
        /// The hyperbolic tangent.
        #[doc = example!(x = [1.0] => format!("{:.4}", x.tanh()?), "[0.7616]")]
        tanh => Tanh,
        /// The inverse hyperbolic sine.
        #[doc = example!(x = [1.0] => format!("{:.4}", x.asinh()?), "[0.8814]")]
        #[doc(alias("arcsinh"))]
        asinh => Asinh,
        /// The inverse hyperbolic cosine.
        #[doc = example!(x = [2.0] => format!("{:.4}", x.acosh()?), "[1.3170]")]
        #[doc(alias("arccosh"))]
        acosh => Acosh,
        /// The inverse hyperbolic tangent.
        #[doc = example!(x = [0.5] => format!("{:.4}", x.atanh()?), "[0.5493]")]
        #[doc(alias("arctanh"))]
        atanh => Atanh,
        /// The error function.
        #[doc = example!(x = [1.0] => format!("{:.4}", x.erf()?), "[0.8427]")]
        erf => Erf,
        /// `1 / (1 + e⁻ˣ)`.
        #[doc = example!(x = [1.0] => format!("{:.4}", x.sigmoid()?), "[0.7311]")]
        #[doc(alias("expit"))]
        sigmoid => Sigmoid,
        /// `x * sigmoid(x)`.
        #[doc = example!(x = [2.0] => format!("{:.4}", x.silu()?), "[1.7616]")]
        #[doc(alias("swish"))]
        silu => Silu,
        /// `x` times the standard normal distribution function of `x`: the form with `erf`.
        #[doc = example!(x = [1.0] => format!("{:.4}", x.gelu()?), "[0.8413]")]
        gelu => Gelu,
        /// The approximation of [`gelu`](Self::gelu) with `tanh`.
        #[doc = example!(x = [1.0] => format!("{:.4}", x.gelu_tanh()?), "[0.8412]")]
        gelu_tanh => GeluTanh,
        /// `log(1 + eˣ)`. As in PyTorch, it is `x` itself above 20.
        #[doc = example!(x = [0.0] => format!("{:.4}", x.softplus()?), "[0.6931]")]
        softplus => Softplus,
        /// The logarithm of [`sigmoid`](Self::sigmoid), accurate where that is tiny.
        #[doc = example!(x = [-200.0] => format!("{:.4}", x.log_sigmoid()?), "[-200.0000]")]
        #[doc(alias("logsigmoid"))]
        log_sigmoid => LogSigmoid,
        /// `x * tanh(softplus(x))`.
        #[doc = example!(x = [1.0] => format!("{:.4}", x.mish()?), "[0.8651]")]
        mish => Mish,
        /// `(x + 3) / 6`, clamped to the range from 0 to 1.
        #[doc = example!(x = [1.5] => format!("{:.4}", x.hardsigmoid()?), "[0.7500]")]
        hardsigmoid => Hardsigmoid,
        /// `x * hardsigmoid(x)`.
        #[doc = example!(x = [1.5] => format!("{:.4}", x.hardswish()?), "[1.1250]")]
        hardswish => Hardswish,
        /// `2ˣ`.
        #[doc = example!(x = [3.0] => format!("{:.4}", x.exp2()?), "[8.0000]")]
        exp2 => Exp2,
        /// `1 - erf(x)`, accurate where that is tiny.
        #[doc = example!(x = [1.0] => format!("{:.4}", x.erfc()?), "[0.1573]")]
        erfc => Erfc,
        /// The inverse of [`erf`](Self::erf).
        #[doc = example!(x = [0.5] => format!("{:.4}", x.erfinv()?), "[0.4769]")]
        erfinv => Erfinv,
        /// The logarithm of the magnitude of the gamma function.
        #[doc = example!(x = [4.0] => format!("{:.4}", x.lgamma()?), "[1.7918]")]
        #[doc(alias("gammaln"))]
        lgamma => Lgamma,
        /// The derivative of [`lgamma`](Self::lgamma).
        #[doc = example!(x = [1.0] => format!("{:.4}", x.digamma()?), "[-0.5772]")]
        digamma => Digamma,
        /// `log(x / (1 - x))`, the inverse of [`sigmoid`](Self::sigmoid).
        #[doc = example!(x = [0.75] => format!("{:.4}", x.logit()?), "[1.0986]")]
        logit => Logit,
        /// Whether each float is NaN.
        #[doc = example!(
            x = [1.0, f64::INFINITY, f64::NAN] =>
            x.is_nan()?.to_vec::<bool>()?, [false, false, true]
        )]
        #[doc(alias("isnan"))]
        is_nan => IsNan,
        /// Whether each float is an infinity.
        #[doc = example!(
            x = [1.0, f64::INFINITY, f64::NAN] =>
            x.is_inf()?.to_vec::<bool>()?, [false, true, false]
        )]
        #[doc(alias("isinf"))]
        is_inf => IsInf,
        /// Whether each float is neither NaN nor an infinity.
        #[doc = example!(
            x = [1.0, f64::INFINITY, f64::NAN] =>
            x.is_finite()?.to_vec::<bool>()?, [true, false, false]
        )]
        #[doc(alias("isfinite"))]
        is_finite => IsFinite,
    }
    Numbers {
        /// `-x`. Integers wrap.
        #[doc = example!(x = [-2, 3] => x.neg()?.to_vec::<i32>()?, [2, -3])]
        #[doc(alias("negative"))]
        neg => Neg,
        /// The absolute value. The lowest integer wraps to itself.
        #[doc = example!(x = [-2, 3] => x.abs()?.to_vec::<i32>()?, [2, 3])]
        #[doc(alias("absolute"))]
        abs => Abs,
        /// -1, 0 or 1. As in PyTorch, NaN gives 0.
        #[doc = example!(x = [-2, 3] => x.sign()?.to_vec::<i32>()?, [-1, 1])]
        sign => Sign,
        /// `x * x`.
        #[doc = example!(x = [-2, 3] => x.square()?.to_vec::<i32>()?, [4, 9])]
        square => Square,
        /// Rounds down.
        #[doc = example!(x = [-1.5, 2.5] => x.floor()?.to_vec::<f64>()?, [-2.0, 2.0])]
        floor => Floor,
        /// Rounds up.
        #[doc = example!(x = [-1.5, 2.5] => x.ceil()?.to_vec::<f64>()?, [-1.0, 3.0])]
        ceil => Ceil,
        /// Rounds to the nearest integer, and a half to the even one.
        #[doc = example!(x = [-1.5, 2.5] => x.round()?.to_vec::<f64>()?, [-2.0, 2.0])]
        #[doc(alias("rint"))]
        round => Round,
        /// Rounds toward zero.
        #[doc = example!(x = [-1.5, 2.5] => x.trunc()?.to_vec::<f64>()?, [-1.0, 2.0])]
        #[doc(alias("fix"))]
        trunc => Trunc,
        /// The greater of `x` and 0. NaN passes through.
        #[doc = example!(x = [-2, 3] => x.relu()?.to_vec::<i32>()?, [0, 3])]
        relu => Relu,
    }
    Bits {
        /// Negates bools, and flips the bits of integers.
        #[doc = example!(x = [true, false] => x.not()?.to_vec::<bool>()?, [false, true])]
        #[doc(alias("logical_not", "bitwise_not", "invert"))]
        not => Not,
    }
}

impl<B: Backend> Tensor<B> {
    #[inline]
    pub(crate) fn unary(
        mut self,
        name: &'static str,
        function: UnaryOp,
        domain: Domain,
    ) -> Result<Self> {
        self.apply_unary(name, function, domain)?;
        Ok(self)
    }

    #[inline(never)]
    fn apply_unary(&mut self, name: &'static str, function: UnaryOp, domain: Domain) -> Result<()> {
        op(name, || {
            domain.check(self.dtype)?;
            let dtype = function.output(self.dtype);
            if let Some(record) = recorder([&*self]).filter(|_| dtype.is_float()) {
                return record(Call::Unary(name, function, self.take())).map(|y| *self = y);
            }
            let rounds = matches!(
                function,
                UnaryOp::Floor | UnaryOp::Ceil | UnaryOp::Round | UnaryOp::Trunc
            );
            if rounds && self.dtype.is_integer() {
                return Ok(());
            }
            let mut planner = Planner::default();
            let lineup = planner.line_up(&self.layout, None)?;
            if dtype == self.dtype && lineup.ours.numel() > 0 {
                match self.overwrite(lineup.ours, |device, x| {
                    elementwise::unary_in_place(device, function, x)
                })? {
                    Ok(()) => {
                        self.settle(lineup, lineup.ours.offset());
                        return Ok(());
                    }
                    Err(why) => memory::record_refusal(name, why),
                }
            }
            self.refill(None, (lineup, dtype), |x, device| {
                elementwise::unary(name, device, function, x)
            })
        })
    }
}
