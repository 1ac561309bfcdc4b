//! Where LibTorch's answer is not Sconce's. These cases run in `sconce-kernels`.

use sconce_core::DType;
use sconce_core::backend::{BinaryOp, ReduceOp, ScatterOp, UnaryOp};
use tch::Device;

use crate::device::actual;

pub(crate) fn in_cast(from: DType, to: DType) -> bool {
    // NaN and values out of range give `MIN` or wrap, where they should give 0 or saturate.
    let must_saturate = from.is_float() && to.is_integer();
    // These go to half precision through `F32`, and so round twice.
    let rounds_twice = is_half(to) && matches!(from, DType::F64 | DType::I32 | DType::I64);
    must_saturate || rounds_twice
}

pub(crate) fn in_unary(op: UnaryOp, dtype: DType, device: Device) -> bool {
    let has_cpu_kernels = actual(device) == Device::Cpu;
    match op {
        // These take `exp` before they halve it, and so overflow early.
        UnaryOp::Sinh | UnaryOp::Cosh => has_cpu_kernels,
        // It multiplies before it divides by 6, and so does too.
        UnaryOp::Hardswish => device == Device::Cpu,
        // In half precision its error is absolute, so small values give 0.
        UnaryOp::Erf => has_cpu_kernels && is_half(dtype),
        // With AVX-512, oneDNN's kernel overflows early, and gives NaN for infinity.
        UnaryOp::Gelu => has_cpu_kernels && dtype != DType::F64,
        // Sconce promises a relative accuracy for these, and LibTorch none.
        UnaryOp::Exp2 | UnaryOp::Erfc | UnaryOp::Erfinv => device == Device::Cpu,
        // Its formulas cancel near the zeros and the poles.
        UnaryOp::Lgamma | UnaryOp::Digamma | UnaryOp::Logit => true,
        _ => false,
    }
}

pub(crate) fn in_binary(op: BinaryOp, dtype: DType, has_number: bool, device: Device) -> bool {
    let on_cpu = actual(device) == Device::Cpu;
    match op {
        // With integers, `MIN / -1` kills the process with SIGFPE.
        BinaryOp::Div if dtype.is_integer() => on_cpu,
        // So do these, and with floats they give NaN where the quotient overflows.
        BinaryOp::FloorDiv | BinaryOp::Rem | BinaryOp::Fmod => on_cpu || is_half(dtype),
        // Its two terms cancel where the result is near 0.
        BinaryOp::LogAddExp => true,
        // The CPU's kernels round a number to half precision first.
        BinaryOp::Add | BinaryOp::Sub | BinaryOp::Mul | BinaryOp::Div => {
            is_half(dtype) && has_number && on_cpu
        }
        // They take several passes, each of which rounds.
        BinaryOp::LeakyRelu | BinaryOp::Elu | BinaryOp::Xlogy => {
            device == Device::Cpu || is_half(dtype)
        }
        BinaryOp::Maximum | BinaryOp::Minimum => false,
        // The others always do.
        _ => is_half(dtype) && has_number,
    }
}

pub(crate) fn in_reduce(op: ReduceOp, dtype: DType, device: Device) -> bool {
    // A part of an `F32` product overflows or vanishes where the whole does not.
    op == ReduceOp::Prod && dtype.widened() == DType::F32 && device == Device::Cpu
}

/// `depth` is how many terms each element of a matrix product has.
pub(crate) fn in_product(depth: usize, dtype: DType, device: Device) -> bool {
    // BLAS adds the terms of a thin product one by one, and so drifts as they grow in number.
    depth > 1 << 13 && dtype.widened() == DType::F32 && actual(device) == Device::Cpu
}

pub(crate) fn in_scatter(op: ScatterOp, device: Device) -> bool {
    // On a GPU any of the writes to one place may win.
    op == ScatterOp::Assign && device != Device::Cpu
}

pub(crate) fn is_half(dtype: DType) -> bool {
    dtype != dtype.widened()
}
