//! Sconce's default backend. It is pure Rust, and needs no native library.
//!
//! A buffer is a `Vec`, as an owned [`ndarray::Array`]'s is. The hot paths run in
//! `sconce-kernels`, and copies into a view with gaps run on ndarray's own views.

#![forbid(unsafe_code)]

mod convert;
mod strided;

use std::fmt;
use std::str::FromStr;

pub use ndarray;
use sconce_core::backend::*;
use sconce_core::{DType, Error, ErrorKind, Result, Scalar};
use sconce_kernels::{self as kernels, HostBackend};

/// The ndarray backend. Its one device is `ndarray`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct NdArray;

/// The CPU, which is the only device of [`NdArray`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct NdArrayDevice;

impl fmt::Display for NdArrayDevice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ndarray")
    }
}

impl FromStr for NdArrayDevice {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if text == "ndarray" {
            return Ok(Self);
        }
        let message = format_args!("unknown device {text:?}: this backend has only \"ndarray\"");
        Err(Error::new(ErrorKind::Device, message))
    }
}

/// A buffer of [`NdArray`].
pub struct NdArrayStorage {
    data: HostData,
    /// Whether it goes back to the pool. A caller's `Vec` or a loaded weight does not.
    pooled: bool,
}

impl NdArrayStorage {
    #[inline]
    fn take(&mut self) -> HostData {
        std::mem::replace(&mut self.data, HostData::U8(Vec::new()))
    }
}

impl Drop for NdArrayStorage {
    #[inline]
    fn drop(&mut self) {
        if self.pooled {
            self.take().recycle();
        }
    }
}

impl HostBackend for NdArray {
    fn zeros(dtype: DType, len: usize) -> Result<NdArrayStorage> {
        Ok(NdArrayStorage { data: HostData::pooled_zeros(dtype, len)?, pooled: true })
    }

    #[inline(always)]
    fn uncleared(dtype: DType, len: usize) -> Result<NdArrayStorage> {
        Ok(NdArrayStorage { data: HostData::pooled(dtype, len)?, pooled: true })
    }

    #[inline]
    fn as_host_mut(storage: &mut NdArrayStorage) -> Option<HostSliceMut<'_>> {
        Some(storage.data.as_mut_slice())
    }
}

impl Backend for NdArray {
    type Device = NdArrayDevice;
    type Storage = NdArrayStorage;

    #[inline]
    fn describe(storage: &NdArrayStorage) -> BufferInfo {
        storage.data.as_slice().info()
    }

    #[inline]
    fn as_host(storage: &NdArrayStorage) -> Option<HostSlice<'_>> {
        Some(storage.data.as_slice())
    }

    fn upload(_: &NdArrayDevice, data: HostData) -> Result<NdArrayStorage> {
        Ok(NdArrayStorage { data, pooled: false })
    }

    fn into_host(mut storage: NdArrayStorage) -> Result<HostData> {
        Ok(storage.take())
    }

    fn copy_into(target: ViewMut<'_, Self>, source: View<'_, Self>) -> Result<()> {
        match target.layout().strides() {
            [.., 1] => kernels::copy_into(target, source),
            _ => strided::assign(target, source),
        }
    }

    fn matmul(lhs: View<'_, Self>, rhs: View<'_, Self>) -> Result<NdArrayStorage> {
        kernels::matmul(lhs, rhs)
    }

    fn index_select(
        x: View<'_, Self>,
        axis: usize,
        indices: View<'_, Self>,
    ) -> Result<Option<NdArrayStorage>> {
        kernels::index_select(x, axis, indices)
    }

    kernels::host_methods!();
}
