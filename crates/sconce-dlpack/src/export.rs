//! Giving a tensor's buffer away.

use std::ffi::c_void;

use dlpark::ffi::DLDevice;
use dlpark::metadata::Dynamic;
use dlpark::{Managed, ManagedTensorBase};
use sconce_core::backend::{into_storage, unsupported};
use sconce_core::{Backend, DType, Error, ErrorKind, Result, Tensor, match_dtype};

use crate::DTYPES;

/// Gives the tensor's elements to another library, which may then write to them. They are on the CPU, and have
/// no gradient.
///
/// Nothing is copied if the tensor is its buffer's only holder. It is copied if another tensor holds that too, if
/// its elements overlap, if it is on a GPU, or if it is `Bool`.
pub fn into_dlpack<B: Backend, M: ManagedTensorBase>(tensor: Tensor<B>) -> Result<Managed<M>> {
    export(tensor).map_err(|error| error.in_op("into_dlpack"))
}

/// Memory that nothing else reaches, with the strides of the elements in it.
struct Loan {
    owner: Box<dyn Send>,
    first: *mut c_void,
    strides: Vec<usize>,
}

fn export<B: Backend, M: ManagedTensorBase>(tensor: Tensor<B>) -> Result<Managed<M>> {
    let (shape, dtype) = (tensor.shape().to_vec(), tensor.dtype());
    let code = DTYPES.into_iter().find(|it| it.0 == dtype).ok_or_else(|| unsupported(dtype))?.1;
    // The other side may write any byte to a bool, which Rust's must never hold.
    let tensor = if dtype == DType::Bool { tensor.cast(DType::U8)? } else { tensor };
    let Loan { owner, first, strides } = lend(tensor)?;
    let described = Dynamic::new(&shape[..], &strides[..]).prepare_as::<M>();
    let mut managed =
        described.map_err(|cause| Error::new(ErrorKind::Shape, cause))?.initialize(Box::new(owner));
    managed.set_data(first).set_dtype(code).set_device(DLDevice::CPU);
    // SAFETY: it holds the owner of the memory, which is on the heap and has every element that the strides reach.
    Ok(unsafe { managed.finish() })
}

fn lend<B: Backend>(tensor: Tensor<B>) -> Result<Loan> {
    let (shape, dtype, device) = (tensor.shape().to_vec(), tensor.dtype(), tensor.device());
    let unlent = match into_storage(tensor)? {
        None => Tensor::zeros(&shape[..], dtype, &device)?,
        Some((storage, layout)) => {
            let mut owner = Box::new(storage);
            if let Some(elements) = B::as_host_mut(&mut owner) {
                let first = match_dtype!(dtype, T => Ok::<_, Error>(elements.typed::<T>()?[layout.offset()..].as_mut_ptr().cast()))?;
                return Ok(Loan { owner, first, strides: layout.strides().to_vec() });
            }
            sconce_core::backend::from_storage(
                *owner,
                &device,
                &shape,
                layout.strides(),
                layout.offset(),
            )?
        }
    };
    // With no elements, the product of the other axes may overflow, and no stride is ever used.
    let stride =
        |axis: usize| if shape.contains(&0) { 1 } else { shape[axis + 1..].iter().product() };
    let strides = (0..shape.len()).map(stride).collect();
    match_dtype!(dtype, T => {
        let mut copy = unlent.into_vec::<T>()?;
        Ok(Loan { first: copy.as_mut_ptr().cast(), owner: Box::new(copy), strides })
    })
}
