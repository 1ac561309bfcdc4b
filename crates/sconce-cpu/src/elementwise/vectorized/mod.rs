//! Which float functions run on vectors. The scalar tables serve the others, and odd arguments.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, LN_2, LOG2_E, LOG10_E};

use rten_simd::SimdUnaryOp;
use rten_vecmath as vecmath;
use sconce_base::DType;
use sconce_base::exhaustive::{BinaryOp, UnaryOp};

use super::activations;
use super::binary::{self, Binary};
use super::series::*;
use super::unary::{self, Kernel, Unary};
use crate::memory::element::{Real, convert};
use crate::parallel::{CHEAP, POLYNOMIAL};
use crate::simd::{self, vectorized};

/// How many elements are computed before they are searched for a NaN.
const GROUP: usize = 64;

/// Replaces each element with `quick` of it and its partner, or leaves it to `exact` where that is NaN.
#[inline(always)]
fn patched<T: Real>(
    elements: &mut [T],
    others: Option<&[T]>,
    quick: impl Fn(f64, f64) -> f64,
    exact: fn(&mut [T], &[T]),
) {
    vectorized(
        #[inline(always)]
        || {
            let mut saved = [T::zero(); GROUP];
            for (number, elements) in elements.chunks_mut(GROUP).enumerate() {
                let saved = &mut saved[..elements.len()];
                saved.copy_from_slice(elements);
                let others = others.map_or(&*saved, |others| &others[number * GROUP..]);
                let mut has_nan = false;
                for (element, &other) in elements.iter_mut().zip(others) {
                    let value = quick(convert(*element), convert(other));
                    has_nan |= value.is_nan();
                    *element = convert(value);
                }
                for at in 0..if has_nan { elements.len() } else { 0 } {
                    if elements[at].is_nan() {
                        elements[at] = saved[at];
                        exact(&mut elements[at..=at], &others[at..=at]);
                    }
                }
            }
        },
    );
}

macro_rules! unary_series {
    ($op:expr; $($Op:ident => |$x:ident| $quick:expr,)+) => {
        match $op {
            $(UnaryOp::$Op => Some(Unary::<_> {
                run: |elements| patched(elements, None, #[inline(always)] |$x, _| $quick, |element, _| {
                    unary::float(UnaryOp::$Op).iter().for_each(|exact| (exact.run)(element));
                }),
                cost: 2 * POLYNOMIAL,
            }),)+
            _ => None,
        }
    };
}

macro_rules! binary_series {
    ($op:expr; $($Op:ident => |$a:ident, $b:ident| $quick:expr,)+) => {
        match $op {
            $(BinaryOp::$Op => Some(Binary::<_> {
                run: |lhs, rhs| patched(lhs, Some(rhs), #[inline(always)] |$a, $b| $quick, |a, b| {
                    binary::float(BinaryOp::$Op).iter().for_each(|exact| (exact.run)(a, b));
                }),
                cost: 2 * POLYNOMIAL,
            }),)+
            _ => None,
        }
    };
}

pub(super) fn of_single(op: UnaryOp) -> Option<Unary<f32>> {
    macro_rules! polynomial {
        ($op:expr) => {
            Kernel { run: |elements| $op.map_mut(elements), cost: POLYNOMIAL }
        };
    }
    Some(match op {
        UnaryOp::Exp => polynomial!(vecmath::Exp {}),
        UnaryOp::Log => polynomial!(vecmath::Ln {}),
        UnaryOp::Log1p => polynomial!(vecmath::Ln1p {}),
        UnaryOp::Sin => polynomial!(vecmath::Sin::new()),
        UnaryOp::Cos => polynomial!(vecmath::Cos::new()),
        UnaryOp::Tanh => polynomial!(activations::Tanh),
        UnaryOp::Sigmoid => polynomial!(vecmath::Sigmoid {}),
        UnaryOp::Silu => polynomial!(vecmath::Silu {}),
        UnaryOp::Gelu => polynomial!(vecmath::Gelu {}),
        UnaryOp::GeluTanh => polynomial!(vecmath::ApproxGelu {}),
        UnaryOp::Softplus => polynomial!(vecmath::Softplus {}),
        UnaryOp::LogSigmoid => polynomial!(activations::LogSigmoid),
        UnaryOp::Mish => polynomial!(activations::Mish),
        // The error bound of `vecmath::Erf` is absolute, and ours is relative.
        UnaryOp::Erf => Kernel { run: |elements| simd::map(elements, erf), cost: POLYNOMIAL },
        UnaryOp::Erfc => Kernel { run: |elements| simd::map(elements, erfc), cost: POLYNOMIAL },
        _ => unary_series! { op;
            Log2 => |x| ln::<f32>(x) * LOG2_E,
            Log10 => |x| ln::<f32>(x) * LOG10_E,
            Exp2 => |x| exp::<f32>(x * LN_2),
            Logit => |x| ln::<f32>(x / (1.0 - x)),
        }
        .or_else(|| of_either(op))?,
    })
}

