//! What each [`Backend`] method needs of its views, for Sconce's own adapters.
//!
//! The core guarantees all of this, but a backend that wraps another can pass on any views in safe
//! code. An engine that trusts them would then read or write outside its buffers.

use std::fmt::Debug;

use sconce_base::ensure;
use sconce_core::backend::{Attention, Convolution, Operand, ReduceOp, RowOp, View, ViewMut};
use sconce_core::{Backend, DType, Result};

/// Fails with `rule`, and shows the views that broke it.
#[inline]
fn require(holds: bool, rule: &str, views: &dyn Debug) -> Result<()> {
    ensure!(
        holds,
        Backend,
        "a backend was called with views that do not fit: {rule}, got {views:?}"
    );
    Ok(())
}

#[inline]
fn shape<'a, B: Backend>(view: View<'a, B>) -> &'a [usize] {
    view.layout().shape()
}

#[inline(always)]
fn is<B: Backend>(view: View<'_, B>, dtype: DType, wanted: &[usize]) -> bool {
    view.dtype() == dtype && shape(view).iter().eq(wanted)
}

#[inline(always)]
fn alike<B: Backend>(a: View<'_, B>, b: View<'_, B>) -> Result<()> {
    // This is on the path of every tiny op, so the message's arguments are put together only for one.
    if is(b, a.dtype(), shape(a)) {
        Ok(())
    } else {
        require(false, "they must have one dtype and shape", &(a, b))
    }
}

/// Whether a result of `shape` can be counted.
fn is_countable(shape: &[usize]) -> bool {
    shape.iter().try_fold(1usize, |count, &len| count.checked_mul(len)).is_some()
}

#[inline]
pub fn in_place<B: Backend>(x: &ViewMut<'_, B>) -> Result<()> {
    require(x.layout().is_contiguous(), "the one that is overwritten must be contiguous", x)
}

pub fn copy_into<B: Backend>(target: &ViewMut<'_, B>, source: View<'_, B>) -> Result<()> {
    alike(target.as_view(), source)?;
    let (shape, strides) = (target.layout().shape(), target.layout().strides());
    let spans =
        shape.iter().zip(strides).rev().try_fold(1, |span, (&len, &stride)| {
            (stride >= span).then(|| span + (len - 1) * stride)
        });
    require(spans.is_some(), "the target's strides must decrease", target)
}

/// Also for `compare`.
#[inline(always)]
pub fn binary<B: Backend>(lhs: Operand<'_, B>, rhs: Operand<'_, B>) -> Result<()> {
    match (lhs, rhs) {
        (Operand::View(a), Operand::View(b)) => alike(a, b),
        (Operand::View(x), Operand::Scalar(number))
        | (Operand::Scalar(number), Operand::View(x)) => {
            let fits = x.dtype().is_float() || number.fit(x.dtype()).is_ok();
            require(fits, "the number must fit the dtype", &(x, number))
        }
        (Operand::Scalar(_), Operand::Scalar(_)) => {
            require(false, "one must be a view", &(lhs, rhs))
        }
    }
}

#[inline]
pub fn binary_in_place<B: Backend>(x: &ViewMut<'_, B>, other: Operand<'_, B>) -> Result<()> {
    in_place(x)?;
    binary(x.as_view().into(), other)
}

pub fn select<B: Backend>(mask: View<'_, B>, a: View<'_, B>, b: View<'_, B>) -> Result<()> {
    alike(a, b)?;
    require(is(mask, DType::Bool, shape(a)), "the mask must be bools of their shape", &(mask, a))
}

pub fn select_in_place<B: Backend>(
    mask: View<'_, B>,
    x: &ViewMut<'_, B>,
    other: View<'_, B>,
) -> Result<()> {
    in_place(x)?;
    select(mask, x.as_view(), other)
}

pub fn reduce<B: Backend>(op: ReduceOp, x: View<'_, B>, axes: usize) -> Result<()> {
    let suits_op = match op {
        ReduceOp::ArgMax | ReduceOp::ArgMin => axes == 1,
        ReduceOp::Mean => x.dtype().is_float(),
        _ => true,
    };
    let fits = suits_op && (1..shape(x).len()).contains(&axes);
    require(fits, "some axes must be reduced as the op allows, and some left", &(op, x, axes))
}

pub fn matmul<B: Backend>(lhs: View<'_, B>, rhs: View<'_, B>) -> Result<()> {
    let fits = match (shape(lhs), shape(rhs)) {
        ([batch @ .., rows, depth], [other_batch @ .., other_depth, columns]) => {
            !batch.is_empty()
                && (batch, depth) == (other_batch, other_depth)
                && is_countable(&[batch.iter().product(), *rows, *columns])
        }
        _ => false,
    };
    let rule = "they must be [batch.., m, k] and [batch.., k, n] of one dtype";
    require(fits && lhs.dtype() == rhs.dtype(), rule, &(lhs, rhs))
}

pub fn linear<B: Backend>(
    x: View<'_, B>,
    weight: View<'_, B>,
    bias: Option<View<'_, B>>,
) -> Result<()> {
    let fits = matches!((shape(x), shape(weight)), (&[rows, width], &[outputs, inputs])
        if width == inputs
            && is_countable(&[rows, outputs])
            && bias.is_none_or(|bias| is(bias, x.dtype(), &[outputs])));
    let dtypes_fit = [weight.dtype(), weight.dtype().widened()].contains(&x.dtype());
    let rule = "they must be [rows, in], [out, in] and [out], of dtypes that can meet";
    require(fits && dtypes_fit, rule, &(x, weight, bias))
}

