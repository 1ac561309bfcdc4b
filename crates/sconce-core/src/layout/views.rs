//! Views, as arithmetic on a layout. Axes and bounds have been checked by the caller.

use super::{Layout, check_shape, dims, dims_by};
use crate::error::{Result, ensure};

impl Layout {
    /// Keeps `len` elements of `axis`, from `start` on and `step` apart.
    #[inline]
    pub(crate) fn step(&mut self, axis: usize, start: usize, len: usize, step: usize) {
        if len > 0 {
            self.offset += start * self.strides[axis];
        }
        // With one element the step is never taken, and may be large enough to overflow.
        if len > 1 {
            self.strides[axis] *= step;
        }
        self.shape[axis] = len;
    }

    pub(crate) fn stepped(mut self, axis: usize, start: usize, len: usize, step: usize) -> Self {
        self.step(axis, start, len, step);
        self
    }

    pub(crate) fn narrowed(self, axis: usize, start: usize, len: usize) -> Self {
        self.stepped(axis, start, len, 1)
    }

    /// Keeps one position of `axis`, and drops the axis.
    pub(crate) fn selected(mut self, axis: usize, index: usize) -> Self {
        self.shape.remove(axis);
        self.offset += index * self.strides.remove(axis);
        self
    }

    #[inline]
    pub(crate) fn transpose(&mut self, a: usize, b: usize) {
        self.shape.swap(a, b);
        self.strides.swap(a, b);
    }

    pub(crate) fn transposed(mut self, a: usize, b: usize) -> Self {
        self.transpose(a, b);
        self
    }

    /// The listed axes in the listed order. Any others stay at their first position.
    pub(crate) fn permuted(&self, order: &[usize]) -> Self {
        let pick = |numbers: &[usize]| dims_by(order.len(), |at| numbers[order[at]]);
        Self { shape: pick(&self.shape), strides: pick(&self.strides), offset: self.offset }
    }

    pub(crate) fn unsqueezed(mut self, axis: usize) -> Result<Self> {
        self.shape.insert(axis, 1);
        self.strides.insert(axis, 0);
        check_shape(&self.shape)?;
        Ok(self)
    }

    /// Stretches axes of length 1, and adds leading ones, to reach `shape`.
    pub(crate) fn expanded(&self, shape: &[usize]) -> Result<Self> {
        check_shape(shape)?;
        let mut pairs = self.shape.iter().rev().zip(shape.iter().rev());
        let fits = self.rank() <= shape.len() && pairs.all(|(&from, &to)| from == to || from == 1);
        ensure!(fits, Shape, "cannot broadcast {:?} to {shape:?}", self.shape());
        let (lens, strides, added) = (self.shape(), self.strides(), shape.len() - self.rank());
        let stride = |axis: usize| match axis.checked_sub(added) {
            Some(own) if lens[own] != 1 => strides[own],
            _ => 0,
        };
        Ok(Self { shape: dims(shape), strides: dims_by(shape.len(), stride), offset: self.offset })
    }

    /// The windows of `size` along `axis`, `step` apart, with the window as a new last axis.
    pub(crate) fn unfolded(mut self, axis: usize, size: usize, step: usize) -> Result<Self> {
        let windows = (self.shape[axis] - size) / step + 1;
        self.shape.push(size);
        self.strides.push(self.strides[axis]);
        let layout = self.stepped(axis, 0, windows, step);
        check_shape(&layout.shape)?;
        Ok(layout)
    }

    /// The elements whose positions along the equally long axes `keep` and `drop` are the same.
    pub(crate) fn diagonal(mut self, keep: usize, drop: usize) -> Self {
        if self.shape[keep] > 1 {
            self.strides[keep] += self.strides[drop];
        }
        self.selected(drop, 0)
    }

    /// With the first position alone of each axis that is `chosen`.
    #[inline]
    pub(crate) fn shrunk(&self, chosen: impl Fn(usize) -> bool) -> Self {
        let shape = dims_by(self.rank(), |axis| if chosen(axis) { 1 } else { self.shape[axis] });
        Self { shape, strides: dims(&self.strides), offset: self.offset }
    }

    /// Shrinks each broadcast axis to the one element that it repeats.
    pub(crate) fn without_repeats(self) -> Self {
        self.shrunk(|axis| self.repeats(axis))
    }

    /// The leading axes, and the last `count`.
    pub(crate) fn split_last(&self, count: usize) -> (Self, Self) {
        let part = |axes: std::ops::Range<usize>| Self {
            shape: dims(&self.shape[axes.clone()]),
            strides: dims(&self.strides[axes]),
            offset: self.offset,
        };
        let split = self.rank() - count;
        (part(0..split), part(split..self.rank()))
    }

    /// The axes of this layout followed by those of `inner`, at this layout's offset.
    pub(crate) fn joined(mut self, inner: &Self) -> Self {
        self.shape.extend_from_slice(&inner.shape);
        self.strides.extend_from_slice(&inner.strides);
        self
    }
}
