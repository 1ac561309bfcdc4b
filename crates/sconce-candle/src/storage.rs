//! candle's buffers, with the two dtypes that it lacks.

use bytemuck::{cast_slice, cast_slice_mut, cast_vec};
use candle_core::CpuStorage;
use sconce_core::backend::{BufferInfo, HostData, HostSlice, HostSliceMut, unsupported};
use sconce_core::{DType, Error, Result};

use crate::gpu::Resident;

/// A buffer of [`Candle`](crate::Candle).
// candle has no bool and no i8, so both are kept as its `U8`.
// Invariant: under `DType::Bool` every byte is 0 or 1.
pub struct CandleStorage {
    /// They are empty if the buffer is on a GPU.
    elements: CpuStorage,
    resident: Option<Box<Resident>>,
    info: BufferInfo,
    /// Whether it goes back to the pool. A caller's `Vec` or a loaded weight does not.
    pooled: bool,
}

impl Drop for CandleStorage {
    #[inline]
    fn drop(&mut self) {
        // Bytes become bools again only by a copy.
        if self.pooled
            && self.info.dtype != DType::Bool
            && let Ok(data) = self.take()
        {
            data.recycle();
        }
    }
}

/// Converts between two enums that name the seven other dtypes alike.
macro_rules! same_variant {
    ($value:expr, $From:ident => $To:ident, |$bytes:pat_param| $u8:expr, $($rest:tt)+) => {
        match $value {
            $From::U8($bytes) => $u8,
            $From::I16(elements) => $To::I16(elements),
            $From::I32(elements) => $To::I32(elements),
            $From::I64(elements) => $To::I64(elements),
            $From::F16(elements) => $To::F16(elements),
            $From::BF16(elements) => $To::BF16(elements),
            $From::F32(elements) => $To::F32(elements),
            $From::F64(elements) => $To::F64(elements),
            $($rest)+
        }
    };
}

impl CandleStorage {
    #[inline]
    pub(crate) fn from_pool(data: HostData) -> Result<Self> {
        Self::of(data.suits_pool(), data)
    }

    pub(crate) fn from_host(data: HostData) -> Result<Self> {
        Self::of(false, data)
    }

    #[inline(always)]
    fn of(pooled: bool, data: HostData) -> Result<Self> {
        let info = data.as_slice().info();
        let elements = same_variant!(data, HostData => CpuStorage, |bytes| CpuStorage::U8(bytes),
            HostData::Bool(elements) => CpuStorage::U8(cast_vec(elements)),
            HostData::I8(elements) => CpuStorage::U8(cast_vec(elements)),
            _ => return Err(unsupported(info.dtype)),
        );
        Ok(Self { elements, resident: None, info, pooled })
    }

    /// Takes elements that were made or copied from those of a buffer of `dtype`.
    pub(crate) fn new(elements: CpuStorage, dtype: DType) -> Result<Self> {
        let mut storage =
            Self { elements, resident: None, info: BufferInfo::new(dtype, 0, 0), pooled: false };
        storage.info = storage.elements().ok_or_else(|| unsupported(dtype))?.info();
        Ok(storage)
    }

    pub(crate) fn on_gpu(resident: Resident, info: BufferInfo) -> Self {
        Self {
            elements: CpuStorage::U8(Vec::new()),
            resident: Some(Box::new(resident)),
            info,
            pooled: false,
        }
    }

    /// Takes the downloaded elements of the buffer that `info` describes.
    pub(crate) fn from_gpu(mut elements: CpuStorage, info: BufferInfo) -> Result<Self> {
        if let (CpuStorage::U8(bytes), DType::Bool) = (&mut elements, info.dtype) {
            bytes.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
        }
        Self::new(elements, info.dtype)
    }

    #[inline]
    pub(crate) fn resident(&self) -> Option<&Resident> {
        self.resident.as_deref()
    }

    #[inline]
    pub(crate) fn info(&self) -> BufferInfo {
        self.info
    }

    pub(crate) fn native(&self) -> Result<&CpuStorage> {
        self.resident.is_none().then_some(&self.elements).ok_or_else(on_a_gpu)
    }

    /// For a candle kernel that copies in elements of the same dtype.
    pub(crate) fn native_mut(&mut self) -> Result<&mut CpuStorage> {
        self.resident.is_none().then_some(&mut self.elements).ok_or_else(on_a_gpu)
    }

    #[inline]
    pub(crate) fn elements(&self) -> Option<HostSlice<'_>> {
        self.resident.is_none().then_some(())?;
        Some(same_variant!(&self.elements, CpuStorage => HostSlice,
            |bytes| match self.info.dtype {
                // SAFETY: `bool` has the layout of `u8`, and by the invariant each byte is valid.
                DType::Bool => HostSlice::Bool(unsafe {
                    std::slice::from_raw_parts(bytes.as_ptr().cast(), bytes.len())
                }),
                DType::I8 => HostSlice::I8(cast_slice(bytes)),
                _ => HostSlice::U8(bytes),
            },
            _ => return None,
        ))
    }

    #[inline]
    pub(crate) fn elements_mut(&mut self) -> Option<HostSliceMut<'_>> {
        self.resident.is_none().then_some(())?;
        Some(same_variant!(&mut self.elements, CpuStorage => HostSliceMut,
            |bytes| match self.info.dtype {
                // SAFETY: as in `elements`. Only a `bool` can be written, which keeps the invariant.
                DType::Bool => HostSliceMut::Bool(unsafe {
                    std::slice::from_raw_parts_mut(bytes.as_mut_ptr().cast(), bytes.len())
                }),
                DType::I8 => HostSliceMut::I8(cast_slice_mut(bytes)),
                _ => HostSliceMut::U8(bytes),
            },
            _ => return None,
        ))
    }

    /// Moves the elements out. The buffer may only be dropped afterwards.
    #[inline]
    pub(crate) fn take_native(&mut self) -> CpuStorage {
        std::mem::replace(&mut self.elements, CpuStorage::U8(Vec::new()))
    }

    /// As [`take_native`](Self::take_native).
    #[inline]
    pub(crate) fn take(&mut self) -> Result<HostData> {
        Ok(same_variant!(self.take_native(), CpuStorage => HostData,
            |bytes| match self.info.dtype {
                DType::Bool => HostData::Bool(bytes.into_iter().map(|byte| byte != 0).collect()),
                DType::I8 => HostData::I8(cast_vec(bytes)),
                _ => HostData::U8(bytes),
            },
            _ => return Err(unsupported(self.info.dtype)),
        ))
    }
}

fn on_a_gpu() -> Error {
    unsupported("a CPU kernel on a GPU's buffer")
}
