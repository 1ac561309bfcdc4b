//! A flat LibTorch tensor, and strided tensors over it.

use std::ops::Deref;
use std::ptr;

use sconce_core::backend::{
    BufferInfo, HostData, HostSlice, HostSliceMut, Layout, View, ViewMut, unsupported,
};
use sconce_core::{DType, Result, Scalar, match_dtype};
use smallvec::SmallVec;
use tch::{Device, Kind, TchError, Tensor};

use crate::LibTorch;
use crate::device::{EMULATED, actual};
use crate::error::OrError;

const KINDS: [(DType, Kind); 10] = [
    (DType::Bool, Kind::Bool),
    (DType::U8, Kind::Uint8),
    (DType::I8, Kind::Int8),
    (DType::I16, Kind::Int16),
    (DType::I32, Kind::Int),
    (DType::I64, Kind::Int64),
    (DType::F16, Kind::Half),
    (DType::BF16, Kind::BFloat16),
    (DType::F32, Kind::Float),
    (DType::F64, Kind::Double),
];

/// Up to this many elements, a pass over them takes less time than a call to LibTorch.
pub(crate) const FEW_ELEMENTS: usize = 1 << 12;

/// A buffer of [`LibTorch`].
// Invariant: `tensor` is contiguous from the start of its storage, `info` describes it, its elements
// are valid values, and no handle to it outlives a backend call.
pub struct LibTorchStorage {
    tensor: Tensor,
    /// Whether `tensor` is known to have one axis. Asking LibTorch would cost a call.
    is_flat: bool,
    info: BufferInfo,
    device: Device,
}

/// A view as a tensor: the buffer's own if that has the layout, which saves a call to LibTorch.
pub(crate) enum Handle<'a> {
    Whole(&'a Tensor),
    Made(Tensor),
}

impl Deref for Handle<'_> {
    type Target = Tensor;

    fn deref(&self) -> &Tensor {
        match self {
            Self::Whole(tensor) => tensor,
            Self::Made(tensor) => tensor,
        }
    }
}

// SAFETY: tch does not promise `Sync` because its `_out` functions write through `&Tensor`. Here a
// buffer is written only through `strided_mut` and `elements_mut`, which need it borrowed mutably.
// LibTorch allows any number of threads to read one tensor.
unsafe impl Sync for LibTorchStorage {}

impl LibTorchStorage {
    /// Takes a new tensor that LibTorch returned.
    pub(crate) fn adopt(tensor: Result<Tensor, TchError>) -> Result<Self> {
        let tensor = tensor.or_error()?;
        let tensor =
            if tensor.is_contiguous() { tensor } else { tensor.f_contiguous().or_error()? };
        let dtype = dtype_of(tensor.f_kind().or_error()?)?;
        let device = if cfg!(test) { EMULATED } else { tensor.device() };
        let info = BufferInfo::new(dtype, tensor.numel(), address(&tensor, device));
        Ok(Self { tensor, is_flat: false, info, device })
    }

    /// A buffer of `dtype` with the shape and device of `like`, all of which `write` fills.
    pub(crate) fn written<R>(
        like: View<'_, LibTorch>,
        dtype: DType,
        write: impl FnOnce(&mut Tensor) -> Result<R>,
    ) -> Result<Self> {
        let mut storage = Self::unwritten(like.storage().device, dtype, like.layout().shape())?;
        write(&mut storage.tensor)?;
        Ok(storage)
    }

    pub(crate) fn filled(device: Device, dtype: DType, len: usize, value: Scalar) -> Result<Self> {
        let mut storage = Self::unwritten(device, dtype, &[len])?;
        storage.tensor.f_fill_tensor_(&number(value, dtype)?).or_error().map(|_| storage)
    }

    pub(crate) fn zeros_on_cpu(dtype: DType, len: usize) -> Result<Self> {
        if len > FEW_ELEMENTS {
            return Self::filled(Device::Cpu, dtype, len, Scalar::Int(0));
        }
        let storage = Self::unwritten(Device::Cpu, dtype, &[len])?;
        // SAFETY: the tensor is new, is on the CPU, and has this many bytes. Cleared, they are a
        // valid zero of every dtype.
        unsafe { storage.first_element::<u8>().write_bytes(0, len * dtype.size()) };
        Ok(storage)
    }

