//! Running sums and products.

use sconce_base::exhaustive;

use crate::args::{Integer, resolve_axis};
use crate::autodiff::{Backward, is_recording};
use crate::backend::ScanOp;
use crate::error::op;
use crate::structured::{self, Definition, HostCall, Kernel, Needs, Spec};
use crate::{Backend, DType, Result, Tensor};

/// # Cumulative sums and products
impl<B: Backend> Tensor<B> {
    /// The running sum along `axis`. Integers and bools give `I64`.
    #[doc = example!(x = [1, 2, 3] => x.cumsum(0)?.to_vec::<i64>()?, [1, 3, 6])]
    pub fn cumsum(self, axis: impl Integer) -> Result<Self> {
        self.scan("cumsum", ScanOp::Sum, axis)
    }

    /// The running product along `axis`. Integers and bools give `I64`.
    #[doc = example!(x = [1, 2, 3] => x.cumprod(0)?.to_vec::<i64>()?, [1, 2, 6])]
    pub fn cumprod(self, axis: impl Integer) -> Result<Self> {
        self.scan("cumprod", ScanOp::Prod, axis)
    }

    fn scan(self, name: &'static str, function: ScanOp, axis: impl Integer) -> Result<Self> {
        op(name, || {
            let axis = resolve_axis(axis, self.rank())?;
            let dtype = if self.dtype.is_float() { self.dtype } else { DType::I64 };
            let scan = Scan { name, function, axis };
            let [totals] = structured::apply(scan, [self.cast(dtype.widened())?])?;
            totals.cast(dtype)
        })
    }
}

/// Its input is `I64`, `F32` or `F64`.
struct Scan {
    name: &'static str,
    function: ScanOp,
    axis: usize,
}

impl Kernel for Scan {
    fn name(&self) -> &'static str {
        self.name
    }

    fn outputs(&self, inputs: &[Spec]) -> Result<Vec<Spec>> {
        Ok(inputs.to_vec())
    }

    fn run(&self, call: HostCall<'_>) -> Result<()> {
        let (x, shape, [out]) = (call.optional(0), call.shape(), call.outputs()?);
        sconce_cpu::reduction::scan(self.function, x, shape, self.axis, out)
    }

    fn works_in_place(&self) -> bool {
        true
    }
}

impl<B: Backend> Definition<B> for Scan {
    fn needs(&self, _: usize) -> &'static [Needs] {
        match self.function.exhaustive() {
            exhaustive::ScanOp::Sum => &[],
            exhaustive::ScanOp::Prod => &[Needs::Input(0)],
        }
    }

    fn gradient(&self, g: Tensor<B>, backward: &mut Backward<'_, '_, B>) -> Result<()> {
        let gradient = match self.function.exhaustive() {
            exhaustive::ScanOp::Sum => sum_of_later(g, self.axis),
            exhaustive::ScanOp::Prod if is_recording() => {
                without_division(g, backward.input(0)?, self.axis)
            }
            exhaustive::ScanOp::Prod => by_division(g, backward.input(0)?, self.axis),
        };
        backward.give(0, || gradient)
    }

    fn by_method(&self, inputs: &[Tensor<B>]) -> Result<Option<Vec<Tensor<B>>>> {
        let x = inputs[0].clone().transpose(self.axis, -1)?;
        let (elements, output) = (x.layout.rows(), x.layout.packed_row_major());
        let kernel = || B::scan(self.function, x.view(&elements)?);
        let totals = Tensor::try_compute(x.storage.device(), &[&x], x.dtype, output, kernel)?;
        totals.map(|totals| Ok(vec![totals.transpose(self.axis, -1)?])).transpose()
    }
}

fn sum_of_later<B: Backend>(x: Tensor<B>, axis: usize) -> Result<Tensor<B>> {
    x.flip(axis)?.cumsum(axis)?.flip(axis)
}

/// The gradient of `cumprod`. The first zero gets what it would as a 1, and everything after it gets
/// nothing.
fn by_division<B: Backend>(g: Tensor<B>, x: Tensor<B>, axis: usize) -> Result<Tensor<B>> {
    let (is_zero, zeros_so_far) = (x.clone().eq(0)?, x.clone().eq(0)?.cumsum(axis)?);
    let is_first = is_zero.and(zeros_so_far.clone().eq(1))?;
    let weighted = |x: Tensor<B>| sum_of_later((x.cumprod(axis)? * &g)?, axis);
    let at_first = weighted(x.clone().masked_fill(&is_first, 1)?)?;
    let elsewhere = (weighted(x.clone())? / x)?.masked_fill(zeros_so_far.gt(0), 0)?;
    is_first.where_cond(at_first, elsewhere)
}

/// The same gradient in more passes, but in a form whose own derivatives are right at zeros.
fn without_division<B: Backend>(g: Tensor<B>, x: Tensor<B>, axis: usize) -> Result<Tensor<B>> {
    let sums = g.discounted_sum_of_later(axis, x.clone().shifted_back(axis, 1)?)?;
    x.product_before(axis)? * sums
}

impl<B: Backend> Tensor<B> {
    /// The product of the elements that come before each one on `axis`.
    pub(crate) fn product_before(self, axis: usize) -> Result<Self> {
        let len = self.shape()[axis];
        self.pad_axis(axis, (1, 0), 1)?.narrow(axis, 0, len)?.cumprod(axis)
    }

    /// The `s` for which `s[i] = self[i] + factors[i] * s[i + 1]` along `axis`. Each pass doubles how many
    /// terms it has.
    pub(super) fn discounted_sum_of_later(self, axis: usize, mut factors: Self) -> Result<Self> {
        let (len, mut sums, mut reach) = (self.shape()[axis], self, 1);
        while reach < len {
            sums = (sums.clone().shifted_back(axis, reach)? * &factors)?.add(sums)?;
            factors = factors.clone().shifted_back(axis, reach)?.mul(factors)?;
            reach *= 2;
        }
        Ok(sums)
    }

    /// Each element takes the place of the one `by` before it on `axis`, and zeros fill the end.
    fn shifted_back(self, axis: usize, by: usize) -> Result<Self> {
        let len = self.shape()[axis];
        self.pad_axis(axis, (0, by), 0)?.narrow(axis, by, len)
    }
}
