//! A backend's element-wise methods, with the host kernel for an op that it does not know. So a
//! backend gets each new [`UnaryOp`] and [`BinaryOp`] without an edit.

use sconce_cpu::{Input, elementwise};
use smallvec::SmallVec;

use super::{HostCall, Spec, host};
use crate::backend::{BinaryOp, Operand, Side, UnaryOp, View, ViewMut};
use crate::error::error;
use crate::{Backend, DType, ErrorKind, Result};

#[inline(always)]
pub(crate) fn unary<B: Backend>(
    name: &str,
    device: &B::Device,
    op: UnaryOp,
    x: View<'_, B>,
) -> Result<B::Storage> {
    or_else(B::unary(op, x), || {
        into_new(name, device, &[x], op.output(x.dtype()), &|call| unary_kernel(op, call))
    })
}

#[inline(always)]
pub(crate) fn unary_in_place<B: Backend>(
    device: &B::Device,
    op: UnaryOp,
    mut x: ViewMut<'_, B>,
) -> Result<bool> {
    or_else(B::unary_in_place(op, x.reborrow()), || {
        host::run_in_place(device, x, &[], &|call| unary_kernel(op, call))
    })
}

/// `x` is the operand on `side`.
#[inline(always)]
pub(crate) fn binary<B: Backend>(
    name: &str,
    device: &B::Device,
    op: BinaryOp,
    (x, side): (View<'_, B>, Side),
    other: Operand<'_, B>,
) -> Result<B::Storage> {
    let (lhs, rhs) = side.order(x.into(), other);
    let result = B::binary(op, lhs, rhs);
    // The gradient of `gelu` composes this one, which keeps it on a GPU.
    if op == BinaryOp::GeluGradient && B::as_host(x.storage()).is_none() {
        return result;
    }
    or_else(result, || {
        let views: SmallVec<[_; 2]> = [x].into_iter().chain(other.view()).collect();
        into_new(name, device, &views, x.dtype(), &|call| binary_kernel(op, side, other, call))
    })
}

#[inline(always)]
pub(crate) fn binary_in_place<B: Backend>(
    device: &B::Device,
    op: BinaryOp,
    (mut x, side): (ViewMut<'_, B>, Side),
    other: Operand<'_, B>,
) -> Result<bool> {
    or_else(B::binary_in_place(op, x.reborrow(), side, other), || {
        let kernel = |call: HostCall<'_>| binary_kernel(op, side, other, call);
        host::run_in_place(device, x, other.view().as_slice(), &kernel)
    })
}

#[inline(always)]
fn or_else<T>(result: Result<T>, on_host: impl FnOnce() -> Result<T>) -> Result<T> {
    match result {
        Err(error) if error.kind() == ErrorKind::Unsupported => seldom(on_host),
        result => result,
    }
}

/// Keeps `call` out of the way of tiny ops.
#[cold]
#[inline(never)]
fn seldom<T>(call: impl FnOnce() -> T) -> T {
    call()
}

fn into_new<B: Backend>(
    name: &str,
    device: &B::Device,
    views: &[View<'_, B>],
    dtype: DType,
    kernel: &dyn Fn(HostCall<'_>) -> Result<()>,
) -> Result<B::Storage> {
    let output = Spec::new(dtype, views[0].layout().shape())?;
    let result = host::run(name, device, views, &[output], kernel)?.pop();
    result.ok_or_else(|| error!(Backend, "a host kernel gave no result"))
}

fn unary_kernel(op: UnaryOp, call: HostCall<'_>) -> Result<()> {
    let (x, [out]) = (call.optional(0), call.outputs()?);
    elementwise::unary(op, x, out)
}

fn binary_kernel<B: Backend>(
    op: BinaryOp,
    side: Side,
    other: Operand<'_, B>,
    call: HostCall<'_>,
) -> Result<()> {
    let other = match other {
        Operand::View(_) => Input::Elements(call.input(1)?),
        Operand::Scalar(number) => Input::Number(number),
    };
    let (x, [out]) = (call.optional(0), call.outputs()?);
    elementwise::binary(op, x, side, other, out)
}
