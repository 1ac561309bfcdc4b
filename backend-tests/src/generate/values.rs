//! The elements of generated tensors.

use sconce_core::{DType, Scalar};

use super::Rng;
use crate::value::{Value, cast, format, integer, limits, real};

/// Which elements an operand may have. Unless one says otherwise, integers are any at all.
///
/// Where a float result depends on the order of its terms, no one answer is right for extreme
/// values, so such ops get milder ones.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Values {
    /// Any float: NaN, infinities, both zeros, the largest and the smallest.
    Wild,
    /// Floats of modest size, NaN and infinities.
    Special,
    /// Floats of modest size.
    Tame,
    /// Floats of which any product is of modest size.
    Factors,
    /// Modest floats that are well above zero.
    Positive,
    /// Multiples of an eighth, from -1.5 to 1.5.
    Eighths,
    /// Floats from 0 to 1.
    Chances,
    /// Modest floats and `-inf`.
    Bias,
    /// Wild floats, or integers that are seldom zero.
    Divisor,
    /// Wild floats, or integers that are seldom negative.
    Exponent,
    /// Integers from 0 up to this length.
    Index(usize),
}

impl Values {
    pub(crate) fn tensor(self, rng: &mut Rng, dtype: DType, shape: &[usize]) -> Value {
        // With many odd elements nearly every reduction is NaN, so some tensors get few or none.
        let len = shape.iter().product::<usize>().max(1) as f64;
        let odd = rng.pick(&[0.0, 0.3_f64.min(2.0 / len), 0.3]);
        Value::from_fn(dtype, shape, |_| self.element(rng, dtype, odd, len))
    }

    /// A Rust number that fits `dtype`. A float may fall between two of a half-precision type.
    pub(crate) fn number(self, rng: &mut Rng, dtype: DType) -> Scalar {
        cast(self.element(rng, dtype, 0.2, 1.0), dtype.widened())
    }

    /// Whether an op that wants these values can take `value`.
    pub(crate) fn admit(self, value: &Value) -> bool {
        let mut elements = value.elements.iter().map(|&element| real(element));
        let modest = |x: f64| x == 0.0 || (1e-6..=8.0).contains(&x.abs());
        match self {
            Self::Index(len) => elements.all(|x| (0.0..len as f64).contains(&x)),
            _ if !value.dtype.is_float() => true,
            Self::Wild | Self::Divisor | Self::Exponent => true,
            Self::Special => elements.all(|x| modest(x) || !x.is_finite()),
            Self::Tame | Self::Bias => elements.all(modest),
            Self::Eighths => elements.all(|x| x.abs() <= 1.5 && (8.0 * x).fract() == 0.0),
            Self::Chances => elements.all(|x| (0.0..=1.0).contains(&x)),
            Self::Positive => elements.all(|x| (0.25..=8.0).contains(&x)),
            Self::Factors => {
                let octaves = |x: f64| if x == 0.0 { 0.0 } else { x.abs().log2().abs() };
                value.elements.len() <= 64 && elements.map(octaves).sum::<f64>() <= 12.0
            }
        }
    }

    fn element(self, rng: &mut Rng, dtype: DType, odd: f64, len: f64) -> Scalar {
        if let Self::Index(len) = self {
            return rng.between(0, len - 1).into();
        }
        if dtype == DType::Bool {
            return rng.chance(if odd == 0.0 { 0.9 } else { 0.5 }).into();
        }
        if dtype.is_integer() {
            let (min, max) = limits(dtype);
            let any = rng.bits() as i64;
            let value = if rng.chance(odd) {
                rng.pick(&[min, max, min + 1, -1, any])
            } else {
                rng.signed(9)
            };
            let (value, allow_error) = (integer(cast(value.into(), dtype)), rng.chance(0.1 / len));
            return Scalar::Int(match self {
                Self::Divisor if value == 0 && !allow_error => 3,
                Self::Exponent if value < 0 && !allow_error => !value,
                _ => value,
            });
        }
        // Quarters give ties, and halves to round.
        let tame =
            if rng.chance(0.5) { rng.signed(12) as f64 / 4.0 } else { 8.0 * rng.unit() - 4.0 };
        let non_finite = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY];
        Scalar::Float(match self {
            Self::Eighths => rng.signed(12) as f64 / 8.0,
            Self::Chances => tame.abs() / 4.0,
            Self::Positive => 0.25 + tame.abs(),
            Self::Factors if rng.chance(6.0 / len) => rng.pick(&[0.0, 0.5, 0.75, -1.5, 2.0, 1.1]),
            Self::Factors => rng.pick(&[1.0, -1.0]),
            _ if self == Self::Tame || !rng.chance(odd) => tame,
            Self::Bias => f64::NEG_INFINITY,
            Self::Special => rng.pick(&non_finite),
            _ if rng.chance(0.3) => rng.pick(&non_finite),
            _ => extreme(rng, dtype) * rng.pick(&[1.0, -1.0]),
        })
    }
}

fn extreme(rng: &mut Rng, dtype: DType) -> f64 {
    let (digits, top) = format(dtype);
    let largest = libm::ldexp(2.0 - libm::ldexp(1.0, 1 - digits), top);
    let any = libm::ldexp(1.0 + rng.unit(), rng.signed(top as usize - 1) as i32);
    rng.pick(&[
        0.0,
        0.0,
        largest,
        libm::ldexp(1.0, 1 - top),
        libm::ldexp(1.0, 2 - top - digits),
        any,
        any,
        any,
    ])
}
