//! Element-wise functions that give `bool`.

use sconce_base::exhaustive::UnaryOp;
use sconce_base::{CompareOp, Result, match_dtype, unsupported};

use crate::memory::element::{Numeric, Real};
use crate::memory::strided::{Input, Source};
use crate::parallel::{self, CHEAP};
use crate::simd;

/// Fills `out` with whether `op` holds for each pair.
pub fn compare(op: CompareOp, lhs: Source<'_>, rhs: Input<'_>, out: &mut [bool]) -> Result<()> {
    match_dtype!(lhs.dtype(), T => {
        let (lhs, rhs) = (lhs.typed::<T>()?, rhs.typed::<T>()?);
        parallel::blocks(out, CHEAP, &|start, block| {
            lhs.with_wide(start, block.len(), &mut |a| rhs.with_wide(start, a.len(), &mut |b| compare_block(op, a, b, block)));
        })
    })
}

pub(super) fn classify(op: UnaryOp, x: Source<'_>, out: &mut [bool]) -> Result<()> {
    match_dtype!(x.dtype(), T,
        bool => Err(unsupported(op)),
        integer => Err(unsupported(op)),
        float => {
            let (x, test) = (x.typed::<T>()?, classifier::<<T as Numeric>::Wide>(op)?);
            parallel::blocks(out, CHEAP, &|start, block| x.with_wide(start, block.len(), &mut |x| test(block, x)))
        },
    )
}

fn compare_block<T: Numeric>(op: CompareOp, a: &[T], b: &[T], out: &mut [bool]) {
    match op {
        CompareOp::Eq => simd::zip2(out, a, b, |_, a, b| a == b),
        CompareOp::Ne => simd::zip2(out, a, b, |_, a, b| a != b),
        CompareOp::Lt => simd::zip2(out, a, b, |_, a, b| a < b),
        CompareOp::Le => simd::zip2(out, a, b, |_, a, b| a <= b),
        CompareOp::Gt => compare_block(CompareOp::Lt, b, a, out),
        CompareOp::Ge => compare_block(CompareOp::Le, b, a, out),
    }
}

type Classifier<T> = fn(&mut [bool], &[T]);

fn classifier<T: Real>(op: UnaryOp) -> Result<Classifier<T>> {
    use UnaryOp::*;
    Ok(match op {
        IsNan => |out, x| simd::zip(out, x, |_, x| x.is_nan()),
        IsInf => |out, x| simd::zip(out, x, |_, x| x.is_infinite()),
        IsFinite => |out, x| simd::zip(out, x, |_, x| x.is_finite()),
        Exp | Expm1 | Log | Log1p | Log2 | Log10 | Sqrt | Rsqrt | Recip | Sin | Cos | Tan
        | Asin | Acos | Atan | Sinh | Cosh | Tanh | Asinh | Acosh | Atanh | Erf | Sigmoid
        | Silu | Gelu | GeluTanh | Softplus | Floor | Ceil | Round | Trunc | Neg | Abs | Sign
        | Square | Relu | Not | Exp2 | Erfc | Erfinv | Lgamma | Digamma | Logit | LogSigmoid
        | Mish | Hardsigmoid | Hardswish => return Err(unsupported(op)),
    })
}
