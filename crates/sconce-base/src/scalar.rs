//! One number, of any dtype.

use std::fmt;

use half::{bf16, f16};

use crate::{DType, Element, Result, ensure, match_dtype};

/// A Rust number or `bool` on its way into an op. Every primitive converts into it.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Scalar {
    /// A truth value.
    Bool(bool),
    /// An integer, held exactly.
    Int(i64),
    /// A floating-point number.
    Float(f64),
}

impl Scalar {
    /// This number as an element of `dtype`: rounded for a float, and exact or an error otherwise.
    #[doc(hidden)]
    pub fn fit(self, dtype: DType) -> Result<Self> {
        let converted: Self = match_dtype!(dtype, T => Ok(T::from_scalar(self).into()))?;
        let exact = dtype.is_float() || self.as_integer() == converted.as_integer();
        ensure!(exact, DType, "the number {self} does not fit {dtype}");
        Ok(converted)
    }

    /// The integer that this number equals, if there is one.
    fn as_integer(self) -> Option<i128> {
        match self {
            Self::Bool(value) => Some(value.into()),
            Self::Int(value) => Some(value.into()),
            Self::Float(value) => (value.fract() == 0.0).then_some(value as i128),
        }
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(value) => fmt::Display::fmt(value, f),
            Self::Int(value) => fmt::Display::fmt(value, f),
            Self::Float(value) => fmt::Debug::fmt(value, f),
        }
    }
}

macro_rules! from_lossless {
    ($variant:ident: $($number:ty),+) => {$(
        impl From<$number> for Scalar {
            #[inline]
            fn from(value: $number) -> Self {
                Self::$variant(value.into())
            }
        }
    )+};
}

from_lossless!(Bool: bool);
from_lossless!(Int: u8, u16, u32, i8, i16, i32, i64);
from_lossless!(Float: f16, bf16, f32, f64);

// A value beyond `i64` fits no integer dtype. As a float it is still right for the float dtypes,
// and still too large for the others.
macro_rules! from_wide {
    ($($number:ty),+) => {$(
        impl From<$number> for Scalar {
            #[inline]
            fn from(value: $number) -> Self {
                i64::try_from(value).map_or(Self::Float(value as f64), Self::Int)
            }
        }
    )+};
}

from_wide!(u64, usize, isize);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_fits_an_integer_dtype_only_exactly() {
        let cases: [(Scalar, DType, Option<Scalar>); 9] = [
            (255.into(), DType::U8, Some(Scalar::Int(255))),
            (300.into(), DType::U8, None),
            ((-1).into(), DType::U8, None),
            (2.0.into(), DType::I8, Some(Scalar::Int(2))),
            (0.5.into(), DType::I64, None),
            (f64::NAN.into(), DType::I32, None),
            ((1u64 << 63).into(), DType::I64, None),
            (1.into(), DType::Bool, Some(Scalar::Bool(true))),
            (2.into(), DType::Bool, None),
        ];
        for (number, dtype, expected) in cases {
            assert_eq!(number.fit(dtype).ok(), expected, "{number} as {dtype}");
        }
    }
}
