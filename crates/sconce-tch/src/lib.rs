//! Sconce's LibTorch backend, through tch.
//!
//! It holds a `tch::Tensor` that never escapes, and calls only tch's fallible functions. On a GPU
//! each op runs LibTorch's own kernel, in place where it may. The few cases in which LibTorch breaks
//! Sconce's rules go through the host, which the memory report counts. On the CPU those cases run in
//! `sconce-kernels` over the same memory, and so do the ops that are faster there.

mod convert;
mod device;
mod elementwise;
#[cfg(test)]
mod emulated;
mod error;
mod faults;
mod host;
mod linalg;
mod reduce;
mod speed;
mod storage;
mod structured;
mod threads;

pub use device::LibTorchDevice;
use error::OrError;
use host::{Staged, update_on_host};
use sconce_base::exhaustive;
use sconce_core::backend::*;
use sconce_core::{DType, Order, Result, Scalar};
use sconce_kernels::{self as kernels, HostBackend, check};
pub use storage::LibTorchStorage;
use storage::{is_on_gpu, strided, strided_mut};
pub use tch;
use threads::lent;

/// The LibTorch backend. Its devices are `tch` (the CPU), `tch:cuda:N` and `tch:mps`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct LibTorch;

impl HostBackend for LibTorch {
    fn zeros(dtype: DType, len: usize) -> Result<LibTorchStorage> {
        LibTorchStorage::zeros_on_cpu(dtype, len)
    }

    fn uncleared(dtype: DType, len: usize) -> Result<LibTorchStorage> {
        LibTorchStorage::uncleared_on_cpu(dtype, len)
    }
}

impl Backend for LibTorch {
    type Device = LibTorchDevice;
    type Storage = LibTorchStorage;

    #[inline]
    fn describe(storage: &LibTorchStorage) -> BufferInfo {
        storage.info()
    }

