//! Reading a strided view as consecutive blocks.
//!
//! Kernels see only plain slices. This module gathers them from any layout, or borrows them where
//! the elements are already in order.

use std::borrow::Cow;

use sconce_base::{DType, Element, HostSlice, MAX_RANK, Result, Scalar};

use crate::memory::element::{Numeric, convert, zeros};
use crate::memory::runs::{SHORT_ROW, read_contiguous, read_rows, read_run};
use crate::parallel::{BLOCK, with_scratch};

/// A view whose element type is not yet known. It has at least one axis and one element.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    /// The whole buffer.
    pub elements: HostSlice<'a>,
    /// The offset of the first element.
    pub offset: usize,
    /// The length of each axis.
    pub shape: &'a [usize],
    /// How many elements one step along each axis moves.
    pub strides: &'a [usize],
}

impl<'a> Source<'a> {
    /// The elements of a view that is contiguous.
    pub fn elements<T: Element>(self) -> Result<&'a [T]> {
        Ok(&self.elements.typed()?[self.offset..][..self.shape.iter().product()])
    }

    #[inline]
    pub(crate) fn dtype(&self) -> DType {
        self.elements.info().dtype
    }

    #[inline]
    pub(crate) fn typed<T: Element>(self) -> Result<Strided<'a, T>> {
        let axes = Axes { shape: self.shape, strides: self.strides };
        Ok(Strided { elements: &self.elements.typed()?[self.offset..], axes })
    }
}

/// A view or a number.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub enum Input<'a> {
    Elements(Source<'a>),
    Number(Scalar),
}

impl<'a> Input<'a> {
    #[inline]
    pub(crate) fn typed<T: Numeric>(self) -> Result<TypedInput<'a, T>> {
        match self {
            Self::Elements(source) => source.typed().map(TypedInput::Elements),
            Self::Number(value) => Ok(TypedInput::Number(T::Wide::from_scalar(value))),
        }
    }
}

pub(crate) enum TypedInput<'a, T: Numeric> {
    Elements(Strided<'a, T>),
    Number(T::Wide),
}

impl<T: Numeric> TypedInput<'_, T> {
    /// The value of every element, if it is a number or one element that is broadcast.
    pub(crate) fn only_value(&self) -> Option<f64> {
        match self {
            Self::Elements(view) => (view.axes.strides == [0]).then(|| convert(view.elements[0])),
            Self::Number(value) => Some(convert(*value)),
        }
    }

    #[inline]
    pub(crate) fn with_wide(&self, start: usize, len: usize, body: &mut dyn FnMut(&[T::Wide])) {
        match self {
            Self::Elements(view) => view.with_wide(start, len, body),
            Self::Number(value) => with_scratch(len, *value, |block| body(block)),
        }
    }
}

/// The lengths and strides of one axis or more.
#[derive(Clone, Copy)]
pub(crate) struct Axes<'a> {
    pub(crate) shape: &'a [usize],
    pub(crate) strides: &'a [usize],
}

impl Axes<'_> {
    pub(crate) fn numel(&self) -> usize {
        self.shape.iter().product()
    }

    pub(crate) fn is_contiguous(&self) -> bool {
        let mut axes = self.shape.iter().zip(self.strides).rev();
        let packed =
            |elements, (&len, &stride)| (len == 1 || stride == elements).then_some(elements * len);
        axes.try_fold(1usize, packed).is_some()
    }

    pub(crate) fn inner_stride(&self) -> usize {
        self.strides[self.strides.len() - 1]
    }

    pub(crate) fn split_at(self, axis: usize) -> (Self, Self) {
        let (shapes, strides) = (self.shape.split_at(axis), self.strides.split_at(axis));
        (Self { shape: shapes.0, strides: strides.0 }, Self { shape: shapes.1, strides: strides.1 })
    }

    /// The offset of the element at the row-major `position`. This also works with no axes.
    #[inline]
    pub(crate) fn element(&self, mut position: usize) -> usize {
        let Some(outermost) = self.strides.first() else { return 0 };
        let mut element = 0;
        for (len, stride) in self.shape[1..].iter().zip(&self.strides[1..]).rev() {
            element += position % len * stride;
            position /= len;
        }
        element + position * outermost
    }

    /// Walks `len` elements from the row-major position `start`, as runs along the last axis.
    /// `visit` gets a run's first offset, and the part of `0..len` that it covers.
    #[inline]
    pub(crate) fn runs(
        &self,
        start: usize,
        len: usize,
        mut visit: impl FnMut(usize, std::ops::Range<usize>),
    ) {
        let last = self.shape.len() - 1;
        if last == 0 {
            return visit(start * self.strides[0], 0..len);
        }
        let mut index = [0; MAX_RANK + 1];
        let mut rest = start;
        for axis in (0..=last).rev() {
            (index[axis], rest) = (rest % self.shape[axis], rest / self.shape[axis]);
        }
        let (outer, mut column, mut done) = (&self.strides[..last], index[last], 0);
        let mut row: usize = index.iter().zip(outer).map(|(at, stride)| at * stride).sum();
        while done < len {
            let end = len.min(done + self.shape[last] - column);
            visit(row + column * self.strides[last], done..end);
            (done, column) = (end, 0);
            for axis in (0..last).rev() {
                if index[axis] + 1 < self.shape[axis] {
                    index[axis] += 1;
                    row += outer[axis];
                    break;
                }
                row -= std::mem::take(&mut index[axis]) * outer[axis];
            }
        }
    }
}

