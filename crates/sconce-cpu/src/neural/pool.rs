//! Pooling over the last two axes.
//!
//! A window is a range of rows by a range of columns. For each row of the result, the rows are
//! folded into one line first, on whole vectors, and then each window's part of that line. Where rows
//! are too short to fill a vector, it holds one pixel of several planes instead.

use std::ops::Range;

use sconce_base::{Element, HostSliceMut, Result, match_dtype, unsupported, with_capacity};

use crate::memory::element::{Numeric, convert, zeros};
use crate::memory::runs::read_run;
use crate::memory::strided::{Source, Strided};
use crate::parallel::{self, BLOCK};
use crate::reduction::fold::{ArgExtreme, Extreme, Fold, Sum};
use crate::simd::vectorized;

/// How many small planes are pooled side by side.
const LANES: usize = 16;

/// A plane is small if it is narrower than this, and has at most a [`BLOCK`] of pixels.
const NARROW: usize = 32;

/// How windows slide over a plane. A pair is `[height, width]`. Each window holds some of the input.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Pooling {
    pub size: [usize; 2],
    pub stride: [usize; 2],
    pub padding: [usize; 2],
    pub input: [usize; 2],
    pub output: [usize; 2],
    /// Only the greatest values take one other than 1.
    pub dilation: [usize; 2],
    /// Whether the windows are spread evenly over the input instead. Only the greatest values take this.
    pub adaptive: bool,
}

impl Pooling {
    /// Fills `out` with each window's greatest value, or its NaN.
    pub fn max(&self, x: Source<'_>, out: HostSliceMut<'_>) -> Result<()> {
        let windows = self.windows()?;
        match_dtype!(x.dtype(), T => {
            windows.fold::<T, Extreme<true>, T>(x.typed()?, out.typed()?, convert)
        })
    }

    /// Fills `out` with where in its plane each window first has its greatest value.
    pub fn argmax(&self, x: Source<'_>, out: &mut [i64]) -> Result<()> {
        let windows = self.windows()?;
        match_dtype!(x.dtype(), T,
            bool => Err(unsupported("the gradient of pooled bools")),
            integer => Err(unsupported("the gradient of pooled integers")),
            float => windows.fold::<T, ArgExtreme<true>, i64>(x.typed()?, out, |best| best.1 as i64),
        )
    }

    /// Fills `out` with each window's mean. Padding counts as zeros.
    pub fn mean(&self, x: Source<'_>, out: HostSliceMut<'_>) -> Result<()> {
        self.sums_over_area(&self.windows()?, x, out)
    }

    /// The transpose of [`mean`](Self::mean): shares each element of `x` out over its window.
    pub fn spread(&self, x: Source<'_>, out: HostSliceMut<'_>) -> Result<()> {
        let covering = |axis: usize| {
            ranges(self.input[axis], |at| {
                let (at, stride) = (at + self.padding[axis], self.stride[axis]);
                let end = self.output[axis].min(at / stride + 1);
                (at + 1).saturating_sub(self.size[axis]).div_ceil(stride).min(end)..end
            })
        };
        let windows = Windows {
            rows: covering(0)?,
            columns: covering(1)?,
            even: 0..0,
            stride: 1,
            steps: [1; 2],
        };
        self.sums_over_area(&windows, x, out)
    }

    fn sums_over_area(
        &self,
        windows: &Windows,
        x: Source<'_>,
        out: HostSliceMut<'_>,
    ) -> Result<()> {
        let area = self.size[0] as f64 * self.size[1] as f64;
        match_dtype!(x.dtype(), T,
            bool => Err(unsupported("a mean of bools")),
            integer => Err(unsupported("a mean of integers")),
            float => windows.fold::<T, Sum<f64>, T>(x.typed()?, out.typed()?, |sum| convert(sum / area)),
        )
    }

    /// The part of the input that a window covers on `axis`. It holds every `dilation`th position.
    pub fn window(&self, axis: usize, number: usize) -> Range<usize> {
        let (input, step, padding) = (self.input[axis], self.dilation[axis], self.padding[axis]);
        if self.adaptive {
            let (input, number, output) =
                (input as u128, number as u128, self.output[axis] as u128);
            return (number * input / output) as usize
                ..((number + 1) * input).div_ceil(output) as usize;
        }
        let start = number * self.stride[axis];
        let first = start + padding.saturating_sub(start).next_multiple_of(step) - padding;
        first..input.min((start + (self.size[axis] - 1) * step + 1).saturating_sub(padding))
    }

