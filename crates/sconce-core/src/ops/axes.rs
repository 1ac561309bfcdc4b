//! Views that split, move or add axes.

use sconce_base::with_capacity;

use crate::args::{Integer, IntoTensor, Shape, Slice, resolve_axis, resolve_reshape};
use crate::error::{ensure, op};
use crate::layout::{Dims, Layout, dims};
use crate::{Backend, Result, Tensor};

/// # Splitting and moving axes
impl<B: Backend> Tensor<B> {
    /// A view for each position of `axis`, without that axis.
    #[doc = example!(x = [[1, 2], [3, 4]] => x.unbind(1)?[0].to_vec::<i32>()?, [1, 3])]
    #[doc(alias("unstack"))]
    pub fn unbind(self, axis: impl Integer) -> Result<Vec<Self>> {
        op("unbind", || {
            let axis = resolve_axis(axis, self.rank())?;
            let mut parts = with_capacity(self.shape()[axis])?;
            for index in 0..self.shape()[axis] {
                parts.push(self.clone().select(axis, index)?);
            }
            Ok(parts)
        })
    }

    /// Cuts `axis` into exactly `count` views, whose lengths differ by at most 1. The longer come first.
    #[doc = example!(x = [1, 2, 3, 4] => x.tensor_split(3, 0)?[1].to_vec::<i32>()?, [3])]
    #[doc(alias("array_split"))]
    pub fn tensor_split(self, count: usize, axis: impl Integer) -> Result<Vec<Self>> {
        op("tensor_split", || {
            let axis = resolve_axis(axis, self.rank())?;
            ensure!(count > 0, InvalidArgument, "the number of parts is 0");
            let len = self.shape()[axis];
            self.pieces(axis, (0..count).map(|part| len / count + usize::from(part < len % count)))
        })
    }

    /// Cuts `axis` before each of `positions`, which are clamped as the bounds of a slice are in Python.
    #[doc = example!(x = [1, 2, 3, 4] => x.tensor_split_at([1, -1], 0)?[1].to_vec::<i32>()?, [2, 3])]
    pub fn tensor_split_at<I: Integer>(
        self,
        positions: impl AsRef<[I]>,
        axis: impl Integer,
    ) -> Result<Vec<Self>> {
        op("tensor_split_at", || {
            let (axis, positions) = (resolve_axis(axis, self.rank())?, positions.as_ref());
            let inner = positions.windows(2).map(|pair| Slice::from(pair[0]..pair[1]));
            let first = positions.first().map_or(Slice::from(..), |&end| Slice::from(..end));
            let parts = [first]
                .into_iter()
                .chain(inner)
                .chain(positions.last().map(|&at| Slice::from(at..)));
            let before = || std::iter::repeat_n(Slice::from(..), axis);
            parts.map(|part| self.clone().slice_clamped(before().chain([part]))).collect()
        })
    }

    /// Splits `axis` into axes of `sizes`, one of which may be `-1`.
    #[doc = example!(x = [[1, 2, 3, 4, 5, 6]] => x.unflatten(1, [-1, 2])?.shape(), [1, 3, 2])]
    pub fn unflatten(self, axis: impl Integer, sizes: impl Shape) -> Result<Self> {
        op("unflatten", || {
            let (axis, mut shape) = (resolve_axis(axis, self.rank())?, dims(self.shape()));
            let sizes = resolve_reshape(&sizes.lengths(), &Layout::flat(shape.remove(axis)))?;
            ensure!(!sizes.is_empty(), Shape, "there are no sizes");
            shape.insert_from_slice(axis, &sizes);
            self.reshape(shape.as_slice())
        })
    }

    /// Moves the axis `from`, so that it is the axis `to` of the result.
    #[doc = example!(x = [[[1, 2, 3], [4, 5, 6]]] => x.movedim(-1, 0)?.shape(), [3, 1, 2])]
    #[doc(alias("moveaxis"))]
    pub fn movedim(self, from: impl Integer, to: impl Integer) -> Result<Self> {
        op("movedim", || {
            let (from, to) = (resolve_axis(from, self.rank())?, resolve_axis(to, self.rank())?);
            let mut order: Dims = (0..self.rank()).filter(|&axis| axis != from).collect();
            order.insert(to, from);
            self.permute(order.as_slice())
        })
    }

    /// The elements whose position on axis `b` is that on axis `a` plus `offset`. They form a new last
    /// axis, in place of those two.
    #[doc = example!(x = [[1, 2, 3], [4, 5, 6]] => x.diagonal(1, 0, 1)?.to_vec::<i32>()?, [2, 6])]
    pub fn diagonal(self, offset: impl Integer, a: impl Integer, b: impl Integer) -> Result<Self> {
        op("diagonal", || {
            let rank = self.rank();
            let (a, b, offset) = (resolve_axis(a, rank)?, resolve_axis(b, rank)?, offset.widen());
            ensure!(a != b, Axis, "axis {a} is repeated");
            let (rows, columns) = (self.shape()[a], self.shape()[b]);
            let skipped = |len: usize| offset.abs().min(len as i128) as usize;
            let (top, left) = if offset < 0 { (skipped(rows), 0) } else { (0, skipped(columns)) };
            let len = (rows - top).min(columns - left);
            let order: Dims =
                (0..rank).filter(|axis| ![a, b].contains(axis)).chain([a, b]).collect();
            self.map_layout(|layout| {
                let square = layout.narrowed(a, top, len).narrowed(b, left, len);
                Ok(square.permuted(&order).diagonal(rank - 2, rank - 1))
            })
        })
    }

    /// Makes a vector of a scalar.
    #[doc = example!(x = [7] => x.select(0, 0)?.atleast_1d()?.shape(), [1])]
    pub fn atleast_1d(self) -> Result<Self> {
        self.with_rank(1)
    }

    /// Adds leading axes of length 1, until there are two.
    #[doc = example!(x = [1, 2, 3] => x.atleast_2d()?.shape(), [1, 3])]
    pub fn atleast_2d(self) -> Result<Self> {
        self.with_rank(2)
    }

    /// For vectors of the lengths `[a, b, ..]`, views of that shape. Each has its vector along its own
    /// axis, which is NumPy's `ij` order.
    #[doc = example!(
        x = [1, 2], y = [7, 8, 9] => Tensor::meshgrid([x, y])?[0].to_vec::<i32>()?, [1, 1, 1, 2, 2, 2]
    )]
    pub fn meshgrid(vectors: impl IntoIterator<Item: IntoTensor<B>>) -> Result<Vec<Self>> {
        let vectors = Self::list(vectors)?;
        op("meshgrid", || {
            let first = super::cat::first_of(&vectors)?;
            for vector in &vectors {
                first.check_same_kind(vector)?;
                ensure!(
                    vector.rank() <= 1,
                    Shape,
                    "needs vectors, got the shape {:?}",
                    vector.shape()
                );
            }
            let shape: Vec<_> = vectors.iter().map(Self::numel).collect();
            vectors
                .into_iter()
                .enumerate()
                .map(|(axis, vector)| vector.spread(axis, &shape))
                .collect()
        })
    }

    /// Adds leading axes of length 1, until there are `rank`.
    pub(super) fn with_rank(self, rank: usize) -> Result<Self> {
        (self.rank()..rank).try_fold(self.unchanged(), |x, _| x.unsqueeze(0))
    }
}
