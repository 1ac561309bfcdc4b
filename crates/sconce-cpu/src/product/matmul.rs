//! Batches of matrix products.

use half::{bf16, f16};
use sconce_base::{DType, HostSliceMut, Result, match_dtype, unsupported};

use super::narrow;
use crate::memory::element::Numeric;
use crate::memory::matrix::{Matrix, MatrixMut};
use crate::memory::scratch::with_floats;
use crate::memory::strided::{Source, Strided};
use crate::parallel;
use crate::product::gemm::{self, Single, exact};

type Multiply<T> = fn(Strided<'_, T>, Strided<'_, T>, &mut [T]) -> Result<()>;

/// Runs `body` with a type name bound to the [`Single`] type of a dtype, which must have one.
macro_rules! match_single {
    ($dtype:expr, $T:ident => $body:expr) => {
        $crate::product::matmul::match_single!($dtype, $T => $body, F32 f32, F16 half::f16, BF16 half::bf16)
    };
    ($dtype:expr, $T:ident => $body:expr, $($variant:ident $type:ty),+) => {
        match $dtype {
            $(sconce_base::DType::$variant => {
                type $T = $type;
                $body
            })+
            other => Err(sconce_base::unsupported(other)),
        }
    };
}

pub(crate) use match_single;

/// Multiplies `[batch.., m, k]` by `[batch.., k, n]`.
pub fn matmul(lhs: Source<'_>, rhs: Source<'_>, out: HostSliceMut<'_>) -> Result<()> {
    match out.dtype() {
        _ if narrow::suits(rhs) => narrow::multiply(lhs, rhs, out),
        DType::F32 => batched::<f32>(lhs, rhs, out, singles),
        DType::F16 => batched::<f16>(lhs, rhs, out, singles),
        DType::BF16 => batched::<bf16>(lhs, rhs, out, singles),
        DType::F64 => {
            batched(lhs, rhs, out, |a, b, out| exact::double(Matrix::of(a), Matrix::of(b), out))
        }
        other => match_dtype!(other, T,
            bool => Err(unsupported("a product of bools")),
            integer => batched::<T>(lhs, rhs, out, |a, b, out| exact::integer(Matrix::of(a), &b.to_wide()?, out)),
            float => Err(unsupported(other)),
        ),
    }
}

/// Multiplies `x` by the transpose of `weight`, and adds `bias` to each row.
pub fn linear(
    x: Source<'_>,
    weight: Source<'_>,
    bias: Option<Source<'_>>,
    out: &mut [f32],
) -> Result<()> {
    let bias = bias.map(|bias| bias.typed::<f32>()?.to_wide()).transpose()?;
    let (x, out) = (Matrix::of(x.typed::<f32>()?), MatrixMut::row_major(out, weight.shape[0]));
    match_single!(weight.dtype(), T => {
        gemm::of_matrices(x, Matrix::of(weight.typed::<T>()?).transposed(), bias.as_deref(), out)
    })
}

/// Lets `write` fill `out` as `f32`, and rounds that if `out` is half precision.
pub(crate) fn write_wide<T: Single>(
    out: &mut [T],
    write: impl FnOnce(&mut [f32]) -> Result<()>,
) -> Result<()> {
    match T::as_wide_mut(out) {
        Some(out) => write(out),
        None => with_floats(out.len(), |wide| write(wide).map(|()| T::narrow(wide, out))),
    }
}

fn batched<T: Numeric>(
    lhs: Source<'_>,
    rhs: Source<'_>,
    out: HostSliceMut<'_>,
    multiply: Multiply<T>,
) -> Result<()> {
    let (lhs, rhs) = (lhs.typed::<T>()?, rhs.typed::<T>()?);
    let batch_axes = lhs.axes.shape.len() - 2;
    let ((a_batch, a), (b_batch, b)) =
        (lhs.axes.split_at(batch_axes), rhs.axes.split_at(batch_axes));
    let len = a.shape[0] * b.shape[1];
    parallel::divisible_units(out.typed()?, len, gemm::work(len, a.shape[1]), &|number, out| {
        multiply(lhs.part(a_batch.element(number), a), rhs.part(b_batch.element(number), b), out)
    })
}

fn singles<T: Single>(a: Strided<'_, T>, b: Strided<'_, T>, out: &mut [T]) -> Result<()> {
    write_wide(out, |out| {
        gemm::of_matrices(
            Matrix::of(a),
            Matrix::of(b),
            None,
            MatrixMut::row_major(out, b.axes.shape[1]),
        )
    })
}