    fn windows(&self) -> Result<Windows> {
        let along = |axis: usize| ranges(self.output[axis], |number| self.window(axis, number));
        let (rows, columns, reach) =
            (along(0)?, along(1)?, (self.size[1] - 1) * self.dilation[1] + 1);
        let is_whole = |window: &Range<usize>| !self.adaptive && window.len() == reach;
        let first = columns.iter().position(is_whole).unwrap_or(0);
        let count = columns[first..].iter().take_while(|window| is_whole(window)).count();
        // A few wide windows are quicker one by one.
        let even = if count > self.size[1] { first..first + count } else { 0..0 };
        Ok(Windows { rows, columns, even, stride: self.stride[1], steps: self.dilation })
    }
}

fn ranges(count: usize, range: impl Fn(usize) -> Range<usize>) -> Result<Vec<Range<usize>>> {
    let mut ranges = with_capacity(count)?;
    ranges.extend((0..count).map(range));
    Ok(ranges)
}

/// The part of a plane that each element of the result is made from.
struct Windows {
    rows: Vec<Range<usize>>,
    columns: Vec<Range<usize>>,
    /// Those of `columns` that are equally wide, and `stride` apart.
    even: Range<usize>,
    stride: usize,
    /// How far apart a window's rows are, and its columns.
    steps: [usize; 2],
}

impl Windows {
    fn fold<T: Numeric, F: Fold<T::Wide>, U: Element>(
        &self,
        x: Strided<'_, T>,
        out: &mut [U],
        finish: impl Fn(F::Total) -> U + Sync,
    ) -> Result<()> {
        let (planes, plane) = x.axes.split_at(x.axes.shape.len() - 2);
        if plane.shape[1] < NARROW && plane.numel() <= BLOCK && planes.numel() >= LANES / 2 {
            self.fold_planes::<T, F, U>(x, out, finish)
        } else {
            self.fold_rows::<T, F, U>(x, out, finish)
        }
    }

    fn fold_planes<T: Numeric, F: Fold<T::Wide>, U: Element>(
        &self,
        x: Strided<'_, T>,
        out: &mut [U],
        finish: impl Fn(F::Total) -> U + Sync,
    ) -> Result<()> {
        let (planes, plane) = x.axes.split_at(x.axes.shape.len() - 2);
        let (width, len) = (plane.shape[1], self.rows.len() * self.columns.len());
        let offsets: Vec<_> = (0..plane.numel()).map(|pixel| plane.element(pixel)).collect();
        parallel::chunks(out, LANES * len, LANES * (plane.numel() + len), &|start, chunk| {
            let mut pixels = vec![[T::Wide::default(); LANES]; offsets.len()];
            for (first, out) in (start / len..).step_by(LANES).zip(chunk.chunks_mut(LANES * len)) {
                for lane in 0..out.len() / len {
                    let elements = &x.elements[planes.element(first + lane)..];
                    for (pixel, &offset) in pixels.iter_mut().zip(&offsets) {
                        pixel[lane] = convert(elements[offset]);
                    }
                }
                vectorized(
                    #[inline(always)]
                    || {
                        let mut at = 0;
                        for rows in &self.rows {
                            for columns in &self.columns {
                                let totals = fold_window::<_, F>(
                                    &pixels,
                                    width,
                                    [rows, columns],
                                    self.steps,
                                );
                                for (out, total) in out[at..].iter_mut().step_by(len).zip(totals) {
                                    *out = finish(total);
                                }
                                at += 1;
                            }
                        }
                    },
                );
            }
            Ok(())
        })
    }

