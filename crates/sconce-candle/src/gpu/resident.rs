//! A buffer on a GPU, and candle's tensors over parts of it.

use std::panic::AssertUnwindSafe;
use std::sync::atomic::{AtomicUsize, Ordering};

use candle_core::backend::{BackendDevice, BackendStorage};
use candle_core::op::BackpropOp;
use candle_core::{
    CpuStorage, CudaStorage, InplaceOp2, Layout as Strided, MetalStorage, Storage, Tensor,
};
use sconce_core::backend::{BufferInfo, Layout};
use sconce_core::{DType, Result};

use crate::CandleStorage;
use crate::device::Gpu;
use crate::native::failed;

type Native<T> = candle_core::Result<T>;

// Invariant: `flat` is a contiguous vector, and no other tensor over its storage outlives a call.
pub(crate) struct Resident {
    flat: AssertUnwindSafe<Tensor>,
    pub(super) gpu: Gpu,
}

impl Resident {
    pub(super) fn new(flat: Tensor, gpu: Gpu) -> Self {
        Self { flat: AssertUnwindSafe(flat), gpu }
    }

    /// Takes what candle computed from `inputs`, or a copy of it if it is only a view of one.
    pub(crate) fn adopt(
        result: Tensor,
        gpu: Gpu,
        dtype: DType,
        inputs: &[&Self],
    ) -> Result<CandleStorage> {
        /// candle shows no addresses. These stand in for them, and never overlap, as buffers do not.
        static NEXT_ADDRESS: AtomicUsize = AtomicUsize::new(1);
        let identity =
            |tensor: &Tensor| std::ptr::from_ref::<Storage>(&tensor.storage_and_layout().0);
        let mut flat = result.flatten_all().map_err(failed)?;
        let is_alias = inputs.iter().any(|input| identity(input.flat()) == identity(&flat));
        if is_alias || !flat.is_contiguous() || flat.layout().start_offset() > 0 {
            flat = flat.force_contiguous().map_err(failed)?;
        }
        let len = flat.elem_count();
        let address = NEXT_ADDRESS.fetch_add(len * dtype.size(), Ordering::Relaxed);
        Ok(CandleStorage::on_gpu(Self::new(flat, gpu), BufferInfo::new(dtype, len, address)))
    }

    pub(crate) fn flat(&self) -> &Tensor {
        &self.flat
    }

    /// Copies `source` over the elements of `layout`, which the write gate has lent.
    pub(super) fn write(&self, layout: &Layout, source: &Tensor) -> Native<()> {
        self.flat.inplace_op2(&source.contiguous()?, &CopyRows(layout))
    }
}

/// The elements of `flat` that `layout` reaches: a view where candle's views can say that, and else
/// a copy.
pub(crate) fn laid_out(flat: &Tensor, layout: &Layout) -> Native<Tensor> {
    let (rank, strides) = (layout.rank(), layout.strides());
    let own_len = |axis: usize| if strides[axis] == 0 { 1 } else { layout.shape()[axis] };
    let mut order: Vec<_> = (0..rank).collect();
    order.sort_by_key(|&axis| std::cmp::Reverse(strides[axis]));
    let packed = |elements: usize, &axis: &usize| {
        (own_len(axis) == 1 || strides[axis] == elements).then(|| elements * own_len(axis))
    };
    let distinct = match order.iter().rev().try_fold(1, packed) {
        Some(len) => {
            let stored: Vec<_> = order.iter().map(|&axis| own_len(axis)).collect();
            let mut back: Vec<_> = (0..rank).collect();
            back.sort_by_key(|&place| order[place]);
            flat.narrow(0, layout.offset(), len)?.reshape(stored)?.permute(back)?
        }
        None => {
            let shape: Vec<_> = (0..rank).map(own_len).collect();
            let elements = gathered(
                flat,
                &Strided::new(shape.clone().into(), strides.to_vec(), layout.offset()),
            )?;
            Tensor::from_storage(elements, shape, BackpropOp::none(), false)
        }
    };
    distinct.broadcast_as(layout.shape())
}

/// A row-major copy of the elements of `tensor`'s storage that `layout` reaches.
pub(crate) fn gathered(tensor: &Tensor, layout: &Strided) -> Native<Storage> {
    fn copy<S: BackendStorage<Device: BackendDevice<Storage = S>>>(
        from: &S,
        layout: &Strided,
    ) -> Native<S> {
        let mut to = from.device().zeros_impl(layout.shape(), from.dtype())?;
        from.copy_strided_src(&mut to, 0, layout).map(|()| to)
    }
    Ok(match &*tensor.storage_and_layout().0 {
        Storage::Cpu(elements) => Storage::Cpu(copy(elements, layout)?),
        Storage::Cuda(elements) => Storage::Cuda(copy(elements, layout)?),
        Storage::Metal(elements) => Storage::Metal(copy(elements, layout)?),
    })
}

/// Copies contiguous elements to a layout, as evenly spaced rows: candle's one strided write.
struct CopyRows<'a>(&'a Layout);

impl CopyRows<'_> {
    fn run<S: BackendStorage>(&self, to: &mut S, from: &S, source: &Strided) -> Native<()> {
        // The emulated device refuses these too.
        if matches!(from.dtype(), candle_core::DType::I16 | candle_core::DType::I32) {
            candle_core::bail!("CUDA has no 2-D copy for {:?}", from.dtype());
        }
        let mut axes: Vec<_> =
            self.0.shape().iter().copied().zip(self.0.strides().iter().copied()).collect();
        let len = axes.pop_if(|axis| axis.1 == 1).map_or(1, |axis| axis.0);
        let (rows, stride) = axes.pop().unwrap_or((1, len));
        let count: usize = axes.iter().map(|axis| axis.0).product();
        (0..count).try_for_each(|number| {
            let step = |(rest, element), &(len, stride): &(usize, usize)| {
                (rest / len, element + rest % len * stride)
            };
            let (_, first) = axes.iter().rev().fold((number, self.0.offset()), step);
            from.copy2d(
                to,
                rows,
                len,
                len,
                stride.max(len),
                source.start_offset() + number * rows * len,
                first,
            )
        })
    }
}

impl InplaceOp2 for CopyRows<'_> {
    fn name(&self) -> &'static str {
        "copy_into"
    }

    fn cpu_fwd(
        &self,
        to: &mut CpuStorage,
        _: &Strided,
        from: &CpuStorage,
        source: &Strided,
    ) -> Native<()> {
        self.run(to, from, source)
    }

    fn cuda_fwd(
        &self,
        to: &mut CudaStorage,
        _: &Strided,
        from: &CudaStorage,
        source: &Strided,
    ) -> Native<()> {
        self.run(to, from, source)
    }

    fn metal_fwd(
        &self,
        to: &mut MetalStorage,
        _: &Strided,
        from: &MetalStorage,
        source: &Strided,
    ) -> Native<()> {
        self.run(to, from, source)
    }
}
