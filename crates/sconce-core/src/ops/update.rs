//! Changing a tensor through `&mut self`.
//!
//! An update is in place when the write gate allows, and works on a copy otherwise, so no other
//! tensor sees it. Every check comes before the first write.

use super::index::{covers, reached};
use super::view::sliced;
use crate::args::{Arg, Integer, IntoOperand, IntoTensor, Slice, resolve_axis};
use crate::autodiff::{Call, Node, recorder};
use crate::backend::{BinaryOp, ScatterOp, Side, ViewMut};
use crate::domain::Domain;
use crate::error::{ensure, error, op};
use crate::layout::{Dims, Layout, merge_axes};
use crate::{Backend, Result, Tensor, memory};

macro_rules! assign_ops {
    ($($name:ident => $method:ident, $op:ident, $expected:literal;)+) => {
        /// # Arithmetic in place
        impl<B: Backend> Tensor<B> {$(
            #[doc = concat!("Replaces this tensor with its [`", stringify!($method), "`](Self::", stringify!($method), ")")]
            /// by `other`, which must broadcast to its shape. On an error it is as it was.
            #[doc = example!(x = [6] => x.$name(2)?; x.item::<i32>()?, $expected)]
            #[allow(clippy::should_implement_trait)]
            pub fn $name(&mut self, other: impl IntoOperand<B>) -> Result<()> {
                self.assign(stringify!($name), BinaryOp::$op, other.into_arg()?)
            }
        )+}
    };
}

assign_ops! {
    add_assign => add, Add, 8;
    sub_assign => sub, Sub, 4;
    mul_assign => mul, Mul, 12;
    div_assign => div, Div, 3;
}

/// # Updates
impl<B: Backend> Tensor<B> {
    /// Writes `source`, a number or a tensor that broadcasts, over the elements that
    /// [`slice`](Self::slice) would take. On an error the tensor is as it was.
    ///
    /// ```
    /// # use sconce::{NdArray, prelude::*};
    /// let mut x = Tensor::<NdArray>::zeros([4], DType::I32, &Device::default())?;
    /// let before = x.clone();
    /// x.slice_assign(s![1..3], 7)?;
    /// assert_eq!(x.to_vec::<i32>()?, [0, 7, 7, 0]);
    /// assert_eq!(before.to_vec::<i32>()?, [0; 4]);
    /// # Result::<()>::Ok(())
    /// ```
    pub fn slice_assign(
        &mut self,
        slices: impl IntoIterator<Item: Into<Slice>>,
        source: impl IntoOperand<B>,
    ) -> Result<()> {
        let source = source.into_arg()?;
        op("slice_assign", || self.assign_slices(&self.slice_list(slices), source))
    }

