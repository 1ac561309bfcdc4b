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
}

/// Defines methods as calls to the functions of their names in `sconce-kernels`.
macro_rules! in_kernels {
    ($($method:ident($($argument:ident: $Type:ty),+) -> $Output:ty;)+) => {$(
        fn $method($($argument: $Type),+) -> Result<$Output> {
            kernels::$method($($argument),+)
        }
    )+};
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

    #[inline]
    fn as_host_mut(storage: &mut NdArrayStorage) -> Option<HostSliceMut<'_>> {
        Some(storage.data.as_mut_slice())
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

    fn fill(_: &NdArrayDevice, dtype: DType, len: usize, value: Scalar) -> Result<NdArrayStorage> {
        kernels::fill::<Self>(dtype, len, value)
    }

    fn reuses_storage(_: &NdArrayDevice) -> bool {
        true
    }

    fn checks_views(_: &NdArrayDevice) -> bool {
        true
    }

    fn allocate_on_host(
        _: &NdArrayDevice,
        dtype: DType,
        len: usize,
    ) -> Result<Option<NdArrayStorage>> {
        kernels::allocate_on_host::<Self>(dtype, len).map(Some)
    }

    in_kernels! {
        download(x: View<'_, Self>) -> HostData;
        cast(x: View<'_, Self>, dtype: DType) -> Self::Storage;
        unary(op: UnaryOp, x: View<'_, Self>) -> Self::Storage;
        unary_in_place(op: UnaryOp, x: ViewMut<'_, Self>) -> bool;
        binary(op: BinaryOp, lhs: Operand<'_, Self>, rhs: Operand<'_, Self>) -> Self::Storage;
        binary_in_place(
            op: BinaryOp, x: ViewMut<'_, Self>, side: Side, other: Operand<'_, Self>
        ) -> bool;
        compare(op: CompareOp, lhs: View<'_, Self>, rhs: Operand<'_, Self>) -> Self::Storage;
        select(mask: View<'_, Self>, a: View<'_, Self>, b: View<'_, Self>) -> Self::Storage;
        select_in_place(
            mask: View<'_, Self>, x: ViewMut<'_, Self>, side: Side, other: View<'_, Self>
        ) -> bool;
        reduce(op: ReduceOp, x: View<'_, Self>, axes: usize) -> Self::Storage;
        rows(op: RowOp<'_, Self>, x: View<'_, Self>) -> Option<Self::Storage>;
        rows_in_place(op: RowOp<'_, Self>, x: ViewMut<'_, Self>) -> bool;
        matmul(lhs: View<'_, Self>, rhs: View<'_, Self>) -> Self::Storage;
        linear(
            x: View<'_, Self>, weight: View<'_, Self>, bias: Option<View<'_, Self>>
        ) -> Option<Self::Storage>;
        conv2d(
            x: View<'_, Self>, weight: View<'_, Self>, bias: Option<View<'_, Self>>,
            sliding: Convolution
        ) -> Option<Self::Storage>;
        attention(op: Attention<'_, Self>) -> Option<Self::Storage>;
        adam(
            step: AdamStep, state: [ViewMut<'_, Self>; 3],
            gradient: View<'_, Self>
        ) -> bool;
        gather(x: View<'_, Self>, axis: usize, indices: View<'_, Self>) -> Self::Storage;
        index_select(x: View<'_, Self>, axis: usize, indices: View<'_, Self>)
            -> Option<Self::Storage>;
        scatter(
            op: ScatterOp, target: ViewMut<'_, Self>, axis: usize, indices: View<'_, Self>,
            source: View<'_, Self>
        ) -> ();
    }
}
