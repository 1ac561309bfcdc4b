//! SIMD and threaded loops over host memory, for Sconce's backends.
//!
//! Each function here implements the [`Backend`] method of its name, for any backend whose buffers
//! are on the host. The instruction set is chosen at run time. Work above a threshold is shared
//! among threads, and no result depends on how many there are.
//!
//! The functions are thin: they unwrap their views and call loops that are not generic over the
//! backend, and so compile once.

mod adam;
mod attention;
mod binary;
mod cast;
mod cell;
mod compare;
mod conv;
mod copy;
mod fold;
mod gather;
mod gemm;
mod matmul;
mod matrix;
mod pages;
mod parallel;
mod reduce;
mod row_sums;
mod rows;
mod scratch;
mod select;
mod simd;
mod strided;
mod team;
mod transpose;
mod unary;

use sconce_core::backend::{
    AdamStep, Attention, BinaryOp, CompareOp, Convolution, HostData, HostSliceMut, Operand,
    ReduceOp, RowOp, ScatterOp, Side, UnaryOp, View, ViewMut, unsupported,
};
use sconce_core::{Backend, DType, Element, Result, Scalar, match_dtype};

pub use pages::advise_huge_pages;
use strided::{Input, Source};
pub use team::{Threads, on_threads};

/// A backend that can have buffers in host memory. It also implements [`Backend::as_host`] and
/// [`Backend::as_host_mut`].
pub trait HostBackend: Backend {
    /// A new buffer of `len` zeros on the host.
    fn zeros(dtype: DType, len: usize) -> Result<Self::Storage>;

    /// A buffer of `len` cells on the host, for a kernel that writes them all. They may hold any
    /// values, so this can be [`HostData::pooled`].
    fn uncleared(dtype: DType, len: usize) -> Result<Self::Storage> {
        Self::zeros(dtype, len)
    }
}

/// See [`Backend::download`].
pub fn download<B: HostBackend>(x: View<'_, B>) -> Result<HostData> {
    let mut data = HostData::zeros(x.dtype(), x.layout().numel())?;
    cast::cast(source(x)?, data.as_mut_slice())?;
    Ok(data)
}

/// See [`Backend::fill`].
pub fn fill<B: HostBackend>(dtype: DType, len: usize, value: Scalar) -> Result<B::Storage> {
    // Fresh pages are zero already, and stay untouched until something is written.
    if f64::from_scalar(value).to_bits() == 0 {
        return B::zeros(dtype, len).inspect(|storage| advise_huge_pages(B::describe(storage)));
    }
    produce::<B>(dtype, len, |out| fill_cells(out, value))
}

/// See [`Backend::cast`].
pub fn cast<B: HostBackend>(x: View<'_, B>, dtype: DType) -> Result<B::Storage> {
    produce::<B>(dtype, x.layout().numel(), |out| cast::cast(source(x)?, out))
}

/// See [`Backend::copy_into`].
pub fn copy_into<B: HostBackend>(target: ViewMut<'_, B>, from: View<'_, B>) -> Result<()> {
    let strides = target.layout().strides();
    copy::copy_into(span(target)?, strides, source(from)?)
}

/// See [`Backend::unary`].
pub fn unary<B: HostBackend>(op: UnaryOp, x: View<'_, B>) -> Result<B::Storage> {
    let dtype = op.output(x.dtype());
    produce::<B>(dtype, x.layout().numel(), |out| match dtype == x.dtype() {
        true => unary::map(op, Some(source(x)?), out),
        false => compare::classify(op, source(x)?, out.typed()?),
    })
}

/// See [`Backend::unary_in_place`].
pub fn unary_in_place<B: HostBackend>(op: UnaryOp, x: ViewMut<'_, B>) -> Result<bool> {
    unary::map(op, None, span(x)?).map(|()| true)
}

/// See [`Backend::binary`].
pub fn binary<B: HostBackend>(
    op: BinaryOp,
    lhs: Operand<'_, B>,
    rhs: Operand<'_, B>,
) -> Result<B::Storage> {
    let x = lhs.view_or(rhs)?;
    let (side, other) = if lhs.view().is_some() { (Side::Left, rhs) } else { (Side::Right, lhs) };
    produce::<B>(x.dtype(), x.layout().numel(), |out| {
        binary::zip(op, Some(source(x)?), side, input(other)?, out)
    })
}

/// See [`Backend::binary_in_place`].
pub fn binary_in_place<B: HostBackend>(
    op: BinaryOp,
    x: ViewMut<'_, B>,
    side: Side,
    other: Operand<'_, B>,
) -> Result<bool> {
    binary::zip(op, None, side, input(other)?, span(x)?).map(|()| true)
}

