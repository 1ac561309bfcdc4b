//! Reading and writing what lists of indices and masks pick.

use super::cat::first_of;
use super::index_check::Rule;
use crate::args::{Integer, IntoOperand, IntoTensor, resolve_axis};
use crate::backend::ScatterOp;
use crate::error::{ensure, op};
use crate::layout::{Dims, broadcast_shapes, check_shape, dims};
use crate::{Backend, DType, Result, Tensor};

/// # Advanced indexing
impl<B: Backend> Tensor<B> {
    /// NumPy's indexing by arrays, on the axes from `axis` on.
    ///
    /// The list has an `I64` tensor for each of some consecutive axes. They broadcast together, and
    /// their shape takes the place of those axes. Or it has one `Bool` mask in the shape of such axes,
    /// which become one axis of the elements where it is true.
    ///
    /// ```
    /// # use sconce::{NdArray, prelude::*};
    /// let device = Device::<NdArray>::default();
    /// let x = Tensor::from_array([[1, 2], [3, 4]], &device)?;
    /// let (i, j) = (Tensor::from_array([0i64, 1], &device)?, Tensor::from_array([1i64, 0], &device)?);
    /// assert_eq!(x.clone().index(0, [&i, &j])?.to_vec::<i32>()?, [2, 3]); // x[i, j]
    /// assert_eq!(x.clone().index(1, [&j])?.to_vec::<i32>()?, [2, 1, 4, 3]); // x[:, j]
    /// assert_eq!(x.index(0, [i.gt(0)])?.to_vec::<i32>()?, [3, 4]); // x[i > 0]
    /// # Result::<()>::Ok(())
    /// ```
    pub fn index(
        self,
        axis: impl Integer,
        list: impl IntoIterator<Item: IntoTensor<B>>,
    ) -> Result<Self> {
        let list = Self::list(list)?;
        op("index", || {
            let Picks { axis, joined, positions, shape } = self.picks(axis, list)?;
            self.reshape(joined.as_slice())?
                .index_select_unchecked(axis, positions)?
                .reshape(shape.as_slice())
        })
    }

    /// Writes `values`, a number or a tensor that broadcasts, over the elements that
    /// [`index`](Self::index) would take. The last write to a place wins.
    #[doc = example!(x = [1, 2, 3], at = [2i64, 0] => x.index_put(0, [at], 9)?; x.to_vec::<i32>()?, [9, 2, 9])]
    pub fn index_put(
        &mut self,
        axis: impl Integer,
        list: impl IntoIterator<Item: IntoTensor<B>>,
        values: impl IntoOperand<B>,
    ) -> Result<()> {
        let (list, values) = (Self::list(list)?, values.into_arg()?);
        op("index_put", || {
            let (picks, values) =
                (self.picks(axis, list)?, values.into_tensor_beside(self, self.dtype)?);
            self.check_same_kind(&values)?;
            let values = values.assigned_to(&picks.shape)?;
            self.put("index_put", picks, values)
        })
    }

