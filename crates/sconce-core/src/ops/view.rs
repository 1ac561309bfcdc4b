//! Views: the same buffer under another layout.

use smallvec::SmallVec;

use crate::args::{
    Axes, Integer, Selection, Shape, Slice, resolve_axes, resolve_axis, resolve_bound,
    resolve_expand, resolve_index, resolve_reshape,
};
use crate::autodiff::{Call, recorder};
use crate::error::{ensure, error, op};
use crate::layout::{Dims, Layout};
use crate::{Backend, Result, Tensor};
use sconce_base::with_capacity;

/// # Views
impl<B: Backend> Tensor<B> {
    /// Takes part of each leading axis: see [`s!`](crate::s). An index drops its axis.
    ///
    /// Nothing is clamped: a bound outside the axis is an `Index` error. The result is a view,
    /// unless a step is negative.
    #[doc = example!(x = [[1, 2], [3, 4]] => x.slice(s![..;-1, 0])?.to_vec::<i32>()?, [3, 1])]
    pub fn slice(self, slices: impl IntoIterator<Item: Into<Slice>>) -> Result<Self> {
        op("slice", || {
            let slices = self.slice_list(slices);
            let (region, reversed) = sliced(&self.layout, &slices)?;
            let view = match recorder([&self]) {
                Some(record) => record(Call::View(self, &|whole| Ok(sliced(&whole, &slices)?.0)))?,
                None => self.with_layout(region),
            };
            view.flip(reversed.as_slice())
        })
    }

    /// As [`slice`](Self::slice), but a bound outside its axis moves to the nearer end, as in Python.
    #[doc = example!(x = [1, 2, 3] => x.slice_clamped(s![1..100])?.to_vec::<i32>()?, [2, 3])]
    pub fn slice_clamped(self, slices: impl IntoIterator<Item: Into<Slice>>) -> Result<Self> {
        op("slice_clamped", || self.slice(slices.into_iter().map(|slice| slice.into().clamped())))
    }

    /// Takes `len` positions of `axis`, from `start` on. A negative start counts from the end.
    #[doc = example!(x = [1, 2, 3] => x.narrow(0, 1, 2)?.to_vec::<i32>()?, [2, 3])]
    pub fn narrow(mut self, axis: impl Integer, start: impl Integer, len: usize) -> Result<Self> {
        op("narrow", || {
            let axis = resolve_axis(axis, self.rank())?;
            let full = self.shape()[axis];
            let start = resolve_bound(start.widen(), axis, full)?;
            let fits = len <= full - start;
            ensure!(
                fits,
                Index,
                "{len} positions from {start} on pass the end of axis {axis} of length {full}"
            );
            self.edit_view(|layout| layout.step(axis, start, len, 1))
        })?;
        Ok(self)
    }

    /// Takes one position of `axis`, and drops the axis.
    #[doc = example!(x = [[1, 2], [3, 4]] => x.select(1, -1)?.to_vec::<i32>()?, [2, 4])]
    pub fn select(self, axis: impl Integer, index: impl Integer) -> Result<Self> {
        op("select", || {
            let axis = resolve_axis(axis, self.rank())?;
            let index = resolve_index(index.widen(), axis, self.shape()[axis])?;
            self.map_layout(|layout| Ok(layout.selected(axis, index)))
        })
    }

    /// The same elements, in row-major order, in another shape. One length may be `-1`, and takes
    /// what is left. The result is a view whenever the strides allow it.
    ///
    /// ```
    /// # use sconce::{NdArray, prelude::*};
    /// let x = Tensor::<NdArray>::zeros([2, 3, 4], DType::F32, &Device::default())?;
    /// let batch = x.shape()[0];
    /// assert_eq!(x.reshape((batch, -1))?.shape(), [2, 12]);
    /// # Result::<()>::Ok(())
    /// ```
    #[doc(alias("view"))]
    pub fn reshape(mut self, shape: impl Shape) -> Result<Self> {
        op("reshape", || {
            let shape = shape.lengths();
            if self.node.is_none() && self.layout.repack(&shape) {
                return Ok(());
            }
            let shape = resolve_reshape(&shape, &self.layout)?;
            if let Some(record) = recorder([&self]) {
                self =
                    record(Call::Copy("reshape", self.take(), &|x| x.reshape(shape.as_slice())))?;
                return Ok(());
            }
            while !self.edit_layout(|layout| layout.reshape(&shape)) {
                self = self.copy_row_major()?;
            }
            Ok(())
        })?;
        Ok(self)
    }

