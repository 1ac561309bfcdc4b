//! Writing at positions that a tensor of indices gives.
//!
//! Each thread owns a part of the target, so the writes to one element always come in order.

use std::ops::Range;

use sconce_base::exhaustive::ScatterOp;
use sconce_base::{HostSliceMut, Result, match_dtype, unsupported};

use super::gather::SHORTEST_ROW;
use super::places::Places;
use crate::memory::element::Numeric;
use crate::memory::strided::{Source, Strided};
use crate::parallel::{self, BLOCK, POLYNOMIAL};
use crate::reduction::fold::{Extreme, Fold};
use crate::{copy, simd};

/// A way to combine an element with what is sent to it, beside those of a `ScatterOp`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Combine {
    Max,
    Min,
    Prod,
}

/// The reverse of [`gather`](super::gather).
pub fn scatter(
    op: sconce_base::ScatterOp,
    target: HostSliceMut<'_>,
    strides: &[usize],
    axis: usize,
    indices: Source<'_>,
    source: Source<'_>,
) -> Result<()> {
    let writes = Writes { places: Places::new(strides, axis, indices)?, strides, axis, source };
    match op.exhaustive() {
        ScatterOp::Assign => {
            match_dtype!(target.dtype(), T => writes.send::<T>(target, |_, new| new))
        }
        ScatterOp::Add => match_dtype!(target.dtype(), T,
            bool => Err(unsupported(op)),
            integer => writes.send(target, T::wrapping_add),
            float => writes.send(target, |old: T, new| old + new),
        ),
    }
}

/// As [`scatter`], into a `target` that is first filled from `x`, if there is one.
pub fn scatter_combining(
    how: Combine,
    (x, target): (Option<Source<'_>>, HostSliceMut<'_>),
    strides: &[usize],
    axis: usize,
    [indices, source]: [Source<'_>; 2],
) -> Result<()> {
    let writes = Writes { places: Places::new(strides, axis, indices)?, strides, axis, source };
    match_dtype!(target.dtype(), T,
        bool => Err(unsupported(how)),
        integer => writes.combine(how, x, target, T::wrapping_mul),
        float => writes.combine(how, x, target, |old: T, new| old * new),
    )
}

struct Writes<'a> {
    places: Places<'a>,
    strides: &'a [usize],
    axis: usize,
    source: Source<'a>,
}