    /// The reverse of [`index_select`](Self::index_select): writes each position of `source` on `axis`
    /// to the position that the `I64` vector `indices` names.
    #[doc = example!(
        x = [1, 2, 3], at = [2i64, 0], new = [7, 8] => x.index_copy(0, at, new)?; x.to_vec::<i32>()?, [8, 2, 7]
    )]
    pub fn index_copy(
        &mut self,
        axis: impl Integer,
        indices: impl IntoTensor<B>,
        source: impl IntoTensor<B>,
    ) -> Result<()> {
        let (indices, source) = (indices.into_tensor()?, source.into_tensor()?);
        op("index_copy", || {
            let axis = resolve_axis(axis, self.rank())?;
            let picks =
                Picks::new(self.shape(), axis..axis + 1, self.check_index_list(axis, indices)?)?;
            self.check_parameter("source", &source, &picks.shape)?;
            self.put("index_copy", picks, source)
        })
    }

    /// Writes the elements of `source`, in row-major order, where the `Bool` tensor `mask` is true. The
    /// mask broadcasts to this tensor's shape, and `source` may have more elements than are needed.
    #[doc = example!(
        x = [1, 2, 3], mask = [true, false, true], new = [7, 8] =>
        x.masked_scatter(mask, new)?; x.to_vec::<i32>()?, [7, 2, 8]
    )]
    pub fn masked_scatter(
        &mut self,
        mask: impl IntoTensor<B>,
        source: impl IntoTensor<B>,
    ) -> Result<()> {
        let (mask, source) = (mask.into_tensor()?, source.into_tensor()?);
        op("masked_scatter", || {
            self.check_role("mask", &mask, DType::Bool)?;
            self.check_same_kind(&source)?;
            // Where the mask is the same along the last axes, whole rows are written.
            let mut mask = mask.broadcast_to(self.shape())?;
            while mask.rank() > 0 && mask.numel() > 0 && mask.layout.repeats(mask.rank() - 1) {
                mask = mask.select(-1, 0)?;
            }
            let picks = Picks::of_mask(self.shape(), 0, mask)?;
            let (needed, given) = (picks.shape.iter().product(), source.numel());
            ensure!(
                needed <= given,
                Shape,
                "the mask picks {needed} elements, but the source has {given}"
            );
            self.put("masked_scatter", picks, source.flatten(0, -1)?.narrow(0, 0, needed)?)
        })
    }

    /// Turns each of these `I64` classes into a new last axis of `I64` zeros, with a 1 in its place.
    #[doc = example!(x = [2i64, 0] => x.one_hot(3)?.to_vec::<i64>()?, [0, 0, 1, 1, 0, 0])]
    pub fn one_hot(self, classes: usize) -> Result<Self> {
        op("one_hot", || {
            self.check_role("indices", &self, DType::I64)?;
            let shape = [self.shape(), &[classes]].concat();
            let mut rows = Self::zeros(shape, DType::I64, &self.device())?;
            rows.scatter(-1, self.unsqueeze(-1), 1).map(|()| rows)
        })
    }

    fn picks(&self, axis: impl Integer, mut list: Vec<Self>) -> Result<Picks<B>> {
        let (axis, shape) = (resolve_axis(axis, self.rank())?, self.shape());
        if first_of(&list)?.dtype == DType::Bool && list.len() == 1 {
            self.check_same_device(&list[0])?;
            return Picks::of_mask(shape, axis, list.swap_remove(0));
        }
        let (count, mut together) = (list.len(), Dims::new());
        ensure!(
            count <= shape.len() - axis,
            Index,
            "{shape:?} lacks {count} axes from axis {axis} on"
        );
        for indices in &list {
            self.check_role("indices", indices, DType::I64)?;
            together = broadcast_shapes(&together, indices.shape())?;
        }
        for (axis, indices) in (axis..).zip(&list) {
            indices
                .clone()
                .broadcast_to(&together)?
                .check_integers(Rule::Index { axis, len: shape[axis] })?;
        }
        let mut later = list.split_off(1).into_iter().zip(&shape[axis + 1..]);
        let positions = later
            .try_fold(list.swap_remove(0), |sum, (indices, &len)| sum.mul(len)?.add(indices))?;
        Picks::new(shape, axis..axis + count, positions)
    }

    /// `values` has an element for each that is picked.
    fn put(&mut self, name: &'static str, picks: Picks<B>, values: Self) -> Result<()> {
        let Picks { axis, joined, positions, .. } = picks;
        let mut written = joined.clone();
        written[axis] = positions.numel();
        let (indices, values) =
            (positions.spread(axis, &written)?, values.reshape(written.as_slice())?);
        self.update_reshaped(&joined, |x| {
            x.scatter_unchecked(name, ScatterOp::Assign, axis, &indices, values)
        })
    }

    /// Lets `update` work on this tensor in another shape. On an error it is as it was.
    fn update_reshaped(
        &mut self,
        shape: &[usize],
        update: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let (own, node) = (dims(self.shape()), self.node.clone());
        let is_view = self.layout.clone().reshape(shape);
        let mut reshaped = if is_view { self.take() } else { self.clone() }.reshape(shape)?;
        let outcome = update(&mut reshaped);
        if is_view || outcome.is_ok() {
            *self = reshaped.reshape(own.as_slice())?;
        }
        self.node = self.node.take().filter(|_| outcome.is_ok()).or(node);
        outcome
    }
}

/// Some positions of consecutive axes, once those are joined into one.
struct Picks<B: Backend> {
    axis: usize,
    /// The tensor's shape with those axes joined.
    joined: Dims,
    /// An `I64` vector that is known to be in range.
    positions: Tensor<B>,
    /// The shape of what is picked.
    shape: Dims,
}

impl<B: Backend> Picks<B> {
    fn new(whole: &[usize], axes: std::ops::Range<usize>, positions: Tensor<B>) -> Result<Self> {
        let with =
            |middle: &[usize]| dims(&[&whole[..axes.start], middle, &whole[axes.end..]].concat());
        let (joined, shape) =
            (with(&[whole[axes.clone()].iter().product()]), with(positions.shape()));
        check_shape(&joined)?;
        Ok(Self { axis: axes.start, joined, positions: positions.flatten(0, -1)?, shape })
    }

    fn of_mask(whole: &[usize], axis: usize, mask: Tensor<B>) -> Result<Self> {
        let (theirs, axes) = (mask.shape(), axis..axis + mask.rank());
        ensure!(
            whole[axis..].starts_with(theirs),
            Shape,
            "a mask of {theirs:?} does not fit {whole:?} from axis {axis} on"
        );
        Self::new(whole, axes, mask.flatten(0, -1)?.nonzero()?.select(1, 0)?)
    }
}