    /// Joins the axes from `first` to `last`, both included, into one. A scalar becomes a vector.
    #[doc = example!(x = [[1, 2], [3, 4]] => x.flatten(0, -1)?.shape(), [4])]
    #[doc(alias("ravel"))]
    pub fn flatten(self, first: impl Integer, last: impl Integer) -> Result<Self> {
        op("flatten", || {
            let shape = if self.rank() == 0 { &[1] } else { self.shape() };
            let (first, last) =
                (resolve_axis(first, shape.len())?, resolve_axis(last, shape.len())?);
            ensure!(first <= last, Axis, "the first axis, {first}, comes after the last, {last}");
            let mut flat = Dims::from_slice(&shape[..first]);
            flat.push(shape[first..=last].iter().product());
            flat.extend_from_slice(&shape[last + 1..]);
            self.reshape(flat.as_slice())
        })
    }

    /// Swaps two axes.
    #[doc = example!(x = [[1, 2], [3, 4]] => x.transpose(0, 1)?.to_vec::<i32>()?, [1, 3, 2, 4])]
    #[doc(alias("swapaxes", "swapdims", "t"))]
    pub fn transpose(mut self, a: impl Integer, b: impl Integer) -> Result<Self> {
        let rank = self.rank();
        let (a, b) = op("transpose", || Ok((resolve_axis(a, rank)?, resolve_axis(b, rank)?)))?;
        self.edit_view(|layout| layout.transpose(a, b))?;
        Ok(self)
    }

    /// Puts the axes in the listed order. Each must come once.
    #[doc = example!(x = [[[1, 2, 3]]] => x.permute([2, 0, 1])?.shape(), [3, 1, 1])]
    #[doc(alias("permute_dims"))]
    pub fn permute(self, axes: impl Axes) -> Result<Self> {
        op("permute", || {
            let (order, rank) = (resolve_axes(&axes, self.rank())?, self.rank());
            ensure!(order.len() == rank, Axis, "needs each of {rank} axes once, got {order:?}");
            self.map_layout(|layout| Ok(layout.permuted(&order)))
        })
    }

    /// Drops `axis` if its length is 1. As in PyTorch, an axis of another length stays.
    #[doc = example!(x = [[1, 2]] => x.squeeze(0)?.shape(), [2])]
    pub fn squeeze(self, axis: impl Integer) -> Result<Self> {
        op("squeeze", || {
            let axis = resolve_axis(axis, self.rank())?;
            if self.shape()[axis] == 1 { self.select(axis, 0) } else { Ok(self.unchanged()) }
        })
    }

    /// Adds an axis of length 1, which will be `axis` of the result.
    #[doc = example!(x = [1, 2, 3] => x.unsqueeze(-1)?.shape(), [3, 1])]
    #[doc(alias("expand_dims"))]
    pub fn unsqueeze(self, axis: impl Integer) -> Result<Self> {
        op("unsqueeze", || {
            let axis = resolve_axis(axis, self.rank() + 1)?;
            self.map_layout(|layout| layout.unsqueezed(axis))
        })
    }

    /// Broadcasts to `shape` with no copy. A `-1` keeps the length that an axis has.
    #[doc = example!(x = [1, 2] => x.expand([2, -1])?.to_vec::<i32>()?, [1, 2, 1, 2])]
    #[doc(alias("broadcast_to", "expand_as"))]
    pub fn expand(self, shape: impl Shape) -> Result<Self> {
        op("expand", || {
            let shape = resolve_expand(&shape.lengths(), self.shape())?;
            self.broadcast_to(&shape)
        })
    }

