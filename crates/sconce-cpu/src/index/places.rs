//! The elements that a tensor of indices names.

use std::ops::Range;

use sconce_base::{MAX_RANK, Result};

use crate::memory::strided::{Axes, Source, Strided};
use crate::parallel;

/// Finds the offset that each index names.
pub(super) struct Places<'a> {
    pub(super) indices: Strided<'a, i64>,
    /// The indexed tensor's strides, with 0 for the indexed axis.
    strides: [usize; MAX_RANK + 1],
    axis_stride: usize,
}

impl<'a> Places<'a> {
    pub(super) fn new(indexed: &[usize], axis: usize, indices: Source<'a>) -> Result<Self> {
        let mut strides = [0; MAX_RANK + 1];
        strides[..indexed.len()].copy_from_slice(indexed);
        let axis_stride = std::mem::take(&mut strides[axis]);
        Ok(Self { indices: indices.typed()?, strides, axis_stride })
    }

    /// Whether each row of the indices repeats one index, and so names consecutive elements.
    pub(super) fn names_runs(&self) -> bool {
        self.indices.axes.inner_stride() == 0
            && self.strides[self.indices.axes.shape.len() - 1] == 1
    }

    /// For each such row, the first element that it names.
    #[inline]
    pub(super) fn firsts_of_runs(&self) -> impl Fn(usize) -> usize {
        let Strided { elements, axes } = self.indices;
        let rows = axes.split_at(axes.shape.len() - 1).0;
        let beside = Axes { shape: rows.shape, strides: &self.strides[..rows.shape.len()] };
        move |row| beside.element(row) + elements[rows.element(row)] as usize * self.axis_stride
    }

    /// Whether each row of the indices is many consecutive elements, and picks among consecutive elements.
    pub(super) fn picks_in_rows(&self) -> bool {
        let Axes { shape, strides } = self.indices.axes;
        let last = shape.len() - 1;
        shape[last] >= 16 && [strides[last], self.axis_stride, self.strides[last]] == [1, 1, 0]
    }

    /// Walks `len` such indices from the position `start`. `visit` gets the offset that an index of 0
    /// would name, a row's indices, and the part of `0..len` that they cover.
    #[inline]
    pub(super) fn rows(
        &self,
        start: usize,
        len: usize,
        mut visit: impl FnMut(usize, &[i64], Range<usize>),
    ) {
        let Strided { elements, axes } = self.indices;
        let beside = Axes { shape: axes.shape, strides: &self.strides[..axes.shape.len()] };
        beside.runs(start, len, |first, run| {
            visit(first, &elements[axes.element(start + run.start)..][..run.len()], run);
        });
    }

    /// Lends the offsets that a block of indices names.
    pub(super) fn with_elements(&self, start: usize, len: usize, body: &mut dyn FnMut(&[i64])) {
        let shape = self.indices.axes.shape;
        let axes = Axes { shape, strides: &self.strides[..shape.len()] };
        parallel::with_scratch(len, 0, |elements| {
            self.indices.read(start, elements);
            axes.runs(start, len, |first, run| {
                for (step, element) in elements[run].iter_mut().enumerate() {
                    *element =
                        (first + step * axes.inner_stride() + *element as usize * self.axis_stride)
                            as i64;
                }
            });
            body(elements);
        });
    }
}
