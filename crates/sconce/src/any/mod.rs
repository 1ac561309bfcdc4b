//! The backend that is chosen at run time.

mod engines;

use engines::{AnyDevice, AnyStorage, Engine, dispatch};

use crate::backend::*;
use crate::{DType, Order, Result, Scalar};

/// Any of the enabled backends, chosen at run time by the device. The default is `ndarray`.
///
/// ```
/// use sconce::{AnyBackend, prelude::*};
///
/// let device: Device<AnyBackend> = "ndarray".parse()?; // or "candle", "tch", "tch:cuda:0"
/// let x = Tensor::ones([2], DType::F32, &device)?;
/// assert_eq!(x.device().to_string(), "ndarray");
/// # Result::<()>::Ok(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct AnyBackend;

/// Runs `body` with a type name bound to the engine that holds `view`.
macro_rules! on {
    ($view:expr, $E:ident => $body:expr) => {
        dispatch!(AnyStorage(_) = $view.storage(), $E => $body)
    };
}

impl Backend for AnyBackend {
    type Device = AnyDevice;
    type Storage = AnyStorage;

    #[inline]
    fn describe(storage: &AnyStorage) -> BufferInfo {
        dispatch!(AnyStorage(inner) = storage, E => E::describe(inner))
    }

    fn as_host(storage: &AnyStorage) -> Option<HostSlice<'_>> {
        dispatch!(AnyStorage(inner) = storage, E => E::as_host(inner))
    }

    fn as_host_mut(storage: &mut AnyStorage) -> Option<HostSliceMut<'_>> {
        dispatch!(AnyStorage(inner) = storage, E => E::as_host_mut(inner))
    }

    fn synchronize(device: &AnyDevice) -> Result<()> {
        dispatch!(AnyDevice(device) = device, E => E::synchronize(device))
    }

    fn into_host(storage: AnyStorage) -> Result<HostData> {
        dispatch!(AnyStorage(inner) = storage, E => E::into_host(inner))
    }

    fn memory(device: &AnyDevice) -> DeviceMemory {
        dispatch!(AnyDevice(device) = device, E => E::memory(device))
    }

    fn reuses_storage(device: &AnyDevice) -> bool {
        dispatch!(AnyDevice(device) = device, E => E::reuses_storage(device))
    }

    fn checks_views(device: &AnyDevice) -> bool {
        dispatch!(AnyDevice(device) = device, E => E::checks_views(device))
    }

    fn allocate_on_host(
        device: &AnyDevice,
        dtype: DType,
        len: usize,
    ) -> Result<Option<AnyStorage>> {
        dispatch!(AnyDevice(device) = device, E => {
            Ok(E::allocate_on_host(device, dtype, len)?.map(E::wrap))
        })
    }

    fn with_host_threads(device: &AnyDevice, kernel: &mut dyn FnMut()) {
        dispatch!(AnyDevice(device) = device, E => E::with_host_threads(device, kernel))
    }

    fn invoke(call: Invocation<'_, Self>) -> Result<Option<Vec<AnyStorage>>> {
        on!(call.inputs()[0], E => {
            let results = E::invoke(call.project(E::inner)?)?;
            Ok(results.map(|results| results.into_iter().map(E::wrap).collect()))
        })
    }

    fn upload(device: &AnyDevice, data: HostData) -> Result<AnyStorage> {
        dispatch!(AnyDevice(device) = device, E => E::upload(device, data).map(E::wrap))
    }

    fn fill(device: &AnyDevice, dtype: DType, len: usize, value: Scalar) -> Result<AnyStorage> {
        dispatch!(AnyDevice(device) = device, E => E::fill(device, dtype, len, value).map(E::wrap))
    }

    fn download(x: View<'_, Self>) -> Result<HostData> {
        on!(x, E => E::download(x.project(E::inner)?))
    }

    fn cast(x: View<'_, Self>, dtype: DType) -> Result<AnyStorage> {
        on!(x, E => E::cast(x.project(E::inner)?, dtype).map(E::wrap))
    }

    fn copy_into(target: ViewMut<'_, Self>, source: View<'_, Self>) -> Result<()> {
        on!(source, E => E::copy_into(target.project(E::inner_mut)?, source.project(E::inner)?))
    }

    fn unary(op: UnaryOp, x: View<'_, Self>) -> Result<AnyStorage> {
        on!(x, E => E::unary(op, x.project(E::inner)?).map(E::wrap))
    }

    fn unary_in_place(op: UnaryOp, x: ViewMut<'_, Self>) -> Result<bool> {
        on!(x.as_view(), E => E::unary_in_place(op, x.project(E::inner_mut)?))
    }

    fn binary(op: BinaryOp, lhs: Operand<'_, Self>, rhs: Operand<'_, Self>) -> Result<AnyStorage> {
        on!(lhs.view_or(rhs)?, E => {
            E::binary(op, lhs.project(E::inner)?, rhs.project(E::inner)?).map(E::wrap)
        })
    }

    fn binary_in_place(
        op: BinaryOp,
        x: ViewMut<'_, Self>,
        side: Side,
        other: Operand<'_, Self>,
    ) -> Result<bool> {
        on!(x.as_view(), E => {
            E::binary_in_place(op, x.project(E::inner_mut)?, side, other.project(E::inner)?)
        })
    }

    fn compare(op: CompareOp, lhs: View<'_, Self>, rhs: Operand<'_, Self>) -> Result<AnyStorage> {
        on!(lhs, E => E::compare(op, lhs.project(E::inner)?, rhs.project(E::inner)?).map(E::wrap))
    }

    fn select(mask: View<'_, Self>, a: View<'_, Self>, b: View<'_, Self>) -> Result<AnyStorage> {
        on!(mask, E => {
            let (a, b) = (a.project(E::inner)?, b.project(E::inner)?);
            E::select(mask.project(E::inner)?, a, b).map(E::wrap)
        })
    }

    fn select_in_place(
        mask: View<'_, Self>,
        x: ViewMut<'_, Self>,
        side: Side,
        other: View<'_, Self>,
    ) -> Result<bool> {
        on!(mask, E => {
            let (mask, other) = (mask.project(E::inner)?, other.project(E::inner)?);
            E::select_in_place(mask, x.project(E::inner_mut)?, side, other)
        })
    }

    fn reduce(op: ReduceOp, x: View<'_, Self>, axes: usize) -> Result<AnyStorage> {
        on!(x, E => E::reduce(op, x.project(E::inner)?, axes).map(E::wrap))
    }

    fn rows(op: RowOp<'_, Self>, x: View<'_, Self>) -> Result<Option<AnyStorage>> {
        on!(x, E => Ok(E::rows(op.project(E::inner)?, x.project(E::inner)?)?.map(E::wrap)))
    }

    fn rows_in_place(op: RowOp<'_, Self>, x: ViewMut<'_, Self>) -> Result<bool> {
        on!(x.as_view(), E => E::rows_in_place(op.project(E::inner)?, x.project(E::inner_mut)?))
    }

    fn scan(op: ScanOp, x: View<'_, Self>) -> Result<Option<AnyStorage>> {
        on!(x, E => Ok(E::scan(op, x.project(E::inner)?)?.map(E::wrap)))
    }

    fn argsort(x: View<'_, Self>, order: Order) -> Result<Option<AnyStorage>> {
        on!(x, E => Ok(E::argsort(x.project(E::inner)?, order)?.map(E::wrap)))
    }

    fn matmul(lhs: View<'_, Self>, rhs: View<'_, Self>) -> Result<AnyStorage> {
        on!(lhs, E => E::matmul(lhs.project(E::inner)?, rhs.project(E::inner)?).map(E::wrap))
    }

    fn linear(
        x: View<'_, Self>,
        weight: View<'_, Self>,
        bias: Option<View<'_, Self>>,
    ) -> Result<Option<AnyStorage>> {
        on!(x, E => {
            let bias = bias.map(|bias| bias.project(E::inner)).transpose()?;
            Ok(E::linear(x.project(E::inner)?, weight.project(E::inner)?, bias)?.map(E::wrap))
        })
    }

    fn conv2d(
        x: View<'_, Self>,
        weight: View<'_, Self>,
        bias: Option<View<'_, Self>>,
        sliding: Convolution,
    ) -> Result<Option<AnyStorage>> {
        on!(x, E => {
            let (x, weight) = (x.project(E::inner)?, weight.project(E::inner)?);
            let bias = bias.map(|bias| bias.project(E::inner)).transpose()?;
            Ok(E::conv2d(x, weight, bias, sliding)?.map(E::wrap))
        })
    }

    fn attention(op: Attention<'_, Self>) -> Result<Option<AnyStorage>> {
        on!(op.queries, E => Ok(E::attention(op.project(E::inner)?)?.map(E::wrap)))
    }

    fn adam(
        step: AdamStep,
        state: [ViewMut<'_, Self>; 3],
        gradient: View<'_, Self>,
    ) -> Result<bool> {
        on!(gradient, E => {
            let [value, mean, square] = state.map(|part| part.project(E::inner_mut));
            E::adam(step, [value?, mean?, square?], gradient.project(E::inner)?)
        })
    }

    fn gather(x: View<'_, Self>, axis: usize, indices: View<'_, Self>) -> Result<AnyStorage> {
        on!(x, E => E::gather(x.project(E::inner)?, axis, indices.project(E::inner)?).map(E::wrap))
    }

    fn index_select(
        x: View<'_, Self>,
        axis: usize,
        indices: View<'_, Self>,
    ) -> Result<Option<AnyStorage>> {
        on!(x, E => {
            let indices = indices.project(E::inner)?;
            Ok(E::index_select(x.project(E::inner)?, axis, indices)?.map(E::wrap))
        })
    }

    fn scatter(
        op: ScatterOp,
        target: ViewMut<'_, Self>,
        axis: usize,
        indices: View<'_, Self>,
        source: View<'_, Self>,
    ) -> Result<()> {
        on!(source, E => {
            let (indices, source) = (indices.project(E::inner)?, source.project(E::inner)?);
            E::scatter(op, target.project(E::inner_mut)?, axis, indices, source)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_method_reaches_the_engine() -> Result<()> {
        let missed = sconce_backend_tests::spy::unforwarded::<AnyBackend>(&"spy".parse()?)?;
        assert_eq!(missed, [""; 0]);
        Ok(())
    }
}
