//! The ops that a backend is asked to run. Each means what the tensor method of its name does.

use super::{Backend, View};
use crate::{DType, Result};

/// A function of one element.
///
/// `Not` gets bools and integers. `Neg`, `Abs`, `Sign`, `Square` and `Relu` get integers and
/// floats. The others get only floats.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum UnaryOp {
    Exp,
    Expm1,
    Log,
    Log1p,
    Log2,
    Log10,
    Sqrt,
    Rsqrt,
    Recip,
    Sin,
    Cos,
    Tan,
    Asin,
    Acos,
    Atan,
    Sinh,
    Cosh,
    Tanh,
    Asinh,
    Acosh,
    Atanh,
    Erf,
    Sigmoid,
    Silu,
    Gelu,
    GeluTanh,
    Softplus,
    Floor,
    Ceil,
    Round,
    Trunc,
    IsNan,
    IsInf,
    IsFinite,
    Neg,
    Abs,
    Sign,
    Square,
    Relu,
    Not,
}

impl UnaryOp {
    /// The result's dtype for an input of `dtype`.
    pub fn output(self, dtype: DType) -> DType {
        match self {
            Self::IsNan | Self::IsInf | Self::IsFinite => DType::Bool,
            _ => dtype,
        }
    }
}

/// A function of two elements that keeps their dtype.
///
/// `And`, `Or` and `Xor` get bools and integers. `Atan2`, `Hypot`, `LogAddExp`, `CopySign` and
/// `GeluGradient` get only floats. The others get integers and floats.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum BinaryOp {
    Add,
    Sub,
    Mul,
    Div,
    FloorDiv,
    Rem,
    Pow,
    Maximum,
    Minimum,
    Atan2,
    Hypot,
    LogAddExp,
    CopySign,
    And,
    Or,
    Xor,
    /// The left operand times the slope of `gelu` at the right one. If this is answered with
    /// [`unsupported`](super::unsupported) before anything is written, the core composes it.
    GeluGradient,
}

/// A comparison of two elements of any dtype.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum CompareOp {
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
}

/// A way to make one element of many. `Mean` gets only floats, and the others any dtype.
/// `ArgMax` and `ArgMin` reduce a single axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum ReduceOp {
    Sum,
    Prod,
    Mean,
    Max,
    Min,
    ArgMax,
    ArgMin,
}

impl ReduceOp {
    /// The result's dtype for an input of `dtype`.
    pub fn output(self, dtype: DType) -> DType {
        match self {
            Self::ArgMax | Self::ArgMin => DType::I64,
            Self::Sum | Self::Prod if !dtype.is_float() => DType::I64,
            _ => dtype,
        }
    }
}

/// A running total.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum ScanOp {
    Sum,
    Prod,
}

/// What a scatter does to the cell that it reaches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ScatterOp {
    /// Replaces it. The last write wins.
    Assign,
    /// Adds to it. This gets integers, `F32` and `F64`.
    Add,
}

/// Which of an op's two operands is being overwritten.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Side {
    Left,
    Right,
}

impl Side {
    /// The opposite side.
    pub fn other(self) -> Self {
        self.order(Self::Right, Self::Left).0
    }

    /// The left and the right operand, given the one on this side and the other.
    pub fn order<T>(self, this: T, other: T) -> (T, T) {
        match self {
            Self::Left => (this, other),
            Self::Right => (other, this),
        }
    }
}

/// A function of a whole row. A weight or a bias has rank 1 and the row's length.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum RowOp<'a, B: Backend> {
    Softmax,
    LogSoftmax,
    LayerNorm { weight: View<'a, B>, bias: Option<View<'a, B>>, eps: f64 },
    RmsNorm { weight: View<'a, B>, eps: f64 },
}

impl<'a, B: Backend> RowOp<'a, B> {
    /// The same op for a wrapped backend. See [`View::project`].
    pub fn project<C: Backend>(
        self,
        inner: impl Fn(&'a B::Storage) -> Result<&'a C::Storage> + Copy,
    ) -> Result<RowOp<'a, C>> {
        Ok(match self {
            Self::Softmax => RowOp::Softmax,
            Self::LogSoftmax => RowOp::LogSoftmax,
            Self::LayerNorm { weight, bias, eps } => RowOp::LayerNorm {
                weight: weight.project(inner)?,
                bias: bias.map(|bias| bias.project(inner)).transpose()?,
                eps,
            },
            Self::RmsNorm { weight, eps } => RowOp::RmsNorm { weight: weight.project(inner)?, eps },
        })
    }
}