pub(super) fn of_double(op: UnaryOp) -> Option<Unary<f64>> {
    const GELU_SLOPE: f64 = FRAC_2_SQRT_PI * FRAC_1_SQRT_2;
    unary_series! { op;
        Exp => |x| exp::<f64>(x),
        Log => |x| ln::<f64>(x),
        Log1p => |x| ln_1p::<f64>(x),
        Sin => |x| sin_cos::<f64>(x).0,
        Cos => |x| sin_cos::<f64>(x).1,
        Tanh => |x| tanh::<f64>(x),
        Sigmoid => |x| 1.0 / (1.0 + exp::<f64>(-x)),
        Silu => |x| x / (1.0 + exp::<f64>(-x)),
        GeluTanh => |x| 0.5 * x * (1.0 + tanh::<f64>(GELU_SLOPE * (x + 0.044715 * x * x * x))),
        Softplus => |x| if x > 20.0 { x } else { ln_1p::<f64>(exp::<f64>(x)) },
    }
    .or_else(|| of_either(op))
}

fn of_either<T: Real>(op: UnaryOp) -> Option<Unary<T>> {
    unary_series! { op;
        Expm1 => |x| exp_m1::<T>(x),
        Tan => |x| sin_cos::<T>(x).0 / sin_cos::<T>(x).1,
        Asin => |x| atan2::<T>(x, ((1.0 - x) * (1.0 + x)).sqrt()),
        Acos => |x| atan2::<T>(((1.0 - x) * (1.0 + x)).sqrt(), x),
        Atan => |x| atan2::<T>(x, 1.0),
        Sinh => |x| sinh::<T>(x),
        Cosh => |x| cosh::<T>(x),
        Asinh => |x| asinh::<T>(x),
        Acosh => |x| acosh::<T>(x),
        Atanh => |x| atanh::<T>(x),
    }
}

pub(super) fn of_two<T: Real>(op: BinaryOp) -> Option<Binary<T>> {
    let of_either = binary_series! { op;
        Atan2 => |y, x| atan2::<T>(y, x),
        Xlogy => |x, y| if (x == 0.0) & !y.is_nan() { 0.0 } else { x * ln::<T>(y) },
        // The two terms cancel where the result is near 0.
        LogAddExp => |a, b| (if a > b { a } else { b }) + ln_1p::<f64>(exp::<f64>(-(a - b).abs())),
    };
    if of_either.is_some() || T::DTYPE != DType::F32 {
        return of_either;
    }
    binary_series! { op;
        Pow => |base, exponent| pow(base, exponent),
        Hypot => |a, b| (a * a + b * b).sqrt(),
        Fmod => |a, b| fmod(a, b),
        Rem => |a, b| binary::with_sign_of(b, fmod(a, b)),
        FloorDiv => |a, b| if fmod(a, b).is_nan() { f64::NAN } else { (a / b).floor() },
    }
}

/// The powers that a product, a quotient or a root gives.
pub(super) fn power_of<T: Real>(exponent: f64) -> Option<Binary<T>> {
    let run: fn(&mut [T], &[T]) = match exponent {
        1.0 => |_, _| {},
        2.0 => |x, _| simd::map(x, |x| x * x),
        3.0 => |x, _| simd::map(x, |x| x * x * x),
        -1.0 => |x, _| simd::map(x, T::recip),
        0.5 => |x, _| simd::map(x, |x| if x == T::neg_infinity() { -x } else { x.sqrt().abs() }),
        _ => return None,
    };
    Some(Kernel { run, cost: CHEAP })
}

#[cfg(test)]
mod tests;