pub fn conv2d<B: Backend>(
    x: View<'_, B>,
    weight: View<'_, B>,
    bias: Option<View<'_, B>>,
    sliding: Convolution,
) -> Result<()> {
    let Convolution { stride, padding, dilation, groups, output, .. } = sliding;
    let windows = |axis: usize| {
        let padded = padding[axis].checked_mul(2)?.checked_add(shape(x)[axis + 2])?;
        let reach = dilation[axis].checked_mul(shape(weight)[axis + 2] - 1)?;
        Some((padded - 1).checked_sub(reach)?.checked_div(stride[axis])? + 1)
    };
    let fits = matches!((shape(x), shape(weight)), (&[batch, channels, _, _], &[outputs, inputs, _, _])
        if inputs.checked_mul(groups) == Some(channels)
            && outputs.is_multiple_of(groups)
            && !dilation.contains(&0)
            && [windows(0), windows(1)] == output.map(Some)
            && is_countable(&[batch, outputs, output[0], output[1]])
            && bias.is_none_or(|bias| is(bias, x.dtype(), &[outputs])));
    let rule = "the channels and windows must fit, in one dtype";
    require(fits && x.dtype() == weight.dtype(), rule, &(x, weight, bias, sliding))
}

pub fn attention<B: Backend>(op: &Attention<'_, B>) -> Result<()> {
    let dtype = op.queries.dtype();
    let fits = matches!((shape(op.queries), shape(op.values)),
    (&[batch, heads, queries, width], &[_, key_heads, keys, value_width])
    if heads.is_multiple_of(key_heads)
        && is(op.keys, dtype, &[batch, key_heads, keys, width])
        && is(op.values, dtype, &[batch, key_heads, keys, value_width])
        && is_countable(&[batch, heads, queries, value_width])
        && op.mask.is_none_or(|mask| {
            [dtype, DType::Bool].into_iter().any(|it| is(mask, it, &[batch, heads, queries, keys]))
        }));
    require(fits && dtype.is_float(), "they must be floats of [batch, heads, length, width]", op)
}

pub fn adam<B: Backend>(state: &[ViewMut<'_, B>; 3], gradient: View<'_, B>) -> Result<()> {
    let is_vector = |part: &ViewMut<'_, B>| {
        part.layout().is_contiguous()
            && is(part.as_view(), gradient.dtype(), &[gradient.layout().numel()])
    };
    let rule = "the state must be contiguous vectors like the gradient";
    require(state.iter().all(is_vector), rule, &(state, gradient))
}

pub fn rows<B: Backend>(op: RowOp<'_, B>, x: View<'_, B>) -> Result<()> {
    let parameters = match op {
        RowOp::LayerNorm { weight, bias, .. } => [Some(weight), bias],
        RowOp::RmsNorm { weight, .. } => [Some(weight), None],
        _ => [None, None],
    };
    let row = &shape(x)[shape(x).len() - 1..];
    let fits =
        x.dtype().is_float() && parameters.into_iter().flatten().all(|it| is(it, x.dtype(), row));
    require(fits, "they must be floats, and a parameter like a row", &(op, x))
}

pub fn rows_in_place<B: Backend>(op: RowOp<'_, B>, x: &ViewMut<'_, B>) -> Result<()> {
    in_place(x)?;
    rows(op, x.as_view())
}

pub fn scan<B: Backend>(x: View<'_, B>) -> Result<()> {
    require(
        matches!(x.dtype(), DType::I64 | DType::F32 | DType::F64),
        "it must be I64, F32 or F64",
        &x,
    )
}

pub fn gather<B: Backend>(x: View<'_, B>, axis: usize, indices: View<'_, B>) -> Result<()> {
    let (ours, theirs) = (shape(x), shape(indices));
    let fits = ours.len() == theirs.len()
        && (0..ours.len()).all(|at| at == axis || ours[at] == theirs[at]);
    require(fits, "the shapes may differ only on the axis", &(x, axis, indices))?;
    in_range(x, axis, indices)
}

pub fn index_select<B: Backend>(x: View<'_, B>, axis: usize, indices: View<'_, B>) -> Result<()> {
    in_range(x, axis, indices)?;
    let others = x.layout().numel() / shape(x)[axis];
    let fits = matches!(*shape(indices), [count] if is_countable(&[count, others]));
    require(fits, "the indices must be a vector", &indices)
}

pub fn scatter<B: Backend>(
    target: &ViewMut<'_, B>,
    axis: usize,
    indices: View<'_, B>,
    source: View<'_, B>,
) -> Result<()> {
    let rule = "the source must have the target's dtype and the indices' shape";
    require(is(source, target.dtype(), shape(indices)), rule, &(target, indices, source))?;
    gather(target.as_view(), axis, indices)
}

/// The values of indices on a GPU are left to the adapter: see [`index_bounds`].
fn in_range<B: Backend>(x: View<'_, B>, axis: usize, indices: View<'_, B>) -> Result<()> {
    let fits = match (shape(x).get(axis), B::as_host(indices.storage())) {
        _ if indices.dtype() != DType::I64 => false,
        (Some(&len), Some(_)) => sconce_cpu::index::all_below(indices.on_host()?, len)?,
        (len, _) => len.is_some(),
    };
    require(fits, "the indices must be I64 positions on the axis", &(x, axis, indices))
}

/// Checks the least and the greatest of some indices on an axis of `len`.
pub fn index_bounds(bounds: [i64; 2], len: usize) -> Result<()> {
    let fits =
        bounds.into_iter().all(|index| usize::try_from(index).is_ok_and(|index| index < len));
    require(fits, "the indices must be positions on the axis", &(bounds, len))
}
