//! Reductions over the last axes of a view.

use std::ops::Range;

use sconce_base::exhaustive::ReduceOp;
use sconce_base::{DType, Element, HostSliceMut, Result, Scalar, match_dtype};

use super::single_sums::{self, QuickSum};
use crate::memory::element::{Numeric, convert};
use crate::memory::matrix::cuts;
use crate::memory::strided::{Axes, Source, Strided};
use crate::parallel::{self, BLOCK, THRESHOLD, with_scratch};
use crate::product::matmul::match_single;
use crate::reduction::fold::{Accumulator, ArgExtreme, Extreme, Fold, LAYERS, Product, Sum};

/// Fewer elements than this are not worth a pass of their own.
const SHORT: usize = 16;

/// Up to this many results are too few to share among threads.
const FEW: usize = 4 * BLOCK;

/// Reduces the last `axes` axes of `x`.
pub fn reduce(
    op: sconce_base::ReduceOp,
    x: Source<'_>,
    axes: usize,
    out: HostSliceMut<'_>,
) -> Result<()> {
    let op = op.exhaustive();
    if matches!(op, ReduceOp::Sum | ReduceOp::Mean) && x.dtype().widened() == DType::F32 {
        if single_sums::are_rows(x, axes) {
            return match_single!(x.dtype(), T => single_sums::of_rows::<T>(x.typed()?, op == ReduceOp::Mean, out.typed()?));
        }
        return match_single!(x.dtype(), T => {
            let (sums, out) = (Reduction::<T>::new(op, x, axes)?, out.typed::<T>()?);
            sums.fold::<QuickSum, T>(out)?;
            let are_finite = out.iter().fold(true, |all, &sum| all & convert::<T, f32>(sum).is_finite());
            if are_finite { Ok(()) } else { sums.fold::<Sum<f64>, T>(out) }
        });
    }
    match_dtype!(x.dtype(), T,
        bool => Reduction::<T>::new(op, x, axes)?.run::<i64, i64>(out),
        integer => Reduction::<T>::new(op, x, axes)?.run::<i64, i64>(out),
        float => Reduction::<T>::new(op, x, axes)?.run::<f64, T>(out),
    )
}

/// A [`Fold`] as a value, so that folds with the same types share one compiled walk.
struct Steps<W, Total> {
    empty: Total,
    merge: fn(Total, Total) -> Total,
    all: fn(&[W], usize) -> Total,
    each: fn(&mut [Total], &[W], usize),
    each_of_layers: fn(&mut [Total], [&[W]; LAYERS], usize),
}

struct Reduction<'a, T> {
    op: ReduceOp,
    x: Strided<'a, T>,
    kept: Axes<'a>,
    reduced: Axes<'a>,
}

