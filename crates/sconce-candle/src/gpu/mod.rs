//! The backend's methods on a GPU.
//!
//! Each runs candle's device kernels where [`math`] has a form that gives Sconce's answer. The rest
//! run `sconce-kernels` on a copy on the host, which the memory report counts. Nothing is in place.

mod host;
mod math;
mod resident;
#[cfg(test)]
mod tests;

use candle_core::op::BackpropOp;
use candle_core::{Storage, Tensor};
pub(crate) use host::on_host;
use host::{replaced, through_host, try_map, update_on_host};
pub(crate) use resident::{Resident, gathered, laid_out};
use sconce_core::backend::*;
use sconce_core::{DType, Error, ErrorKind, Result, Scalar};
use sconce_kernels::{self as kernels, check};

use crate::device::Gpu;
use crate::native::{check_room, failed, kind};
use crate::{Candle, CandleStorage};

type Elements<'a> = View<'a, Candle>;

pub(crate) fn upload(gpu: Gpu, host: CandleStorage) -> Result<CandleStorage> {
    let dtype = host.info().dtype;
    Resident::adopt(uploaded(gpu, host)?, gpu, dtype, &[])
}

pub(crate) fn download(x: Elements<'_>) -> Result<HostData> {
    if has_kernels(x.dtype()) {
        return on_host(&cast(x, x.dtype())?)?.take();
    }
    let host = on_host(x.storage())?;
    kernels::download::<Candle>(x.project(|_| Ok(&host))?)
}

pub(crate) fn fill(gpu: Gpu, dtype: DType, len: usize, value: Scalar) -> Result<CandleStorage> {
    // An empty broadcast would keep its one element.
    if len == 0 || !has_kernels(dtype) {
        return upload(gpu, kernels::fill::<Candle>(dtype, len, value)?);
    }
    let one = number(gpu, dtype, value)?;
    check_room(one.device(), dtype, len)?;
    Resident::adopt(one.broadcast_as(len).map_err(failed)?, gpu, dtype, &[])
}

pub(crate) fn cast(x: Elements<'_>, dtype: DType) -> Result<CandleStorage> {
    check_dtype(resident(x)?.gpu, dtype)?;
    if !has_kernels(x.dtype()) || !has_kernels(dtype) || !math::casts(x.dtype(), dtype) {
        return through_host("cast", [x], |[x]| kernels::cast(x, dtype));
    }
    let is_test = dtype == DType::Bool && x.dtype() != dtype;
    run([x], dtype, |[x]| if is_test { x.ne(&x.zeros_like()?) } else { Ok(x) })
}

pub(crate) fn copy_into(target: ViewMut<'_, Candle>, source: Elements<'_>) -> Result<()> {
    check::copy_into(&target, source)?;
    if !has_kernels(source.dtype()) {
        return update_on_host("copy_into", target, [source], |target, [source]| {
            kernels::copy_into(target, source)
        });
    }
    resident(target.as_view())?.write(target.layout(), &tensor(source)?).map_err(failed)
}

pub(crate) fn unary(op: UnaryOp, x: Elements<'_>) -> Result<CandleStorage> {
    // Metal's `erf` is off by 5% for small values.
    let is_inexact = op == UnaryOp::Erf && matches!(resident(x)?.gpu, Gpu::Metal(_));
    match math::unary(op, x.dtype()).filter(|_| !is_inexact) {
        Some(function) => run([x], op.output(x.dtype()), |[x]| function(&widened(x)?)),
        None => through_host("unary", [x], |[x]| kernels::unary(op, x)),
    }
}

pub(crate) fn binary(
    op: BinaryOp,
    lhs: Operand<'_, Candle>,
    rhs: Operand<'_, Candle>,
) -> Result<CandleStorage> {
    check::binary(lhs, rhs)?;
    let (x, y) = (lhs.view_or(rhs)?, rhs.view_or(lhs)?);
    match math::binary(op, x.dtype()).filter(|_| has_kernels(x.dtype())) {
        Some(function) => {
            let (a, b) = (operand(lhs, x)?, operand(rhs, x)?);
            adopt(function(&a, &b), x.dtype(), &[x, y])
        }
        // The core composes this one, on the device.
        None if op == BinaryOp::GeluGradient => Err(unsupported(op)),
        None => through_host("binary", [x, y], |[x, y]| {
            kernels::binary(op, replaced(lhs, x), replaced(rhs, y))
        }),
    }
}

