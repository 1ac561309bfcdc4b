//! Reading and writing by position.

use sconce_core::Result;
use sconce_core::backend::{ScatterOp, View, ViewMut};
use sconce_cpu::index;

use crate::buffers::{HostBackend, produce};
use crate::check;

/// See [`Backend::gather`](sconce_core::Backend::gather).
pub fn gather<B: HostBackend>(
    x: View<'_, B>,
    axis: usize,
    indices: View<'_, B>,
) -> Result<B::Storage> {
    check::gather(x, axis, indices)?;
    produce::<B>(x.dtype(), indices.layout().numel(), |out| {
        index::gather(x.on_host()?, axis, indices.on_host()?, out)
    })
}

/// See [`Backend::index_select`](sconce_core::Backend::index_select). It declines when each index takes only a few elements.
pub fn index_select<B: HostBackend>(
    x: View<'_, B>,
    axis: usize,
    indices: View<'_, B>,
) -> Result<Option<B::Storage>> {
    check::index_select(x, axis, indices)?;
    let shape = x.layout().shape();
    if shape[axis + 1..].iter().product::<usize>() < index::SHORTEST_ROW {
        return Ok(None);
    }
    let len = x.layout().numel() / shape[axis] * indices.layout().numel();
    produce::<B>(x.dtype(), len, |out| {
        index::select_rows(x.on_host()?, axis, indices.on_host()?, out)
    })
    .map(Some)
}

/// See [`Backend::scatter`](sconce_core::Backend::scatter).
pub fn scatter<B: HostBackend>(
    op: ScatterOp,
    target: ViewMut<'_, B>,
    axis: usize,
    indices: View<'_, B>,
    from: View<'_, B>,
) -> Result<()> {
    check::scatter(&target, axis, indices, from)?;
    let strides = target.layout().strides();
    index::scatter(op, target.on_host()?, strides, axis, indices.on_host()?, from.on_host()?)
}
