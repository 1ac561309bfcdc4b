//! Functions of one element, or of a few at the same position.

use std::cmp::Ordering;
use std::f64::consts::{PI, SQRT_2};

use sconce_core::{DType, ErrorKind, Scalar};

use super::{Values, broadcast, computed, special, tensor, unknown};
use crate::case::{Fault, Operand};
use crate::value::{Value, integer, real};

pub(super) fn unary(op: &str, x: &Value) -> Result<Value, Fault> {
    let test: Option<fn(f64) -> bool> = match op {
        "is_nan" => Some(f64::is_nan),
        "is_inf" => Some(f64::is_infinite),
        "is_finite" => Some(f64::is_finite),
        _ => None,
    };
    if let Some(test) = test {
        return Ok(x.map(DType::Bool, |element| test(real(element)).into()));
    }
    if x.dtype.is_float() {
        let function = real_function(op).ok_or_else(|| unknown(op))?;
        return Ok(x.map(x.dtype, |element| computed(function(real(element)), x.dtype)));
    }
    let function: fn(i128) -> i128 = match op {
        "not" if x.dtype == DType::Bool => |x| 1 - x,
        "not" => |x| -x - 1,
        "neg" => |x| -x,
        "abs" => i128::abs,
        "sign" => i128::signum,
        "square" => |x| x * x,
        "relu" => |x| x.max(0),
        "floor" | "ceil" | "round" | "trunc" => |x| x,
        _ => return Err(unknown(op)),
    };
    Ok(x.map(x.dtype, |element| (function(integer(element).into()) as i64).into()))
}

fn real_function(op: &str) -> Option<fn(f64) -> f64> {
    Some(match op {
        "exp" => libm::exp,
        "expm1" => libm::expm1,
        "log" => libm::log,
        "log1p" => libm::log1p,
        "log2" => libm::log2,
        "log10" => libm::log10,
        "sqrt" => f64::sqrt,
        "rsqrt" => |x| 1.0 / x.sqrt(),
        "recip" => |x| 1.0 / x,
        "sin" => libm::sin,
        "cos" => libm::cos,
        "tan" => libm::tan,
        "asin" => libm::asin,
        "acos" => libm::acos,
        "atan" => libm::atan,
        "sinh" => libm::sinh,
        "cosh" => libm::cosh,
        "tanh" => libm::tanh,
        "asinh" => libm::asinh,
        "acosh" => |x| if x >= 1.0 { libm::acosh(x) } else { f64::NAN },
        "atanh" => libm::atanh,
        "erf" => libm::erf,
        "sigmoid" => |x| 0.5 + 0.5 * libm::tanh(x / 2.0),
        "silu" => |x| x * libm::exp(-libm::log1p(libm::exp(-x))),
        "gelu" => |x| x * (0.5 + 0.5 * libm::erf(x / SQRT_2)),
        "gelu_tanh" => {
            |x| x * (0.5 + 0.5 * libm::tanh((2.0 / PI).sqrt() * (x + 0.044715 * x.powi(3))))
        }
        "softplus" => |x| if x > 20.0 { x } else { libm::log1p(libm::exp(x)) },
        "exp2" => libm::exp2,
        "erfc" => libm::erfc,
        "erfinv" => special::erfinv,
        "lgamma" => libm::lgamma,
        "digamma" => special::digamma,
        "logit" => |x| {
            if x < 0.25 {
                libm::log(x) - libm::log1p(-x)
            } else {
                libm::log1p((2.0 * x - 1.0) / (1.0 - x))
            }
        },
        "log_sigmoid" => |x| if x < -40.0 { x } else { -libm::log1p(libm::exp(-x)) },
        "mish" => |x| x * libm::tanh(libm::log1p(libm::exp(x))),
        "hardsigmoid" => |x| (x / 6.0 + 0.5).clamp(0.0, 1.0),
        "hardswish" => |x| x * (x / 6.0 + 0.5).clamp(0.0, 1.0),
        "neg" => |x| -x,
        "abs" => f64::abs,
        "sign" => |x| if x == 0.0 || x.is_nan() { 0.0 } else { x.signum() },
        "square" => |x| x * x,
        "floor" => f64::floor,
        "ceil" => f64::ceil,
        "round" => f64::round_ties_even,
        "trunc" => f64::trunc,
        "relu" => |x| if x.is_nan() { x } else { x.max(0.0) },
        _ => return None,
    })
}

pub(super) fn with_operands(op: &str, args: &mut Values<'_>) -> Result<Value, Fault> {
    let x = args.tensor()?;
    if op == "clamp" {
        return binary("minimum", &binary("maximum", &x, args.operand()?)?, args.operand()?);
    }
    let wanted: &[Option<Ordering>] = match op {
        "eq" => &[Some(Ordering::Equal)],
        "ne" => &[Some(Ordering::Less), Some(Ordering::Greater), None],
        "lt" => &[Some(Ordering::Less)],
        "le" => &[Some(Ordering::Less), Some(Ordering::Equal)],
        "gt" => &[Some(Ordering::Greater)],
        "ge" => &[Some(Ordering::Greater), Some(Ordering::Equal)],
        "clamp_min" => return binary("maximum", &x, args.operand()?),
        "clamp_max" => return binary("minimum", &x, args.operand()?),
        _ => return binary(op, &x, args.operand()?),
    };
    let y = tensor(args.operand()?, x.dtype);
    let shape = broadcast(&x.shape, &y.shape);
    Ok(Value::from_fn(DType::Bool, &shape, |index| {
        wanted.contains(&order(x.get(index), y.get(index))).into()
    }))
}

