//! Special functions, by slow and plain means.

use std::f64::consts::PI;

/// Bisects the bit patterns of the floats from 0 to 6, which are in the order of their values.
pub(super) fn erfinv(y: f64) -> f64 {
    let size = y.abs();
    if !(f64::MIN_POSITIVE..1.0).contains(&size) {
        return match size {
            1.0 => y * f64::INFINITY,
            ..1.0 => y * (PI.sqrt() / 2.0),
            _ => f64::NAN,
        };
    }
    let is_short =
        |x: f64| if size < 0.5 { libm::erf(x) < size } else { libm::erfc(x) > 1.0 - size };
    let (mut low, mut high) = (0, 6f64.to_bits());
    while high - low > 1 {
        let middle = u64::midpoint(low, high);
        *(if is_short(f64::from_bits(middle)) { &mut low } else { &mut high }) = middle;
    }
    f64::from_bits(high).copysign(y)
}

/// Steps far up by `ψ(x + 1) = ψ(x) + 1 / x`, where three terms of a series in `x - 1/2` are enough.
pub(super) fn digamma(x: f64) -> f64 {
    if x < 0.0 {
        let angle = PI * (x - x.round());
        return if angle == 0.0 {
            f64::NAN
        } else {
            digamma(1.0 - x) - PI * angle.cos() / angle.sin()
        };
    }
    let steps = (40.0 - x).ceil().max(0.0) as u32;
    let y = x + f64::from(steps) - 0.5;
    let far =
        y.ln() + 1.0 / (24.0 * y.powi(2)) - 7.0 / (960.0 * y.powi(4)) + 31.0 / (8064.0 * y.powi(6));
    far - (1..steps).rev().map(|step| 1.0 / (x + f64::from(step))).sum::<f64>()
        - if steps > 0 { 1.0 / x } else { 0.0 }
}
