//! Functions of `f64` with no branch and no call, so that a loop over one runs on vectors.
//!
//! `rten-vecmath` has no `f64`, and few of these for `f32`. Each takes as many terms as a result of the
//! type `T` needs, and gives NaN for an argument that it leaves to the scalar function. None fuses a
//! product with a sum, so the bits are the same on every CPU.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI, FRAC_PI_2, FRAC_PI_4, LN_2, LOG2_E, PI, SQRT_2};

/// Adding this rounds a number below 2⁵¹ to an integer, and leaves that in the low bits.
const ROUNDER: f64 = (3u64 << 51) as f64;

/// `eˣ` is normal below this size of `x`, and 0 or infinite above the next.
const EXP_NORMAL: f64 = 708.0;
const EXP_SATURATED: f64 = 746.0;

/// A constant as three terms, the first two of which stay exact in a product with an integer below 2²⁰.
const fn in_parts(nearest: f64, rest: f64) -> [f64; 3] {
    let high = f64::from_bits(nearest.to_bits() >> 20 << 20);
    [high, nearest - high, rest]
}

const LN_2_PARTS: [f64; 3] = in_parts(LN_2, 2.319_046_813_846_299_6e-17);
const QUARTER_TURN: [f64; 3] = in_parts(FRAC_PI_2, 6.123_233_995_736_766e-17);

/// `sign` to the power `k`, over the factorial of `first + k * step`, for each `k`.
const fn over_factorials(first: usize, step: usize, sign: f64) -> [f64; 12] {
    let (mut table, mut factorial, mut n, mut k, mut numerator) = ([0.0; 12], 1.0, 1, 0, 1.0);
    while k < table.len() {
        while n < first + k * step {
            n += 1;
            factorial *= n as f64;
        }
        table[k] = numerator / factorial;
        (numerator, k) = (numerator * sign, k + 1);
    }
    table
}

/// `1, 1/3, 1/5` and so on: the series of `atanh(x) / x` in `x²`, and of `atan(x) / x` in `-x²`.
const OVER_ODDS: [f64; 20] = {
    let (mut table, mut k) = ([0.0; 20], 0);
    while k < table.len() {
        table[k] = 1.0 / (2 * k + 1) as f64;
        k += 1;
    }
    table
};

/// The first `terms[0]` terms for `f32`, or `terms[1]` for `f64`. Both are even: the odd and the even
/// powers are two chains, which halves the wait.
#[inline(always)]
fn series<T>(x: f64, coefficients: &[f64], terms: [usize; 2]) -> f64 {
    let (mut at, square) = (terms[usize::from(size_of::<T>() == 8)] - 2, x * x);
    let (mut even, mut odd) = (coefficients[at], coefficients[at + 1]);
    while at > 0 {
        at -= 2;
        (even, odd) = (even * square + coefficients[at], odd * square + coefficients[at + 1]);
    }
    even + odd * x
}

/// `eˣ` as `scale * (1 + rest)`, where `scale` is a power of two.
#[inline(always)]
fn exp_parts<T>(x: f64) -> (f64, f64) {
    let shifted = x * LOG2_E + ROUNDER;
    let n = shifted - ROUNDER;
    let r = (x - n * LN_2_PARTS[0]) - n * (LN_2_PARTS[1] + LN_2_PARTS[2]);
    let scale = f64::from_bits(shifted.to_bits().wrapping_add(1023) << 52);
    let rest = r + r * r * series::<T>(r, &const { over_factorials(2, 1, 1.0) }, [6, 12]);
    (if x.abs() < EXP_NORMAL { scale } else { f64::NAN }, rest)
}

#[inline(always)]
pub(super) fn exp<T>(x: f64) -> f64 {
    let (scale, rest) = exp_parts::<T>(x);
    let saturated = if x > 0.0 { f64::INFINITY } else { 0.0 };
    if x.abs() > EXP_SATURATED { saturated } else { scale + scale * rest }
}

#[inline(always)]
pub(super) fn exp_m1<T>(x: f64) -> f64 {
    let (scale, rest) = exp_parts::<T>(if x < -50.0 { -50.0 } else { x });
    (scale * rest + (scale - 1.0)).copysign(x)
}

