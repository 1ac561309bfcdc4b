//! Making, copying and converting buffers.

use sconce_core::backend::{HostData, HostSliceMut, View, ViewMut, unsupported};
use sconce_core::{Backend, DType, Element, Result, Scalar};
use sconce_cpu::{advise_huge_pages, copy};

use crate::check;

/// A backend that can have buffers in host memory. It also implements [`Backend::as_host`] and
/// [`Backend::as_host_mut`].
pub trait HostBackend: Backend {
    /// A new buffer of `len` zeros on the host.
    fn zeros(dtype: DType, len: usize) -> Result<Self::Storage>;

    /// A buffer of `len` elements on the host, for a kernel that writes them all. They may hold any
    /// values, so this can be [`HostData::pooled`].
    fn uncleared(dtype: DType, len: usize) -> Result<Self::Storage> {
        Self::zeros(dtype, len)
    }
}

/// See [`Backend::allocate_on_host`].
#[inline(always)]
pub fn allocate_on_host<B: HostBackend>(dtype: DType, len: usize) -> Result<B::Storage> {
    let storage = B::uncleared(dtype, len)?;
    advise_huge_pages(B::describe(&storage));
    Ok(storage)
}

/// See [`Backend::download`].
pub fn download<B: HostBackend>(x: View<'_, B>) -> Result<HostData> {
    let mut data = HostData::zeros(x.dtype(), x.layout().numel())?;
    copy::cast(x.on_host()?, data.as_mut_slice())?;
    Ok(data)
}

/// See [`Backend::fill`].
pub fn fill<B: HostBackend>(dtype: DType, len: usize, value: Scalar) -> Result<B::Storage> {
    // Fresh pages are zero already, and stay untouched until something is written.
    if f64::from_scalar(value).to_bits() == 0 {
        return B::zeros(dtype, len).inspect(|storage| advise_huge_pages(B::describe(storage)));
    }
    produce::<B>(dtype, len, |out| copy::fill(out, value))
}

/// See [`Backend::cast`].
pub fn cast<B: HostBackend>(x: View<'_, B>, dtype: DType) -> Result<B::Storage> {
    produce::<B>(dtype, x.layout().numel(), |out| copy::cast(x.on_host()?, out))
}

/// See [`Backend::copy_into`].
pub fn copy_into<B: HostBackend>(target: ViewMut<'_, B>, from: View<'_, B>) -> Result<()> {
    check::copy_into(&target, from)?;
    let strides = target.layout().strides();
    copy::copy_into(target.on_host()?, strides, from.on_host()?)
}

/// A new buffer, all of which `write` fills.
#[inline]
pub(crate) fn produce<B: HostBackend>(
    dtype: DType,
    len: usize,
    write: impl FnOnce(HostSliceMut<'_>) -> Result<()>,
) -> Result<B::Storage> {
    let mut storage = allocate_on_host::<B>(dtype, len)?;
    write(
        B::as_host_mut(&mut storage)
            .ok_or_else(|| unsupported("a host kernel's result on a device"))?,
    )?;
    Ok(storage)
}