    /// It holds what LibTorch's allocator left there. That is foreign code, so to Rust those are bytes
    /// that were written, and any bytes are a valid number. Only bools have to be cleared.
    pub(crate) fn uncleared_on_cpu(dtype: DType, len: usize) -> Result<Self> {
        match dtype {
            DType::Bool => Self::zeros_on_cpu(dtype, len),
            _ => Self::unwritten(Device::Cpu, dtype, &[len]),
        }
    }

    /// Bools are valid only once the caller has written every element, which restores the invariant.
    fn unwritten(device: Device, dtype: DType, shape: &[usize]) -> Result<Self> {
        let tensor = Tensor::f_empty(&*signed(shape), (kind(dtype)?, actual(device))).or_error()?;
        let info = BufferInfo::new(dtype, shape.iter().product(), address(&tensor, device));
        if device == Device::Cpu {
            sconce_kernels::advise_huge_pages(info);
        }
        Ok(Self { tensor, is_flat: shape.len() == 1, info, device })
    }

    /// Copies bytes under an explicit kind: `Tensor::from_slice` labels `bf16` as `f16`.
    pub(crate) fn from_host(elements: HostSlice<'_>) -> Result<Self> {
        let info = elements.info();
        let storage = Self::unwritten(Device::Cpu, info.dtype, &[info.len])?;
        match_dtype!(info.dtype, T => {
            let from = elements.typed::<T>()?;
            // SAFETY: the tensor is new, is on the CPU, and has room for as many elements of `T`.
            unsafe { ptr::copy_nonoverlapping(from.as_ptr(), storage.first_element(), from.len()) };
            Ok(storage)
        })
    }

    pub(crate) fn to_host(&self) -> Result<HostData> {
        let elements = self.elements().ok_or_else(|| unsupported("reading a device's buffer"))?;
        let mut data = HostData::zeros(self.info.dtype, self.info.len)?;
        match_dtype!(self.info.dtype, T => {
            data.as_mut_slice().typed::<T>()?.copy_from_slice(elements.typed()?);
            Ok(data)
        })
    }

    pub(crate) fn moved_to(self, device: Device) -> Result<Self> {
        if device == self.device { Ok(self) } else { self.copied_to(device) }
    }

    pub(crate) fn copied_to(&self, device: Device) -> Result<Self> {
        let (is_asynchronous, always_copies) = (false, true);
        let copy = Self::adopt(self.tensor.f_to_device_(
            actual(device),
            kind(self.info.dtype)?,
            is_asynchronous,
            always_copies,
        ))?;
        Ok(Self { device, ..copy })
    }

    /// Overwrites every element with those of `other`, which may be on another device.
    pub(crate) fn copy_from(&mut self, other: &Self) -> Result<()> {
        self.tensor.f_copy_(&other.tensor).or_error()
    }

    #[inline]
    pub(crate) fn info(&self) -> BufferInfo {
        self.info
    }

    pub(crate) fn device(&self) -> Device {
        self.device
    }

