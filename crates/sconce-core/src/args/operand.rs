//! An op's other operands.

use half::{bf16, f16};

use crate::{Backend, Result, Scalar, Tensor};

/// A `Tensor`, a `&Tensor`, a `&&Tensor` or a `Result<Tensor>`, or a layer's `&Param` or `&Buffer`.
///
/// Only an operand that is given away can have its buffer reused. An `Err` becomes the op's error.
pub trait IntoTensor<B: Backend>: sealed::TensorForm {
    /// The tensor, for a function of your own that takes its operands as the ops do.
    fn into_tensor(self) -> Result<Tensor<B>>;
}

/// An operand of an element-wise op: any [`IntoTensor`], a Rust number or a `bool`.
pub trait IntoOperand<B: Backend>: sealed::ToArg<B> {}

impl<B: Backend, T: sealed::ToArg<B>> IntoOperand<B> for T {}

/// A weight that may be left out: any [`IntoTensor`], or an `Option<&Tensor>`.
pub trait OptionalTensor<B: Backend>: sealed::ToOption<B> {}

impl<B: Backend, T: sealed::ToOption<B>> OptionalTensor<B> for T {}

/// What `sconce-nn` implements for the types that hold a tensor, to make a borrowed one an operand.
#[doc(hidden)]
pub trait TensorHolder {
    type Backend: Backend;

    fn held(&self) -> Result<Tensor<Self::Backend>>;
}

pub(crate) use sealed::{Arg, ToArg};

mod sealed {
    use crate::{Backend, Result, Scalar, Tensor};

    pub enum Arg<B: Backend> {
        Tensor(Tensor<B>),
        Number(Scalar),
    }

    pub trait TensorForm {}

    pub trait ToOption<B: Backend> {
        #[doc(hidden)]
        fn into_option(self) -> Result<Option<Tensor<B>>>;
    }

    pub trait ToArg<B: Backend> {
        #[doc(hidden)]
        fn into_arg(self) -> Result<Arg<B>>;

        /// The tensor, if the caller keeps it.
        #[doc(hidden)]
        #[inline]
        fn borrowed(&self) -> Option<&Tensor<B>> {
            None
        }
    }
}

macro_rules! tensors {
    ($($form:ty: |$tensor:ident| $convert:expr $(, borrowed $borrowed:expr)?);+ $(;)?) => {$(
        impl<B: Backend> sealed::TensorForm for $form {}

        impl<B: Backend> IntoTensor<B> for $form {
            #[inline]
            fn into_tensor(self) -> Result<Tensor<B>> {
                let $tensor = self;
                $convert
            }
        }

        impl<B: Backend> sealed::ToArg<B> for $form {
            #[inline]
            fn into_arg(self) -> Result<Arg<B>> {
                self.into_tensor().map(Arg::Tensor)
            }

            $(#[inline]
            fn borrowed(&self) -> Option<&Tensor<B>> {
                let $tensor = self;
                Some($borrowed)
            })?
        }
    )+};
}

tensors! {
    Tensor<B>: |tensor| Ok(tensor);
    &Tensor<B>: |tensor| Ok(tensor.clone()), borrowed tensor;
    &&Tensor<B>: |tensor| Ok((*tensor).clone()), borrowed tensor;
    Result<Tensor<B>>: |tensor| tensor;
}

impl<H: TensorHolder> sealed::TensorForm for &H {}

impl<H: TensorHolder> IntoTensor<H::Backend> for &H {
    fn into_tensor(self) -> Result<Tensor<H::Backend>> {
        self.held()
    }
}

impl<H: TensorHolder> sealed::ToArg<H::Backend> for &H {
    fn into_arg(self) -> Result<Arg<H::Backend>> {
        self.held().map(Arg::Tensor)
    }
}

impl<B: Backend, T: IntoTensor<B> + sealed::TensorForm> sealed::ToOption<B> for T {
    fn into_option(self) -> Result<Option<Tensor<B>>> {
        self.into_tensor().map(Some)
    }
}

impl<B: Backend> sealed::ToOption<B> for Option<&Tensor<B>> {
    fn into_option(self) -> Result<Option<Tensor<B>>> {
        Ok(self.cloned())
    }
}

impl<B: Backend> sealed::ToArg<B> for Arg<B> {
    fn into_arg(self) -> Result<Self> {
        Ok(self)
    }
}

impl<B: Backend> Arg<B> {
    #[inline]
    pub(crate) fn tensor(&self) -> Option<&Tensor<B>> {
        match self {
            Self::Tensor(tensor) => Some(tensor),
            Self::Number(_) => None,
        }
    }
}

macro_rules! numbers {
    ($($number:ty),+) => {$(
        impl<B: Backend> sealed::ToArg<B> for $number {
            #[inline]
            fn into_arg(self) -> Result<Arg<B>> {
                Ok(Arg::Number(self.into()))
            }
        }
    )+};
}

numbers!(bool, u8, u16, u32, u64, usize, i8, i16, i32, i64, isize, f16, bf16, f32, f64, Scalar);
