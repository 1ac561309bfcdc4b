//! Sconce's candle backend.
//!
//! It holds candle's storage, below candle's `Tensor`, whose sharing cannot be observed. On the
//! CPU, candle's own kernels run where they are right and competitive. Everything else runs in `sconce-kernels`
//! over the same buffers, because candle cannot work in place, drops NaN, or sums `F16` in `F16`.
//!
//! The features `cuda` and `metal` add candle's GPUs, where ops run on its device kernels.

mod convert;
mod device;
mod gpu;
mod native;
mod storage;

pub use candle_core;
pub use device::CandleDevice;
use sconce_core::backend::*;
use sconce_core::{DType, Result, Scalar};
use sconce_kernels::{self as kernels, HostBackend};
pub use storage::CandleStorage;

/// The candle backend. Its devices are `candle` (the CPU), `candle:cuda:N` and `candle:metal:N`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Candle;

/// Defines methods that go to one function on the CPU and another on a GPU, by where a view is.
/// With no function for a GPU, the method declines there.
macro_rules! by_device {
    ($($method:ident($($argument:ident: $Type:ty),+) -> $Output:ty, $view:expr => $cpu:ident $(, $gpu:ident)?;)+) => {$(
        #[inline]
        fn $method($($argument: $Type),+) -> Result<$Output> {
            match $view.storage().resident() {
                None => $cpu::$method($($argument),+),
                Some(_) => by_device!(@gpu $method($($argument),+) $($gpu)?),
            }
        }
    )+};
    (@gpu $method:ident $arguments:tt $gpu:ident) => { $gpu::$method $arguments };
    (@gpu $method:ident $arguments:tt) => { Ok(Default::default()) };
}

impl HostBackend for Candle {
    fn zeros(dtype: DType, len: usize) -> Result<CandleStorage> {
        CandleStorage::from_pool(HostData::pooled_zeros(dtype, len)?)
    }

    #[inline(always)]
    fn uncleared(dtype: DType, len: usize) -> Result<CandleStorage> {
        CandleStorage::from_pool(HostData::pooled(dtype, len)?)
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
        storage.elements()
    }

    #[inline]
    fn as_host_mut(storage: &mut CandleStorage) -> Option<HostSliceMut<'_>> {
        storage.elements_mut()
    }

    // candle has no call for a GPU's free memory.
    fn memory(device: &CandleDevice) -> DeviceMemory {
        if device.0.is_none() { DeviceMemory::Host } else { DeviceMemory::Unknown }
    }

    fn reuses_storage(device: &CandleDevice) -> bool {
        device.0.is_none()
    }

    fn checks_views(_: &CandleDevice) -> bool {
        true
    }

    fn allocate_on_host(
        device: &CandleDevice,
        dtype: DType,
        len: usize,
    ) -> Result<Option<CandleStorage>> {
        device.0.is_none().then(|| kernels::allocate_on_host::<Self>(dtype, len)).transpose()
    }

    fn synchronize(device: &CandleDevice) -> Result<()> {
        device.native()?.synchronize().map_err(native::failed)
    }

    fn upload(device: &CandleDevice, data: HostData) -> Result<CandleStorage> {
        let host = CandleStorage::from_host(data)?;
        match device.0 {
            None => Ok(host),
            Some(gpu) => gpu::upload(gpu, host),
        }
    }

    fn into_host(mut storage: CandleStorage) -> Result<HostData> {
        if storage.resident().is_some() { gpu::on_host(&storage)?.take() } else { storage.take() }
    }

    fn fill(
        device: &CandleDevice,
        dtype: DType,
        len: usize,
        value: Scalar,
    ) -> Result<CandleStorage> {
        match device.0 {
            None => kernels::fill::<Self>(dtype, len, value),
            Some(gpu) => gpu::fill(gpu, dtype, len, value),
        }
    }

    by_device! {
        download(x: View<'_, Self>) -> HostData, x => kernels, gpu;
        cast(x: View<'_, Self>, dtype: DType) -> CandleStorage, x => kernels, gpu;
        copy_into(target: ViewMut<'_, Self>, source: View<'_, Self>) -> (), source => native, gpu;
        unary(op: UnaryOp, x: View<'_, Self>) -> CandleStorage, x => kernels, gpu;
        binary(op: BinaryOp, lhs: Operand<'_, Self>, rhs: Operand<'_, Self>)
            -> CandleStorage, lhs.view_or(rhs)? => kernels, gpu;
        compare(op: CompareOp, lhs: View<'_, Self>, rhs: Operand<'_, Self>)
            -> CandleStorage, lhs => kernels, gpu;
        select(mask: View<'_, Self>, a: View<'_, Self>, b: View<'_, Self>)
            -> CandleStorage, mask => kernels, gpu;
        reduce(op: ReduceOp, x: View<'_, Self>, axes: usize) -> CandleStorage, x => kernels, gpu;
        matmul(lhs: View<'_, Self>, rhs: View<'_, Self>) -> CandleStorage, lhs => kernels, gpu;
        gather(x: View<'_, Self>, axis: usize, indices: View<'_, Self>)
            -> CandleStorage, x => kernels, gpu;
        index_select(x: View<'_, Self>, axis: usize, indices: View<'_, Self>)
            -> Option<CandleStorage>, x => native, gpu;
        scatter(
            op: ScatterOp, target: ViewMut<'_, Self>, axis: usize, indices: View<'_, Self>,
            source: View<'_, Self>
        ) -> (), source => kernels, gpu;

        unary_in_place(op: UnaryOp, x: ViewMut<'_, Self>) -> bool, x.as_view() => kernels;
        binary_in_place(op: BinaryOp, x: ViewMut<'_, Self>, side: Side, other: Operand<'_, Self>)
            -> bool, x.as_view() => kernels;
        select_in_place(
            mask: View<'_, Self>, x: ViewMut<'_, Self>, side: Side, other: View<'_, Self>
        ) -> bool, mask => kernels;
        rows(op: RowOp<'_, Self>, x: View<'_, Self>) -> Option<CandleStorage>, x => kernels;
        rows_in_place(op: RowOp<'_, Self>, x: ViewMut<'_, Self>) -> bool, x.as_view() => kernels;
        linear(x: View<'_, Self>, weight: View<'_, Self>, bias: Option<View<'_, Self>>)
            -> Option<CandleStorage>, x => kernels;
        conv2d(
            x: View<'_, Self>, weight: View<'_, Self>, bias: Option<View<'_, Self>>,
            sliding: Convolution
        ) -> Option<CandleStorage>, x => kernels;
        adam(step: AdamStep, state: [ViewMut<'_, Self>; 3], gradient: View<'_, Self>)
            -> bool, gradient => kernels;
        attention(op: Attention<'_, Self>) -> Option<CandleStorage>, op.queries => kernels;
    }
}
