//! How a tensor's indices map to offsets in a flat buffer.

mod offsets;
mod plan;
mod reshape;
#[cfg(test)]
mod tests;
mod views;

use sconce_base::HostSlice;
use sconce_cpu::Source;
use smallvec::SmallVec;

use crate::MAX_RANK;
use crate::error::{Result, ensure};
pub(crate) use plan::{Lineup, Plan, Planner, broadcast_shapes, merge_axes};

/// Up to this rank, a layout needs no allocation.
const INLINE: usize = 6;

/// One number for each axis.
pub(crate) type Dims = SmallVec<[usize; INLINE]>;

/// A shape, with the place in a flat buffer of each element.
///
/// The element at `index` is stored at `offset + Σ index[axis] * strides[axis]`. Strides count
/// elements and are never negative. They may be 0 (a broadcast) or overlap (sliding windows).
// Invariant: the rank is at most `MAX_RANK`, and the lengths other than 0 multiply to at most
// `isize::MAX`. So no product of lengths overflows.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    shape: Dims,
    strides: Dims,
    offset: usize,
}

impl Clone for Layout {
    #[inline]
    fn clone(&self) -> Self {
        Self { shape: dims(&self.shape), strides: dims(&self.strides), offset: self.offset }
    }
}

/// As `Dims::from_slice`, whose call to `memcpy` takes longer than a view does.
#[inline]
pub(crate) fn dims(numbers: &[usize]) -> Dims {
    if numbers.len() > INLINE {
        return Dims::from_slice(numbers);
    }
    let elements = std::array::from_fn(|axis| numbers.get(axis).copied().unwrap_or(0));
    Dims::from_buf_and_len(elements, numbers.len())
}

/// As [`dims`], with `number` of each of `len` axes.
#[inline(always)]
pub(crate) fn dims_by(len: usize, number: impl Fn(usize) -> usize) -> Dims {
    if len > INLINE {
        return (0..len).map(number).collect();
    }
    Dims::from_buf_and_len(std::array::from_fn(|at| if at < len { number(at) } else { 0 }), len)
}

impl Layout {
    /// The length of each axis.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// How many elements one step along each axis moves.
    #[inline]
    pub fn strides(&self) -> &[usize] {
        &self.strides
    }

    /// The offset of the first element.
    #[inline]
    pub fn offset(&self) -> usize {
        self.offset
    }

    /// The number of axes.
    #[inline]
    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// The number of elements.
    #[inline]
    pub fn numel(&self) -> usize {
        self.shape.iter().product()
    }

    /// How much of the buffer it covers, in elements, gaps included.
    #[inline]
    pub fn span(&self) -> usize {
        let reach = |sum, (len, stride): (usize, usize)| Some(sum + len.checked_sub(1)? * stride);
        self.axes().try_fold(1, reach).unwrap_or(0)
    }

    /// Whether the elements are consecutive in memory, in row-major order.
    #[inline]
    pub fn is_contiguous(&self) -> bool {
        is_packed(self.axes())
    }

    /// The part of `elements` that this layout reaches, as a host kernel reads them.
    #[inline]
    pub(crate) fn over<'a>(&'a self, elements: HostSlice<'a>) -> Source<'a> {
        Source { elements, offset: self.offset, shape: &self.shape, strides: &self.strides }
    }

    /// The row-major layout of `shape`, if that is a valid shape.
    pub(crate) fn row_major(shape: &[usize]) -> Result<Self> {
        check_shape(shape)?;
        Ok(Self::packed(shape, 0..shape.len()))
    }

    #[inline]
    pub(crate) fn flat(len: usize) -> Self {
        Self::of([len], [1], 0)
    }

    /// The caller keeps the invariant.
    #[inline(always)]
    pub(crate) fn of<const N: usize>(
        shape: [usize; N],
        strides: [usize; N],
        offset: usize,
    ) -> Self {
        Self { shape: dims(&shape), strides: dims(&strides), offset }
    }

    /// How many elements there are, if there are any, and the strides are those of a new row-major tensor.
    #[inline(always)]
    pub(crate) fn packed_len(&self) -> Option<usize> {
        let packed =
            |elements, (len, stride)| (stride == elements && len > 0).then(|| elements * len);
        self.axes().rev().try_fold(1, packed)
    }

    #[inline]
    pub(crate) fn set_offset(&mut self, offset: usize) {
        self.offset = offset;
    }

