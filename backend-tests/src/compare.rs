//! How close a result must be.

use sconce_core::{DType, Scalar};

use crate::value::{Value, format, real};

/// What the rules promise of an op's float results. Other dtypes are always exact.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Accuracy {
    /// The very value, with the sign of a zero.
    Exact,
    /// The very value, but either zero.
    Equal,
    /// Within a relative 1e-6 in `F32`.
    Relative,
    /// As `Relative`, plus an absolute 1e-6.
    Absolute,
    /// Within 1e-5 of what the op gives for the operands' magnitudes.
    Summed,
    /// Within 1e-4, for several steps on values of modest size.
    Composite,
}

#[derive(Clone, Debug)]
pub(crate) struct Tolerance {
    pub(crate) relative: f64,
    pub(crate) absolute: f64,
    signed_zeros: bool,
    /// A further allowance for each element.
    each: Vec<f64>,
}

impl Tolerance {
    pub(crate) fn new(relative: f64, absolute: f64) -> Self {
        Self { relative, absolute, signed_zeros: false, each: Vec::new() }
    }

    /// `magnitudes` is needed for [`Accuracy::Summed`].
    pub(crate) fn of(accuracy: Accuracy, dtype: DType, magnitudes: Option<&Value>) -> Self {
        if !dtype.is_float() || matches!(accuracy, Accuracy::Exact | Accuracy::Equal) {
            return Self { signed_zeros: accuracy == Accuracy::Exact, ..Self::new(0.0, 0.0) };
        }
        let unit = if dtype == DType::F64 { 1e-13 } else { 1e-6 };
        // A right `F32` result may round to the half-precision neighbour of the expected one.
        let (digits, top) = format(dtype);
        let rounding = if dtype == dtype.widened() { 0.0 } else { libm::ldexp(1.0, 1 - digits) };
        let least = libm::ldexp(1.0, 2 - top - digits);
        match accuracy {
            Accuracy::Relative => Self::new(unit + rounding, least),
            Accuracy::Absolute => Self::new(unit + rounding, unit + least),
            Accuracy::Summed => {
                let each = magnitudes
                    .iter()
                    .flat_map(|value| &value.elements)
                    .map(|&sum| 10.0 * unit * real(sum));
                Self { each: each.collect(), ..Self::new(rounding, least) }
            }
            _ => Self::new(100.0 * unit + rounding, 100.0 * unit),
        }
    }

    /// The same allowance for every element, as a case file needs: the largest that any had.
    pub(crate) fn uniform(self) -> Self {
        let largest =
            self.each.iter().copied().filter(|allowance| allowance.is_finite()).fold(0.0, f64::max);
        Self::new(self.relative, self.absolute + largest)
    }

    /// Describes the first way in which `actual` differs from `expected`.
    pub(crate) fn check(&self, actual: &Value, expected: &Value) -> Result<(), String> {
        if (actual.dtype, &actual.shape) != (expected.dtype, &expected.shape) {
            let describe = |value: &Value| format!("{} {:?}", value.dtype, value.shape);
            return Err(format!("is {}, expected {}", describe(actual), describe(expected)));
        }
        let mut pairs = actual.elements.iter().zip(&expected.elements).enumerate();
        match pairs.find(|&(at, (&actual, &expected))| !self.allows(at, actual, expected)) {
            Some((at, (actual, expected))) => {
                Err(format!("has {actual} at element {at}, expected {expected}"))
            }
            None => Ok(()),
        }
    }

    fn allows(&self, at: usize, actual: Scalar, expected: Scalar) -> bool {
        let (a, e) = (real(actual), real(expected));
        if actual == expected || (a.is_nan() && e.is_nan()) {
            return !self.signed_zeros || a.is_nan() || a.to_bits() == e.to_bits();
        }
        let distance = match (actual, expected) {
            (Scalar::Int(a), Scalar::Int(e)) => a.abs_diff(e) as f64,
            _ => (a - e).abs(),
        };
        let allowed = self.absolute + self.relative * e.abs() + self.each.get(at).unwrap_or(&0.0);
        distance.is_finite() && distance <= allowed
    }
}