impl<'a, T: Numeric> Reduction<'a, T> {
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
        let steps = Steps {
            empty: F::empty(),
            merge: F::merge,
            all: F::all,
            each: F::each,
            each_of_layers: F::each_of_layers,
        };
        self.walk(&steps, finish::<T::Wide, F, S>, out)
    }

    fn walk<Total: Copy + Send + Sync, S: Element>(
        &self,
        steps: &Steps<T::Wide, Total>,
        finish: fn(&[Total], Option<f64>, &mut [S]),
        out: &mut [S],
    ) -> Result<()> {
        let count = self.reduced.numel();
        let divisor = (self.op == ReduceOp::Mean).then_some(count as f64);
        let results_are_closer = self.kept.inner_stride() < self.reduced.inner_stride();
        let goes_down = out.len() >= SHORT && (results_are_closer || count < SHORT);
        if goes_down && out.len() <= FEW && count >= 64 && count * out.len() >= THRESHOLD {
            finish(&self.down_in_parts(steps, out.len())?, divisor, out);
            Ok(())
        } else if goes_down {
            parallel::blocks(out, count, &|start, block| {
                with_scratch(block.len(), steps.empty, |totals| {
                    self.down(steps, start, 0..count, totals);
                    finish(totals, divisor, block);
                });
            })
        } else {
            // A few long results are each shared among the threads.
            let work = if out.len() < SHORT && count >= THRESHOLD { 0 } else { count };
            parallel::chunks(out, 1, work, &|start, chunk| {
                for (out, result) in chunk.chunks_mut(1).zip(start..) {
                    let elements = self.x.part(self.kept.element(result), self.reduced);
                    finish(&[across(steps, &elements, count)?], divisor, out);
                }
                Ok(())
            })
        }
    }

    /// Cuts the reduced positions into parts, each with totals of its own. Where they are cut does not
    /// depend on the threads.
    fn down_in_parts<Total: Copy + Send + Sync>(
        &self,
        steps: &Steps<T::Wide, Total>,
        len: usize,
    ) -> Result<Vec<Total>> {
        let count = self.reduced.numel();
        let parts: Vec<_> =
            cuts(count, 4 * LAYERS, (count * len / THRESHOLD).clamp(2, 8)).collect();
        let mut totals = vec![steps.empty; parts.len() * len];
        parallel::units(&mut totals, len, len * parts[0].len(), &|part, totals| {
            self.down(steps, 0, parts[part].clone(), totals);
            Ok(())
        })?;
        let (first, others) = totals.split_at_mut(len);
        for part in others.chunks(len) {
            first
                .iter_mut()
                .zip(part)
                .for_each(|(total, &more)| *total = (steps.merge)(*total, more));
        }
        Ok(totals)
    }

    /// Advances the results from `start` on together, through some of the reduced positions.
    fn down<Total>(
        &self,
        steps: &Steps<T::Wide, Total>,
        start: usize,
        mut positions: Range<usize>,
        totals: &mut [Total],
    ) {
        if let Some(elements) = T::as_wide(self.x.elements).filter(|_| has_long_rows(self.kept)) {
            let end = positions.end - positions.len() % LAYERS;
            self.kept.runs(start, totals.len(), |first, run| {
                for position in (positions.start..end).step_by(LAYERS) {
                    let layer =
                        |at| &elements[first + self.reduced.element(position + at)..][..run.len()];
                    (steps.each_of_layers)(
                        &mut totals[run.clone()],
                        std::array::from_fn(layer),
                        position,
                    );
                }
            });
            positions.start = end;
        }
        for (start, totals) in (start..).step_by(BLOCK).zip(totals.chunks_mut(BLOCK)) {
            for position in positions.clone() {
                let layer = self.x.part(self.reduced.element(position), self.kept);
                layer.with_wide(start, totals.len(), &mut |elements| {
                    (steps.each)(totals, elements, position)
                });
            }
        }
    }
}

/// Stores each total, divided by `divisor` if there is one.
fn finish<W: Element, F: Fold<W>, S: Element>(
    totals: &[F::Total],
    divisor: Option<f64>,
    out: &mut [S],
) {
    for (out, &total) in out.iter_mut().zip(totals) {
        *out = match (F::finish(total), divisor) {
            (Scalar::Float(sum), Some(divisor)) => S::from_scalar((sum / divisor).into()),
            (value, _) => S::from_scalar(value),
        };
    }
}

/// Whether the last axis is enough consecutive elements to be worth a call.
fn has_long_rows(axes: Axes<'_>) -> bool {
    axes.inner_stride() == 1 && axes.shape[axes.shape.len() - 1] >= SHORT
}

/// Reduces all `count` positions of one result. Where they are cut does not depend on the threads.
fn across<T: Numeric, Total: Copy + Send + Sync>(
    steps: &Steps<T::Wide, Total>,
    x: &Strided<'_, T>,
    count: usize,
) -> Result<Total> {
    const PIECES: usize = 64;
    if count < THRESHOLD {
        return Ok(piece(steps, x, 0..count));
    }
    let len = count.div_ceil(PIECES).next_multiple_of(BLOCK);
    let mut totals = [steps.empty; PIECES];
    parallel::units(&mut totals, 1, len, &|number, total| {
        total[0] = piece(steps, x, number * len..count.min((number + 1) * len));
        Ok(())
    })?;
    Ok(totals.into_iter().fold(steps.empty, steps.merge))
}

fn piece<T: Numeric, Total: Copy>(
    steps: &Steps<T::Wide, Total>,
    x: &Strided<'_, T>,
    positions: Range<usize>,
) -> Total {
    let Range { start, end } = positions;
    let mut total = steps.empty;
    if let Some(elements) = T::as_wide(x.elements).filter(|_| start < end && has_long_rows(x.axes))
    {
        x.axes.runs(start, end - start, |element, run| {
            total = (steps.merge)(
                total,
                (steps.all)(&elements[element..][..run.len()], start + run.start),
            );
        });
        return total;
    }
    for first in (start..end).step_by(BLOCK) {
        x.with_wide(first, BLOCK.min(end - first), &mut |elements| {
            total = (steps.merge)(total, (steps.all)(elements, first))
        });
    }
    total
}
