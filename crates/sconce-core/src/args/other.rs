//! The second operand of an element-wise op, borrowed.

use super::{Arg, IntoOperand};
use crate::backend::{Layout, Operand};
use crate::{Backend, DType, Result, Scalar, Tensor};

/// An [`Arg`] with no tensor moved or cloned.
pub(crate) enum Other<'a, B: Backend> {
    Lent(&'a Tensor<B>),
    /// The op may take its buffer.
    Given(&'a mut Tensor<B>),
    Number(Scalar),
}

impl<B: Backend> Other<'_, B> {
    #[inline(always)]
    pub(crate) fn with<R>(
        operand: impl IntoOperand<B>,
        body: impl FnOnce(Other<'_, B>) -> Result<R>,
    ) -> Result<R> {
        if let Some(tensor) = operand.borrowed() {
            return body(Other::Lent(tensor));
        }
        match &mut operand.into_arg()? {
            Arg::Tensor(tensor) => body(Other::Given(tensor)),
            Arg::Number(number) => body(Other::Number(*number)),
        }
    }

    pub(crate) fn into_arg(self) -> Arg<B> {
        match self {
            Self::Lent(tensor) => Arg::Tensor(tensor.clone()),
            Self::Given(tensor) => Arg::Tensor(tensor.take()),
            Self::Number(number) => Arg::Number(number),
        }
    }

    #[inline]
    pub(crate) fn tensor(&self) -> Option<&Tensor<B>> {
        match self {
            Self::Lent(tensor) => Some(tensor),
            Self::Given(tensor) => Some(tensor),
            Self::Number(_) => None,
        }
    }

    /// As a backend reads it. A tensor gets the layout `elements`.
    #[inline(always)]
    pub(crate) fn operand<'b>(&'b self, elements: &'b Layout) -> Result<Operand<'b, B>> {
        match self {
            Self::Lent(tensor) => tensor.view(elements).map(Operand::View),
            Self::Given(tensor) => tensor.view(elements).map(Operand::View),
            Self::Number(number) => Ok(Operand::Scalar(*number)),
        }
    }
}

impl<B: Backend> Arg<B> {
    /// The tensor, or the number as a scalar of `dtype` on the device of `beside`.
    pub(crate) fn into_tensor_beside(self, beside: &Tensor<B>, dtype: DType) -> Result<Tensor<B>> {
        match self {
            Self::Tensor(tensor) => Ok(tensor),
            Self::Number(number) => Tensor::full((), number, dtype, &beside.device()),
        }
    }
}