/// A view whose first element is the first of `elements`.
#[derive(Clone, Copy)]
pub(crate) struct Strided<'a, T> {
    pub(crate) elements: &'a [T],
    pub(crate) axes: Axes<'a>,
}

impl<'a, T: Numeric> Strided<'a, T> {
    /// The view that has `axes`, and starts `element` elements after this one.
    #[inline]
    pub(crate) fn part(&self, element: usize, axes: Axes<'a>) -> Self {
        Self { elements: &self.elements[element..], axes }
    }

    /// Fills `out` with the elements from the row-major position `start` on.
    #[inline]
    pub(crate) fn read(&self, start: usize, out: &mut [T]) {
        match self.axes.strides {
            [1] => read_contiguous(&self.elements[start..], out),
            _ => self.gather(start, out),
        }
    }

    /// As [`read`](Self::read), for a view whose axes have not been merged.
    pub(crate) fn read_unmerged(&self, start: usize, out: &mut [T]) {
        match self.axes.is_contiguous() {
            true => read_contiguous(&self.elements[start..], out),
            false => self.gather(start, out),
        }
    }

    fn gather(&self, start: usize, out: &mut [T]) {
        let (outer, row) = self.axes.split_at(self.axes.shape.len() - 1);
        let width = row.shape[0];
        if outer.shape.is_empty() || width > SHORT_ROW || out.len() < 8 * width {
            return self.gather_runs(start, out);
        }
        let (head, rest) = out.split_at_mut(start.next_multiple_of(width) - start);
        let (rows, tail) = rest.split_at_mut(rest.len() / width * width);
        self.gather_runs(start, head);
        self.gather_runs(start + head.len() + rows.len(), tail);
        let strides = [outer.inner_stride(), row.strides[0]];
        outer.runs(start.div_ceil(width), rows.len() / width, |element, run| {
            let out = &mut rows[run.start * width..run.end * width];
            read_rows(&self.elements[element..], strides, width, out);
        });
    }

    fn gather_runs(&self, start: usize, out: &mut [T]) {
        let stride = self.axes.inner_stride();
        self.axes.runs(start, out.len(), |element, run| {
            read_run(&self.elements[element..], stride, &mut out[run])
        });
    }

    /// Lends at most a [`BLOCK`] of elements, from the row-major position `start` on.
    #[inline]
    pub(crate) fn with_block<R>(
        &self,
        start: usize,
        len: usize,
        body: impl FnOnce(&[T]) -> R,
    ) -> R {
        match self.borrow(start, len) {
            Some(block) => body(block),
            None if self.axes.inner_stride() == 0 && self.is_in_one_row(start, len) => {
                with_scratch(len, self.elements[self.axes.element(start)], |block| body(block))
            }
            None => with_scratch(len, T::default(), |block| {
                self.read(start, block);
                body(block)
            }),
        }
    }

    /// As [`with_block`](Self::with_block), in the type that arithmetic runs in.
    ///
    /// `body` is `dyn`, so that this is compiled once for each type and not for each kernel.
    #[inline(never)]
    pub(crate) fn with_wide(&self, start: usize, len: usize, body: &mut dyn FnMut(&[T::Wide])) {
        self.with_block(start, len, |block| T::read_wide(block, body));
    }

    /// All elements in row-major order, in the type that arithmetic runs in.
    pub(crate) fn to_wide(self) -> Result<Cow<'a, [T::Wide]>> {
        let len = self.axes.numel();
        if let Some(elements) = T::as_wide(self.elements).filter(|_| self.axes.is_contiguous()) {
            return Ok(Cow::Borrowed(&elements[..len]));
        }
        let mut wide = zeros(len)?;
        for (start, out) in (0..).step_by(BLOCK).zip(wide.chunks_mut(BLOCK)) {
            self.with_block(start, out.len(), |block| T::widen(block, out));
        }
        Ok(Cow::Owned(wide))
    }

    /// The elements themselves, if they are consecutive in one row.
    #[inline(always)]
    pub(crate) fn borrow(&self, start: usize, len: usize) -> Option<&'a [T]> {
        (self.axes.inner_stride() == 1 && self.is_in_one_row(start, len))
            .then(|| &self.elements[self.axes.element(start)..][..len])
    }

    #[inline]
    fn is_in_one_row(&self, start: usize, len: usize) -> bool {
        match *self.axes.shape {
            [_, .., row] => start % row + len <= row,
            _ => true,
        }
    }
}
