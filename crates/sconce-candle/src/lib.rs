//! Sconce's candle backend.
//!
//! It holds candle's storage, below candle's `Tensor`, whose sharing cannot be observed. candle's
//! own kernels run where they are right and competitive. Everything else runs in `sconce-kernels`
//! over the same buffers, because candle cannot work in place, drops NaN, or sums `F16` in `F16`.

mod native;
mod storage;

use std::fmt;
use std::str::FromStr;

pub use candle_core;
use sconce_core::backend::*;
use sconce_core::{DType, Error, ErrorKind, Result, Scalar};
use sconce_kernels::{self as kernels, HostBackend};
pub use storage::CandleStorage;

/// The candle backend. Its one device is `candle`, the CPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Candle;

/// A device of [`Candle`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CandleDevice;

impl fmt::Display for CandleDevice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("candle")
    }
}

impl FromStr for CandleDevice {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let message = match *text.split(':').collect::<Vec<_>>() {
            ["candle"] => return Ok(Self),
            ["candle", "cuda" | "metal", ..] => format!(
                "{text} is not available: the candle backend runs only on the CPU, as \"candle\"; \
                 for a GPU, enable the feature `tch` and use \"tch:cuda:0\" or \"tch:mps\""
            ),
            _ => format!("unknown device {text:?}: this backend has only \"candle\""),
        };
        Err(Error::new(ErrorKind::Device, message))
    }
}

impl HostBackend for Candle {
    fn zeros(dtype: DType, len: usize) -> Result<CandleStorage> {
        CandleStorage::from_pool(HostData::pooled_zeros(dtype, len)?)
    }

    #[inline]
    fn uncleared(dtype: DType, len: usize) -> Result<CandleStorage> {
        CandleStorage::from_pool(HostData::pooled(dtype, len)?)
    }

    #[inline]
    fn as_host_mut(storage: &mut CandleStorage) -> Option<HostSliceMut<'_>> {
        storage.cells_mut()
    }
}

impl Backend for Candle {
    type Device = CandleDevice;
    type Storage = CandleStorage;

    #[inline]
    fn describe(storage: &CandleStorage) -> BufferInfo {
        storage.info()
    }

    #[inline]
    fn as_host(storage: &CandleStorage) -> Option<HostSlice<'_>> {
        storage.cells()
    }

    fn upload(_: &CandleDevice, data: HostData) -> Result<CandleStorage> {
        CandleStorage::from_host(data)
    }

    fn into_host(mut storage: CandleStorage) -> Result<HostData> {
        storage.take()
    }

    fn copy_into(target: ViewMut<'_, Self>, source: View<'_, Self>) -> Result<()> {
        match native::Rows::of(target.layout(), source.layout()) {
            Some(rows) => rows.copy(target, source),
            None => kernels::copy_into(target, source),
        }
    }

    fn matmul(lhs: View<'_, Self>, rhs: View<'_, Self>) -> Result<CandleStorage> {
        native::matmul(lhs, rhs)?.map_or_else(|| kernels::matmul(lhs, rhs), Ok)
    }

    fn index_select(
        x: View<'_, Self>,
        axis: usize,
        indices: View<'_, Self>,
    ) -> Result<Option<CandleStorage>> {
        match native::index_select(x, axis, indices)? {
            None => kernels::index_select(x, axis, indices),
            selected => Ok(selected),
        }
    }

    kernels::host_methods!();
}