#[inline(always)]
pub(crate) fn ln<T>(x: f64) -> f64 {
    // `x` is `m` times two to the `n`, with `m` within a factor √2 of 1.
    let moved = x.to_bits().wrapping_add(1f64.to_bits() - FRAC_1_SQRT_2.to_bits());
    let n = f64::from_bits(ROUNDER.to_bits() | moved >> 52) - (ROUNDER + 1023.0);
    let m = f64::from_bits((moved << 12 >> 12) + FRAC_1_SQRT_2.to_bits());
    let s = (m - 1.0) / (m + 1.0);
    let log = n * LN_2 + 2.0 * s * series::<T>(s * s, &OVER_ODDS, [6, 10]);
    if (x >= f64::MIN_POSITIVE) & x.is_finite() { log } else { f64::NAN }
}

#[inline(always)]
pub(super) fn ln_1p<T>(x: f64) -> f64 {
    let sum = 1.0 + x;
    (ln::<T>(sum) + (x - (sum - 1.0)) / sum).copysign(x)
}

#[inline(always)]
pub(super) fn tanh<T>(x: f64) -> f64 {
    let below = exp_m1::<T>(-2.0 * x.abs());
    (below / (below + 2.0)).copysign(x)
}

#[inline(always)]
pub(super) fn sinh<T>(x: f64) -> f64 {
    let above = exp_m1::<T>(x.abs());
    (0.5 * (above + above / (above + 1.0))).copysign(x)
}

#[inline(always)]
pub(super) fn cosh<T>(x: f64) -> f64 {
    let power = exp::<T>(x.abs());
    0.5 * (power + power.recip())
}

#[inline(always)]
pub(super) fn asinh<T>(x: f64) -> f64 {
    ln_1p::<T>(x.abs() + x * x / (1.0 + (1.0 + x * x).sqrt())).copysign(x)
}

#[inline(always)]
pub(super) fn acosh<T>(x: f64) -> f64 {
    ln_1p::<T>((x - 1.0) + (x - 1.0).sqrt() * (x + 1.0).sqrt())
}

#[inline(always)]
pub(super) fn atanh<T>(x: f64) -> f64 {
    (0.5 * ln_1p::<T>(2.0 * x.abs() / (1.0 - x.abs()))).copysign(x)
}

#[inline(always)]
pub(crate) fn sin_cos<T>(x: f64) -> (f64, f64) {
    let shifted = x * FRAC_2_PI + ROUNDER;
    let (n, quarter) = (shifted - ROUNDER, shifted.to_bits());
    let r = x - n * QUARTER_TURN[0] - n * QUARTER_TURN[1] - n * QUARTER_TURN[2];
    let r = if x.abs() < 1e6 { r } else { f64::NAN };
    let sin = r * series::<T>(r * r, &const { over_factorials(1, 2, -1.0) }, [6, 10]);
    let cos = series::<T>(r * r, &const { over_factorials(0, 2, -1.0) }, [6, 10]);
    let (sin, cos) = if quarter & 1 == 0 { (sin, cos) } else { (cos, -sin) };
    if quarter & 2 == 0 { (sin, cos) } else { (-sin, -cos) }
}

#[inline(always)]
pub(super) fn atan2<T>(y: f64, x: f64) -> f64 {
    let is_steep = y.abs() > x.abs();
    let (low, high) = if is_steep { (x.abs(), y.abs()) } else { (y.abs(), x.abs()) };
    // Past a sixteenth of a turn, the angle is measured from the diagonal.
    let (base, rise, run) = match low > (SQRT_2 - 1.0) * high {
        true => (FRAC_PI_4, low - high, low + high),
        false => (0.0, low, high),
    };
    let slope = if run.is_finite() { rise / run } else { f64::NAN };
    let angle = base + slope * series::<T>(-slope * slope, &OVER_ODDS, [8, 20]);
    let angle = if is_steep { FRAC_PI_2 - angle } else { angle };
    (if x.is_sign_negative() { PI - angle } else { angle }).copysign(y)
}

