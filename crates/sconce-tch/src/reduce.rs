//! Reductions, and functions of whole rows.

use sconce_base::exhaustive::ReduceOp::*;
use sconce_core::backend::{ReduceOp, RowOp, View};
use sconce_core::{DType, Result};
use tch::{Kind, TchError, Tensor};

use crate::error::OrError;
use crate::storage::{kind, number, strided};
use crate::{LibTorch, LibTorchStorage};

/// Reduces a tensor's last axis.
type ReduceLast = fn(Tensor) -> Result<Tensor, TchError>;

pub(crate) fn reduce(op: ReduceOp, x: View<'_, LibTorch>, axes: usize) -> Result<LibTorchStorage> {
    let (input, last): (_, ReduceLast) = match op.exhaustive() {
        Sum | Mean => (widened(x, strided(x)?)?, |x| x.f_sum_dim_intlist(-1, false, None)),
        Prod => (widened(x, strided(x)?)?, |x| x.f_prod_dim_int(-1, false, None)),
        Max => (strided(x)?, |x| x.f_amax(-1, false)),
        Min => (strided(x)?, |x| x.f_amin(-1, false)),
        ArgMax => (ordered(x)?, |x| x.f_argmax(-1, false)),
        ArgMin => (ordered(x)?, |x| x.f_argmin(-1, false)),
    };
    // One axis at a time, because LibTorch's sum is pairwise only along the innermost.
    let mut result = (0..axes).try_fold(input, |x, _| last(x)).or_error()?;
    if op == ReduceOp::Mean {
        let count: usize = x.layout().shape().iter().rev().take(axes).product();
        result = result.f_div_(&number(count.into(), x.dtype().widened())?).or_error()?;
    }
    rounded(Ok(result), op.output(x.dtype()))
}

pub(crate) fn rows(
    op: RowOp<'_, LibTorch>,
    x: View<'_, LibTorch>,
) -> Result<Option<LibTorchStorage>> {
    let wide = |view| widened(view, strided(view)?);
    let result = match op {
        RowOp::Softmax => wide(x)?.f_softmax(-1, None),
        RowOp::LogSoftmax => wide(x)?.f_log_softmax(-1, None),
        // Its norms lose digits to a large mean, and overflow, so the core composes them.
        _ => return Ok(None),
    };
    rounded(result, x.dtype()).map(Some)
}

/// Takes a result that was computed in the widened form of `dtype`.
pub(crate) fn rounded(result: Result<Tensor, TchError>, dtype: DType) -> Result<LibTorchStorage> {
    match dtype == dtype.widened() {
        true => LibTorchStorage::adopt(result),
        false => LibTorchStorage::adopt(result.or_error()?.f_to_kind(kind(dtype)?)),
    }
}

/// The tensor of `view` in `F32` if it is half precision, where LibTorch rounds partial results.
pub(crate) fn widened(view: View<'_, LibTorch>, tensor: Tensor) -> Result<Tensor> {
    match view.dtype().widened() {
        same if same == view.dtype() => Ok(tensor),
        wide => tensor.f_to_kind(kind(wide)?).or_error(),
    }
}

/// A view in a dtype that LibTorch can rank, which bools are not.
pub(crate) fn ordered(x: View<'_, LibTorch>) -> Result<Tensor> {
    let tensor = strided(x)?;
    if x.dtype() == DType::Bool { tensor.f_view_dtype(Kind::Uint8).or_error() } else { Ok(tensor) }
}