    /// The dense layout of `shape` whose axes are stored in `order`, outermost first.
    #[inline(always)]
    fn packed(shape: &[usize], order: impl DoubleEndedIterator<Item = usize>) -> Self {
        let mut layout = Self { shape: dims(shape), strides: dims(shape), offset: 0 };
        let (strides, mut stride) = (layout.strides.as_mut_slice(), 1);
        for axis in order.rev() {
            strides[axis] = stride;
            stride *= shape[axis].max(1);
        }
        layout
    }

    #[inline]
    pub(crate) fn packed_row_major(&self) -> Self {
        Self::packed(&self.shape, 0..self.rank())
    }

    #[inline]
    pub(crate) fn at(self, offset: usize) -> Self {
        Self { offset, ..self }
    }

    /// The same shape, which has elements, under other strides, unless they reach too far to count.
    pub(crate) fn with_strides(self, strides: &[usize], offset: usize) -> Option<Self> {
        let used =
            self.shape.iter().zip(strides).map(|(&len, &stride)| if len == 1 { 1 } else { stride });
        let layout = Self { strides: used.collect(), offset, ..self };
        let reach =
            |end: usize, (len, stride): (usize, usize)| end.checked_add(len.checked_mul(stride)?);
        layout.axes().try_fold(offset, reach).and(Some(layout.clone()))
    }

    /// Whether the elements are consecutive in memory in some order, so that no two overlap.
    #[inline]
    pub(crate) fn is_dense(&self) -> bool {
        self.is_contiguous() || self.is_packed_in_memory_order()
    }

    fn is_packed_in_memory_order(&self) -> bool {
        is_packed(self.memory_order().iter().map(|&axis| (self.shape[axis], self.strides[axis])))
    }

    /// Refuses a view with more elements than any memory holds. Broadcasts and windows make those
    /// cheaply, and a kernel with a small result would walk one for days.
    #[inline]
    pub(crate) fn check_walkable(&self) -> Result<()> {
        const MOST: u64 = 1 << 44;
        let numel = self.numel();
        ensure!(
            numel as u64 <= MOST,
            OutOfMemory,
            "an op reads at most {MOST} elements, got {numel}"
        );
        Ok(())
    }

    /// A short axis among those whose elements may overlap in memory, if there are any.
    pub(crate) fn overlapping_axis(&self) -> Option<usize> {
        let (mut span, mut shortest) = (1, None);
        for axis in self.memory_order().into_iter().rev().filter(|&axis| self.shape[axis] > 1) {
            shortest =
                shortest.filter(|&it: &usize| self.shape[it] < self.shape[axis]).or(Some(axis));
            if self.strides[axis] < span {
                return shortest;
            }
            span += (self.shape[axis] - 1) * self.strides[axis];
        }
        None
    }

    /// Whether both have the same shape and strides.
    #[inline]
    pub(crate) fn is_strided_like(&self, other: &Self) -> bool {
        self.rank() == other.rank() && self.axes().zip(other.axes()).all(|(a, b)| a == b)
    }

    /// Whether `axis` is longer than 1, and repeats one stored element.
    pub(crate) fn repeats(&self, axis: usize) -> bool {
        self.strides[axis] == 0 && self.shape[axis] > 1
    }

    /// The axes from the largest stride to the smallest.
    pub(crate) fn memory_order(&self) -> Dims {
        let mut order = dims_by(self.rank(), |axis| axis);
        order.sort_unstable_by_key(|&axis| (std::cmp::Reverse(self.strides[axis]), axis));
        order
    }

    /// The length and the stride of each axis.
    #[inline]
    fn axes(&self) -> impl DoubleEndedIterator<Item = (usize, usize)> {
        self.shape.iter().copied().zip(self.strides.iter().copied())
    }
}

/// Whether each axis, of those that are longer than 1, steps over exactly the ones after it.
#[inline]
fn is_packed(axes: impl DoubleEndedIterator<Item = (usize, usize)>) -> bool {
    let mut elements = 1;
    axes.rev().all(|(len, stride)| {
        let fits = len == 1 || stride == elements;
        elements *= len;
        fits
    })
}

#[inline]
pub(crate) fn check_shape(shape: &[usize]) -> Result<()> {
    let rank = shape.len();
    ensure!(rank <= MAX_RANK, Shape, "the rank is at most {MAX_RANK}, got {rank}");
    let product = shape.iter().try_fold(1usize, |product, &len| product.checked_mul(len.max(1)));
    let fits = product.is_some_and(|product| isize::try_from(product).is_ok());
    ensure!(fits, Shape, "the shape {shape:?} has too many elements");
    Ok(())
}
