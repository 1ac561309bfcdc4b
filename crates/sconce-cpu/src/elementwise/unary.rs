//! Functions of one element.
//!
//! Every kernel works in place on a block. An op into a new buffer copies each block there first,
//! so both run the same instructions and give the same bits.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use sconce_base::exhaustive::UnaryOp;
use sconce_base::{HostSliceMut, Result, match_dtype, unsupported};

use super::compare::classify;
use super::{activations, one_pass, special, vectorized};
use crate::memory::element::{Int, Numeric, Real, convert};
use crate::memory::strided::Source;
use crate::parallel::{self, CHEAP, SCALAR};
use crate::simd;

/// A loop over a block, with the work that it spends on each element.
pub(crate) struct Kernel<F> {
    pub(crate) run: F,
    pub(crate) cost: usize,
}

pub(super) type Unary<T> = Kernel<fn(&mut [T])>;

/// Applies `op` to `out`, after filling it from `x` if there is one.
pub fn unary(op: sconce_base::UnaryOp, x: Option<Source<'_>>, out: HostSliceMut<'_>) -> Result<()> {
    let op = op.exhaustive();
    if let Some(x) = x.filter(|x| x.dtype() != out.dtype()) {
        return classify(op, x, out.typed()?);
    }
    if let Some(run) = one_pass::of_one(op, out.dtype()) {
        return run(x, one_pass::NO_OPERAND, out);
    }
    match_dtype!(out.dtype(), T,
        bool => run::<T>(logical(op)?, x, out),
        integer => run::<T>(integer(op)?, x, out),
        float => run::<T>(<T as Numeric>::Wide::kernel(op)?, x, out),
    )
}

fn run<T: Numeric>(
    kernel: Unary<T::Wide>,
    x: Option<Source<'_>>,
    out: HostSliceMut<'_>,
) -> Result<()> {
    let x = x.map(Source::typed::<T>).transpose()?;
    parallel::blocks(out.typed()?, kernel.cost, &|start, block| {
        if let Some(x) = &x {
            x.read(start, block);
        }
        T::update_wide(block, kernel.run);
    })
}

macro_rules! cheap {
    ($function:expr) => {
        Kernel { run: |elements| simd::map(elements, $function), cost: CHEAP }
    };
}

/// A function of `f64`, which is also exact enough for `f32` over its whole range.
macro_rules! scalar {
    ($function:expr) => {
        Kernel { run: |elements| each_as_f64(elements, $function), cost: SCALAR }
    };
}

fn each_as_f64<T: Real>(elements: &mut [T], function: impl Fn(f64) -> f64) {
    elements.iter_mut().for_each(|element| *element = convert(function(convert(*element))));
}

fn logical(op: UnaryOp) -> Result<Unary<bool>> {
    if op == UnaryOp::Not { Ok(cheap!(|x: bool| !x)) } else { Err(unsupported(op)) }
}

fn integer<T: Int>(op: UnaryOp) -> Result<Unary<T>> {
    use UnaryOp::*;
    Ok(match op {
        Not => cheap!(|x: T| !x),
        Neg => cheap!(|x: T| x.wrapping_neg()),
        Abs => cheap!(|x: T| if x < T::zero() { x.wrapping_neg() } else { x }),
        Sign => cheap!(|x: T| if x < T::zero() { !T::zero() } else { x.min(T::one()) }),
        Square => cheap!(|x: T| x.wrapping_mul(&x)),
        Relu => cheap!(|x: T| x.max(T::zero())),
        Exp | Expm1 | Log | Log1p | Log2 | Log10 | Sqrt | Rsqrt | Recip | Sin | Cos | Tan
        | Asin | Acos | Atan | Sinh | Cosh | Tanh | Asinh | Acosh | Atanh | Erf | Sigmoid
        | Silu | Gelu | GeluTanh | Softplus | Floor | Ceil | Round | Trunc | IsNan | IsInf
        | IsFinite | Exp2 | Erfc | Erfinv | Lgamma | Digamma | Logit | LogSigmoid | Mish
        | Hardsigmoid | Hardswish => return Err(unsupported(op)),
    })
}

