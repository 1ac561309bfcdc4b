//! Element-wise ops, as LibTorch's `_out` functions.
//!
//! In place or not, the same function gets operands with the same strides, so the bits agree.

use sconce_base::exhaustive;
use sconce_core::backend::{
    BinaryOp, CompareOp, Operand, Side, UnaryOp, View, ViewMut, unsupported,
};
use sconce_core::{DType, Result};
use sconce_kernels::{self as kernels, check};
use tch::{Device, Tensor};

use crate::device::actual;
use crate::error::OrError;
use crate::host::{Staged, update_on_host};
use crate::storage::{Handle, handle, number, strided, strided_mut};
use crate::threads::lent;
use crate::{LibTorch, LibTorchStorage, faults, speed};

pub(crate) fn unary(op: UnaryOp, x: View<'_, LibTorch>) -> Result<LibTorchStorage> {
    if speed::in_function(x) {
        return lent(|| kernels::unary(op, x));
    }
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
    if speed::in_function(x.as_view())
        || faults::in_unary(op, x.dtype(), x.as_view().storage().device())
    {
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
    if speed::in_binary(op, x) {
        return lent(|| kernels::binary(op, lhs, rhs));
    }
    check::binary(lhs, rhs)?;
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
    if speed::in_binary(op, x.as_view()) {
        return lent(|| kernels::binary_in_place(op, x, side, other)).map(drop);
    }
    check::binary_in_place(&x, other)?;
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
        Operand::Scalar(value) => {
            number(value, dtype)?.f_to(actual(device)).or_error().map(Handle::Made)
        }
    }
}

fn unary_into(op: UnaryOp, x: &Tensor, out: &Tensor) -> Result<()> {
    use exhaustive::UnaryOp::*;
    let function = match op.exhaustive() {
        Exp => Tensor::f_exp_out,
        Expm1 => Tensor::f_expm1_out,
        Log => Tensor::f_log_out,
        Log1p => Tensor::f_log1p_out,
        Log2 => Tensor::f_log2_out,
        Log10 => Tensor::f_log10_out,
        Sqrt => Tensor::f_sqrt_out,
        Rsqrt => Tensor::f_rsqrt_out,
        Recip => Tensor::f_reciprocal_out,
        Sin => Tensor::f_sin_out,
        Cos => Tensor::f_cos_out,
        Tan => Tensor::f_tan_out,
        Asin => Tensor::f_asin_out,
        Acos => Tensor::f_acos_out,
        Atan => Tensor::f_atan_out,
        Sinh => Tensor::f_sinh_out,
        Cosh => Tensor::f_cosh_out,
        Tanh => Tensor::f_tanh_out,
        Asinh => Tensor::f_asinh_out,
        Acosh => Tensor::f_acosh_out,
        Atanh => Tensor::f_atanh_out,
        Erf => Tensor::f_erf_out,
        Sigmoid => Tensor::f_sigmoid_out,
        Silu => Tensor::f_silu_out,
        Gelu => |x: &Tensor, out: &Tensor| x.f_gelu_out(out, "none"),
        GeluTanh => |x: &Tensor, out: &Tensor| x.f_gelu_out(out, "tanh"),
        Softplus => Tensor::f_softplus_out,
        Floor => Tensor::f_floor_out,
        Ceil => Tensor::f_ceil_out,
        Round => Tensor::f_round_out,
        Trunc => Tensor::f_trunc_out,
        Neg => Tensor::f_neg_out,
        Abs => Tensor::f_abs_out,
        Sign => Tensor::f_sign_out,
        Square => |x: &Tensor, out: &Tensor| x.f_mul_out(out, x),
        // `relu_out` allocates its result and then copies it.
        Relu => |x: &Tensor, out: &Tensor| {
            x.f_maximum_out(out, &x.f_new_zeros([0i64; 0], (x.f_kind()?, x.device()))?)
        },
        Not => Tensor::f_bitwise_not_out,
        Exp2 => Tensor::f_exp2_out,
        Erfc => Tensor::f_erfc_out,
        Erfinv => Tensor::f_erfinv_out,
        Lgamma => Tensor::f_lgamma_out,
        Digamma => Tensor::f_digamma_out,
        Logit => |x: &Tensor, out: &Tensor| x.f_logit_out(out, None),
        LogSigmoid => Tensor::f_log_sigmoid_out,
        Mish => Tensor::f_mish_out,
        Hardsigmoid => Tensor::f_hardsigmoid_out,
        Hardswish => |x: &Tensor, out: &Tensor| x.f_mul_out(out, &x.f_hardsigmoid()?),
        IsNan | IsInf | IsFinite => return Err(unsupported(op)),
    };
    function(x, out).or_error().map(drop)
}

fn binary_into(op: BinaryOp, lhs: &Tensor, rhs: &Tensor, out: &Tensor) -> Result<()> {
    use exhaustive::BinaryOp::*;
    let function = match op.exhaustive() {
        Add => Tensor::f_add_out,
        Sub => Tensor::f_sub_out,
        Mul => Tensor::f_mul_out,
        Div if out.f_is_floating_point().or_error()? => Tensor::f_div_out,
        Div => |a: &Tensor, out: &Tensor, b: &Tensor| a.f_div_out_mode(out, b, "trunc"),
        FloorDiv => |a: &Tensor, out: &Tensor, b: &Tensor| a.f_div_out_mode(out, b, "floor"),
        Rem => Tensor::f_remainder_tensor_out,
        Pow => Tensor::f_pow_tensor_tensor_out,
        Maximum => Tensor::f_maximum_out,
        Minimum => Tensor::f_minimum_out,
        Atan2 => Tensor::f_atan2_out,
        Hypot => Tensor::f_hypot_out,
        LogAddExp => Tensor::f_logaddexp_out,
        CopySign => Tensor::f_copysign_out,
        GeluGradient => {
            |g: &Tensor, out: &Tensor, x: &Tensor| x.f_gelu_backward_grad_input(out, g, "none")
        }
        And => Tensor::f_bitwise_and_tensor_out,
        Or => Tensor::f_bitwise_or_tensor_out,
        Xor => Tensor::f_bitwise_xor_tensor_out,
        // LibTorch's own take only a number on the right.
        LeakyRelu => {
            |x: &Tensor, out: &Tensor, slope: &Tensor| above_zero_or(x, x.f_mul(slope)?, out)
        }
        Elu => |x: &Tensor, out: &Tensor, alpha: &Tensor| {
            above_zero_or(x, x.f_expm1()?.f_mul(alpha)?, out)
        },
        Xlogy => Tensor::f_xlogy_outtensor,
        Fmod => Tensor::f_fmod_tensor_out,
        Shl => Tensor::f_bitwise_left_shift_tensor_out,
        Shr => Tensor::f_bitwise_right_shift_tensor_out,
    };
    function(lhs, out, rhs).or_error().map(drop)
}

fn above_zero_or(x: &Tensor, other: Tensor, out: &Tensor) -> Result<Tensor, tch::TchError> {
    x.f_where_self_out(out, &x.f_gt(0.0)?, &other)
}
