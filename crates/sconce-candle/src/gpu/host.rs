//! Running `sconce-kernels` on copies of buffers that are on a GPU.

use candle_core::Storage;
use candle_core::backend::BackendStorage;
use sconce_core::Result;
use sconce_core::backend::{Operand, ViewMut, report_host_fallback, unsupported};

use super::{Elements, Resident, resident, upload, uploaded};
use crate::native::failed;
use crate::{Candle, CandleStorage};

/// A copy of a whole buffer.
pub(crate) fn on_host(storage: &CandleStorage) -> Result<CandleStorage> {
    let resident = storage.resident().ok_or_else(|| unsupported("a download from the host"))?;
    let elements = match &*resident.flat().storage_and_layout().0 {
        Storage::Cpu(elements) => elements.to_cpu_storage(),
        Storage::Cuda(elements) => elements.to_cpu_storage(),
        Storage::Metal(elements) => elements.to_cpu_storage(),
    };
    CandleStorage::from_gpu(elements.map_err(failed)?, storage.info())
}

/// Lends `kernel` the same views over copies on the host.
fn staged<const N: usize, R>(
    op: &str,
    views: [Elements<'_>; N],
    kernel: impl FnOnce([Elements<'_>; N]) -> Result<R>,
) -> Result<R> {
    report_host_fallback(op);
    let copies = try_map(views, |view| on_host(view.storage()))?;
    kernel(try_map(std::array::from_fn(|at| at), |at| views[at].project(|_| Ok(&copies[at])))?)
}

pub(super) fn through_host<const N: usize>(
    op: &str,
    views: [Elements<'_>; N],
    kernel: impl FnOnce([Elements<'_>; N]) -> Result<CandleStorage>,
) -> Result<CandleStorage> {
    upload(resident(views[0])?.gpu, staged(op, views, kernel)?)
}

pub(super) fn update_on_host<const N: usize>(
    op: &str,
    target: ViewMut<'_, Candle>,
    views: [Elements<'_>; N],
    kernel: impl FnOnce(ViewMut<'_, Candle>, [Elements<'_>; N]) -> Result<()>,
) -> Result<()> {
    let (gpu, info) = (resident(target.as_view())?.gpu, target.as_view().storage().info());
    let (mut copy, mut original) = (on_host(target.as_view().storage())?, None);
    let target = target.project(|storage| {
        original = Some(storage);
        Ok(&mut copy)
    })?;
    staged(op, views, |views| kernel(target, views))?;
    // The upload takes the old buffer's place, since candle's CUDA cannot copy every dtype into one.
    let updated = CandleStorage::on_gpu(Resident::new(uploaded(gpu, copy)?, gpu), info);
    original
        .map(|original| *original = updated)
        .ok_or_else(|| unsupported("an update of no buffer"))
}

/// `operand`, with `view` in place of its own.
pub(super) fn replaced<'a>(
    operand: Operand<'_, Candle>,
    view: Elements<'a>,
) -> Operand<'a, Candle> {
    match operand {
        Operand::View(_) => Operand::View(view),
        Operand::Scalar(value) => Operand::Scalar(value),
    }
}

pub(super) fn try_map<T, U, const N: usize>(
    items: [T; N],
    function: impl FnMut(T) -> Result<U>,
) -> Result<[U; N]> {
    let mapped = items.into_iter().map(function).collect::<Result<Vec<_>>>()?;
    mapped.try_into().map_err(|_| unsupported("an array that changed its length"))
}
