//! Moving a whole buffer into a tensor and out of one, for conversions to an engine's own type.

use super::{Backend, Layout, View};
use crate::error::{ensure, error};
use crate::storage::Shared;
use crate::{Device, Result, Tensor};

/// The tensor of the elements of `storage`, on `device`, that `shape`, `strides` and `offset` reach.
///
/// As for any buffer that a backend returns, nothing else may hold a handle to it.
pub fn from_storage<B: Backend>(
    storage: B::Storage,
    device: &Device<B>,
    shape: &[usize],
    strides: &[usize],
    offset: usize,
) -> Result<Tensor<B>> {
    let (info, layout) = (B::describe(&storage), Layout::row_major(shape)?);
    if layout.numel() == 0 {
        return Ok(Tensor::empty(layout, info.dtype, device.inner()));
    }
    ensure!(strides.len() == shape.len(), Shape, "the strides {strides:?} do not fit {shape:?}");
    let layout = layout
        .with_strides(strides, offset)
        .ok_or_else(|| error!(Shape, "the strides {strides:?} overflow"))?;
    View::<B>::new(&storage, &layout)?;
    let storage = Shared::admit(storage, device.inner(), info.dtype, info.len, [].iter())?;
    Ok(Tensor::from_parts(storage, layout, info.dtype))
}

/// A buffer that no tensor holds, and where the elements of `tensor` are in it. No two share memory.
///
/// It is the tensor's own buffer if that has no other holder, and else a copy. A tensor with no
/// elements has none.
pub fn into_storage<B: Backend>(tensor: Tensor<B>) -> Result<Option<(B::Storage, Layout)>> {
    let mut tensor = tensor.detach();
    while tensor.numel() > 0 {
        if tensor.layout.overlapping_axis().is_none() {
            match tensor.storage.into_unique() {
                Ok(storage) => return Ok(Some((storage, tensor.layout))),
                Err(shared) => tensor.storage = shared,
            }
        }
        tensor = tensor.copy_row_major()?;
    }
    Ok(None)
}
