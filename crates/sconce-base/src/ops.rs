//! The ops that a backend is asked to run. Each means what the tensor method of its name does.

use crate::DType;

/// Defines enums that may gain variants, each with a twin in [`exhaustive`].
macro_rules! growing_enums {
    ($($(#[$doc:meta])+ pub enum $Op:ident { $($(#[$about:meta])* $variant:ident,)+ })+) => {
        $(
            $(#[$doc])+
            #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
            #[non_exhaustive]
            #[allow(missing_docs)]
            pub enum $Op { $($(#[$about])* $variant,)+ }

            impl $Op {
                #[doc(hidden)]
                #[inline]
                pub fn exhaustive(self) -> exhaustive::$Op {
                    match self { $(Self::$variant => exhaustive::$Op::$variant,)+ }
                }
            }
        )+

        /// Twins of the op enums that other crates can match with no wildcard arm. Kernels and
        /// gradients match these, so a new variant does not compile until it has both.
        #[allow(missing_docs)]
        pub mod exhaustive {$(
            #[derive(Clone, Copy, Debug, PartialEq, Eq)]
            pub enum $Op { $($variant,)+ }
        )+}
    };
}

growing_enums! {
    /// A function of one element.
    ///
    /// `Not` gets bools and integers. `Neg`, `Abs`, `Sign`, `Square` and `Relu` get integers and
    /// floats. The others get only floats.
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
        Exp2,
        Erfc,
        Erfinv,
        Lgamma,
        Digamma,
        Logit,
        LogSigmoid,
        Mish,
        Hardsigmoid,
        Hardswish,
    }

    /// A function of two elements that keeps their dtype.
    ///
    /// `And`, `Or` and `Xor` get bools and integers, and `Shl` and `Shr` integers. `Atan2`, `Hypot`,
    /// `LogAddExp`, `CopySign`, `GeluGradient`, `LeakyRelu`, `Elu` and `Xlogy` get only floats. The
    /// others get integers and floats.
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
        /// The left operand times the slope of `gelu` at the right one.
        GeluGradient,
        /// The right operand is the slope below zero.
        LeakyRelu,
        /// The right operand is `alpha`.
        Elu,
        Xlogy,
        Fmod,
        Shl,
        Shr,
    }

    /// A way to make one element of many. `Mean` gets only floats, and the others any dtype.
    /// `ArgMax` and `ArgMin` reduce a single axis.
    pub enum ReduceOp {
        Sum,
        Prod,
        Mean,
        Max,
        Min,
        ArgMax,
        ArgMin,
    }

    /// A running total.
    pub enum ScanOp {
        Sum,
        Prod,
    }

    /// What a scatter does to the element that it reaches.
    pub enum ScatterOp {
        /// Replaces it. The last write wins.
        Assign,
        /// Adds to it. This gets integers, `F32` and `F64`.
        Add,
    }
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

/// The direction of a sort.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Order {
    /// The least value first.
    #[default]
    Ascending,
    /// The greatest value first.
    Descending,
}

/// How a convolution's window slides. A pair is `[height, width]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Convolution {
    /// How far apart the windows are.
    pub stride: [usize; 2],
    /// How many zeros are added at both ends.
    pub padding: [usize; 2],
    /// How far apart the elements of a window are.
    pub dilation: [usize; 2],
    /// Into how many separate groups the channels fall.
    pub groups: usize,
    /// How many windows there are.
    pub output: [usize; 2],
}

impl Convolution {
    /// Takes the fields, in their order.
    #[doc(hidden)]
    pub fn new(
        [stride, padding, dilation]: [[usize; 2]; 3],
        groups: usize,
        output: [usize; 2],
    ) -> Self {
        Self { stride, padding, dilation, groups, output }
    }
}
