//! Sconce's default backend. It is pure Rust, and needs no native library.
//!
//! A buffer is a `Vec`, as an owned [`ndarray::Array`]'s is. The hot paths run in
//! `sconce-kernels`, and copies into a view with gaps run on ndarray's own views.

#![forbid(unsafe_code)]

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
pub struct NdArrayStorage(HostData);

impl HostBackend for NdArray {
    fn zeros(dtype: DType, len: usize) -> Result<NdArrayStorage> {
        HostData::zeros(dtype, len).map(NdArrayStorage)
    }

    fn as_host_mut(storage: &mut NdArrayStorage) -> Option<HostSliceMut<'_>> {
        Some(storage.0.as_mut_slice())
    }
}

impl Backend for NdArray {
    type Device = NdArrayDevice;
    type Storage = NdArrayStorage;

    #[inline]
    fn describe(storage: &NdArrayStorage) -> BufferInfo {
        storage.0.as_slice().info()
    }

    #[inline]
    fn as_host(storage: &NdArrayStorage) -> Option<HostSlice<'_>> {
        Some(storage.0.as_slice())
    }

    fn upload(_: &NdArrayDevice, data: HostData) -> Result<NdArrayStorage> {
        Ok(NdArrayStorage(data))
    }

    fn into_host(storage: NdArrayStorage) -> Result<HostData> {
        Ok(storage.0)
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