    fn as_host(storage: &LibTorchStorage) -> Option<HostSlice<'_>> {
        storage.elements()
    }

    fn as_host_mut(storage: &mut LibTorchStorage) -> Option<HostSliceMut<'_>> {
        storage.elements_mut()
    }

    // A copy to the host waits for the device's queue. tch has no call for MPS, and its call for
    // CUDA panics on an error.
    fn synchronize(device: &LibTorchDevice) -> Result<()> {
        Self::fill(device, DType::U8, 1, Scalar::Int(0))?.moved_to(tch::Device::Cpu).map(drop)
    }

    // tch has no call for a GPU's free memory.
    fn memory(device: &LibTorchDevice) -> DeviceMemory {
        if device.native() == tch::Device::Cpu { DeviceMemory::Host } else { DeviceMemory::Unknown }
    }

    fn reuses_storage(_: &LibTorchDevice) -> bool {
        true
    }

    fn checks_views(_: &LibTorchDevice) -> bool {
        true
    }

    fn allocate_on_host(
        device: &LibTorchDevice,
        dtype: DType,
        len: usize,
    ) -> Result<Option<LibTorchStorage>> {
        (device.native() == tch::Device::Cpu)
            .then(|| kernels::allocate_on_host::<Self>(dtype, len))
            .transpose()
    }

    fn with_host_threads(_: &LibTorchDevice, kernel: &mut dyn FnMut()) {
        lent(kernel);
    }

    fn upload(device: &LibTorchDevice, data: HostData) -> Result<LibTorchStorage> {
        LibTorchStorage::from_host(data.as_slice())?.moved_to(device.native())
    }

    fn download(x: View<'_, Self>) -> Result<HostData> {
        match x.storage().elements() {
            Some(_) => lent(|| kernels::download(x)),
            None => Self::cast(x, x.dtype())?.moved_to(tch::Device::Cpu)?.to_host(),
        }
    }

    fn fill(
        device: &LibTorchDevice,
        dtype: DType,
        len: usize,
        value: Scalar,
    ) -> Result<LibTorchStorage> {
        LibTorchStorage::filled(device.native(), dtype, len, value)
    }

    fn cast(x: View<'_, Self>, dtype: DType) -> Result<LibTorchStorage> {
        if speed::in_walk(x) {
            return lent(|| kernels::cast(x, dtype));
        }
        if faults::in_cast(x.dtype(), dtype) {
            let x = Staged::new("cast", x)?;
            return x.send_back(lent(|| kernels::cast(x.view()?, dtype))?);
        }
        LibTorchStorage::written(x, dtype, |out| out.f_copy_(&strided(x)?).or_error())
    }

    fn copy_into(target: ViewMut<'_, Self>, source: View<'_, Self>) -> Result<()> {
        if speed::in_walk(source) {
            return lent(|| kernels::copy_into(target, source));
        }
        check::copy_into(&target, source)?;
        strided_mut(target)?.f_copy_(&strided(source)?).or_error()
    }

    fn unary(op: UnaryOp, x: View<'_, Self>) -> Result<LibTorchStorage> {
        elementwise::unary(op, x)
    }

    fn unary_in_place(op: UnaryOp, x: ViewMut<'_, Self>) -> Result<bool> {
        check::in_place(&x)?;
        elementwise::unary_in_place(op, x).map(|()| true)
    }

    fn binary(
        op: BinaryOp,
        lhs: Operand<'_, Self>,
        rhs: Operand<'_, Self>,
    ) -> Result<LibTorchStorage> {
        elementwise::binary(op, lhs, rhs)
    }

    fn binary_in_place(
        op: BinaryOp,
        x: ViewMut<'_, Self>,
        side: Side,
        other: Operand<'_, Self>,
    ) -> Result<bool> {
        elementwise::binary_in_place(op, x, side, other).map(|()| true)
    }

    fn compare(
        op: CompareOp,
        lhs: View<'_, Self>,
        rhs: Operand<'_, Self>,
    ) -> Result<LibTorchStorage> {
        if speed::in_walk(lhs) {
            return lent(|| kernels::compare(op, lhs, rhs));
        }
        check::binary(lhs.into(), rhs)?;
        elementwise::compare(op, lhs, rhs)
    }

    fn select(
        mask: View<'_, Self>,
        on_true: View<'_, Self>,
        on_false: View<'_, Self>,
    ) -> Result<LibTorchStorage> {
        if speed::in_walk(mask) {
            return lent(|| kernels::select(mask, on_true, on_false));
        }
        check::select(mask, on_true, on_false)?;
        LibTorchStorage::written(mask, on_true.dtype(), |out| {
            strided(on_true)?.f_where_self_out(out, &strided(mask)?, &strided(on_false)?).or_error()
        })
    }

    fn select_in_place(
        mask: View<'_, Self>,
        x: ViewMut<'_, Self>,
        side: Side,
        other: View<'_, Self>,
    ) -> Result<bool> {
        if speed::in_walk(mask) {
            return lent(|| kernels::select_in_place(mask, x, side, other));
        }
        check::select_in_place(mask, &x, other)?;
        let (x, other) = (strided_mut(x)?, strided(other)?);
        let (on_true, on_false) = side.order(&x, &other);
        on_true.f_where_self_out(&x, &strided(mask)?, on_false).or_error().map(|_| true)
    }

    fn reduce(op: ReduceOp, x: View<'_, Self>, axes: usize) -> Result<LibTorchStorage> {
        if speed::in_walk(x) || faults::in_reduce(op, x.dtype(), x.storage().device()) {
            return lent(|| kernels::reduce(op, x, axes));
        }
        check::reduce(op, x, axes)?;
        reduce::reduce(op, x, axes)
    }

    fn rows(op: RowOp<'_, Self>, x: View<'_, Self>) -> Result<Option<LibTorchStorage>> {
        if speed::in_walk(x) {
            return lent(|| kernels::rows(op, x));
        }
        check::rows(op, x)?;
        reduce::rows(op, x)
    }

    fn rows_in_place(op: RowOp<'_, Self>, x: ViewMut<'_, Self>) -> Result<bool> {
        if speed::in_walk(x.as_view()) { lent(|| kernels::rows_in_place(op, x)) } else { Ok(false) }
    }

    fn scan(op: ScanOp, x: View<'_, Self>) -> Result<Option<LibTorchStorage>> {
        check::scan(x)?;
        structured::scan(op, x)
    }

    fn argsort(x: View<'_, Self>, order: Order) -> Result<Option<LibTorchStorage>> {
        structured::argsort(x, order)
    }

    fn invoke(call: Invocation<'_, Self>) -> Result<Option<Vec<LibTorchStorage>>> {
        structured::invoke(&call)
    }

    fn matmul(lhs: View<'_, Self>, rhs: View<'_, Self>) -> Result<LibTorchStorage> {
        check::matmul(lhs, rhs)?;
        linalg::matmul(lhs, rhs)
    }

    fn linear(
        x: View<'_, Self>,
        weight: View<'_, Self>,
        bias: Option<View<'_, Self>>,
    ) -> Result<Option<LibTorchStorage>> {
        check::linear(x, weight, bias)?;
        linalg::linear(x, weight, bias)
    }

    fn conv2d(
        x: View<'_, Self>,
        weight: View<'_, Self>,
        bias: Option<View<'_, Self>>,
        sliding: Convolution,
    ) -> Result<Option<LibTorchStorage>> {
        check::conv2d(x, weight, bias, sliding)?;
        linalg::conv2d(x, weight, bias, sliding)
    }

    fn attention(op: Attention<'_, Self>) -> Result<Option<LibTorchStorage>> {
        check::attention(&op)?;
        linalg::attention(op)
    }

    // tch has no binding for LibTorch's own.
    fn adam(
        step: AdamStep,
        state: [ViewMut<'_, Self>; 3],
        gradient: View<'_, Self>,
    ) -> Result<bool> {
        lent(|| kernels::adam(step, state, gradient))
    }

    fn gather(x: View<'_, Self>, axis: usize, indices: View<'_, Self>) -> Result<LibTorchStorage> {
        if speed::in_walk(x) {
            return lent(|| kernels::gather(x, axis, indices));
        }
        check::gather(x, axis, indices)?;
        check_indices(x, axis, indices)?;
        LibTorchStorage::adopt(strided(x)?.f_gather(axis as i64, &strided(indices)?, false))
    }

    fn index_select(
        x: View<'_, Self>,
        axis: usize,
        indices: View<'_, Self>,
    ) -> Result<Option<LibTorchStorage>> {
        if speed::in_walk(x) {
            return lent(|| kernels::index_select(x, axis, indices));
        }
        check::index_select(x, axis, indices)?;
        check_indices(x, axis, indices)?;
        // LibTorch may copy any other layout whole before it selects.
        if !x.layout().is_contiguous() {
            return Ok(None);
        }
        LibTorchStorage::adopt(strided(x)?.f_index_select(axis as i64, &strided(indices)?))
            .map(Some)
    }

    fn scatter(
        op: ScatterOp,
        target: ViewMut<'_, Self>,
        axis: usize,
        indices: View<'_, Self>,
        source: View<'_, Self>,
    ) -> Result<()> {
        if speed::in_walk(source) {
            return lent(|| kernels::scatter(op, target, axis, indices, source));
        }
        check::scatter(&target, axis, indices, source)?;
        check_indices(target.as_view(), axis, indices)?;
        if faults::in_scatter(op, source.storage().device()) {
            let (indices, source) =
                (Staged::new("scatter", indices)?, Staged::new("scatter", source)?);
            return update_on_host("scatter", target, |x| {
                lent(|| kernels::scatter(op, x, axis, indices.view()?, source.view()?))
            });
        }
        let (mut target, indices, source) =
            (strided_mut(target)?, strided(indices)?, strided(source)?);
        match op.exhaustive() {
            exhaustive::ScatterOp::Assign => {
                target.f_scatter_(axis as i64, &indices, &source).or_error().map(drop)
            }
            exhaustive::ScatterOp::Add => {
                target.f_scatter_add_(axis as i64, &indices, &source).or_error().map(drop)
            }
        }
    }
}

/// On a GPU, LibTorch answers a bad index by refusing all further work, if it notices.
fn check_indices(x: View<'_, LibTorch>, axis: usize, indices: View<'_, LibTorch>) -> Result<()> {
    if !is_on_gpu(indices) {
        return Ok(());
    }
    let all = strided(indices)?;
    let bounds = || Ok([all.f_min()?.f_int64_value(&[])?, all.f_max()?.f_int64_value(&[])?]);
    check::index_bounds(bounds().or_error()?, x.layout().shape()[axis])
}