/// See [`Backend::compare`].
pub fn compare<B: HostBackend>(
    op: CompareOp,
    lhs: View<'_, B>,
    rhs: Operand<'_, B>,
) -> Result<B::Storage> {
    produce::<B>(DType::Bool, lhs.layout().numel(), |out| {
        compare::compare(op, source(lhs)?, input(rhs)?, out.typed()?)
    })
}

/// See [`Backend::select`].
pub fn select<B: HostBackend>(
    mask: View<'_, B>,
    on_true: View<'_, B>,
    on_false: View<'_, B>,
) -> Result<B::Storage> {
    produce::<B>(on_true.dtype(), mask.layout().numel(), |out| {
        select::blend(source(mask)?, Some(source(on_true)?), Side::Left, source(on_false)?, out)
    })
}

/// See [`Backend::select_in_place`].
pub fn select_in_place<B: HostBackend>(
    mask: View<'_, B>,
    x: ViewMut<'_, B>,
    side: Side,
    other: View<'_, B>,
) -> Result<bool> {
    select::blend(source(mask)?, None, side, source(other)?, span(x)?).map(|()| true)
}

/// See [`Backend::reduce`].
pub fn reduce<B: HostBackend>(op: ReduceOp, x: View<'_, B>, axes: usize) -> Result<B::Storage> {
    let len = x.layout().shape().iter().rev().skip(axes).product();
    produce::<B>(op.output(x.dtype()), len, |out| reduce::reduce(op, source(x)?, axes, out))
}

/// See [`Backend::matmul`].
pub fn matmul<B: HostBackend>(lhs: View<'_, B>, rhs: View<'_, B>) -> Result<B::Storage> {
    let (shape, last) = (lhs.layout().shape(), lhs.layout().rank() - 1);
    let len = shape[..last].iter().product::<usize>() * rhs.layout().shape()[last];
    produce::<B>(lhs.dtype(), len, |out| matmul::matmul(source(lhs)?, source(rhs)?, out))
}

/// See [`Backend::linear`]. It declines all but an `F32` input.
pub fn linear<B: HostBackend>(
    x: View<'_, B>,
    weight: View<'_, B>,
    bias: Option<View<'_, B>>,
) -> Result<Option<B::Storage>> {
    if x.dtype() != DType::F32 {
        return Ok(None);
    }
    let len = x.layout().shape()[0] * weight.layout().shape()[0];
    let bias = bias.map(source).transpose()?;
    produce::<B>(DType::F32, len, |out| {
        matmul::linear(source(x)?, source(weight)?, bias, out.typed()?)
    })
    .map(Some)
}

/// See [`Backend::conv2d`]. It declines what does not compute in `F32`.
pub fn conv2d<B: HostBackend>(
    x: View<'_, B>,
    weight: View<'_, B>,
    bias: Option<View<'_, B>>,
    sliding: Convolution,
) -> Result<Option<B::Storage>> {
    if x.dtype().widened() != DType::F32 {
        return Ok(None);
    }
    let len =
        x.layout().shape()[0] * weight.layout().shape()[0] * sliding.output[0] * sliding.output[1];
    let bias = bias.map(source).transpose()?;
    produce::<B>(x.dtype(), len, |out| {
        conv::conv2d(source(x)?, source(weight)?, bias, &sliding, out)
    })
    .map(Some)
}

/// See [`Backend::attention`]. It declines what does not compute in `F32`.
pub fn attention<B: HostBackend>(op: Attention<'_, B>) -> Result<Option<B::Storage>> {
    let (dtype, queries) = (op.queries.dtype(), op.queries.layout().shape());
    if dtype.widened() != DType::F32 {
        return Ok(None);
    }
    let len = queries[..3].iter().product::<usize>() * op.values.layout().shape()[3];
    let attention = attention::Attention {
        queries: source(op.queries)?,
        keys: source(op.keys)?,
        values: source(op.values)?,
        mask: op.mask.map(source).transpose()?,
        causal: op.causal,
        scale: op.scale as f32,
    };
    produce::<B>(dtype, len, |out| attention.run(out)).map(Some)
}

