//! Element types as run-time values.

use std::fmt;
use std::str::FromStr;

use crate::{Error, Result, Scalar, bf16, error, f16};

/// The type of a tensor's elements. Ops never convert between dtypes on their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "lowercase"))]
#[non_exhaustive]
pub enum DType {
    /// `bool`
    Bool,
    /// `u8`
    U8,
    /// `i8`
    I8,
    /// `i16`
    I16,
    /// `i32`
    I32,
    /// `i64`, which is also the dtype of indices
    I64,
    /// [`f16`](struct@crate::f16)
    F16,
    /// [`bf16`](crate::bf16)
    BF16,
    /// `f32`
    F32,
    /// `f64`
    F64,
}

impl DType {
    /// Every dtype.
    pub const ALL: &[DType] = {
        use DType::*;
        &[Bool, U8, I8, I16, I32, I64, F16, BF16, F32, F64]
    };

    /// The size of one element in bytes.
    pub const fn size(self) -> usize {
        match self {
            Self::Bool | Self::U8 | Self::I8 => 1,
            Self::I16 | Self::F16 | Self::BF16 => 2,
            Self::I32 | Self::F32 => 4,
            Self::I64 | Self::F64 => 8,
        }
    }

    /// Whether this is a floating-point type.
    pub const fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::BF16 | Self::F32 | Self::F64)
    }

    /// Whether this is an integer type. `Bool` is not.
    pub const fn is_integer(self) -> bool {
        matches!(self, Self::U8 | Self::I8 | Self::I16 | Self::I32 | Self::I64)
    }

    /// The dtype that arithmetic runs in: `F32` for the two half-precision types, else the same.
    pub const fn widened(self) -> DType {
        match self {
            Self::F16 | Self::BF16 => Self::F32,
            other => other,
        }
    }

    /// The least finite value.
    ///
    /// ```
    /// use sconce::{DType, Scalar};
    ///
    /// assert_eq!(DType::I8.min_value(), Scalar::Int(-128));
    /// assert_eq!(DType::F16.max_value(), Scalar::Float(65504.0));
    /// assert_eq!(DType::BF16.epsilon(), 1.0 / 128.0);
    /// ```
    pub fn min_value(self) -> Scalar {
        self.limits()[0]
    }

    /// The greatest finite value.
    pub fn max_value(self) -> Scalar {
        self.limits()[1]
    }

    /// The step from 1 to the next value. For all but the floats, that is 1.
    pub fn epsilon(self) -> f64 {
        match self {
            Self::F16 => f16::EPSILON.into(),
            Self::BF16 => bf16::EPSILON.into(),
            Self::F32 => f32::EPSILON.into(),
            Self::F64 => f64::EPSILON,
            Self::Bool | Self::U8 | Self::I8 | Self::I16 | Self::I32 | Self::I64 => 1.0,
        }
    }

    fn limits(self) -> [Scalar; 2] {
        match self {
            Self::Bool => [false, true].map(Into::into),
            Self::U8 => [u8::MIN, u8::MAX].map(Into::into),
            Self::I8 => [i8::MIN, i8::MAX].map(Into::into),
            Self::I16 => [i16::MIN, i16::MAX].map(Into::into),
            Self::I32 => [i32::MIN, i32::MAX].map(Into::into),
            Self::I64 => [i64::MIN, i64::MAX].map(Into::into),
            Self::F16 => [f16::MIN, f16::MAX].map(Into::into),
            Self::BF16 => [bf16::MIN, bf16::MAX].map(Into::into),
            Self::F32 => [f32::MIN, f32::MAX].map(Into::into),
            Self::F64 => [f64::MIN, f64::MAX].map(Into::into),
        }
    }

    const fn name(self) -> &'static str {
        match self {
            Self::Bool => "bool",
            Self::U8 => "u8",
            Self::I8 => "i8",
            Self::I16 => "i16",
            Self::I32 => "i32",
            Self::I64 => "i64",
            Self::F16 => "f16",
            Self::BF16 => "bf16",
            Self::F32 => "f32",
            Self::F64 => "f64",
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for DType {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let found = Self::ALL.iter().find(|dtype| dtype.name().eq_ignore_ascii_case(text));
        found.copied().ok_or_else(|| {
            let known: Vec<_> = Self::ALL.iter().map(|dtype| dtype.name()).collect();
            error!(DType, "unknown dtype {text:?}: expected one of {}", known.join(", "))
        })
    }
}

/// Evaluates an expression with a type name bound to the element type of a [`DType`].
///
/// The expression gives a [`Result`](crate::Result). A second form takes one expression for each
/// class of dtype.
///
/// ```
/// use sconce::{DType, Result, match_dtype};
///
/// let bytes: Result<usize> = match_dtype!(DType::BF16, T => Ok(size_of::<T>()));
/// assert_eq!(bytes?, 2);
///
/// let bits: Result<u32> =
///     match_dtype!(DType::I16, T, bool => Ok(1), integer => Ok(T::BITS), float => Ok(0));
/// assert_eq!(bits?, 16);
/// # sconce::Result::<()>::Ok(())
/// ```
#[macro_export]
macro_rules! match_dtype {
    ($dtype:expr, $T:ident => $body:expr) => {
        $crate::match_dtype!($dtype, $T, bool => $body, integer => $body, float => $body)
    };
    ($dtype:expr, $T:ident, bool => $bool:expr, integer => $integer:expr, float => $float:expr $(,)?) => {
        match $dtype {
            $crate::DType::Bool => $crate::match_dtype!(@bind $T = bool, $bool),
            $crate::DType::U8 => $crate::match_dtype!(@bind $T = u8, $integer),
            $crate::DType::I8 => $crate::match_dtype!(@bind $T = i8, $integer),
            $crate::DType::I16 => $crate::match_dtype!(@bind $T = i16, $integer),
            $crate::DType::I32 => $crate::match_dtype!(@bind $T = i32, $integer),
            $crate::DType::I64 => $crate::match_dtype!(@bind $T = i64, $integer),
            $crate::DType::F16 => $crate::match_dtype!(@bind $T = $crate::f16, $float),
            $crate::DType::BF16 => $crate::match_dtype!(@bind $T = $crate::bf16, $float),
            $crate::DType::F32 => $crate::match_dtype!(@bind $T = f32, $float),
            $crate::DType::F64 => $crate::match_dtype!(@bind $T = f64, $float),
            #[allow(unreachable_patterns)]
            other => Err($crate::unsupported(other)),
        }
    };
    (@bind $T:ident = $element:ty, $body:expr) => {{
        #[allow(dead_code)]
        type $T = $element;
        $body
    }};
}