    /// The reverse of [`gather`](Self::gather): writes each element of `source` to the place that
    /// its index names. The last write to a place wins. `source` may also be a number.
    #[doc = example!(
        x = [1, 2, 3], at = [2i64, 2], new = [7, 8] =>
        x.scatter(0, at, new)?; x.to_vec::<i32>()?, [1, 2, 8]
    )]
    #[doc(alias("put_along_axis"))]
    pub fn scatter(
        &mut self,
        axis: impl Integer,
        indices: impl IntoTensor<B>,
        source: impl IntoOperand<B>,
    ) -> Result<()> {
        self.scatter_grid(
            "scatter",
            ScatterOp::Assign,
            axis,
            indices.into_tensor()?,
            source.into_arg()?,
        )
    }

    /// As [`scatter`](Self::scatter), but adds to each place.
    #[doc = example!(
        x = [1, 2, 3], at = [2i64, 2], new = [7, 8] =>
        x.scatter_add(0, at, new)?; x.to_vec::<i32>()?, [1, 2, 18]
    )]
    pub fn scatter_add(
        &mut self,
        axis: impl Integer,
        indices: impl IntoTensor<B>,
        source: impl IntoOperand<B>,
    ) -> Result<()> {
        self.scatter_grid(
            "scatter_add",
            ScatterOp::Add,
            axis,
            indices.into_tensor()?,
            source.into_arg()?,
        )
    }

    /// The reverse of [`index_select`](Self::index_select): adds each position of `source` on
    /// `axis` to the position that the `I64` vector `indices` names. `source` may also be a number.
    #[doc = example!(
        x = [1, 2, 3], at = [2i64, 2], new = [7, 8] =>
        x.index_add(0, at, new)?; x.to_vec::<i32>()?, [1, 2, 18]
    )]
    pub fn index_add(
        &mut self,
        axis: impl Integer,
        indices: impl IntoTensor<B>,
        source: impl IntoOperand<B>,
    ) -> Result<()> {
        let (indices, source) = (indices.into_tensor()?, source.into_arg()?);
        op("index_add", || {
            let axis = resolve_axis(axis, self.rank())?;
            Domain::Numbers.check(self.dtype)?;
            let indices = self.check_index_list(axis, indices)?;
            let mut shape = Dims::from_slice(self.shape());
            shape[axis] = indices.numel();
            let source = self.scatter_source(source, &shape)?;
            self.check_parameter("source", &source, &shape)?;
            self.scatter_unchecked(
                "index_add",
                ScatterOp::Add,
                axis,
                &indices.spread(axis, &shape)?,
                source,
            )
        })
    }

    /// Copies `source`, broadcast, over `region` of this tensor, which the write gate must allow.
    pub(crate) fn write_region(&mut self, region: Layout, source: &Self) -> Result<()> {
        if region.numel() == 0 {
            return Ok(());
        }
        if let Some(recorder) = recorder([self, source]) {
            self.node = Some(Node::without_rule(recorder));
        }
        let order = region.memory_order();
        let mut elements =
            [region.permuted(&order), source.layout.expanded(region.shape())?.permuted(&order)];
        merge_axes(&mut elements);
        let (target, source) = (self.view_mut(&elements[0])?, source.view(&elements[1])?);
        memory::isolated(|| B::copy_into(target, source))
    }

    fn assign(&mut self, name: &'static str, function: BinaryOp, other: Arg<B>) -> Result<()> {
        if let Arg::Tensor(other) = &other {
            op(name, || other.layout.expanded(self.shape()))?;
        }
        let node = self.node.clone();
        *self = self.binary(name, function, Side::Left, other)?;
        // An update that is not recorded leaves a tensor's place in the graph alone.
        self.node = self.node.take().or(node);
        Ok(())
    }

    fn assign_slices(&mut self, slices: &[Slice], source: Arg<B>) -> Result<()> {
        let (region, reversed) = sliced(&self.layout, slices)?;
        let source = source.into_tensor_beside(self, self.dtype)?;
        self.check_same_kind(&source)?;
        if let Some(record) = recorder([&*self, &source]) {
            *self = record(Call::SliceAssign(self, slices, source))?;
            return Ok(());
        }
        let source = source.assigned_to(region.shape())?.flip(reversed.as_slice())?;
        if region.numel() == 0 {
            return Ok(());
        }
        self.make_writable("slice_assign")?;
        // A copy has another layout than the original.
        let (region, _) = sliced(&self.layout, slices)?;
        self.write_region(region, &source)
    }

    /// Broadcasts what is assigned to a region of `shape`. It may have more axes, if those have length 1.
    pub(super) fn assigned_to(mut self, shape: &[usize]) -> Result<Self> {
        while self.rank() > shape.len() && self.shape()[0] == 1 {
            self = self.squeeze(0)?;
        }
        self.broadcast_to(shape)
    }

    /// Checks the operands of a scatter, and gives the part of `source` that is sent.
    pub(super) fn sent_by(&self, axis: usize, indices: &Self, source: Arg<B>) -> Result<Self> {
        self.check_index_grid(axis, indices)?;
        let shape = indices.shape();
        let source = self.scatter_source(source, shape)?;
        self.check_same_kind(&source)?;
        let fits = covers(source.shape(), None, shape);
        ensure!(
            fits,
            Shape,
            "a source of {:?} does not cover indices of {shape:?}",
            source.shape()
        );
        source.map_layout(|layout| Ok(reached(&layout, None, shape)))
    }

    /// A number stands for a tensor of `shape`.
    fn scatter_source(&self, source: Arg<B>, shape: &[usize]) -> Result<Self> {
        match source {
            Arg::Tensor(source) => Ok(source),
            number => number.into_tensor_beside(self, self.dtype)?.broadcast_to(shape),
        }
    }

    fn scatter_grid(
        &mut self,
        name: &'static str,
        function: ScatterOp,
        axis: impl Integer,
        indices: Self,
        source: Arg<B>,
    ) -> Result<()> {
        op(name, || {
            let axis = resolve_axis(axis, self.rank())?;
            if function == ScatterOp::Add {
                Domain::Numbers.check(self.dtype)?;
            }
            let source = self.sent_by(axis, &indices, source)?;
            self.scatter_unchecked(name, function, axis, &indices, source)
        })
    }

    pub(crate) fn scatter_unchecked(
        &mut self,
        name: &'static str,
        function: ScatterOp,
        axis: usize,
        indices: &Self,
        source: Self,
    ) -> Result<()> {
        if let Some(record) = recorder([&*self, &source]) {
            *self = record(Call::Scatter(name, function, self, axis, indices, source))?;
            return Ok(());
        }
        if indices.numel() == 0 {
            return Ok(());
        }
        if function == ScatterOp::Add && self.dtype != self.dtype.widened() {
            let mut sums = self.clone().widen()?;
            sums.scatter_unchecked(name, function, axis, indices, source.widen()?)?;
            let rounded = sums.cast(self.dtype)?;
            self.make_writable(name)?;
            return self.write_region(self.layout.clone(), &rounded);
        }
        self.make_writable(name)?;
        let elements = reached(&self.layout, Some(axis), indices.shape());
        let (indices, source) = (indices.view(&indices.layout)?, source.view(&source.layout)?);
        let target = self.view_mut(&elements)?;
        memory::isolated(|| B::scatter(function, target, axis, indices, source))
    }

    /// Swaps this tensor for a copy if the write gate refuses it. A dense one keeps its strides.
    pub(crate) fn make_writable(&mut self, name: &'static str) -> Result<()> {
        match self.storage.write(&self.layout) {
            Ok(_) => memory::record_reuse(),
            Err(why) => {
                memory::record_refusal(name, why);
                let copy = self.clone().copied()?;
                // Even the strides of axes of length 1, by which an engine may choose its kernel.
                let copy = if self.layout.is_dense() {
                    copy.with_layout(self.layout.clone().at(0))
                } else {
                    copy
                };
                *self = Self { node: self.node.take(), ..copy };
            }
        }
        Ok(())
    }

    pub(crate) fn view_mut<'a>(&'a mut self, elements: &'a Layout) -> Result<ViewMut<'a, B>> {
        let refused = |why| error!(Backend, "the write gate refused a new buffer: {why:?}");
        ViewMut::new(self.storage.write(&self.layout).map_err(refused)?.0, elements)
    }
}
