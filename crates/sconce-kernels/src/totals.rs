//! Reductions and matrix products.

use sconce_core::backend::{ReduceOp, View};
use sconce_core::{DType, Result};
use sconce_cpu::{product, reduction};

use crate::buffers::{HostBackend, produce};
use crate::check;

/// See [`Backend::reduce`](sconce_core::Backend::reduce).
pub fn reduce<B: HostBackend>(op: ReduceOp, x: View<'_, B>, axes: usize) -> Result<B::Storage> {
    check::reduce(op, x, axes)?;
    let len = x.layout().shape().iter().rev().skip(axes).product();
    produce::<B>(op.output(x.dtype()), len, |out| reduction::reduce(op, x.on_host()?, axes, out))
}

/// See [`Backend::matmul`](sconce_core::Backend::matmul).
pub fn matmul<B: HostBackend>(lhs: View<'_, B>, rhs: View<'_, B>) -> Result<B::Storage> {
    check::matmul(lhs, rhs)?;
    let (shape, last) = (lhs.layout().shape(), lhs.layout().rank() - 1);
    let len = shape[..last].iter().product::<usize>() * rhs.layout().shape()[last];
    produce::<B>(lhs.dtype(), len, |out| product::matmul(lhs.on_host()?, rhs.on_host()?, out))
}

/// See [`Backend::linear`](sconce_core::Backend::linear). It declines all but an `F32` input.
pub fn linear<B: HostBackend>(
    x: View<'_, B>,
    weight: View<'_, B>,
    bias: Option<View<'_, B>>,
) -> Result<Option<B::Storage>> {
    check::linear(x, weight, bias)?;
    if x.dtype() != DType::F32 {
        return Ok(None);
    }
    let len = x.layout().shape()[0] * weight.layout().shape()[0];
    let bias = bias.map(View::on_host).transpose()?;
    produce::<B>(DType::F32, len, |out| {
        product::linear(x.on_host()?, weight.on_host()?, bias, out.typed()?)
    })
    .map(Some)
}
