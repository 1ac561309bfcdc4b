//! Reductions over the last axes of a view.

use std::ops::Range;

use sconce_base::exhaustive::ReduceOp;
use sconce_base::{Element, HostSliceMut, Result, Scalar, match_dtype};

use super::row_sums;
use crate::memory::cell::Cell;
use crate::memory::strided::{Axes, Source, Strided};
use crate::parallel::{self, BLOCK, THRESHOLD, with_scratch};
use crate::reduction::fold::{Accumulator, ArgExtreme, Extreme, Fold, Product, Sum};

/// Fewer elements than this are not worth a pass of their own.
const SHORT: usize = 16;

/// Reduces the last `axes` axes of `x`.
pub fn reduce(
    op: sconce_base::ReduceOp,
    x: Source<'_>,
    axes: usize,
    out: HostSliceMut<'_>,
) -> Result<()> {
    let op = op.exhaustive();
    if matches!(op, ReduceOp::Sum | ReduceOp::Mean) && row_sums::suits(x, axes) {
        return row_sums::run(x.typed()?, op == ReduceOp::Mean, out.typed()?);
    }
    match_dtype!(x.dtype(), T,
        bool => Reduction::<T>::new(op, x, axes)?.run::<i64, i64>(out),
        integer => Reduction::<T>::new(op, x, axes)?.run::<i64, i64>(out),
        float => Reduction::<T>::new(op, x, axes)?.run::<f64, T>(out),
    )
}

struct Reduction<'a, T> {
    op: ReduceOp,
    x: Strided<'a, T>,
    kept: Axes<'a>,
    reduced: Axes<'a>,
}

impl<'a, T: Cell> Reduction<'a, T> {
    fn new(op: ReduceOp, x: Source<'a>, axes: usize) -> Result<Self> {
        let x = x.typed()?;
        let (kept, reduced) = x.axes.split_at(x.axes.shape.len() - axes);
        Ok(Self { op, x, kept, reduced })
    }

    /// Sums and products accumulate in `A`, and are stored as `S`.
    fn run<A: Accumulator, S: Element>(&self, out: HostSliceMut<'_>) -> Result<()> {
        match self.op {
            ReduceOp::Sum | ReduceOp::Mean => self.fold::<Sum<A>, S>(out.typed()?),
            ReduceOp::Prod => self.fold::<Product<A>, S>(out.typed()?),
            ReduceOp::Max => self.fold::<Extreme<true>, T>(out.typed()?),
            ReduceOp::Min => self.fold::<Extreme<false>, T>(out.typed()?),
            ReduceOp::ArgMax => self.fold::<ArgExtreme<true>, i64>(out.typed()?),
            ReduceOp::ArgMin => self.fold::<ArgExtreme<false>, i64>(out.typed()?),
        }
    }

    fn fold<F: Fold<T::Wide>, S: Element>(&self, out: &mut [S]) -> Result<()> {
        let count = self.reduced.numel();
        let finish = |total| match F::finish(total) {
            Scalar::Float(sum) if self.op == ReduceOp::Mean => {
                S::from_scalar((sum / count as f64).into())
            }
            value => S::from_scalar(value),
        };
        let results_lie_closer = self.kept.inner_stride() < self.reduced.inner_stride();
        if out.len() >= SHORT && (results_lie_closer || count < SHORT) {
            parallel::blocks(out, count, &|start, block| {
                with_scratch(block.len(), F::empty(), |totals| {
                    self.down::<F>(start, totals);
                    block.iter_mut().zip(totals).for_each(|(out, total)| *out = finish(*total));
                });
            })
        } else {
            // A few long results are each shared among the threads.
            let work = if out.len() < SHORT && count >= THRESHOLD { 0 } else { count };
            parallel::chunks(out, 1, work, &|start, chunk| {
                for (out, result) in chunk.iter_mut().zip(start..) {
                    let elements = self.x.part(self.kept.cell(result), self.reduced);
                    *out = finish(across::<T, F>(&elements, count)?);
                }
                Ok(())
            })
        }
    }

    /// Advances a block of results together, one reduced position at a time.
    fn down<F: Fold<T::Wide>>(&self, start: usize, totals: &mut [F::Total]) {
        for position in 0..self.reduced.numel() {
            let layer = self.x.part(self.reduced.cell(position), self.kept);
            layer.with_wide(start, totals.len(), &mut |cells| F::each(totals, cells, position));
        }
    }
}

/// Reduces all `count` positions of one result. Where they are cut does not depend on the threads.
fn across<T: Cell, F: Fold<T::Wide>>(x: &Strided<'_, T>, count: usize) -> Result<F::Total> {
    const PIECES: usize = 64;
    if count < THRESHOLD {
        return Ok(piece::<T, F>(x, 0..count));
    }
    let len = count.div_ceil(PIECES).next_multiple_of(BLOCK);
    let mut totals = [F::empty(); PIECES];
    parallel::units(&mut totals, 1, len, &|number, total| {
        total[0] = piece::<T, F>(x, number * len..count.min((number + 1) * len));
        Ok(())
    })?;
    Ok(totals.into_iter().fold(F::empty(), F::merge))
}

fn piece<T: Cell, F: Fold<T::Wide>>(x: &Strided<'_, T>, positions: Range<usize>) -> F::Total {
    let Range { start, end } = positions;
    if let Some(cells) =
        (start < end).then(|| x.borrow(start, end - start)).flatten().and_then(T::as_wide)
    {
        return F::all(cells, start);
    }
    let mut total = F::empty();
    for first in (start..end).step_by(BLOCK) {
        x.with_wide(first, BLOCK.min(end - first), &mut |cells| {
            total = F::merge(total, F::all(cells, first))
        });
    }
    total
}
