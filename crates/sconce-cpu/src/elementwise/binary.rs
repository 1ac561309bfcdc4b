//! Functions of two elements.
//!
//! Every kernel updates a block of left operands in place. The other forms copy blocks around it,
//! so whichever operand is overwritten, the same instructions give the same bits.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};
use std::ops::{BitAnd, BitOr, BitXor};

use rten_simd::ops::{BitOps, FloatOps, NumOps};
use rten_simd::{Isa, SimdUnaryOp};
use rten_vecmath as vecmath;
use sconce_base::exhaustive::{BinaryOp, UnaryOp};
use sconce_base::{DType, Element, HostSliceMut, Result, Side, match_dtype, unsupported};

use super::{activations, one_pass, vectorized};
use crate::elementwise::unary::Kernel;
use crate::memory::element::{Int, Numeric, Real, convert};
use crate::memory::strided::{Input, Source};
use crate::parallel::{self, CHEAP, POLYNOMIAL, SCALAR, with_scratch};
use crate::simd;

pub(super) type Binary<T> = Kernel<fn(&mut [T], &[T])>;

/// Applies `op` with `out` as the operand on `side`, after filling it from `x` if there is one.
pub fn binary(
    op: sconce_base::BinaryOp,
    x: Option<Source<'_>>,
    side: Side,
    other: Input<'_>,
    out: HostSliceMut<'_>,
) -> Result<()> {
    let op = op.exhaustive();
    let at_once = match (op, side, other) {
        (_, Side::Right, _) => None,
        (BinaryOp::Pow, _, Input::Number(exponent)) if f64::from_scalar(exponent) == 2.0 => {
            one_pass::of_one(UnaryOp::Square, out.dtype())
        }
        _ => one_pass::of_two(op, out.dtype()),
    };
    if let Some(run) = at_once {
        return run(x, other, out);
    }
    match_dtype!(out.dtype(), T,
        bool => run::<T>(bitwise(op)?, x, side, other, out),
        integer => run::<T>(integer(op)?, x, side, other, out),
        float => {
            let quick = match (op, side) {
                (BinaryOp::Pow, Side::Left) => other.typed::<T>()?.only_value().and_then(vectorized::power_of),
                _ => None,
            };
            let kernel = quick.or_else(|| vectorized::of_two(op)).map_or_else(|| float(op), Ok)?;
            run::<T>(kernel, x, side, other, out)
        },
    )
}

fn run<T: Numeric>(
    kernel: Binary<T::Wide>,
    x: Option<Source<'_>>,
    side: Side,
    other: Input<'_>,
    out: HostSliceMut<'_>,
) -> Result<()> {
    let (x, other) = (x.map(Source::typed::<T>).transpose()?, other.typed::<T>()?);
    let out = out.typed()?;
    parallel::blocks(out, kernel.cost, &|start, block| {
        if let Some(x) = &x {
            x.read(start, block);
        }
        other.with_wide(start, block.len(), &mut |other| {
            T::update_wide(block, |own| match side {
                Side::Left => (kernel.run)(own, other),
                Side::Right => run_reversed(kernel.run, own, other),
            });
        });
    })
}

fn run_reversed<T: Numeric>(kernel: fn(&mut [T], &[T]), rhs: &mut [T], lhs: &[T]) {
    with_scratch(rhs.len(), T::default(), |saved| {
        saved.copy_from_slice(rhs);
        rhs.copy_from_slice(lhs);
        kernel(rhs, saved);
    });
}

macro_rules! cheap {
    ($function:expr) => {
        Kernel { run: |lhs, rhs| simd::zip(lhs, rhs, $function), cost: CHEAP }
    };
}

macro_rules! scalar {
    ($function:expr) => {
        Kernel { run: |lhs, rhs| each(lhs, rhs, $function), cost: SCALAR }
    };
}

fn each<T: Copy>(lhs: &mut [T], rhs: &[T], function: impl Fn(T, T) -> T) {
    lhs.iter_mut().zip(rhs).for_each(|(a, &b)| *a = function(*a, b));
}

