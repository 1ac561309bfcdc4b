//! The ops that have a gradient rule of their own.

use std::sync::Arc;

use super::no_grad;
use super::rules::{algebra, binary, index, neural, reduce, structured, unary, view};
use crate::args::{Arg, AxisSet, Slice};
use crate::backend::{BinaryOp, ReduceOp, ScatterOp, Side, UnaryOp};
use crate::layout::Layout;
use crate::ops::{AttentionOperands, Pairing, Rows};
use crate::structured::Definition;
use crate::{Backend, Result, Scalar, Tensor};

/// Runs an op on tracked operands, and gives its tracked result.
pub(crate) type Recorder<B> = fn(Call<'_, B>) -> Result<Tensor<B>>;

type Name = &'static str;

/// An op with its arguments. A receiver behind `&mut` is left as it was by an error.
#[allow(clippy::large_enum_variant)]
pub(crate) enum Call<'a, B: Backend> {
    /// The same values in the same order, in any shape, float dtype or place.
    Copy(Name, Tensor<B>, &'a dyn Fn(Tensor<B>) -> Result<Tensor<B>>),
    /// The function works on any layout of the tensor's shape.
    View(Tensor<B>, &'a dyn Fn(Layout) -> Result<Layout>),
    Cat(Vec<Tensor<B>>, usize),
    Pad(Tensor<B>, &'a [(usize, usize)], Scalar),
    Unary(Name, UnaryOp, Tensor<B>),
    Binary(Name, BinaryOp, Side, &'a mut Tensor<B>, Arg<B>),
    Clamp(Tensor<B>, [Arg<B>; 2]),
    /// The mask, and then what it chooses between.
    Select(Name, [Tensor<B>; 3]),
    Reduce(ReduceOp, Tensor<B>, AxisSet),
    LogSumExp(Tensor<B>, AxisSet),
    IndexSelect(&'a Tensor<B>, usize, Tensor<B>),
    Gather(&'a Tensor<B>, usize, &'a Tensor<B>),
    /// The receiver, the axis, the indices and the source.
    Scatter(Name, ScatterOp, &'a mut Tensor<B>, usize, &'a Tensor<B>, Tensor<B>),
    SliceAssign(&'a mut Tensor<B>, &'a [Slice], Tensor<B>),
    Matmul(Tensor<B>, Tensor<B>),
    Linear(Tensor<B>, Tensor<B>, Option<&'a Tensor<B>>),
    Rows(Name, Tensor<B>, Rows<'a, B>),
    /// The input, and the two tables.
    Rope([Tensor<B>; 3], Pairing),
    Attention(AttentionOperands<B>),
    /// An op that has a [`Definition`], its inputs, and a place for its results after the first.
    Structured(Arc<dyn Definition<B>>, Vec<Tensor<B>>, &'a mut Vec<Tensor<B>>),
}

pub(super) fn record<B: Backend>(call: Call<'_, B>) -> Result<Tensor<B>> {
    no_grad(|| match call {
        Call::Copy(name, x, copy) => view::copy(name, x, copy),
        Call::View(x, change) => view::view(x, change),
        Call::Cat(pieces, axis) => view::cat(pieces, axis),
        Call::Pad(x, widths, value) => view::pad(x, widths, value),
        Call::Unary(name, op, x) => unary::unary(name, op, x),
        Call::Binary(name, op, side, x, other) => binary::binary(name, op, side, x, other),
        Call::Clamp(x, bounds) => binary::clamp(x, bounds),
        Call::Select(name, operands) => binary::select(name, operands),
        Call::Reduce(op, x, axes) => reduce::reduce(op, x, axes),
        Call::LogSumExp(x, axes) => reduce::log_sum_exp(x, axes),
        Call::IndexSelect(x, axis, indices) => index::index_select(x, axis, indices),
        Call::Gather(x, axis, indices) => index::gather(x, axis, indices),
        Call::Scatter(name, op, x, axis, indices, source) => {
            index::scatter(name, op, x, axis, indices, source)
        }
        Call::SliceAssign(x, slices, source) => index::slice_assign(x, slices, source),
        Call::Matmul(a, b) => algebra::matmul(a, b),
        Call::Linear(x, weight, bias) => algebra::linear(x, weight, bias),
        Call::Rows(name, x, function) => neural::rows(name, x, function),
        Call::Rope(operands, pairing) => neural::rope(operands, pairing),
        Call::Attention(operands) => neural::attention(operands),
        Call::Structured(op, inputs, others) => structured::record(op, inputs, others),
    })
}
