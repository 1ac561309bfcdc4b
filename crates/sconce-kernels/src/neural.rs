//! The layers of neural networks, and their training.

use sconce_core::backend::{AdamStep, Attention, Convolution, RowOp, View, ViewMut};
use sconce_core::{DType, Result};
use sconce_cpu::neural;

use crate::buffers::{HostBackend, produce};
use crate::check;

/// See [`Backend::conv2d`](sconce_core::Backend::conv2d). It declines what does not compute in `F32`.
pub fn conv2d<B: HostBackend>(
    x: View<'_, B>,
    weight: View<'_, B>,
    bias: Option<View<'_, B>>,
    sliding: Convolution,
) -> Result<Option<B::Storage>> {
    check::conv2d(x, weight, bias, sliding)?;
    if x.dtype().widened() != DType::F32 {
        return Ok(None);
    }
    let len =
        x.layout().shape()[0] * weight.layout().shape()[0] * sliding.output[0] * sliding.output[1];
    let bias = bias.map(View::on_host).transpose()?;
    produce::<B>(x.dtype(), len, |out| {
        neural::conv2d(x.on_host()?, weight.on_host()?, bias, &sliding, out)
    })
    .map(Some)
}

/// See [`Backend::attention`](sconce_core::Backend::attention). It declines what does not compute in `F32`.
pub fn attention<B: HostBackend>(op: Attention<'_, B>) -> Result<Option<B::Storage>> {
    check::attention(&op)?;
    let (dtype, queries) = (op.queries.dtype(), op.queries.layout().shape());
    if dtype.widened() != DType::F32 {
        return Ok(None);
    }
    let len = queries[..3].iter().product::<usize>() * op.values.layout().shape()[3];
    let attention = neural::Attention {
        queries: op.queries.on_host()?,
        keys: op.keys.on_host()?,
        values: op.values.on_host()?,
        mask: op.mask.map(View::on_host).transpose()?,
        causal: op.causal,
        scale: op.scale as f32,
    };
    produce::<B>(dtype, len, |out| attention.run(out)).map(Some)
}

/// See [`Backend::adam`](sconce_core::Backend::adam). It declines all but `F32` on the host.
pub fn adam<B: HostBackend>(
    step: AdamStep,
    state: [ViewMut<'_, B>; 3],
    gradient: View<'_, B>,
) -> Result<bool> {
    check::adam(&state, gradient)?;
    if gradient.dtype() != DType::F32 || B::as_host(gradient.storage()).is_none() {
        return Ok(false);
    }
    let [value, mean, square] = state.map(|part| part.on_host()?.typed());
    let AdamStep { betas, rate, eps, shrink, .. } = step;
    let step = neural::Adam { betas, rate, eps, shrink };
    neural::adam(step, [value?, mean?, square?], gradient.on_host()?).map(|()| true)
}

/// See [`Backend::rows`](sconce_core::Backend::rows).
pub fn rows<B: HostBackend>(op: RowOp<'_, B>, x: View<'_, B>) -> Result<Option<B::Storage>> {
    check::rows(op, x)?;
    let (op, layout) = (op.on_host()?, x.layout());
    let len = layout.shape()[layout.rank() - 1];
    produce::<B>(x.dtype(), layout.numel(), |out| {
        neural::map_rows(op, Some(x.on_host()?), len, out)
    })
    .map(Some)
}

/// See [`Backend::rows_in_place`](sconce_core::Backend::rows_in_place).
pub fn rows_in_place<B: HostBackend>(op: RowOp<'_, B>, x: ViewMut<'_, B>) -> Result<bool> {
    check::rows_in_place(op, &x)?;
    let len = x.layout().shape()[x.layout().rank() - 1];
    neural::map_rows(op.on_host()?, None, len, x.on_host()?).map(|()| true)
}