pub(crate) fn compare(
    op: CompareOp,
    lhs: Elements<'_>,
    rhs: Operand<'_, Candle>,
) -> Result<CandleStorage> {
    check::binary(lhs.into(), rhs)?;
    let y = rhs.view().unwrap_or(lhs);
    if !has_kernels(lhs.dtype()) {
        return through_host("compare", [lhs, y], |[x, y]| {
            kernels::compare(op, x, replaced(rhs, y))
        });
    }
    let (a, b) = (operand(lhs.into(), lhs)?, operand(rhs, lhs)?);
    adopt(a.cmp(&b, math::comparison(op)), DType::Bool, &[lhs, y])
}

pub(crate) fn select(
    mask: Elements<'_>,
    a: Elements<'_>,
    b: Elements<'_>,
) -> Result<CandleStorage> {
    check::select(mask, a, b)?;
    if !has_kernels(a.dtype()) {
        return through_host("select", [mask, a, b], |[mask, a, b]| kernels::select(mask, a, b));
    }
    run([mask, a, b], a.dtype(), |[mask, a, b]| mask.where_cond(&a, &b))
}

pub(crate) fn reduce(op: ReduceOp, x: Elements<'_>, axes: usize) -> Result<CandleStorage> {
    check::reduce(op, x, axes)?;
    let Some(function) = math::reduction(op, x.dtype()).filter(|_| has_kernels(x.dtype())) else {
        return through_host("reduce", [x], |[x]| kernels::reduce(op, x, axes));
    };
    let len: usize = x.layout().shape().iter().rev().take(axes).product();
    run([x], op.output(x.dtype()), |[x]| function(&widened(x)?.contiguous()?.reshape(((), len))?))
}

pub(crate) fn matmul(lhs: Elements<'_>, rhs: Elements<'_>) -> Result<CandleStorage> {
    check::matmul(lhs, rhs)?;
    if !lhs.dtype().is_float() {
        return through_host("matmul", [lhs, rhs], |[lhs, rhs]| kernels::matmul(lhs, rhs));
    }
    let last = lhs.layout().rank() - 1;
    let len = lhs.layout().numel() / lhs.layout().shape()[last] * rhs.layout().shape()[last];
    check_room(resident(lhs)?.flat().device(), lhs.dtype().widened(), len)?;
    run([lhs, rhs], lhs.dtype(), |[a, b]| math::matmul(&widened(a)?, &widened(b)?))
}

pub(crate) fn gather(x: Elements<'_>, axis: usize, indices: Elements<'_>) -> Result<CandleStorage> {
    check::gather(x, axis, indices)?;
    check_indices(x, axis, indices)?;
    if !has_kernels(x.dtype()) {
        return through_host("gather", [x, indices], |[x, indices]| {
            kernels::gather(x, axis, indices)
        });
    }
    run([x, indices], x.dtype(), |[x, indices]| indexable(x)?.gather(&indices.contiguous()?, axis))
}

pub(crate) fn index_select(
    x: Elements<'_>,
    axis: usize,
    indices: Elements<'_>,
) -> Result<Option<CandleStorage>> {
    check::index_select(x, axis, indices)?;
    check_indices(x, axis, indices)?;
    if !has_kernels(x.dtype()) {
        return Ok(None);
    }
    let len = x.layout().numel() / x.layout().shape()[axis] * indices.layout().numel();
    check_room(resident(x)?.flat().device(), x.dtype(), len)?;
    run([x, indices], x.dtype(), |[x, indices]| {
        indexable(x)?.index_select(&indices.contiguous()?, axis)
    })
    .map(Some)
}

pub(crate) fn scatter(
    op: ScatterOp,
    target: ViewMut<'_, Candle>,
    axis: usize,
    indices: Elements<'_>,
    source: Elements<'_>,
) -> Result<()> {
    check::scatter(&target, axis, indices, source)?;
    check_indices(target.as_view(), axis, indices)?;
    // candle does not say which of several writes to one place wins.
    if op != ScatterOp::Add || !source.dtype().is_float() {
        return update_on_host(
            "scatter",
            target,
            [indices, source],
            |target, [indices, source]| kernels::scatter(op, target, axis, indices, source),
        );
    }
    let dense = |view| tensor(view)?.contiguous().map_err(failed);
    let sums = dense(target.as_view())?
        .scatter_add(&dense(indices)?, &dense(source)?, axis)
        .map_err(failed)?;
    resident(target.as_view())?.write(target.layout(), &sums).map_err(failed)
}