    /// The windows of `size` along `axis`, `step` apart. The window is a new last axis.
    ///
    /// ```
    /// # use sconce::{NdArray, prelude::*};
    /// let x = Tensor::<NdArray>::from_array([1, 2, 3, 4, 5], &Device::default())?;
    /// assert_eq!(x.unfold(0, 3, 2)?.to_vec::<i32>()?, [1, 2, 3, 3, 4, 5]);
    /// # Result::<()>::Ok(())
    /// ```
    #[doc(alias("sliding_window_view"))]
    pub fn unfold(self, axis: impl Integer, size: usize, step: usize) -> Result<Self> {
        op("unfold", || {
            let axis = resolve_axis(axis, self.rank())?;
            let len = self.shape()[axis];
            ensure!(step > 0, InvalidArgument, "the step is 0");
            ensure!(
                size <= len,
                InvalidArgument,
                "a window of {size} exceeds axis {axis} of length {len}"
            );
            self.map_layout(|layout| layout.unfolded(axis, size, step))
        })
    }

    /// Cuts `axis` into views of the given sizes, which must add up to its length.
    #[doc = example!(x = [1, 2, 3] => x.split([1, 2], 0)?[1].to_vec::<i32>()?, [2, 3])]
    pub fn split(self, sizes: impl AsRef<[usize]>, axis: impl Integer) -> Result<Vec<Self>> {
        op("split", || {
            let (sizes, axis) = (sizes.as_ref(), resolve_axis(axis, self.rank())?);
            let len = self.shape()[axis];
            let total = sizes.iter().try_fold(0usize, |total, &size| total.checked_add(size));
            ensure!(
                total == Some(len),
                Shape,
                "the sizes {sizes:?} do not add up to {len}, the length of axis {axis}"
            );
            self.pieces(axis, sizes.iter().copied())
        })
    }

    /// Cuts `axis` into views of its length divided by `count`, rounded up. As in PyTorch, the
    /// last may be shorter, and there may be fewer than `count`.
    #[doc = example!(x = [1, 2, 3] => x.chunk(2, 0)?[1].to_vec::<i32>()?, [3])]
    pub fn chunk(self, count: usize, axis: impl Integer) -> Result<Vec<Self>> {
        op("chunk", || {
            let axis = resolve_axis(axis, self.rank())?;
            ensure!(count > 0, InvalidArgument, "the number of chunks is 0");
            let len = self.shape()[axis];
            let size = len.div_ceil(count);
            let count = if size == 0 { count } else { len.div_ceil(size) };
            self.pieces(axis, (0..count).map(|piece| size.min(len - piece * size)))
        })
    }

    /// [`chunk`](Self::chunk) as an array to destructure. Fewer than `N` is a `Shape` error.
    ///
    /// ```
    /// # use sconce::{NdArray, prelude::*};
    /// let fused = Tensor::<NdArray>::zeros([2, 12], DType::F32, &Device::default())?;
    /// let [query, _key, _value] = fused.chunks(-1)?;
    /// assert_eq!(query.shape(), [2, 4]);
    /// # Result::<()>::Ok(())
    /// ```
    pub fn chunks<const N: usize>(self, axis: impl Integer) -> Result<[Self; N]> {
        op("chunks", || {
            let shape = Dims::from_slice(self.shape());
            let too_short =
                |_| error!(Shape, "axis {} of {shape:?} does not give {N} chunks", axis.widen());
            self.chunk(N, axis)?.try_into().map_err(too_short)
        })
    }

    pub(crate) fn broadcast_to(self, shape: &[usize]) -> Result<Self> {
        self.map_layout(|layout| layout.expanded(shape))
    }

    /// The position of the last axis, which a scalar lacks.
    pub(crate) fn last_axis(&self) -> Result<usize> {
        self.rank().checked_sub(1).ok_or_else(|| error!(Shape, "needs an axis, got a scalar"))
    }

