//! Conversions to and from candle's tensors.

use candle_core::op::BackpropOp;
use candle_core::{DType as Kind, Storage};
use sconce_core::backend::{from_storage, into_storage, report_host_fallback, unsupported};
use sconce_core::{DType, Device, Error, ErrorKind, Result, Tensor};

use crate::gpu::{self, Resident};
use crate::native::{KINDS, check_room, failed, kind};
use crate::{Candle, CandleDevice, CandleStorage};

impl Candle {
    /// Copies a tensor, on its own device, and without its gradient. It may have handles that
    /// Sconce cannot see, so its buffer is not taken over. `U32` becomes `I64`.
    ///
    /// ```
    /// use sconce_candle::{Candle, candle_core};
    ///
    /// let native = candle_core::Tensor::new(&[1.0f32, 2.0], &candle_core::Device::Cpu)?;
    /// let sum = Candle::from_native(&native)?.sum(0)?;
    /// assert_eq!(Candle::into_native(sum)?.to_scalar::<f32>()?, 3.0);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn from_native(tensor: &candle_core::Tensor) -> Result<Tensor<Self>> {
        let convert = || {
            let wanted = if tensor.dtype() == Kind::U32 { Kind::I64 } else { tensor.dtype() };
            let known = KINDS.into_iter().find(|&(_, kind)| kind == wanted);
            let (dtype, device) =
                (known.ok_or_else(|| unsupported(wanted))?.0, CandleDevice::of(tensor.device())?);
            let (len, device) = (tensor.elem_count(), Device::new(device));
            if len == 0 {
                return Tensor::zeros(tensor.dims(), dtype, &device);
            }
            check_room(tensor.device(), dtype, len)?;
            let storage = copy(tensor, wanted, device.inner(), dtype)?;
            from_storage(storage, &device, &[len], &[1], 0)?.reshape(tensor.dims())
        };
        convert().map_err(|error| error.in_op("from_native"))
    }

    /// Gives candle the tensor's buffer, or a copy if another tensor holds that, or if its elements
    /// have gaps or overlap. It stays on its device. `Bool` becomes `U8`, and `I8` is an error.
    pub fn into_native(tensor: Tensor<Self>) -> Result<candle_core::Tensor> {
        let convert = || {
            if tensor.dtype() == DType::I8 {
                return Err(Error::new(
                    ErrorKind::Unsupported,
                    "candle has no I8: cast to I16 first",
                ));
            }
            let (shape, kind, handle) =
                (tensor.shape().to_vec(), kind(tensor.dtype())?, tensor.device().inner().native()?);
            let has_no_strided_copy = !handle.is_cpu() && !gpu::has_kernels(tensor.dtype());
            let tensor = if has_no_strided_copy { tensor.contiguous()? } else { tensor };
            let Some((mut storage, layout)) = into_storage(tensor)? else {
                return candle_core::Tensor::zeros(shape, kind, &handle).map_err(failed);
            };
            let flat = storage.resident().map(|it| it.flat().clone()).unwrap_or_else(|| {
                let len = storage.info().len;
                candle_core::Tensor::from_storage(
                    Storage::Cpu(storage.take_native()),
                    len,
                    BackpropOp::none(),
                    false,
                )
            });
            gpu::laid_out(&flat, &layout).map_err(failed)
        };
        convert().map_err(|error| error.in_op("into_native"))
    }
}

fn copy(
    tensor: &candle_core::Tensor,
    kind: Kind,
    device: &CandleDevice,
    dtype: DType,
) -> Result<CandleStorage> {
    let (mut tensor, ours) = (tensor.detach().to_dtype(kind).map_err(failed)?, device.native()?);
    device.0.map_or(Ok(()), |gpu| gpu::check_dtype(gpu, dtype))?;
    // Two handles to one GPU share no queue, and only CUDA can copy between them.
    if ours.is_cuda() && !ours.same_device(tensor.device()) {
        let moved = tensor.device().synchronize().and_then(|()| tensor.to_device(&ours));
        tensor = moved.and_then(|moved| ours.synchronize().map(|()| moved)).map_err(failed)?;
    }
    let has_copy = ours.is_cpu() || gpu::has_kernels(dtype) || tensor.is_contiguous();
    if !ours.same_device(tensor.device()) || !has_copy {
        report_host_fallback("from_native");
        let on_host = tensor.to_device(&candle_core::Device::Cpu).and_then(|it| it.contiguous());
        tensor = on_host.and_then(|it| it.to_device(&ours)).map_err(failed)?;
    }
    match (gpu::gathered(&tensor, tensor.layout()).map_err(failed)?, device.0) {
        (Storage::Cpu(elements), None) => CandleStorage::new(elements, dtype),
        (elements, Some(gpu)) => {
            let flat = candle_core::Tensor::from_storage(
                elements,
                tensor.elem_count(),
                BackpropOp::none(),
                false,
            );
            Resident::adopt(flat, gpu, dtype, &[])
        }
        (_, None) => Err(unsupported(tensor.device())),
    }
}
