//! Two-dimensional views, to read and to write.

use std::marker::PhantomData;
use std::ops::Range;

use crate::memory::strided::Strided;

/// A matrix with at least one element, all of which are in `elements`.
#[derive(Clone, Copy)]
pub(crate) struct Matrix<'a, T> {
    elements: &'a [T],
    shape: [usize; 2],
    strides: [usize; 2],
}

impl<'a, T> Matrix<'a, T> {
    /// An axis of length 1 gets the stride 1, so that a vector is contiguous as a row and as a column.
    #[inline]
    pub(crate) fn new(elements: &'a [T], shape: [usize; 2], strides: [usize; 2]) -> Self {
        let strides = [0, 1].map(|axis| if shape[axis] == 1 { 1 } else { strides[axis] });
        Self { elements: &elements[..span(shape, strides)], shape, strides }
    }

    pub(crate) fn of(view: Strided<'a, T>) -> Self {
        let pair = |numbers: &[usize]| [numbers[0], numbers[1]];
        Self::new(view.elements, pair(view.axes.shape), pair(view.axes.strides))
    }

    pub(crate) fn row_major(elements: &'a [T], columns: usize) -> Self {
        Self::new(elements, [elements.len() / columns, columns], [columns, 1])
    }

    /// The buffer from the first element to the last.
    #[inline]
    pub(crate) fn elements(&self) -> &'a [T] {
        self.elements
    }

    #[inline]
    pub(crate) fn shape(&self) -> [usize; 2] {
        self.shape
    }

    #[inline]
    pub(crate) fn strides(&self) -> [usize; 2] {
        self.strides
    }

    #[inline]
    pub(crate) fn transposed(mut self) -> Self {
        self.shape.reverse();
        self.strides.reverse();
        self
    }

    /// The `shape` elements from `corner` on.
    #[inline]
    pub(crate) fn part(&self, corner: [usize; 2], shape: [usize; 2]) -> Self {
        let element = |at: [usize; 2]| at[0] * self.strides[0] + at[1] * self.strides[1];
        let last = [0, 1].map(|axis| corner[axis] + shape[axis] - 1);
        // Inside this matrix, nothing overflows.
        assert!((0..2).all(|axis| (corner[axis]..self.shape[axis]).contains(&last[axis])));
        let strides = [0, 1].map(|axis| if shape[axis] == 1 { 1 } else { self.strides[axis] });
        Self { elements: &self.elements[element(corner)..=element(last)], shape, strides }
    }

    /// One row of a matrix whose rows are consecutive elements.
    #[inline]
    pub(crate) fn row(&self, row: usize) -> &'a [T] {
        &self.elements[row * self.strides[0]..][..self.shape[1]]
    }
}

/// Rows of floats to write, with gaps between them that may belong to another thread.
// Invariant: for `'a`, only this value reaches the `shape[1]` floats at `first + row * stride`, for
// each row below `shape[0]`. No two rows overlap.
pub(crate) struct MatrixMut<'a> {
    first: *mut f32,
    shape: [usize; 2],
    stride: usize,
    borrow: PhantomData<&'a mut [f32]>,
}

// SAFETY: it stands for a set of `&mut [f32]`.
unsafe impl Send for MatrixMut<'_> {}

impl<'a> MatrixMut<'a> {
    #[inline]
    pub(crate) fn new(elements: &'a mut [f32], shape: [usize; 2], stride: usize) -> Self {
        let [rows, columns] = shape;
        assert!(rows == 1 || columns <= stride, "rows overlap");
        let elements = &mut elements[..span(shape, [stride, 1])];
        Self { first: elements.as_mut_ptr(), shape, stride, borrow: PhantomData }
    }

    #[inline]
    pub(crate) fn row_major(elements: &'a mut [f32], columns: usize) -> Self {
        let rows = elements.len() / columns;
        Self::new(elements, [rows, columns], columns)
    }

    #[inline]
    pub(crate) fn shape(&self) -> [usize; 2] {
        self.shape
    }

    #[inline]
    pub(crate) fn row(&mut self, row: usize) -> &mut [f32] {
        assert!(row < self.shape[0]);
        // SAFETY: by the invariant, and `self` stays borrowed.
        unsafe { std::slice::from_raw_parts_mut(self.first.add(row * self.stride), self.shape[1]) }
    }

    /// The `shape` elements from `corner` on.
    #[inline]
    pub(crate) fn part(&mut self, corner: [usize; 2], shape: [usize; 2]) -> MatrixMut<'_> {
        // SAFETY: `self` stays borrowed, so no other part is made.
        unsafe { self.alias(corner, shape) }
    }

    /// Cuts this into a grid of `counts` parts, as even as whole `units` allow, and gives each with
    /// its corner. There are fewer if the units run out.
    pub(crate) fn into_grid(
        self,
        counts: [usize; 2],
        units: [usize; 2],
    ) -> impl Iterator<Item = ([usize; 2], Self)> {
        let [down, across] = [0, 1].map(|axis| cuts(self.shape[axis], units[axis], counts[axis]));
        let pairs = down.flat_map(move |rows| across.clone().map(move |it| (rows.clone(), it)));
        pairs.map(move |(rows, columns)| {
            let corner = [rows.start, columns.start];
            // SAFETY: no two pairs of ranges overlap, and `self` is given up.
            (corner, unsafe { self.alias(corner, [rows.len(), columns.len()]) })
        })
    }

    /// # Safety
    ///
    /// While the result lives, nothing else may reach its elements.
    #[inline]
    unsafe fn alias(&self, corner: [usize; 2], shape: [usize; 2]) -> Self {
        assert!(corner[0] + shape[0] <= self.shape[0] && corner[1] + shape[1] <= self.shape[1]);
        let first = self.first.wrapping_add(corner[0] * self.stride + corner[1]);
        Self { first, shape, ..*self }
    }
}

/// How many elements a matrix reaches. Unsafe code leans on this, so an overflow, or a matrix with no
/// elements, gives more than any slice has.
#[inline]
fn span(shape: [usize; 2], strides: [usize; 2]) -> usize {
    let reach = |axis: usize| shape[axis].checked_sub(1)?.checked_mul(strides[axis]);
    let span = || reach(0)?.checked_add(reach(1)?)?.checked_add(1);
    span().unwrap_or(usize::MAX)
}

/// `0..len` as at most `count` ranges of whole `unit`s, but for the end of the last.
pub(crate) fn cuts(
    len: usize,
    unit: usize,
    count: usize,
) -> impl Iterator<Item = Range<usize>> + Clone {
    let units = len.div_ceil(unit);
    let count = count.min(units);
    let bound = move |cut: usize| len.min((units / count * cut + cut.min(units % count)) * unit);
    (0..count).map(move |cut| bound(cut)..bound(cut + 1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[should_panic = "out of range"]
    fn strides_that_wrap_around_are_refused() {
        Matrix::new(&[0.0], [2, 2], [1 << 20, usize::MAX << 20]);
    }

    #[test]
    fn a_grid_reaches_each_element_once() {
        for (counts, units) in [([1, 1], [1, 1]), ([2, 3], [6, 4]), ([9, 50], [2, 1])] {
            let mut elements = [0.0; 13 * 20];
            for (_, mut part) in
                MatrixMut::new(&mut elements, [13, 17], 20).into_grid(counts, units)
            {
                (0..part.shape()[0])
                    .for_each(|row| part.row(row).iter_mut().for_each(|it| *it += 1.0));
            }
            assert!((0..elements.len()).all(|at| elements[at] == f32::from(at % 20 < 17)));
        }
    }
}