    fn fold_rows<T: Numeric, F: Fold<T::Wide>, U: Element>(
        &self,
        x: Strided<'_, T>,
        out: &mut [U],
        finish: impl Fn(F::Total) -> U + Sync,
    ) -> Result<()> {
        let (planes, plane) = x.axes.split_at(x.axes.shape.len() - 2);
        let (width, len) = (plane.shape[1], self.columns.len());
        let work =
            width.saturating_mul(self.rows[self.rows.len() / 2].len()).saturating_add(2 * len);
        parallel::chunks(out, len, work, &|start, chunk| {
            let empty = |len| {
                with_capacity(len).map(|mut it| {
                    it.resize(len, F::empty());
                    it
                })
            };
            let (mut line, mut totals) = (empty(width)?, empty(len)?);
            let mut reader = RowReader::new(width, plane.strides[1])?;
            let (mut number, mut row) =
                (start / len / self.rows.len(), start / len % self.rows.len());
            let mut elements = &x.elements[planes.element(number)..];
            vectorized(
                #[inline(always)]
                || {
                    for out in chunk.chunks_mut(len) {
                        if row == self.rows.len() {
                            (number, row) = (number + 1, 0);
                            elements = &x.elements[planes.element(number)..];
                        }
                        line.fill(F::empty());
                        for y in stepping(&self.rows[row], self.steps[0]) {
                            let values = reader.read(&elements[y * plane.strides[0]..]);
                            for (at, (total, &value)) in line.iter_mut().zip(values).enumerate() {
                                *total = F::merge(*total, F::one(value, y * width + at));
                            }
                        }
                        self.across::<T::Wide, F>(&line, &mut totals);
                        for (out, &total) in out.iter_mut().zip(&totals) {
                            *out = finish(total);
                        }
                        row += 1;
                    }
                },
            );
            Ok(())
        })
    }

    /// Folds each window's part of `line`.
    #[inline(always)]
    fn across<T: Element, F: Fold<T>>(&self, line: &[F::Total], totals: &mut [F::Total]) {
        for at in (0..self.even.start).chain(self.even.end..totals.len()) {
            totals[at] = stepping(&self.columns[at], self.steps[1])
                .map(|x| line[x])
                .fold(F::empty(), F::merge);
        }
        let totals = &mut totals[self.even.clone()];
        let Some((last, others)) = totals.split_last_mut() else { return };
        others.fill(F::empty());
        *last = F::empty();
        for place in stepping(&self.columns[self.even.start], self.steps[1]) {
            let line = &line[place..];
            *last = F::merge(*last, line[others.len() * self.stride]);
            // A stride that is known lets the loop run on vectors.
            match self.stride {
                1 => merge_every::<T, F>(1, others, line),
                2 => merge_every::<T, F>(2, others, line),
                stride => merge_every::<T, F>(stride, others, line),
            }
        }
    }
}

/// As `step_by`, which starts with a division that takes longer than a small window does.
#[inline(always)]
fn stepping(range: &Range<usize>, step: usize) -> impl Iterator<Item = usize> {
    let (mut next, end) = (range.start, range.end);
    std::iter::from_fn(move || {
        let at = next;
        next = next.saturating_add(step);
        (at < end).then_some(at)
    })
}

/// The total of one window in each of the planes of `pixels`, whose rows are `width` long.
#[inline(always)]
fn fold_window<T: Element, F: Fold<T>>(
    pixels: &[[T; LANES]],
    width: usize,
    [rows, columns]: [&Range<usize>; 2],
    steps: [usize; 2],
) -> [F::Total; LANES] {
    let mut totals = [F::empty(); LANES];
    for y in stepping(rows, steps[0]) {
        for x in stepping(columns, steps[1]) {
            for (total, &value) in totals.iter_mut().zip(&pixels[y * width + x]) {
                *total = F::merge(*total, F::one(value, y * width + x));
            }
        }
    }
    totals
}

#[inline(always)]
fn merge_every<T: Element, F: Fold<T>>(stride: usize, totals: &mut [F::Total], line: &[F::Total]) {
    for (total, elements) in totals.iter_mut().zip(line.chunks_exact(stride)) {
        *total = F::merge(*total, elements[0]);
    }
}

/// Lends rows as consecutive elements of the type that arithmetic runs in.
struct RowReader<T: Numeric> {
    stride: usize,
    gathered: Vec<T>,
    widened: Vec<T::Wide>,
}

impl<T: Numeric> RowReader<T> {
    fn new(len: usize, stride: usize) -> Result<Self> {
        Ok(Self { stride, gathered: zeros(len)?, widened: zeros(len)? })
    }

    #[inline(always)]
    fn read<'a>(&'a mut self, elements: &'a [T]) -> &'a [T::Wide] {
        let row = match self.stride {
            1 => &elements[..self.gathered.len()],
            stride => {
                read_run(elements, stride, &mut self.gathered);
                &self.gathered
            }
        };
        T::as_wide(row).unwrap_or_else(|| {
            T::widen(row, &mut self.widened);
            &self.widened
        })
    }
}