fn bitwise<T>(op: BinaryOp) -> Result<Binary<T>>
where
    T: Copy + BitAnd<Output = T> + BitOr<Output = T> + BitXor<Output = T>,
{
    use BinaryOp::*;
    Ok(match op {
        And => cheap!(T::bitand),
        Or => cheap!(T::bitor),
        Xor => cheap!(T::bitxor),
        Add | Sub | Mul | Div | FloorDiv | Rem | Pow | Maximum | Minimum | Atan2 | Hypot
        | LogAddExp | CopySign | GeluGradient | LeakyRelu | Elu | Xlogy | Fmod | Shl | Shr => {
            return Err(unsupported(op));
        }
    })
}

fn integer<T: Int>(op: BinaryOp) -> Result<Binary<T>> {
    use BinaryOp::*;
    Ok(match op {
        Add => cheap!(|a: T, b| a.wrapping_add(&b)),
        Sub => cheap!(|a: T, b| a.wrapping_sub(&b)),
        Mul => cheap!(|a: T, b| a.wrapping_mul(&b)),
        Maximum => cheap!(Ord::max),
        Minimum => cheap!(Ord::min),
        Div => scalar!(|a, b| truncated(a, b).0),
        FloorDiv => scalar!(|a, b| floored(a, b).0),
        Rem => scalar!(|a, b| floored(a, b).1),
        Pow => scalar!(wrapping_pow),
        And | Or | Xor => return bitwise(op),
        Fmod => scalar!(|a, b| truncated(a, b).1),
        Shl => cheap!(|a: T, b| shift(b).map_or(T::zero(), |by| a << by)),
        Shr => cheap!(|a: T, b| shift(b).map_or(a >> (bits::<T>() - 1) >> 1, |by| a >> by)),
        Atan2 | Hypot | LogAddExp | CopySign | GeluGradient | LeakyRelu | Elu | Xlogy => {
            return Err(unsupported(op));
        }
    })
}

const fn bits<T>() -> usize {
    8 * size_of::<T>()
}

/// A shift that leaves any of the bits.
#[inline(always)]
fn shift<T: Int>(by: T) -> Option<usize> {
    by.to_usize().filter(|&by| by < bits::<T>())
}

/// The quotient and the remainder. Divisors are never 0, so only `MIN / -1` fails, and it wraps.
fn truncated<T: Int>(a: T, b: T) -> (T, T) {
    (a.checked_div(&b).unwrap_or(a), a.checked_rem(&b).unwrap_or(T::zero()))
}

fn floored<T: Int>(a: T, b: T) -> (T, T) {
    let (quotient, rest) = truncated(a, b);
    let overshot = !rest.is_zero() && (rest < T::zero()) != (b < T::zero());
    if overshot { (quotient - T::one(), rest + b) } else { (quotient, rest) }
}

fn wrapping_pow<T: Int>(mut base: T, mut exponent: T) -> T {
    let mut power = T::one();
    while exponent > T::zero() {
        if exponent & T::one() == T::one() {
            power = power.wrapping_mul(&base);
        }
        (base, exponent) = (base.wrapping_mul(&base), exponent >> 1);
    }
    power
}

pub(super) fn float<T: Real>(op: BinaryOp) -> Result<Binary<T>> {
    use BinaryOp::*;
    Ok(match op {
        Add => cheap!(sum),
        Sub => cheap!(T::sub),
        Mul => cheap!(product),
        Div => cheap!(T::div),
        Maximum => cheap!(maximum),
        Minimum => cheap!(minimum),
        CopySign => cheap!(T::copysign),
        FloorDiv => scalar!(floor_div),
        Rem => scalar!(|a: T, b| with_sign_of(b, a % b)),
        Pow => scalar!(T::powf),
        Atan2 => scalar!(T::atan2),
        Hypot => scalar!(T::hypot),
        GeluGradient if T::DTYPE == DType::F32 => Kernel { run: gelu_gradient, cost: POLYNOMIAL },
        GeluGradient => scalar!(|g: T, x: T| g * convert(gelu_slope(convert(x)))),
        // In `f64`, because the two terms cancel where the result is near 0.
        LogAddExp => scalar!(|a: T, b: T| convert(log_add_exp(convert(a), convert(b)))),
        LeakyRelu => cheap!(activations::leaky_relu),
        Elu if T::DTYPE == DType::F32 => Kernel { run: activations::elu, cost: POLYNOMIAL },
        Elu => scalar!(|x: T, alpha| if x > T::zero() { x } else { alpha * x.exp_m1() }),
        Xlogy => {
            scalar!(|x: T, y: T| if x.is_zero() && !y.is_nan() { T::zero() } else { x * y.ln() })
        }
        Fmod => scalar!(T::rem),
        And | Or | Xor | Shl | Shr => return Err(unsupported(op)),
    })
}

