//! Element-wise functions that give `bool`.

use sconce_core::backend::{CompareOp, UnaryOp, unsupported};
use sconce_core::{Result, match_dtype};

use crate::cell::{Cell, Real};
use crate::strided::{Input, Source};
use crate::unary::CHEAP;
use crate::{parallel, simd};

pub(crate) fn compare(
    op: CompareOp,
    lhs: Source<'_>,
    rhs: Input<'_>,
    out: &mut [bool],
) -> Result<()> {
    match_dtype!(lhs.cells.info().dtype, T => {
        let (lhs, rhs) = (lhs.typed::<T>()?, rhs.typed::<T>()?);
        parallel::blocks(out, CHEAP, &|start, block| {
            lhs.with_wide(start, block.len(), &mut |a| rhs.with_wide(start, a.len(), &mut |b| compare_block(op, a, b, block)));
        })
    })
}

pub(crate) fn classify(op: UnaryOp, x: Source<'_>, out: &mut [bool]) -> Result<()> {
    match_dtype!(x.cells.info().dtype, T,
        bool => Err(unsupported(op)),
        integer => Err(unsupported(op)),
        float => {
            let (x, test) = (x.typed::<T>()?, classifier::<<T as Cell>::Wide>(op)?);
            parallel::blocks(out, CHEAP, &|start, block| x.with_wide(start, block.len(), &mut |x| test(block, x)))
        },
    )
}

fn compare_block<T: Cell>(op: CompareOp, a: &[T], b: &[T], out: &mut [bool]) {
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
    Ok(match op {
        UnaryOp::IsNan => |out, x| simd::zip(out, x, |_, x| x.is_nan()),
        UnaryOp::IsInf => |out, x| simd::zip(out, x, |_, x| x.is_infinite()),
        UnaryOp::IsFinite => |out, x| simd::zip(out, x, |_, x| x.is_finite()),
        _ => return Err(unsupported(op)),
    })
}
