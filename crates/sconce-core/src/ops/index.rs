//! Reading elements at positions that another tensor gives.

use sconce_cpu::index;
use smallvec::smallvec;

use super::index_check::Rule;
use crate::args::{Integer, IntoTensor, resolve_axis};
use crate::autodiff::{Call, recorder};
use crate::error::{ensure, op};
use crate::layout::{Dims, Layout, broadcast_shapes};
use crate::structured::{Spec, shortcut};
use crate::{Backend, DType, Result, Tensor};

/// # Gathering
impl<B: Backend> Tensor<B> {
    /// Takes the positions of `axis` that the `I64` vector `indices` lists.
    ///
    /// ```
    /// # use sconce::{NdArray, prelude::*};
    /// let device = Device::<NdArray>::default();
    /// let table = Tensor::from_array([[1, 2], [3, 4], [5, 6]], &device)?;
    /// let rows = table.index_select(0, Tensor::from_array([2i64, 0], &device))?;
    /// assert_eq!(rows.to_vec::<i32>()?, [5, 6, 1, 2]);
    /// # Result::<()>::Ok(())
    /// ```
    #[doc(alias("take", "embedding"))]
    pub fn index_select(self, axis: impl Integer, indices: impl IntoTensor<B>) -> Result<Self> {
        let indices = indices.into_tensor()?;
        op("index_select", || {
            let axis = resolve_axis(axis, self.rank())?;
            let indices = self.check_index_list(axis, indices)?;
            self.index_select_unchecked(axis, indices)
        })
    }

    /// For each element of the `I64` tensor `indices`, reads this tensor at the element's own
    /// position, but for `axis`, where the element is the position.
    ///
    /// `indices` has this tensor's rank, and is no longer on the other axes.
    #[doc = example!(
        x = [[1, 2], [3, 4]], at = [[1i64], [0]] => x.gather(1, at)?.to_vec::<i32>()?, [2, 3]
    )]
    #[doc(alias("take_along_axis", "take_along_dim"))]
    pub fn gather(self, axis: impl Integer, indices: impl IntoTensor<B>) -> Result<Self> {
        let indices = indices.into_tensor()?;
        op("gather", || {
            let axis = resolve_axis(axis, self.rank())?;
            self.check_index_grid(axis, &indices)?;
            self.gather_unchecked(axis, &indices)
        })
    }

    /// The elements where the `Bool` tensor `mask` is true, as a vector. The two broadcast.
    #[doc = example!(x = [1, 2, 3] => x.clone().masked_select(x.gt(1))?.to_vec::<i32>()?, [2, 3])]
    pub fn masked_select(self, mask: impl IntoTensor<B>) -> Result<Self> {
        let mask = mask.into_tensor()?;
        op("masked_select", || {
            self.check_role("mask", &mask, DType::Bool)?;
            let shape = broadcast_shapes(self.shape(), mask.shape())?;
            let positions = mask.broadcast_to(&shape)?.flatten(0, -1)?.nonzero()?.select(1, 0)?;
            self.broadcast_to(&shape)?.flatten(0, -1)?.index_select_unchecked(0, positions)
        })
    }

    /// The position of each element that is not zero, in row-major order: `[count, rank]` of `I64`.
    #[doc = example!(x = [[0, 5], [6, 0]] => x.nonzero()?.to_vec::<i64>()?, [0, 1, 1, 0])]
    #[doc(alias("argwhere"))]
    pub fn nonzero(self) -> Result<Self> {
        op("nonzero", || {
            let flags = self.cast(DType::Bool)?;
            let find = |elements: &[bool]| {
                let output = Spec::new(DType::I64, &[index::count_true(elements), flags.rank()])?;
                shortcut::run("nonzero", flags.storage.device(), &[], [output], &|call| {
                    index::true_positions(elements, flags.shape(), call.output()?.typed()?)
                })
            };
            flags.read_as("nonzero", find)?.map(|[positions]| positions)
        })
    }

    /// `indices` is an `I64` vector of positions that are in range.
    pub(crate) fn index_select_unchecked(&self, axis: usize, indices: Self) -> Result<Self> {
        if let Some(record) = recorder([self]) {
            return record(Call::IndexSelect(self, axis, indices));
        }

        let mut shape = Dims::from_slice(self.shape());
        shape[axis] = indices.numel();
        let kernel =
            || B::index_select(self.view(&self.layout)?, axis, indices.view(&indices.layout)?);
        let output = Layout::row_major(&shape)?;
        match Self::try_compute(
            self.storage.device(),
            &[self, &indices],
            self.dtype,
            output,
            kernel,
        )? {
            Some(selected) => Ok(selected),
            None => self.gather_unchecked(axis, &indices.spread(axis, &shape)?),
        }
    }

    /// `indices` is as [`check_index_grid`](Self::check_index_grid) requires.
    pub(crate) fn gather_unchecked(&self, axis: usize, indices: &Self) -> Result<Self> {
        if let Some(record) = recorder([self]) {
            return record(Call::Gather(self, axis, indices));
        }

        let elements = reached(&self.layout, Some(axis), indices.shape());
        let kernel = || B::gather(self.view(&elements)?, axis, indices.view(&indices.layout)?);
        let output = indices.layout.packed_row_major();
        Self::compute(self.storage.device(), &[self, indices], self.dtype, output, kernel)
    }

    /// Lays this vector along `axis` of `shape`, and repeats it along the other axes.
    pub(crate) fn spread(self, axis: usize, shape: &[usize]) -> Result<Self> {
        let mut lone: Dims = smallvec![1; shape.len()];
        lone[axis] = self.numel();
        self.reshape(lone.as_slice())?.broadcast_to(shape)
    }

    /// Checks a list of positions on `axis`, and makes a vector of a scalar.
    pub(super) fn check_index_list(&self, axis: usize, indices: Self) -> Result<Self> {
        self.check_role("indices", &indices, DType::I64)?;
        let shape = indices.shape();
        ensure!(shape.len() <= 1, Shape, "the indices must be a vector, got the shape {shape:?}");
        indices.check_integers(Rule::Index { axis, len: self.shape()[axis] })?;
        indices.flatten(0, 0)
    }

    /// Checks indices that give a position on `axis` for each position on the other axes.
    pub(super) fn check_index_grid(&self, axis: usize, indices: &Self) -> Result<()> {
        self.check_role("indices", indices, DType::I64)?;
        let (ours, theirs) = (self.shape(), indices.shape());
        let fits = covers(ours, Some(axis), theirs);
        ensure!(
            fits,
            Shape,
            "indices of the shape {theirs:?} do not fit {ours:?} outside axis {axis}"
        );
        indices.check_integers(Rule::Index { axis, len: ours[axis] })
    }
}

/// Whether `shape` has the rank of `indices`, and is as long on each axis but `except`.
pub(super) fn covers(shape: &[usize], except: Option<usize>, indices: &[usize]) -> bool {
    let long_enough = |axis: usize| Some(axis) == except || indices[axis] <= shape[axis];
    shape.len() == indices.len() && (0..shape.len()).all(long_enough)
}

/// The corner of `layout` that has the lengths of `indices`, on each axis but `except`.
pub(super) fn reached(layout: &Layout, except: Option<usize>, indices: &[usize]) -> Layout {
    let axes = (0..layout.rank()).filter(|&axis| Some(axis) != except);
    axes.fold(layout.clone(), |layout, axis| layout.narrowed(axis, 0, indices[axis]))
}