/// The normal density at 0.
const PEAK: f64 = FRAC_2_SQRT_PI * FRAC_1_SQRT_2 / 2.0;

fn gelu_slope(x: f64) -> f64 {
    0.5 * libm::erfc(-x * FRAC_1_SQRT_2) + x * PEAK * (-0.5 * x * x).exp()
}

/// [`gelu_slope`] in the precision of `f32`.
fn gelu_gradient<T: Real>(g: &mut [T], x: &[T]) {
    struct Slope;

    impl SimdUnaryOp<f32> for Slope {
        #[inline(always)]
        fn eval<I: Isa>(&self, isa: I, x: I::F32) -> I::F32 {
            let (ops, half) = (isa.f32(), isa.f32().splat(0.5));
            let scaled = ops.mul(x, ops.splat(FRAC_1_SQRT_2 as f32));
            let below = ops.mul_add(vecmath::Erf::apply(isa, scaled), half, half);
            let density = vecmath::Exp::apply(isa, ops.neg(ops.mul(scaled, scaled)));
            ops.mul_add(ops.mul(x, ops.splat(PEAK as f32)), density, below)
        }
    }

    with_scratch(x.len(), 0.0, |slopes| {
        simd::zip(slopes, x, |_, x| convert(x));
        Slope.map_mut(slopes);
        simd::zip(g, slopes, |g, slope| g * convert(slope));
    });
}

/// Of two NaNs the CPU keeps the first, and the compiler may order them differently in each loop. So
/// a NaN on the left meets only itself.
#[inline(always)]
pub(super) fn sum<T: Real>(a: T, b: T) -> T {
    a + if a.is_nan() { a } else { b }
}

/// As [`sum`].
#[inline(always)]
pub(super) fn product<T: Real>(a: T, b: T) -> T {
    a * if a.is_nan() { a } else { b }
}

#[inline(always)]
pub(super) fn maximum<T: Real>(a: T, b: T) -> T {
    if a > b || a.is_nan() { a } else { b }
}

#[inline(always)]
pub(super) fn minimum<T: Real>(a: T, b: T) -> T {
    if a < b || a.is_nan() { a } else { b }
}

/// Moves what is left of a division to the side of 0 that the divisor is on.
#[inline(always)]
pub(super) fn with_sign_of<T: Real>(divisor: T, rest: T) -> T {
    let overshot = !rest.is_zero() & ((rest < T::zero()) != (divisor < T::zero()));
    if overshot { rest + divisor } else { rest }
}

/// Agrees with the remainder, which `(a / b).floor()` does not: 1 / 0.1 rounds up to 10, though
/// 0.1 goes into 1 only nine times.
fn floor_div<T: Real>(a: T, b: T) -> T {
    if b.is_zero() {
        return a / b;
    }
    let rest = a % b;
    let overshot = !rest.is_zero() && (rest < T::zero()) != (b < T::zero());
    let quotient = ((a - rest) / b).round_even() - convert(overshot);
    if quotient.is_zero() { quotient.copysign(a / b) } else { quotient }
}

pub(crate) fn log_add_exp(a: f64, b: f64) -> f64 {
    // Equal infinities have no difference.
    let gap = if a == b { 0.0 } else { (a - b).abs() };
    a.max(b) + (-gap).exp().ln_1p()
}
