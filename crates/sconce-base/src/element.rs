//! The Rust types that a tensor can hold.

use std::fmt::Debug;

use half::{bf16, f16};

use crate::host::Stored;
use crate::{DType, Scalar};

/// A Rust type with a [`DType`]. This trait is sealed.
pub trait Element:
    Stored + Copy + Default + PartialOrd + Debug + Send + Sync + Into<Scalar> + 'static
{
    /// The dtype of tensors of this type.
    const DTYPE: DType;

    /// Converts as `Tensor::cast` does.
    fn from_scalar(value: Scalar) -> Self;
}

impl Element for bool {
    const DTYPE: DType = DType::Bool;

    #[inline]
    fn from_scalar(value: Scalar) -> Self {
        match value {
            Scalar::Bool(value) => value,
            Scalar::Int(value) => value != 0,
            Scalar::Float(value) => value != 0.0,
        }
    }
}

macro_rules! primitive_elements {
    ($($element:ty => $dtype:ident),+) => {$(
        impl Element for $element {
            const DTYPE: DType = DType::$dtype;

            #[inline]
            fn from_scalar(value: Scalar) -> Self {
                match value {
                    Scalar::Bool(value) => u8::from(value) as Self,
                    Scalar::Int(value) => value as Self,
                    Scalar::Float(value) => value as Self,
                }
            }
        }
    )+};
}

primitive_elements!(u8 => U8, i8 => I8, i16 => I16, i32 => I32, i64 => I64, f32 => F32, f64 => F64);

impl Element for f16 {
    const DTYPE: DType = DType::F16;

    #[inline]
    fn from_scalar(value: Scalar) -> Self {
        Self::from_f32(round_to_odd(value))
    }
}

impl Element for bf16 {
    const DTYPE: DType = DType::BF16;

    #[inline]
    fn from_scalar(value: Scalar) -> Self {
        Self::from_f32(round_to_odd(value))
    }
}

/// Narrows to `f32`, choosing the neighbour with an odd last bit when the value is between two.
///
/// Rounding to nearest twice can be wrong: 1 + 2⁻¹¹ + 2⁻⁴⁰ would become a tie in `f32` and then
/// go down in `f16`. An odd last bit is never a tie, so the second rounding is the right one.
#[inline]
fn round_to_odd(value: Scalar) -> f32 {
    let nearest = f32::from_scalar(value);
    let order = match value {
        Scalar::Bool(_) => return nearest,
        Scalar::Int(exact) => {
            u128::from(exact.unsigned_abs()).partial_cmp(&(nearest.abs() as u128))
        }
        Scalar::Float(exact) => exact.abs().partial_cmp(&f64::from(nearest.abs())),
    };
    let bits = nearest.to_bits();
    match order {
        Some(std::cmp::Ordering::Greater) => f32::from_bits(bits | 1),
        Some(std::cmp::Ordering::Less) => f32::from_bits((bits - 1) | 1),
        _ => nearest,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn half_precision_rounds_once() {
        let tie = 1.0 + 2f64.powi(-11);
        let cases = [
            (tie, 1.0),
            (tie + 2f64.powi(-40), 1.0 + 2f64.powi(-10)),
            (-tie - 2f64.powi(-40), -1.0 - 2f64.powi(-10)),
            (1e300, f64::INFINITY),
            (1e-300, 0.0),
        ];
        for (value, expected) in cases {
            assert_eq!(f16::from_scalar(value.into()).to_f64(), expected, "{value}");
        }
        let above_tie = (1i64 << 60) + (1 << 52) + 1;
        assert_eq!(bf16::from_scalar(above_tie.into()).to_f64() as i64, (1 << 60) + (1 << 53));
    }
}
