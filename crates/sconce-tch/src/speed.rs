//! Where `sconce-kernels` is faster than LibTorch's own kernel on the CPU.
//!
//! Unless an op is exact, the choice does not depend on a tensor's size, so neither does an element's value.

use sconce_core::DType;
use sconce_core::backend::{Attention, BinaryOp, View};

use crate::LibTorch;
use crate::storage::{FEW_ELEMENTS, is_on_gpu, is_single_on_cpu};

/// LibTorch rearranges a weight on every call. From this size on, that takes longer than a small
/// input's arithmetic, and `sconce-kernels` reads it in place.
const LARGE_WEIGHT: usize = 1 << 16;

/// The most rows that make a small input for `linear`.
const FEW_ROWS: usize = 32;

/// Ops that move, pick or reduce elements. LibTorch walks many layouts one element at a time.
pub(crate) fn in_walk(x: View<'_, LibTorch>) -> bool {
    !is_on_gpu(x)
}

/// Functions that are computed in `F32`.
pub(crate) fn in_function(x: View<'_, LibTorch>) -> bool {
    in_walk(x) && x.dtype().widened() == DType::F32
}

/// With few elements, a pass over them is done before LibTorch has begun.
pub(crate) fn in_binary(op: BinaryOp, x: View<'_, LibTorch>) -> bool {
    let is_exact = matches!(op, BinaryOp::Add | BinaryOp::Sub | BinaryOp::Mul | BinaryOp::Div);
    in_function(x) || (in_walk(x) && is_exact && x.layout().numel() <= FEW_ELEMENTS)
}

/// A product with so few columns and terms that BLAS spends its time in getting ready.
pub(crate) fn in_matmul(rhs: View<'_, LibTorch>) -> bool {
    in_walk(rhs) && matches!(rhs.layout().shape(), [.., 0..=8, 0..=8])
}

/// LibTorch would also widen a half-precision weight whole, on every call.
pub(crate) fn in_linear(x: View<'_, LibTorch>, weight: View<'_, LibTorch>) -> bool {
    let is_short = x.layout().shape()[0] <= FEW_ROWS && weight.layout().numel() >= LARGE_WEIGHT;
    is_single_on_cpu(x) && (weight.dtype() != x.dtype() || is_short)
}

/// LibTorch would widen half-precision keys and values whole, and reads them once for each query head.
pub(crate) fn in_attention(op: &Attention<'_, LibTorch>) -> bool {
    in_function(op.queries)
        && (op.queries.dtype() != DType::F32 || op.queries.layout().shape()[2] == 1)
}

pub(crate) fn in_convolution(x: View<'_, LibTorch>, weight: View<'_, LibTorch>) -> bool {
    is_single_on_cpu(x) && weight.layout().numel() >= x.layout().numel().max(LARGE_WEIGHT)
}