pub(crate) fn order(a: Scalar, b: Scalar) -> Option<Ordering> {
    match a {
        Scalar::Float(a) => a.partial_cmp(&real(b)),
        _ => Some(integer(a).cmp(&integer(b))),
    }
}

pub(super) fn binary(op: &str, x: &Value, y: Operand<Value>) -> Result<Value, Fault> {
    let (dtype, y) = (x.dtype, tensor(y, x.dtype.widened()));
    let shape = broadcast(&x.shape, &y.shape);
    if dtype.is_float() {
        let function = real_operator(op).ok_or_else(|| unknown(op))?;
        return Ok(Value::from_fn(dtype, &shape, |index| {
            computed(function(x.real(index), y.real(index)), dtype)
        }));
    }
    let found = |bad: fn(i64) -> bool| {
        !shape.contains(&0) && y.elements.iter().any(|&element| bad(integer(element)))
    };
    match op {
        "div" | "floor_div" | "rem" | "fmod" if found(|b| b == 0) => {
            return Err(Fault::of(ErrorKind::DivideByZero));
        }
        "pow" if found(|b| b < 0) => return Err(Fault::of(ErrorKind::InvalidArgument)),
        _ => {}
    }
    let function = integer_operator(op).ok_or_else(|| unknown(op))?;
    let wide = |value: &Value, index: &[usize]| i128::from(integer(value.get(index)));
    Ok(Value::from_fn(dtype, &shape, |index| {
        (function(wide(x, index), wide(&y, index)) as i64).into()
    }))
}

fn integer_operator(op: &str) -> Option<fn(i128, i128) -> i128> {
    fn floor_div(a: i128, b: i128) -> i128 {
        (a * b.signum()).div_euclid(b.abs())
    }
    fn power(a: i128, b: i128) -> i128 {
        match b {
            0 => 1,
            _ => power(a, b / 2).wrapping_pow(2).wrapping_mul(if b % 2 == 1 { a } else { 1 }),
        }
    }
    Some(match op {
        "add" => |a, b| a + b,
        "sub" => |a, b| a - b,
        "mul" => |a, b| a * b,
        "div" => |a, b| a / b,
        "floor_div" => floor_div,
        "rem" => |a, b| a - floor_div(a, b) * b,
        "fmod" => |a, b| a % b,
        "shl" => |a, b| if (0..64).contains(&b) { a << b } else { 0 },
        "shr" => |a, b| a >> if (0..64).contains(&b) { b } else { 64 },
        "pow" => power,
        "maximum" => i128::max,
        "minimum" => i128::min,
        "and" => |a, b| a & b,
        "or" => |a, b| a | b,
        "xor" => |a, b| a ^ b,
        _ => return None,
    })
}

fn real_operator(op: &str) -> Option<fn(f64, f64) -> f64> {
    /// Whether truncating the quotient rounded it up.
    fn rounded_up(a: f64, b: f64) -> bool {
        libm::fmod(a, b) != 0.0 && (a < 0.0) != (b < 0.0)
    }
    Some(match op {
        "add" => |a, b| a + b,
        "sub" => |a, b| a - b,
        "mul" => |a, b| a * b,
        "div" => |a, b| a / b,
        "floor_div" => |a, b| match b {
            0.0 => a / b,
            _ => ((a - libm::fmod(a, b)) / b).round() - f64::from(u8::from(rounded_up(a, b))),
        },
        "rem" => |a, b| libm::fmod(a, b) + if rounded_up(a, b) { b } else { 0.0 },
        "fmod" => libm::fmod,
        "xlogy" => |a, b| if a == 0.0 && !b.is_nan() { 0.0 } else { a * libm::log(b) },
        "pow" => libm::pow,
        "maximum" => |a, b| if a.is_nan() || b.is_nan() { f64::NAN } else { a.max(b) },
        "minimum" => |a, b| if a.is_nan() || b.is_nan() { f64::NAN } else { a.min(b) },
        "atan2" => libm::atan2,
        "hypot" => libm::hypot,
        "logaddexp" => |a, b| match (a, b) {
            _ if a == b && a.is_infinite() => a,
            _ if a > b => a + (b - a).exp().ln_1p(),
            _ => b + (a - b).exp().ln_1p(),
        },
        "copysign" => f64::copysign,
        _ => return None,
    })
}

pub(super) fn select(op: &str, args: &mut Values<'_>) -> Result<Value, Fault> {
    let (mask, on_true, on_false) = match (op, args.tensor()?) {
        ("masked_fill", x) => (args.tensor()?, args.operand()?, Operand::Tensor(x)),
        (_, mask) => (mask, args.operand()?, args.operand()?),
    };
    let dtype = match (&on_true, &on_false) {
        (Operand::Tensor(value), _) | (_, Operand::Tensor(value)) => value.dtype,
        _ => return Err(unknown("a choice between two numbers")),
    };
    let (on_true, on_false) = (tensor(on_true, dtype), tensor(on_false, dtype));
    let shape = broadcast(&mask.shape, &broadcast(&on_true.shape, &on_false.shape));
    Ok(Value::from_fn(dtype, &shape, |index| {
        if mask.real(index) == 1.0 { &on_true } else { &on_false }.get(index)
    }))
}