/// See [`Backend::adam`]. It declines all but `F32` on the host.
pub fn adam<B: HostBackend>(
    step: AdamStep,
    state: [ViewMut<'_, B>; 3],
    gradient: View<'_, B>,
) -> Result<bool> {
    if gradient.dtype() != DType::F32 || B::as_host(gradient.storage()).is_none() {
        return Ok(false);
    }
    let [value, mean, square] = state.map(|part| span(part)?.typed());
    adam::run(step, [value?, mean?, square?], source(gradient)?.typed()?).map(|()| true)
}

/// See [`Backend::gather`].
pub fn gather<B: HostBackend>(
    x: View<'_, B>,
    axis: usize,
    indices: View<'_, B>,
) -> Result<B::Storage> {
    produce::<B>(x.dtype(), indices.layout().numel(), |out| {
        gather::gather(source(x)?, axis, source(indices)?, out)
    })
}

/// See [`Backend::index_select`]. It declines when each index takes only a few elements.
pub fn index_select<B: HostBackend>(
    x: View<'_, B>,
    axis: usize,
    indices: View<'_, B>,
) -> Result<Option<B::Storage>> {
    let shape = x.layout().shape();
    if shape[axis + 1..].iter().product::<usize>() < gather::SHORTEST_ROW {
        return Ok(None);
    }
    let len = x.layout().numel() / shape[axis] * indices.layout().numel();
    produce::<B>(x.dtype(), len, |out| gather::select_rows(source(x)?, axis, source(indices)?, out))
        .map(Some)
}

/// See [`Backend::scatter`].
pub fn scatter<B: HostBackend>(
    op: ScatterOp,
    target: ViewMut<'_, B>,
    axis: usize,
    indices: View<'_, B>,
    from: View<'_, B>,
) -> Result<()> {
    let strides = target.layout().strides();
    gather::scatter(op, span(target)?, strides, axis, source(indices)?, source(from)?)
}

/// See [`Backend::rows`].
pub fn rows<B: HostBackend>(op: RowOp<'_, B>, x: View<'_, B>) -> Result<Option<B::Storage>> {
    let (op, layout) = (row_op(op)?, x.layout());
    let len = layout.shape()[layout.rank() - 1];
    produce::<B>(x.dtype(), layout.numel(), |out| rows::map(op, Some(source(x)?), len, out))
        .map(Some)
}

/// See [`Backend::rows_in_place`].
pub fn rows_in_place<B: HostBackend>(op: RowOp<'_, B>, x: ViewMut<'_, B>) -> Result<bool> {
    let len = x.layout().shape()[x.layout().rank() - 1];
    rows::map(row_op(op)?, None, len, span(x)?).map(|()| true)
}

#[inline]
fn produce<B: HostBackend>(
    dtype: DType,
    len: usize,
    write: impl FnOnce(HostSliceMut<'_>) -> Result<()>,
) -> Result<B::Storage> {
    let mut storage = B::uncleared(dtype, len)?;
    advise_huge_pages(B::describe(&storage));
    write(B::as_host_mut(&mut storage).ok_or_else(not_on_host)?)?;
    Ok(storage)
}

fn source<B: HostBackend>(view: View<'_, B>) -> Result<Source<'_>> {
    Ok(Source { cells: B::as_host(view.storage()).ok_or_else(not_on_host)?, layout: view.layout() })
}

fn input<B: HostBackend>(operand: Operand<'_, B>) -> Result<Input<'_>> {
    match operand {
        Operand::View(view) => source(view).map(Input::Cells),
        Operand::Scalar(value) => Ok(Input::Number(value)),
    }
}

/// The cells from a view's first element to its last.
fn span<B: HostBackend>(view: ViewMut<'_, B>) -> Result<HostSliceMut<'_>> {
    let (start, len) = (view.layout().offset(), view.layout().span());
    let cells = B::as_host_mut(view.into_storage()).ok_or_else(not_on_host)?;
    match_dtype!(cells.dtype(), T => Ok(HostSliceMut::from(&mut cells.typed::<T>()?[start..][..len])))
}

fn row_op<B: HostBackend>(op: RowOp<'_, B>) -> Result<rows::Op<'_>> {
    Ok(match op {
        RowOp::Softmax => rows::Op::Softmax { log: false },
        RowOp::LogSoftmax => rows::Op::Softmax { log: true },
        RowOp::LayerNorm { weight, bias, eps } => rows::Op::Norm {
            center: true,
            weight: source(weight)?,
            bias: bias.map(source).transpose()?,
            eps,
        },
        RowOp::RmsNorm { weight, eps } => {
            rows::Op::Norm { center: false, weight: source(weight)?, bias: None, eps }
        }
        _ => return Err(unsupported("this function of rows")),
    })
}

fn fill_cells(out: HostSliceMut<'_>, value: Scalar) -> Result<()> {
    match_dtype!(out.dtype(), T => parallel::blocks(out.typed::<T>()?, 1, &|_, block| block.fill(T::from_scalar(value))))
}

fn not_on_host() -> sconce_core::Error {
    unsupported("a host kernel on a device's buffer")
}
