//! Sorting. It is stable in both directions, and NaN is the greatest value.

use crate::args::{Integer, resolve_axis};
use crate::autodiff::Backward;
use crate::backend::ScatterOp;
use crate::error::{ensure, op};
use crate::layout::dims;
use crate::structured::{self, Definition, HostCall, Kernel, Needs, Spec};
use crate::{Backend, DType, Order, Result, Tensor};

/// # Sorting
impl<B: Backend> Tensor<B> {
    /// The values sorted along `axis`.
    #[doc = example!(x = [2, 3, 1] => x.sort(0, Order::Descending)?.to_vec::<i32>()?, [3, 2, 1])]
    pub fn sort(self, axis: impl Integer, order: Order) -> Result<Self> {
        op("sort", || self.sorted("sort", axis, order, None)?.0.contiguous())
    }

    /// The `I64` positions that sort along `axis`. Equal values keep their order.
    #[doc = example!(x = [2, 3, 1] => x.argsort(0, Order::Ascending)?.to_vec::<i64>()?, [2, 0, 1])]
    pub fn argsort(self, axis: impl Integer, order: Order) -> Result<Self> {
        Ok(self.detach().sorted("argsort", axis, order, None)?.1)
    }

    /// The `k` greatest values along `axis`, greatest first, and their `I64` positions.
    ///
    /// ```
    /// # use sconce::{NdArray, prelude::*};
    /// let (values, indices) = Tensor::<NdArray>::from_array([3, 9, 1, 9], &Device::default())?.topk(3, 0)?;
    /// assert_eq!(values.to_vec::<i32>()?, [9, 9, 3]);
    /// assert_eq!(indices.to_vec::<i64>()?, [1, 3, 0]);
    /// # Result::<()>::Ok(())
    /// ```
    pub fn topk(self, k: usize, axis: impl Integer) -> Result<(Self, Self)> {
        let (values, positions) = self.sorted("topk", axis, Order::Descending, Some(k))?;
        Ok((op("topk", || values.contiguous())?, positions))
    }

    /// The first `k` values once sorted, or all of them, and their positions.
    fn sorted(
        self,
        name: &'static str,
        axis: impl Integer,
        order: Order,
        k: Option<usize>,
    ) -> Result<(Self, Self)> {
        op(name, || {
            let axis = resolve_axis(axis, self.rank())?;
            let len = self.shape()[axis];
            let count = k.unwrap_or(len);
            ensure!(
                count <= len,
                InvalidArgument,
                "k is {count}, but axis {axis} has length {len}"
            );
            let sort = Sort { name, order, count };
            let [values, positions] = structured::apply(sort, [self.transpose(axis, -1)?])?;
            Ok((values.transpose(axis, -1)?, positions.transpose(axis, -1)?))
        })
    }
}

/// Sorts along the last axis, and gives the first `count` values and their positions.
struct Sort {
    name: &'static str,
    order: Order,
    count: usize,
}

impl Kernel for Sort {
    fn name(&self) -> &'static str {
        self.name
    }

    fn outputs(&self, inputs: &[Spec]) -> Result<Vec<Spec>> {
        let mut shape = dims(inputs[0].shape());
        shape.pop();
        shape.push(self.count);
        Ok(vec![Spec::new(inputs[0].dtype, &shape)?, Spec::new(DType::I64, &shape)?])
    }

    fn run(&self, call: HostCall<'_>) -> Result<()> {
        let (x, [values, positions]) = (call.input(0)?, call.outputs()?);
        sconce_cpu::index::sort(x, self.order, self.count, values, positions.typed()?)
    }
}

impl<B: Backend> Definition<B> for Sort {
    fn needs(&self, _: usize) -> &'static [Needs] {
        &[Needs::Output(1)]
    }

    fn gradient(&self, g: Tensor<B>, backward: &mut Backward<'_, '_, B>) -> Result<()> {
        let (positions, last) = (backward.output(1)?, g.last_axis()?);
        let mut total = Tensor::zeros(backward.shape(0), g.dtype, &g.device())?;
        total.scatter_unchecked(self.name, ScatterOp::Add, last, &positions, g)?;
        backward.give(0, || Ok(total))
    }

    fn by_method(&self, inputs: &[Tensor<B>]) -> Result<Option<Vec<Tensor<B>>>> {
        let (x, last) = (&inputs[0], inputs[0].last_axis()?);
        let (elements, output) = (x.layout.rows(), x.layout.packed_row_major());
        let kernel = || B::argsort(x.view(&elements)?, self.order);
        let Some(all) = Tensor::try_compute(x.storage.device(), &[x], DType::I64, output, kernel)?
        else {
            return Ok(None);
        };
        let positions = all.narrow(last, 0, self.count)?.compact()?;
        Ok(Some(vec![x.gather_unchecked(last, &positions)?, positions]))
    }
}