/// For `f32` alone. In `f64`, a large exponent would multiply the error of the logarithm.
#[inline(always)]
pub(super) fn pow(base: f64, exponent: f64) -> f64 {
    let size = exp::<f32>(exponent * ln::<f32>(base.abs()));
    let size = if (base == 0.0) & (exponent > 0.0) { 0.0 } else { size };
    let (is_whole, is_even) = (exponent.trunc() == exponent, (0.5 * exponent).fract() == 0.0);
    let power = if is_whole & !is_even { size.copysign(base) } else { size };
    if ((base < 0.0) & !is_whole) | exponent.is_infinite() { f64::NAN } else { power }
}

/// `a % b` for values of `f32`. It is exact, since the quotient times `b` fits an `f64`.
#[inline(always)]
pub(super) fn fmod(a: f64, b: f64) -> f64 {
    let quotient = (a / b).trunc();
    if quotient.abs() < f64::from(1 << 27) { (a - quotient * b).copysign(a) } else { f64::NAN }
}

/// `erfc(x)` is `t · p(t - ½) · exp(-x²)`, where `t` is `1 / (1 + x/2)`. The coefficients of `p` are a
/// minimax fit, within a relative 3e-8 until `erfc` rounds to 0.
#[inline(always)]
pub(super) fn erfc(x: f32) -> f32 {
    const EVEN: [f32; 5] = [0.510_791_4, 0.558_942_74, -0.172_008_86, 0.097_173_505, -0.066_798_03];
    const ODD: [f32; 5] = [0.687_160_9, 0.145_742_74, -0.102_954_27, 0.046_588_566, 0.010_813_525];
    let size = if x.abs() > 10.5 { 10.5 } else { x.abs() };
    let t = 2.0 / (2.0 + size);
    let u = t - 0.5;
    let fit = quartic(u * u, EVEN) + u * quartic(u * u, ODD);
    let (scale, rest) = gaussian_parts(size);
    let tail = t * fit * rest * scale * const { 1.0 / (1u128 << 64) as f32 };
    if x < 0.0 { 2.0 - tail } else { tail }
}

/// `2⁶⁴ · exp(-x²)` as a power of two and a number near 1, for `x` up to 11.
#[inline(always)]
fn gaussian_parts(x: f32) -> (f32, f32) {
    const ROUNDER: f32 = (3 << 22) as f32;
    const LN_2_HIGH: f32 = 355.0 / 512.0;
    const LN_2_LOW: f32 = (LN_2 - LN_2_HIGH as f64) as f32;
    // The square of the first 12 bits is exact, so rounding `x²` costs the power no digits.
    let high = f32::from_bits(x.to_bits() >> 12 << 12);
    let shifted = ROUNDER - x * x * std::f32::consts::LOG2_E;
    let n = ROUNDER - shifted;
    let r = (n * LN_2_HIGH - high * high) + (n * LN_2_LOW - (x - high) * (x + high));
    let curve = quartic(r, [1.0 / 2.0, 1.0 / 6.0, 1.0 / 24.0, 1.0 / 120.0, 1.0 / 720.0]);
    (f32::from_bits(shifted.to_bits().wrapping_add(127 + 64) << 23), 1.0 + (r + r * r * curve))
}

#[inline(always)]
fn quartic(x: f32, c: [f32; 5]) -> f32 {
    (c[0] + c[1] * x) + x * x * (c[2] + c[3] * x + x * x * c[4])
}

/// The coefficients are a minimax fit of `erf(x) / x` in `x²`, within a relative 2e-8 until `erf`
/// rounds to 1.
#[inline(always)]
pub(super) fn erf(x: f32) -> f32 {
    const ABOVE: [f32; 6] =
        [2.050_048_4e-6, 2.848_833_7e-4, 3.765_711_8e-3, 5.274_900_8e-2, 0.190_408_87, FIRST];
    const BELOW: [f32; 6] =
        [3.809_134_8e-5, 1.162_555_8e-3, 1.496_940_7e-2, 0.114_110_075, 0.502_078_24, 1.0];
    const FIRST: f32 = std::f32::consts::FRAC_2_SQRT_PI;
    let square = x * x;
    let at_square = |c: [f32; 6]| {
        ((((c[0] * square + c[1]) * square + c[2]) * square + c[3]) * square + c[4]) * square + c[5]
    };
    let value = x * (at_square(ABOVE) / at_square(BELOW));
    if (x.abs() >= 3.92) | (value.abs() > 1.0) { 1f32.copysign(x) } else { value }
}