/// A float type's choice of kernels.
pub(crate) trait Functions: Real {
    fn kernel(op: UnaryOp) -> Result<Unary<Self>>;
}

impl Functions for f64 {
    fn kernel(op: UnaryOp) -> Result<Unary<Self>> {
        vectorized::of_double(op).map_or_else(|| float(op), Ok)
    }
}

impl Functions for f32 {
    fn kernel(op: UnaryOp) -> Result<Unary<Self>> {
        vectorized::of_single(op).map_or_else(|| float(op), Ok)
    }
}

pub(super) fn float<T: Real>(op: UnaryOp) -> Result<Unary<T>> {
    use UnaryOp::*;
    Ok(match op {
        Neg => cheap!(T::neg),
        Abs => cheap!(T::abs),
        Sign => cheap!(|x: T| convert::<_, T>(x > T::zero()) - convert(x < T::zero())),
        Square => cheap!(|x: T| x * x),
        Relu => cheap!(activations::relu),
        Floor => cheap!(T::floor),
        Ceil => cheap!(T::ceil),
        Round => cheap!(T::round_even),
        Trunc => cheap!(T::trunc),
        Sqrt => cheap!(T::sqrt),
        Rsqrt => cheap!(|x: T| x.sqrt().recip()),
        Recip => cheap!(T::recip),
        Exp => scalar!(f64::exp),
        Expm1 => scalar!(f64::exp_m1),
        Log => scalar!(f64::ln),
        Log1p => scalar!(f64::ln_1p),
        Log2 => scalar!(f64::log2),
        Log10 => scalar!(f64::log10),
        Sin => scalar!(f64::sin),
        Cos => scalar!(f64::cos),
        Tan => scalar!(f64::tan),
        Asin => scalar!(f64::asin),
        Acos => scalar!(f64::acos),
        Atan => scalar!(f64::atan),
        Sinh => scalar!(f64::sinh),
        Cosh => scalar!(f64::cosh),
        Tanh => scalar!(f64::tanh),
        // `std` computes these three from formulas that overflow or cancel.
        Asinh => scalar!(libm::asinh),
        Acosh => scalar!(|x| if x < 1.0 { f64::NAN } else { libm::acosh(x) }),
        Atanh => scalar!(libm::atanh),
        Erf => scalar!(libm::erf),
        Sigmoid => scalar!(|x| 1.0 / (1.0 + (-x).exp())),
        Silu => scalar!(|x| x / (1.0 + (-x).exp())),
        Gelu => scalar!(|x| 0.5 * x * libm::erfc(-x * FRAC_1_SQRT_2)),
        GeluTanh => scalar!(gelu_tanh),
        Softplus => scalar!(|x| if x > 20.0 { x } else { x.exp().ln_1p() }),
        Exp2 => scalar!(f64::exp2),
        Erfc => scalar!(libm::erfc),
        Erfinv => scalar!(special::erfinv),
        Lgamma => scalar!(libm::lgamma),
        Digamma => scalar!(special::digamma),
        Logit => scalar!(special::logit),
        LogSigmoid => scalar!(|x| x.min(0.0) - (-x.abs()).exp().ln_1p()),
        Mish => scalar!(|x| x * x.exp().ln_1p().tanh()),
        Hardsigmoid => cheap!(activations::hardsigmoid),
        Hardswish => cheap!(activations::hardswish),
        IsNan | IsInf | IsFinite | Not => return Err(unsupported(op)),
    })
}

fn gelu_tanh(x: f64) -> f64 {
    let inner = FRAC_2_SQRT_PI * FRAC_1_SQRT_2 * (x + 0.044715 * x * x * x);
    0.5 * x * (1.0 + inner.tanh())
}
