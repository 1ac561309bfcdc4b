//! Functions of the elements at one position.

use sconce_core::backend::{BinaryOp, CompareOp, Operand, Side, UnaryOp, View, ViewMut};
use sconce_core::{DType, Result};
use sconce_cpu::elementwise as loops;

use crate::buffers::{HostBackend, produce};
use crate::check;

/// See [`Backend::unary`](sconce_core::Backend::unary).
pub fn unary<B: HostBackend>(op: UnaryOp, x: View<'_, B>) -> Result<B::Storage> {
    let dtype = op.output(x.dtype());
    produce::<B>(dtype, x.layout().numel(), |out| loops::unary(op, Some(x.on_host()?), out))
}

/// See [`Backend::unary_in_place`](sconce_core::Backend::unary_in_place).
pub fn unary_in_place<B: HostBackend>(op: UnaryOp, x: ViewMut<'_, B>) -> Result<bool> {
    check::in_place(&x)?;
    loops::unary(op, None, x.on_host()?).map(|()| true)
}

/// See [`Backend::binary`](sconce_core::Backend::binary).
pub fn binary<B: HostBackend>(
    op: BinaryOp,
    lhs: Operand<'_, B>,
    rhs: Operand<'_, B>,
) -> Result<B::Storage> {
    check::binary(lhs, rhs)?;
    let x = lhs.view_or(rhs)?;
    let (side, other) = if lhs.view().is_some() { (Side::Left, rhs) } else { (Side::Right, lhs) };
    produce::<B>(x.dtype(), x.layout().numel(), |out| {
        loops::binary(op, Some(x.on_host()?), side, other.on_host()?, out)
    })
}

/// See [`Backend::binary_in_place`](sconce_core::Backend::binary_in_place).
pub fn binary_in_place<B: HostBackend>(
    op: BinaryOp,
    x: ViewMut<'_, B>,
    side: Side,
    other: Operand<'_, B>,
) -> Result<bool> {
    check::binary_in_place(&x, other)?;
    loops::binary(op, None, side, other.on_host()?, x.on_host()?).map(|()| true)
}

/// See [`Backend::compare`](sconce_core::Backend::compare).
pub fn compare<B: HostBackend>(
    op: CompareOp,
    lhs: View<'_, B>,
    rhs: Operand<'_, B>,
) -> Result<B::Storage> {
    check::binary(lhs.into(), rhs)?;
    produce::<B>(DType::Bool, lhs.layout().numel(), |out| {
        loops::compare(op, lhs.on_host()?, rhs.on_host()?, out.typed()?)
    })
}

/// See [`Backend::select`](sconce_core::Backend::select).
pub fn select<B: HostBackend>(
    mask: View<'_, B>,
    on_true: View<'_, B>,
    on_false: View<'_, B>,
) -> Result<B::Storage> {
    check::select(mask, on_true, on_false)?;
    produce::<B>(on_true.dtype(), mask.layout().numel(), |out| {
        loops::select(
            mask.on_host()?,
            Some(on_true.on_host()?),
            Side::Left,
            on_false.on_host()?,
            out,
        )
    })
}

/// See [`Backend::select_in_place`](sconce_core::Backend::select_in_place).
pub fn select_in_place<B: HostBackend>(
    mask: View<'_, B>,
    x: ViewMut<'_, B>,
    side: Side,
    other: View<'_, B>,
) -> Result<bool> {
    check::select_in_place(mask, &x, other)?;
    loops::select(mask.on_host()?, None, side, other.on_host()?, x.on_host()?).map(|()| true)
}
