//! Element-wise ops, as LibTorch's `_out` functions.
//!
//! In place or not, the same function gets operands with the same strides, so the bits agree.

use sconce_core::backend::{
    BinaryOp, CompareOp, Operand, Side, UnaryOp, View, ViewMut, unsupported,
};
use sconce_core::{DType, Result};
use sconce_kernels as kernels;
use tch::{Device, Tensor};

use crate::error::OrError;
use crate::host::{Staged, update_on_host};
use crate::storage::{FEW_CELLS, Handle, handle, is_single_on_cpu, number, strided, strided_mut};
use crate::threads::lent;
use crate::{LibTorch, LibTorchStorage, faults};

pub(crate) fn unary(op: UnaryOp, x: View<'_, LibTorch>) -> Result<LibTorchStorage> {
    if faults::in_unary(op, x.dtype(), x.storage().device()) {
        let x = Staged::new("unary", x)?;
        return x.send_back(lent(|| kernels::unary(op, x.view()?))?);
    }
    let input = handle(x)?;
    match op {
        UnaryOp::IsNan => LibTorchStorage::adopt(input.f_isnan()),
        UnaryOp::IsInf => LibTorchStorage::adopt(input.f_isinf()),
        UnaryOp::IsFinite => LibTorchStorage::adopt(input.f_isfinite()),
        _ => LibTorchStorage::written(x, x.dtype(), |out| unary_into(op, &input, out)),
    }
}

pub(crate) fn unary_in_place(op: UnaryOp, x: ViewMut<'_, LibTorch>) -> Result<()> {
    if faults::in_unary(op, x.dtype(), x.as_view().storage().device()) {
        return update_on_host("unary", x, |x| lent(|| kernels::unary_in_place(op, x)));
    }
    let x = strided_mut(x)?;
    unary_into(op, &x, &x)
}

pub(crate) fn binary(
    op: BinaryOp,
    lhs: Operand<'_, LibTorch>,
    rhs: Operand<'_, LibTorch>,
) -> Result<LibTorchStorage> {
    let x = lhs.view_or(rhs)?;
    if is_small_arithmetic(op, x) {
        return lent(|| kernels::binary(op, lhs, rhs));
    }
    let (dtype, device) = (x.dtype(), x.storage().device());
    if faults::in_binary(op, dtype, lhs.view().is_none() || rhs.view().is_none(), device) {
        let (lhs, rhs) = (Staged::of_operand("binary", lhs)?, Staged::of_operand("binary", rhs)?);
        return lent(|| kernels::binary(op, lhs.operand()?, rhs.operand()?))?.moved_to(device);
    }
    let (lhs, rhs) = (operand(lhs, dtype, device)?, operand(rhs, dtype, device)?);
    LibTorchStorage::written(x, dtype, |out| binary_into(op, &lhs, &rhs, out))
}

pub(crate) fn binary_in_place(
    op: BinaryOp,
    x: ViewMut<'_, LibTorch>,
    side: Side,
    other: Operand<'_, LibTorch>,
) -> Result<()> {
    if is_small_arithmetic(op, x.as_view()) {
        return lent(|| kernels::binary_in_place(op, x, side, other)).map(drop);
    }
    let (dtype, device) = (x.dtype(), x.as_view().storage().device());
    if faults::in_binary(op, dtype, other.view().is_none(), device) {
        let other = Staged::of_operand("binary", other)?;
        return update_on_host("binary", x, |x| {
            lent(|| kernels::binary_in_place(op, x, side, other.operand()?))
        });
    }
    let (x, other) = (strided_mut(x)?, operand(other, dtype, device)?);
    let (lhs, rhs) = side.order(&x, &*other);
    binary_into(op, lhs, rhs, &x)
}

/// Whether `sconce-kernels` would be done before LibTorch had begun. These ops are correctly
/// rounded, so a tensor's size does not change an element's value.
fn is_small_arithmetic(op: BinaryOp, x: View<'_, LibTorch>) -> bool {
    matches!(op, BinaryOp::Add | BinaryOp::Sub | BinaryOp::Mul | BinaryOp::Div)
        && is_single_on_cpu(x)
        && x.layout().numel() <= FEW_CELLS
}

pub(crate) fn compare(
    op: CompareOp,
    lhs: View<'_, LibTorch>,
    rhs: Operand<'_, LibTorch>,
) -> Result<LibTorchStorage> {
    let function = match op {
        CompareOp::Eq => Tensor::f_eq_tensor_out,
        CompareOp::Ne => Tensor::f_ne_tensor_out,
        CompareOp::Lt => Tensor::f_lt_tensor_out,
        CompareOp::Le => Tensor::f_le_tensor_out,
        CompareOp::Gt => Tensor::f_gt_tensor_out,
        CompareOp::Ge => Tensor::f_ge_tensor_out,
    };
    let rhs = operand(rhs, lhs.dtype(), lhs.storage().device())?;
    LibTorchStorage::written(lhs, DType::Bool, |out| function(&strided(lhs)?, out, &rhs).or_error())
}

