//! Copying another library's tensor.

use std::ptr;

use dlpark::ffi::DLDevice;
use dlpark::{Managed, ManagedTensorBase};
use sconce_core::backend::HostData;
use sconce_core::{
    Backend, DType, Device, Element, Error, ErrorKind, MAX_RANK, Result, Tensor, match_dtype,
};

use crate::DTYPES;

/// Copies a tensor of the CPU onto `device`. It may have any strides, negative ones too.
///
/// It is always copied, since the library that made it can still write to it.
///
/// # Safety
///
/// Every element that `managed` describes must be readable, and nothing may write to one during this call.
pub unsafe fn from_dlpack<B: Backend, M: ManagedTensorBase>(
    managed: &Managed<M>,
    device: &Device<B>,
) -> Result<Tensor<B>> {
    let import = || {
        let tensor = managed.validate().map_err(invalid)?;
        let refused = |why: String| Error::new(ErrorKind::Unsupported, why);
        if tensor.device().device_type != DLDevice::CPU.device_type {
            return Err(refused(format!(
                "it is on {:?}: move it to the CPU first",
                tensor.device()
            )));
        }
        let dtype = DTYPES.into_iter().find(|it| it.1.matches(tensor.dtype())).map(|it| it.0);
        let dtype = dtype.ok_or_else(|| {
            refused(format!("Sconce has no dtype {:?}: cast it first", tensor.dtype()))
        })?;
        if tensor.ndim() > MAX_RANK {
            return Err(Error::new(
                ErrorKind::Shape,
                format!("it has {} axes, and the most is {MAX_RANK}", tensor.ndim()),
            ));
        }
        if tensor.num_elements() == 0 {
            return Tensor::zeros(tensor.shape(), dtype, device);
        }
        let strides = tensor.strides_or_compact().map_err(invalid)?;
        // SAFETY: the caller vouches for the elements, and so for the offset of the first.
        let first = unsafe { tensor.offset_bytes_ptr() }.map_err(invalid)?;
        // A bool of another library may be any byte.
        let stored = if dtype == DType::Bool { DType::U8 } else { dtype };
        let mut copy = HostData::zeros(stored, tensor.num_elements())?;
        match_dtype!(stored, T => {
            // SAFETY: the caller vouches for the elements, and any bits are a valid `T`.
            unsafe { gather(first.cast::<T>(), tensor.shape(), &strides, copy.as_mut_slice().typed()?) };
            Tensor::from_vec(copy.into_vec::<T>()?, tensor.shape(), device)?.cast(dtype)
        })
    };
    import().map_err(|error| error.in_op("from_dlpack"))
}

fn invalid(cause: dlpark::tensor::Error) -> Error {
    Error::new(ErrorKind::InvalidArgument, cause)
}

/// Fills `out`, which is not empty, in row-major order. The elements need not be aligned.
///
/// # Safety
///
/// Each one that `shape` and `strides` reach from `first` must be readable, and a valid `T`.
unsafe fn gather<T: Element>(first: *const T, shape: &[i64], strides: &[i64], out: &mut [T]) {
    // SAFETY: each call reaches only some of the caller's elements, and `out` has room for just those.
    unsafe {
        match (shape, strides) {
            ([], _) | ([_], [1]) => ptr::copy_nonoverlapping(
                first.cast::<u8>(),
                out.as_mut_ptr().cast(),
                size_of_val(out),
            ),
            ([_], &[stride]) => {
                (0..).zip(out).for_each(|(at, out)| {
                    *out = first.offset(at * stride as isize).read_unaligned()
                });
            }
            _ => {
                let len = out.len() / shape[0] as usize;
                for (at, part) in (0..).zip(out.chunks_mut(len)) {
                    gather(
                        first.offset(at * strides[0] as isize),
                        &shape[1..],
                        &strides[1..],
                        part,
                    );
                }
            }
        }
    }
}
