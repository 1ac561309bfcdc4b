//! The ops that run on candle's own kernels for the CPU, each with the layouts that it is right for.

use candle_core::backend::BackendStorage;
use candle_core::{DType as Kind, Device};
use sconce_core::backend::{Layout, View, ViewMut, checked_bytes, out_of_memory, unsupported};
use sconce_core::{DType, Error, ErrorKind, Result};
use sconce_kernels::{self as kernels, check};

use crate::{Candle, CandleStorage};

/// candle copies on one thread, which keeps up only for this many elements.
const MOST_COPIED: usize = 1 << 17;

/// The dtypes that candle has.
pub(crate) const KINDS: [(DType, Kind); 8] = [
    (DType::U8, Kind::U8),
    (DType::I16, Kind::I16),
    (DType::I32, Kind::I32),
    (DType::I64, Kind::I64),
    (DType::F16, Kind::F16),
    (DType::BF16, Kind::BF16),
    (DType::F32, Kind::F32),
    (DType::F64, Kind::F64),
];

/// What candle keeps `dtype` as.
pub(crate) fn kind(dtype: DType) -> Result<Kind> {
    let stored = if dtype.size() == 1 { DType::U8 } else { dtype };
    KINDS
        .into_iter()
        .find(|known| known.0 == stored)
        .map(|known| known.1)
        .ok_or_else(|| unsupported(dtype))
}

pub(crate) fn copy_into(target: ViewMut<'_, Candle>, source: View<'_, Candle>) -> Result<()> {
    match Rows::of(target.layout(), source.layout()) {
        Some(rows) => rows.copy(target, source),
        None => kernels::copy_into(target, source),
    }
}

pub(crate) fn index_select(
    x: View<'_, Candle>,
    axis: usize,
    indices: View<'_, Candle>,
) -> Result<Option<CandleStorage>> {
    match small_selection(x, axis, indices)? {
        None => kernels::index_select(x, axis, indices),
        selected => Ok(selected),
    }
}

/// A small copy whose rows are consecutive elements on both sides.
struct Rows {
    count: usize,
    len: usize,
    target_stride: usize,
    source_stride: usize,
}

impl Rows {
    fn of(target: &Layout, source: &Layout) -> Option<Self> {
        match (target.shape(), target.strides(), source.strides()) {
            (&[count, len], &[target_stride, 1], &[source_stride, 1])
                if count * len <= MOST_COPIED =>
            {
                Some(Self { count, len, target_stride, source_stride })
            }
            _ => None,
        }
    }

    fn copy(self, target: ViewMut<'_, Candle>, source: View<'_, Candle>) -> Result<()> {
        // The dtypes matter too: candle cannot tell bools from other bytes.
        check::copy_into(&target, source)?;
        let Self { count, len, target_stride, source_stride } = self;
        let (from, to) = (source.layout().offset(), target.layout().offset());
        let target = target.into_storage().native_mut()?;
        source
            .storage()
            .native()?
            .copy2d(target, count, len, source_stride, target_stride, from, to)
            .map_err(failed)
    }
}

/// A small selection from a contiguous tensor, such as an embedding's rows.
fn small_selection(
    x: View<'_, Candle>,
    axis: usize,
    indices: View<'_, Candle>,
) -> Result<Option<CandleStorage>> {
    check::index_select(x, axis, indices)?;
    let len = x.layout().numel() / x.layout().shape()[axis] * indices.layout().numel();
    if len > MOST_COPIED || !x.layout().is_contiguous() {
        return Ok(None);
    }
    check_room(&Device::Cpu, x.dtype(), len)?;
    let table =
        candle_core::Layout::contiguous_with_offset(x.layout().shape(), x.layout().offset());
    let rows = x.storage().native()?.index_select(
        indices.storage().native()?,
        &table,
        &layout(indices),
        axis,
    );
    CandleStorage::new(rows.map_err(failed)?, x.dtype()).map(Some)
}

/// candle aborts the process if it cannot allocate a result on the host, so try that first.
pub(crate) fn check_room(device: &Device, dtype: DType, len: usize) -> Result<()> {
    if !device.is_cpu() {
        let message =
            format_args!("candle's GPU kernels count at most {} elements, got {len}", u32::MAX);
        return u32::try_from(len)
            .map(drop)
            .map_err(|_| Error::new(ErrorKind::Unsupported, message));
    }
    let mut probe = Vec::<u8>::new();
    probe.try_reserve_exact(checked_bytes(dtype, len)?).map_err(|_| out_of_memory(dtype, len))?;
    // The optimiser may drop an allocation that nothing uses, and assume that it succeeded.
    std::hint::black_box(probe);
    Ok(())
}

fn layout(view: View<'_, Candle>) -> candle_core::Layout {
    let layout = view.layout();
    candle_core::Layout::new(layout.shape().into(), layout.strides().to_vec(), layout.offset())
}

pub(crate) fn failed(cause: candle_core::Error) -> Error {
    let text = cause.to_string();
    let is_full = text.to_lowercase().replace('_', " ").contains("out of memory");
    let kind = if is_full { ErrorKind::OutOfMemory } else { ErrorKind::Backend };
    Error::new(kind, format_args!("candle failed: {}", text.lines().next().unwrap_or_default()))
}