    pub(crate) fn elements(&self) -> Option<HostSlice<'_>> {
        if self.device != Device::Cpu {
            return None;
        }
        let elements: Result<_> = match_dtype!(self.info.dtype, T => {
            // SAFETY: by the invariant these are valid elements of `T` in host memory, and nothing
            // writes them while `self` is borrowed.
            Ok(unsafe { std::slice::from_raw_parts(self.first_element::<T>(), self.info.len) }.into())
        });
        elements.ok()
    }

    pub(crate) fn elements_mut(&mut self) -> Option<HostSliceMut<'_>> {
        if self.device != Device::Cpu {
            return None;
        }
        let elements: Result<_> = match_dtype!(self.info.dtype, T => {
            // SAFETY: as in `elements`, and nothing else reads them while `self` is borrowed mutably.
            Ok(unsafe { std::slice::from_raw_parts_mut(self.first_element::<T>(), self.info.len) }.into())
        });
        elements.ok()
    }

    /// A tensor over some of this buffer's elements. LibTorch checks its bounds again.
    pub(crate) fn window(
        &self,
        shape: &[usize],
        strides: &[usize],
        offset: usize,
    ) -> Result<Tensor> {
        self.tensor.f_as_strided(&*signed(shape), &*signed(strides), offset as i64).or_error()
    }

    pub(crate) fn under(&self, layout: &Layout) -> Result<Tensor> {
        self.window(layout.shape(), layout.strides(), layout.offset())
    }

    /// LibTorch's pointer to no elements is null, which that of a slice must never be.
    fn first_element<T>(&self) -> *mut T {
        if self.info.len == 0 {
            return ptr::dangling_mut();
        }
        ptr::with_exposed_provenance_mut(self.info.address)
    }
}

/// Where a buffer starts. On MPS, LibTorch's pointer is to a small object that stands for it, so
/// neighbours would seem to overlap. Scattering those pointers keeps equal ones equal.
#[inline]
fn address(tensor: &Tensor, device: Device) -> usize {
    /// 2⁶⁴ over the golden ratio, which sends near numbers farthest apart.
    const SCATTER: usize = 0x9e37_79b9_7f4a_7c15_u64 as usize;
    let pointer = tensor.data_ptr().expose_provenance();
    if device == Device::Mps { pointer.wrapping_mul(SCATTER) } else { pointer }
}

/// A view as a tensor, which must only be read.
pub(crate) fn strided(view: View<'_, LibTorch>) -> Result<Tensor> {
    view.storage().under(view.layout())
}

/// As [`strided`], for the element-wise ops, whose views are mostly whole and flat.
pub(crate) fn handle(view: View<'_, LibTorch>) -> Result<Handle<'_>> {
    let (storage, layout) = (view.storage(), view.layout());
    if storage.is_flat && layout.strides() == [1] && layout.shape() == [storage.info.len] {
        return Ok(Handle::Whole(&storage.tensor));
    }
    strided(view).map(Handle::Made)
}

/// A view as a tensor that may be written.
pub(crate) fn strided_mut(view: ViewMut<'_, LibTorch>) -> Result<Tensor> {
    let layout = view.layout();
    view.into_storage().under(layout)
}

pub(crate) fn is_on_gpu(x: View<'_, LibTorch>) -> bool {
    x.storage().device() != Device::Cpu
}

pub(crate) fn is_single_on_cpu(x: View<'_, LibTorch>) -> bool {
    x.dtype() == DType::F32 && x.storage().device() == Device::Cpu
}

pub(crate) fn dtype_of(kind: Kind) -> Result<DType> {
    let known = KINDS.into_iter().find(|&(_, known)| known == kind);
    known.map(|(dtype, _)| dtype).ok_or_else(|| unsupported(kind))
}

pub(crate) fn kind(dtype: DType) -> Result<Kind> {
    KINDS
        .into_iter()
        .find(|&(known, _)| known == dtype)
        .map(|(_, kind)| kind)
        .ok_or_else(|| unsupported(dtype))
}

/// A number as a tensor of rank 0 on the CPU.
///
/// No call that can fail is given a `tch::Scalar`: tch drops it before it reads the call's error,
/// and its `Drop` then panics on that error. So `value` is made to fit first.
pub(crate) fn number(value: Scalar, dtype: DType) -> Result<Tensor> {
    let value = match value.fit(dtype)? {
        Scalar::Bool(value) => tch::Scalar::int(value.into()),
        Scalar::Int(value) => tch::Scalar::int(value),
        Scalar::Float(value) => tch::Scalar::float(value),
        other => return Err(unsupported(other)),
    };
    Tensor::f_scalar_tensor(value, (kind(dtype)?, Device::Cpu)).or_error()
}

pub(crate) fn signed(numbers: &[usize]) -> SmallVec<[i64; 8]> {
    numbers.iter().map(|&number| number as i64).collect()
}