/// Some of candle's GPU kernels use an index unchecked.
fn check_indices(x: Elements<'_>, axis: usize, indices: Elements<'_>) -> Result<()> {
    let all = tensor(indices)?;
    let bounds = || {
        let flat = all.flatten_all()?;
        Ok([flat.min(0)?.to_scalar()?, flat.max(0)?.to_scalar()?])
    };
    check::index_bounds(bounds().map_err(failed)?, x.layout().shape()[axis])
}

/// Whether candle has its ops for this dtype on a GPU. The others are only stored there.
pub(crate) fn has_kernels(dtype: DType) -> bool {
    !matches!(dtype, DType::I8 | DType::I16 | DType::I32)
}

pub(crate) fn check_dtype(gpu: Gpu, dtype: DType) -> Result<()> {
    match (gpu, dtype) {
        (Gpu::Metal(_), DType::F64) => Err(Error::new(ErrorKind::Unsupported, "Metal has no F64")),
        _ => Ok(()),
    }
}

fn resident(view: Elements<'_>) -> Result<&Resident> {
    view.storage().resident().ok_or_else(|| unsupported("a GPU kernel on a host buffer"))
}

fn tensor(view: Elements<'_>) -> Result<Tensor> {
    let flat = resident(view)?.flat();
    check_room(flat.device(), DType::I64, view.layout().numel())?;
    laid_out(flat, view.layout()).map_err(failed)
}

/// candle computes in half precision, and so rounds partial results.
fn widened(x: Tensor) -> candle_core::Result<Tensor> {
    let is_half = matches!(x.dtype(), candle_core::DType::F16 | candle_core::DType::BF16);
    if is_half { x.to_dtype(candle_core::DType::F32) } else { Ok(x) }
}

/// candle indexes only contiguous tensors, and on Metal none of bytes.
fn indexable(x: Tensor) -> candle_core::Result<Tensor> {
    let is_bytes = x.dtype() == candle_core::DType::U8;
    if is_bytes { x.to_dtype(candle_core::DType::I64) } else { x.contiguous() }
}

fn uploaded(gpu: Gpu, mut host: CandleStorage) -> Result<Tensor> {
    let (BufferInfo { dtype, len, .. }, handle) = (host.info(), gpu.handle(None)?);
    check_dtype(gpu, dtype)?;
    check_room(&handle, dtype, len)?;
    let flat =
        Tensor::from_storage(Storage::Cpu(host.take_native()), len, BackpropOp::none(), false);
    flat.to_device(&handle).map_err(failed)
}

fn number(gpu: Gpu, dtype: DType, value: Scalar) -> Result<Tensor> {
    uploaded(gpu, kernels::fill::<Candle>(dtype, 1, value)?)
}

/// Widened, and in the shape of `like`.
fn operand(operand: Operand<'_, Candle>, like: Elements<'_>) -> Result<Tensor> {
    match operand {
        Operand::View(view) => widened(tensor(view)?),
        Operand::Scalar(value) => number(resident(like)?.gpu, like.dtype().widened(), value)?
            .broadcast_as(like.layout().shape()),
    }
    .map_err(failed)
}

/// Runs `function` on the device, and rounds its result to `dtype`.
fn run<const N: usize>(
    views: [Elements<'_>; N],
    dtype: DType,
    function: impl FnOnce([Tensor; N]) -> candle_core::Result<Tensor>,
) -> Result<CandleStorage> {
    adopt(function(try_map(views, tensor)?), dtype, &views)
}

fn adopt(
    result: candle_core::Result<Tensor>,
    dtype: DType,
    inputs: &[Elements<'_>],
) -> Result<CandleStorage> {
    let (kind, inputs) =
        (kind(dtype)?, inputs.iter().copied().map(resident).collect::<Result<Vec<_>>>()?);
    Resident::adopt(
        result.and_then(|it| it.to_dtype(kind)).map_err(failed)?,
        inputs[0].gpu,
        dtype,
        &inputs,
    )
}
