//! The special functions that `libm` lacks.

use std::f64::consts::{FRAC_2_SQRT_PI, PI};

use sconce_base::{HostSliceMut, Result};

use crate::memory::element::{convert, match_real};
use crate::memory::strided::Source;
use crate::parallel::{self, SCALAR};

/// The Bernoulli numbers B₂, B₄ and so on.
const BERNOULLI: [f64; 7] =
    [1.0 / 6.0, -1.0 / 30.0, 1.0 / 42.0, -1.0 / 30.0, 5.0 / 66.0, -691.0 / 2730.0, 7.0 / 6.0];

/// From here on, a series in those has converged to the precision of `f64`.
const LARGE: f64 = 12.0;

pub(super) fn logit(x: f64) -> f64 {
    // Near a half the odds are near 1, and their logarithm would lose its digits.
    if (0.25..0.75).contains(&x) { libm::atanh(2.0 * x - 1.0) * 2.0 } else { (x / (1.0 - x)).ln() }
}

/// Winitzki's approximation, which has two digits, and then Halley's method.
pub(super) fn erfinv(y: f64) -> f64 {
    const A: f64 = 0.147;
    let size = y.abs();
    if size >= 1.0 || size.is_nan() {
        return if size == 1.0 { y * f64::INFINITY } else { f64::NAN };
    }
    if size < 1e-9 {
        return y / FRAC_2_SQRT_PI;
    }
    let log = (-size).ln_1p() + size.ln_1p();
    let middle = 2.0 / (PI * A) + log / 2.0;
    let mut x = match size < 1e-3 {
        true => size / FRAC_2_SQRT_PI,
        false => ((middle * middle - log / A).sqrt() - middle).sqrt(),
    };
    for _ in 0..3 {
        let excess = if size < 0.5 { libm::erf(x) - size } else { (1.0 - size) - libm::erfc(x) };
        let step = excess / (FRAC_2_SQRT_PI * (-x * x).exp());
        x -= step / (1.0 + x * step);
    }
    x.copysign(y)
}

pub(super) fn digamma(mut x: f64) -> f64 {
    if x == 0.0 {
        return -x.recip();
    }
    if x < 0.0 {
        return if x == x.floor() { f64::NAN } else { digamma(1.0 - x) - PI * cot_pi(x) };
    }
    let mut passed = 0.0;
    while x < LARGE {
        (passed, x) = (passed + x.recip(), x + 1.0);
    }
    let terms = BERNOULLI.iter().zip(1..8).rev();
    let series = terms.fold(0.0, |sum, (b, k)| (sum + b / f64::from(2 * k)) / (x * x));
    x.ln() - 0.5 / x - series - passed
}

/// Fills `out` with the derivative of `digamma` of the order `n`, which is at least 1.
pub fn polygamma(n: u8, x: Source<'_>, out: HostSliceMut<'_>) -> Result<()> {
    match_real!(out.dtype(), T => {
        let (x, reflection) = (x.typed::<T>()?, cot_derivative(n));
        parallel::blocks(out.typed::<T>()?, 4 * SCALAR, &|start, block| {
            x.read_unmerged(start, block);
            block.iter_mut().for_each(|x| *x = convert(polygamma_of(n, convert(*x), &reflection)));
        })
    })
}

fn polygamma_of(order: u8, mut x: f64, reflection: &[f64]) -> f64 {
    let n = i32::from(order);
    let sign = (-1f64).powi(n + 1);
    if x < 0.0 {
        let cot = cot_pi(x);
        let pole = reflection
            .iter()
            .rev()
            .fold(0.0, |sum: f64, c| if sum == 0.0 { *c } else { sum * cot + c });
        return -sign * polygamma_of(order, 1.0 - x, reflection) - PI.powi(n + 1) * pole;
    }
    let mut passed = 0.0;
    while x < LARGE + 2.0 * f64::from(n) {
        (passed, x) = (passed + x.powi(-n - 1), x + 1.0);
    }
    // The Euler-Maclaurin sum of the other terms of Hurwitz's zeta function.
    let (mut tail, mut factor) = (x.powi(-n) / f64::from(n) + x.powi(-n - 1) / 2.0, x.powi(-n));
    for (b, k) in BERNOULLI.iter().zip(1..) {
        let rise = if k == 1 { n + 1 } else { (n + 2 * k - 2) * (n + 2 * k - 1) };
        factor *= f64::from(rise) / f64::from((2 * k - 1) * 2 * k) / (x * x);
        tail += b * factor;
    }
    sign * (1..=n).map(f64::from).product::<f64>() * (passed + tail)
}

fn cot_pi(x: f64) -> f64 {
    (PI * (x - x.round())).tan().recip()
}

/// The `n`th derivative of the cotangent, as the coefficients of a polynomial in the cotangent.
fn cot_derivative(n: u8) -> Vec<f64> {
    (0..n).fold(vec![0.0, 1.0], |before, _| {
        let mut after = vec![0.0; before.len() + 1];
        for (power, coefficient) in before.iter().enumerate().skip(1) {
            after[power - 1] -= coefficient * power as f64;
            after[power + 1] -= coefficient * power as f64;
        }
        after
    })
}