/// A number becomes a tensor of rank 0, which does not take part in choosing the result's dtype.
fn operand(operand: Operand<'_, LibTorch>, dtype: DType, device: Device) -> Result<Handle<'_>> {
    match operand {
        Operand::View(view) => handle(view),
        // A GPU's kernel keeps a number in `F32` only if it comes from the CPU.
        Operand::Scalar(value) if faults::is_half(dtype) || device == Device::Cpu => {
            number(value, dtype.widened()).map(Handle::Made)
        }
        Operand::Scalar(value) => number(value, dtype)?.f_to(device).or_error().map(Handle::Made),
    }
}

fn unary_into(op: UnaryOp, x: &Tensor, out: &Tensor) -> Result<()> {
    let function = match op {
        UnaryOp::Exp => Tensor::f_exp_out,
        UnaryOp::Expm1 => Tensor::f_expm1_out,
        UnaryOp::Log => Tensor::f_log_out,
        UnaryOp::Log1p => Tensor::f_log1p_out,
        UnaryOp::Log2 => Tensor::f_log2_out,
        UnaryOp::Log10 => Tensor::f_log10_out,
        UnaryOp::Sqrt => Tensor::f_sqrt_out,
        UnaryOp::Rsqrt => Tensor::f_rsqrt_out,
        UnaryOp::Recip => Tensor::f_reciprocal_out,
        UnaryOp::Sin => Tensor::f_sin_out,
        UnaryOp::Cos => Tensor::f_cos_out,
        UnaryOp::Tan => Tensor::f_tan_out,
        UnaryOp::Asin => Tensor::f_asin_out,
        UnaryOp::Acos => Tensor::f_acos_out,
        UnaryOp::Atan => Tensor::f_atan_out,
        UnaryOp::Sinh => Tensor::f_sinh_out,
        UnaryOp::Cosh => Tensor::f_cosh_out,
        UnaryOp::Tanh => Tensor::f_tanh_out,
        UnaryOp::Asinh => Tensor::f_asinh_out,
        UnaryOp::Acosh => Tensor::f_acosh_out,
        UnaryOp::Atanh => Tensor::f_atanh_out,
        UnaryOp::Erf => Tensor::f_erf_out,
        UnaryOp::Sigmoid => Tensor::f_sigmoid_out,
        UnaryOp::Silu => Tensor::f_silu_out,
        UnaryOp::Gelu => |x: &Tensor, out: &Tensor| x.f_gelu_out(out, "none"),
        UnaryOp::GeluTanh => |x: &Tensor, out: &Tensor| x.f_gelu_out(out, "tanh"),
        UnaryOp::Softplus => Tensor::f_softplus_out,
        UnaryOp::Floor => Tensor::f_floor_out,
        UnaryOp::Ceil => Tensor::f_ceil_out,
        UnaryOp::Round => Tensor::f_round_out,
        UnaryOp::Trunc => Tensor::f_trunc_out,
        UnaryOp::Neg => Tensor::f_neg_out,
        UnaryOp::Abs => Tensor::f_abs_out,
        UnaryOp::Sign => Tensor::f_sign_out,
        UnaryOp::Square => |x: &Tensor, out: &Tensor| x.f_mul_out(out, x),
        // `relu_out` allocates its result and then copies it.
        UnaryOp::Relu => |x: &Tensor, out: &Tensor| {
            x.f_maximum_out(out, &x.f_new_zeros([0i64; 0], (x.f_kind()?, x.device()))?)
        },
        UnaryOp::Not => Tensor::f_bitwise_not_out,
        _ => return Err(unsupported(op)),
    };
    function(x, out).or_error().map(drop)
}

fn binary_into(op: BinaryOp, lhs: &Tensor, rhs: &Tensor, out: &Tensor) -> Result<()> {
    let function = match op {
        BinaryOp::Add => Tensor::f_add_out,
        BinaryOp::Sub => Tensor::f_sub_out,
        BinaryOp::Mul => Tensor::f_mul_out,
        BinaryOp::Div if out.f_is_floating_point().or_error()? => Tensor::f_div_out,
        BinaryOp::Div => |a: &Tensor, out: &Tensor, b: &Tensor| a.f_div_out_mode(out, b, "trunc"),
        BinaryOp::FloorDiv => {
            |a: &Tensor, out: &Tensor, b: &Tensor| a.f_div_out_mode(out, b, "floor")
        }
        BinaryOp::Rem => Tensor::f_remainder_tensor_out,
        BinaryOp::Pow => Tensor::f_pow_tensor_tensor_out,
        BinaryOp::Maximum => Tensor::f_maximum_out,
        BinaryOp::Minimum => Tensor::f_minimum_out,
        BinaryOp::Atan2 => Tensor::f_atan2_out,
        BinaryOp::Hypot => Tensor::f_hypot_out,
        BinaryOp::LogAddExp => Tensor::f_logaddexp_out,
        BinaryOp::CopySign => Tensor::f_copysign_out,
        BinaryOp::GeluGradient => {
            |g: &Tensor, out: &Tensor, x: &Tensor| x.f_gelu_backward_grad_input(out, g, "none")
        }
        BinaryOp::And => Tensor::f_bitwise_and_tensor_out,
        BinaryOp::Or => Tensor::f_bitwise_or_tensor_out,
        BinaryOp::Xor => Tensor::f_bitwise_xor_tensor_out,
        _ => return Err(unsupported(op)),
    };
    function(lhs, out, rhs).or_error().map(drop)
}
