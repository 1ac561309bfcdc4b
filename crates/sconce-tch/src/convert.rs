//! Conversions to and from tch's tensors.

use sconce_core::backend::{from_storage, into_storage};
use sconce_core::{Device, Result, Tensor};
use tch::Kind;

use crate::error::OrError;
use crate::storage::{dtype_of, kind, signed};
use crate::{LibTorch, LibTorchDevice, LibTorchStorage};

impl LibTorch {
    /// Copies a tensor, on its own device, and without its gradient. It may have handles that
    /// Sconce cannot see, so its buffer is not taken over.
    ///
    /// ```
    /// use sconce_tch::{LibTorch, tch};
    ///
    /// let x = LibTorch::from_native(&tch::Tensor::from_slice(&[1.0f32, 2.0]))?;
    /// assert_eq!(LibTorch::into_native(x.sum(0)?)?.double_value(&[]), 3.0);
    /// # sconce_core::Result::<()>::Ok(())
    /// ```
    pub fn from_native(tensor: &tch::Tensor) -> Result<Tensor<Self>> {
        let copy = || {
            let (kind, device) = (tensor.f_kind()?, tensor.device());
            let mut copy = tch::Tensor::f_empty(tensor.size(), (kind, device))?;
            // A byte that LibTorch takes for true may be any but 0, and Rust's must be 1.
            let values = if kind == Kind::Bool {
                tensor.f_view_dtype(Kind::Uint8)?
            } else {
                tensor.f_detach()?
            };
            copy.f_copy_(&values).map(|()| copy)
        };
        // SAFETY: the copy is new, and each of its elements was written with a valid value.
        let taken = copy().or_error().and_then(|copy| unsafe { Self::take_native(copy) });
        taken.map_err(|error| error.in_op("from_native"))
    }

    /// Takes over a tensor's buffer, with no copy, and without its gradient.
    ///
    /// # Safety
    ///
    /// Nothing else may reach the buffer from now on: no shallow clone, view or base of `tensor`,
    /// no autograd graph that saved it, and no owner of the memory behind `from_blob`. All of the
    /// buffer must be initialised, aligned and writable, and in a `Bool` one each byte must be 0 or 1.
    pub unsafe fn take_native(tensor: tch::Tensor) -> Result<Tensor<Self>> {
        let take = || {
            let dtype = dtype_of(tensor.f_kind().or_error()?)?;
            let device = Device::new(LibTorchDevice::of(tensor.device())?);
            let unsigned =
                |numbers: Vec<i64>| numbers.into_iter().map(|it| it as usize).collect::<Vec<_>>();
            let tensor = tensor.f_detach().and_then(|it| it.f_resolve_neg()).or_error()?;
            let shape = unsigned(tensor.size());
            if shape.contains(&0) {
                return Tensor::zeros(shape, dtype, &device);
            }
            // This fails for a sparse tensor, whose strides tch would panic on.
            let first = tensor.f_as_strided([1], [1], 0).or_error()?;
            let strides = unsigned(tensor.stride());
            let offset = (tensor.data_ptr().addr() - first.data_ptr().addr()) / dtype.size();
            let last: usize =
                shape.iter().zip(&strides).map(|(len, stride)| (len - 1) * stride).sum();
            let elements =
                LibTorchStorage::adopt(tensor.f_as_strided([(offset + last + 1) as i64], [1], 0))?;
            from_storage(elements, &device, &shape, &strides, offset)
        };
        take().map_err(|error| error.in_op("take_native"))
    }

    /// Gives tch the tensor's buffer, or a copy if another tensor holds that, or if elements
    /// overlap. It stays on its device.
    pub fn into_native(tensor: Tensor<Self>) -> Result<tch::Tensor> {
        let convert = || {
            let (shape, options) =
                (signed(tensor.shape()), (kind(tensor.dtype())?, tensor.device().inner().native()));
            match into_storage(tensor)? {
                Some((storage, layout)) => storage.under(&layout),
                None => tch::Tensor::f_empty(&*shape, options).or_error(),
            }
        };
        convert().map_err(|error| error.in_op("into_native"))
    }
}