impl Writes<'_> {
    fn combine<T: Numeric>(
        &self,
        how: Combine,
        x: Option<Source<'_>>,
        target: HostSliceMut<'_>,
        times: impl Fn(T, T) -> T + Sync,
    ) -> Result<()> {
        let target = target.typed::<T>()?;
        if let Some(x) = x {
            copy::cast(x, (&mut *target).into())?;
        }
        match how {
            Combine::Max => self.send_typed(target, &<Extreme<true> as Fold<T>>::merge),
            Combine::Min => self.send_typed(target, &<Extreme<false> as Fold<T>>::merge),
            Combine::Prod => self.send_typed(target, &times),
        }
    }

    fn send<T: Numeric>(
        &self,
        target: HostSliceMut<'_>,
        combine: impl Fn(T, T) -> T + Sync,
    ) -> Result<()> {
        self.send_typed(target.typed()?, &combine)
    }

    fn send_typed<T: Numeric>(&self, target: &mut [T], combine: &dyn Loops<T>) -> Result<()> {
        let source = self.source.typed::<T>()?;
        let (shape, total) = (source.axes.shape, source.axes.numel());
        if self.places.names_runs() && shape[shape.len() - 1] >= SHORTEST_ROW {
            let threads = parallel::threads_for(total);
            let len = target.len().div_ceil(threads);
            let parts = (0..).step_by(len).zip(target.chunks_mut(len));
            return parallel::each(threads, parts, |(first, part)| {
                self.send_rows(first, part, source, combine);
                Ok(())
            });
        }
        let (sent, stride) = (total / shape[0], self.strides[0]);
        if !self.keeps_to_slabs(target.len()) {
            self.send_elements(0, target, 0..total, source, combine);
            return Ok(());
        }
        let reached = target.len().min(shape[0] * stride);
        parallel::chunks(
            &mut target[..reached],
            stride,
            sent.saturating_mul(POLYNOMIAL),
            &|first, part| {
                let positions = first / stride * sent..(first + part.len()).div_ceil(stride) * sent;
                self.send_elements(first, part, positions, source, combine);
                Ok(())
            },
        )
    }

    /// Whether each position of the first axis has elements of its own, and is sent only to those.
    fn keeps_to_slabs(&self, elements: usize) -> bool {
        let is_outermost = self.strides[1..].iter().all(|&stride| stride < self.strides[0]);
        self.axis != 0 && self.source.shape[0] > 1 && is_outermost && self.strides[0] < elements
    }

    /// `part` is the target from the offset `first` on, and has all that `positions` name.
    fn send_elements<T: Numeric>(
        &self,
        first: usize,
        part: &mut [T],
        positions: Range<usize>,
        source: Strided<'_, T>,
        combine: &dyn Loops<T>,
    ) {
        let step = source.axes.inner_stride();
        if self.places.picks_in_rows() && step <= 1 {
            return self.places.rows(positions.start, positions.len(), |element, indices, run| {
                let values = &source.elements[source.axes.element(positions.start + run.start)..];
                combine.elements(0, &mut part[element - first..], indices, values, step);
            });
        }
        for start in positions.clone().step_by(BLOCK) {
            self.places.with_elements(start, BLOCK.min(positions.end - start), &mut |elements| {
                source.with_block(start, elements.len(), |values| {
                    combine.elements(first, part, elements, values, 1);
                });
            });
        }
    }

    /// Sends what lands in `part`, which is the target from the offset `first` on.
    fn send_rows<T: Numeric>(
        &self,
        first: usize,
        part: &mut [T],
        source: Strided<'_, T>,
        combine: &dyn Loops<T>,
    ) {
        const BATCH: usize = 256;
        let (rows, row) = source.axes.split_at(source.axes.shape.len() - 1);
        let (len, step, end) = (row.shape[0], row.strides[0], first + part.len());
        let (first_of_row, mut own) = (self.places.firsts_of_runs(), [(0, 0); BATCH]);
        for start in (0..rows.numel()).step_by(BATCH) {
            // The rows are picked with no branch, so that the CPU can wait for several at once.
            let mut count = 0;
            for number in start..rows.numel().min(start + BATCH) {
                let element = first_of_row(number);
                own[count] = (element, rows.element(number));
                count += usize::from((first < element + len) & (element < end));
            }
            combine.rows(first, part, &own[..count], source.elements, [len, step]);
        }
    }
}

/// The inner loops, which alone are compiled for each way to combine. `part` is the target from the
/// offset `first` on, and consecutive values are `step` apart.
trait Loops<T>: Sync {
    /// Sends a value to each of `offsets`.
    fn elements(&self, first: usize, part: &mut [T], offsets: &[i64], values: &[T], step: usize);

    /// Sends rows of `len` values. Each of `rows` is an offset in the target, and one in `values`.
    fn rows(
        &self,
        first: usize,
        part: &mut [T],
        rows: &[(usize, usize)],
        values: &[T],
        len_and_step: [usize; 2],
    );
}

impl<T: Copy, F: Fn(T, T) -> T + Sync> Loops<T> for F {
    fn elements(&self, first: usize, part: &mut [T], offsets: &[i64], values: &[T], step: usize) {
        for (number, &offset) in offsets.iter().enumerate() {
            let old = &mut part[offset as usize - first];
            *old = self(*old, values[number * step]);
        }
    }

    fn rows(
        &self,
        first: usize,
        part: &mut [T],
        rows: &[(usize, usize)],
        values: &[T],
        [len, step]: [usize; 2],
    ) {
        let end = first + part.len();
        let places = |&(element, from): &(usize, usize)| {
            let start = element.max(first);
            (
                start - first..end.min(element + len) - first,
                &values[from + (start - element) * step..],
            )
        };
        if step != 1 {
            for (old, new) in rows.iter().map(places) {
                let old = &mut part[old];
                (0..old.len()).for_each(|at| old[at] = self(old[at], new[at * step]));
            }
            return;
        }
        simd::vectorized(
            #[inline(always)]
            || {
                for (old, new) in rows.iter().map(places) {
                    for (old, &new) in part[old].iter_mut().zip(new) {
                        *old = self(*old, new);
                    }
                }
            },
        );
    }
}
