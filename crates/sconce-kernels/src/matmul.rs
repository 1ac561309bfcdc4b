//! Batches of matrix products.

use sconce_core::backend::{HostSliceMut, unsupported};
use sconce_core::{Result, match_dtype};

use crate::cell::{Cell, zeros};
use crate::gemm::{self, Gemm, Matrix};
use crate::parallel;
use crate::strided::{Source, Strided};

type Multiply<T> = fn(Strided<'_, T>, Strided<'_, T>, &mut [T]) -> Result<()>;

pub(crate) fn matmul(lhs: Source<'_>, rhs: Source<'_>, out: HostSliceMut<'_>) -> Result<()> {
    match_dtype!(out.dtype(), T,
        bool => Err(unsupported("a product of bools")),
        integer => batched::<T>(lhs, rhs, out, |a, b, out| gemm::integer(Matrix::of(a), &b.to_wide()?, out)),
        float => batched::<T>(lhs, rhs, out, floats),
    )
}

pub(crate) fn linear(
    x: Source<'_>,
    weight: Source<'_>,
    bias: Option<Source<'_>>,
    out: &mut [f32],
) -> Result<()> {
    let bias = bias.map(|bias| bias.typed::<f32>()?.to_wide()).transpose()?;
    gemm::single(
        Matrix::of(x.typed()?),
        Matrix::of(weight.typed()?).transposed(),
        bias.as_deref(),
        out,
    )
}

fn batched<T: Cell>(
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
    parallel::units(out.typed()?, len, gemm::work(len, a.shape[1]), &|number, out| {
        multiply(lhs.part(a_batch.cell(number), a), rhs.part(b_batch.cell(number), b), out)
    })
}

fn floats<T: Cell<Wide: Gemm>>(a: Strided<'_, T>, b: Strided<'_, T>, out: &mut [T]) -> Result<()> {
    if let (Some(a_cells), Some(b_cells), Some(out)) =
        (T::as_wide(a.cells), T::as_wide(b.cells), T::as_wide_mut(out))
    {
        let matrix = |cells, axes| Matrix::of(Strided { cells, axes });
        return Gemm::multiply(matrix(a_cells, a.axes), matrix(b_cells, b.axes), out);
    }
    let (a_cells, b_cells, mut wide) = (a.to_wide()?, b.to_wide()?, zeros(out.len())?);
    Gemm::multiply(
        Matrix::row_major(&a_cells, a.axes.shape[1]),
        Matrix::row_major(&b_cells, b.axes.shape[1]),
        &mut wide,
    )?;
    T::narrow(&wide, out);
    Ok(())
}