    /// Runs `along` with `axis` as the last axis.
    pub(super) fn along_last(
        self,
        axis: usize,
        along: impl FnOnce(Self) -> Result<Self>,
    ) -> Result<Self> {
        if axis + 1 == self.rank() {
            return along(self);
        }
        along(self.transpose(axis, -1)?)?.transpose(axis, -1)
    }

    /// A view. `change` must work on any layout of this tensor's shape.
    #[inline]
    pub(crate) fn map_layout(self, change: impl Fn(Layout) -> Result<Layout>) -> Result<Self> {
        if let Some(record) = recorder([&self]) {
            return record(Call::View(self, &change));
        }
        let Self { storage, layout, dtype, .. } = self;
        Ok(Self::from_parts(storage, change(layout)?, dtype))
    }

    /// [`map_layout`](Self::map_layout) with no move of the tensor, for the commonest views.
    #[inline]
    fn edit_view(&mut self, edit: impl Fn(&mut Layout)) -> Result<()> {
        if self.node.is_none() {
            self.edit_layout(edit);
            return Ok(());
        }
        *self = self.take().map_layout(|mut layout| {
            edit(&mut layout);
            Ok(layout)
        })?;
        Ok(())
    }

    /// For a tensor whose ops are not being recorded.
    #[inline]
    fn edit_layout<R>(&mut self, edit: impl Fn(&mut Layout) -> R) -> R {
        self.node = None;
        let outcome = edit(&mut self.layout);
        if self.numel() == 0 {
            *self = Self::empty(self.layout.packed_row_major(), self.dtype, self.storage.device());
        }
        outcome
    }

    /// An endless iterator is cut short, where it has been seen to be too long.
    pub(super) fn slice_list(
        &self,
        slices: impl IntoIterator<Item: Into<Slice>>,
    ) -> SmallVec<[Slice; 6]> {
        slices.into_iter().map(Into::into).take(self.rank() + 2).collect()
    }

    /// A view of no elements in `shape`, which has none.
    pub(super) fn emptied(self, shape: &[usize]) -> Result<Self> {
        self.map_layout(|_| Layout::row_major(shape))
    }

    pub(super) fn pieces(
        self,
        axis: usize,
        sizes: impl ExactSizeIterator<Item = usize>,
    ) -> Result<Vec<Self>> {
        let mut pieces = with_capacity(sizes.len())?;
        let mut start = 0;
        for size in sizes {
            pieces.push(self.clone().narrow(axis, start, size)?);
            start += size;
        }
        Ok(pieces)
    }
}

/// The elements that `slices` take, in increasing order, and the result's axes that run backwards.
pub(super) fn sliced(layout: &Layout, slices: &[Slice]) -> Result<(Layout, Dims)> {
    let (mut region, mut reversed_axes) = (layout.clone(), Dims::new());
    let (shape, mut kept, mut axis) = (layout.shape(), 0, 0);
    for (place, slice) in slices.iter().enumerate() {
        if slice.is_ellipsis() {
            let later = &slices[place + 1..];
            let is_plain = *slice == Slice::ELLIPSIS && !later.iter().any(|it| it.is_ellipsis());
            ensure!(is_plain, InvalidArgument, "there may be one ellipsis, with no step");
            let whole = (shape.len() - axis).saturating_sub(later.len());
            (kept, axis) = (kept + whole, axis + whole);
            continue;
        }
        ensure!(axis < shape.len(), Index, "there are more slices than the axes of {shape:?}");
        region = match slice.resolve(axis, shape[axis])? {
            Selection::Index(index) => region.selected(kept, index),
            Selection::Range { start, len, step, reversed } => {
                reversed_axes.extend(reversed.then_some(kept));
                kept += 1;
                region.stepped(kept - 1, start, len, step)
            }
        };
        axis += 1;
    }
    Ok((region, reversed_axes))
}
