//! Reductions that a backend runs as one kernel.

use crate::args::{Axes, AxisSet, Integer, resolve_axes};
use crate::autodiff::{Call, recorder};
use crate::backend::ReduceOp;
use crate::domain::Domain;
use crate::error::{error, op};
use crate::layout::{Dims, Layout};
use crate::{Backend, DType, Result, Scalar, Tensor};

/// Defines a reduction and its `_keepdim` twin, from a body that keeps the axes.
macro_rules! reductions {
    ($(
        $(#[$doc:meta])+
        $name:ident, $keepdim:ident($axes:ident: $Axes:path $(, $arg:ident: $Arg:ty = $sample:literal)*) = $body:expr;
    )+) => {
        /// # Reductions
        impl<B: Backend> Tensor<B> {$(
            $(#[$doc])+
            pub fn $name(self, $axes: impl $Axes $(, $arg: $Arg)*) -> Result<Self> {
                op(stringify!($name), || {
                    let set = resolve_axes(&$axes, self.rank())?.into_iter().collect();
                    ($body)(self, set $(, $arg)*)?.drop_axes(set)
                })
            }

            #[doc = concat!("[`", stringify!($name), "`](Self::", stringify!($name), "), with each reduced axis kept at length 1.")]
            #[doc = example!(x = [[1.0, 2.0]] => x.$keepdim(1 $(, $sample)*)?.shape(), [1, 1])]
            pub fn $keepdim(self, $axes: impl $Axes $(, $arg: $Arg)*) -> Result<Self> {
                op(stringify!($keepdim), || {
                    let set = resolve_axes(&$axes, self.rank())?.into_iter().collect();
                    ($body)(self, set $(, $arg)*)
                })
            }
        )+}
    };
}

reductions! {
    /// The sum over `axes`. Integers and bools give `I64`. An empty axis gives 0.
    ///
    /// ```
    /// # use sconce::{NdArray, prelude::*};
    /// let x = Tensor::<NdArray>::from_array([[1.0f32, 2.0], [3.0, 4.0]], &Device::default())?;
    /// assert_eq!(x.clone().sum(0)?.to_vec::<f32>()?, [4.0, 6.0]);
    /// assert_eq!(x.clone().sum_keepdim(-1)?.shape(), [2, 1]);
    /// assert_eq!(x.sum(..)?.item::<f32>()?, 10.0);
    /// # Result::<()>::Ok(())
    /// ```
    sum, sum_keepdim(axes: Axes) = kernel(ReduceOp::Sum);
    /// The product over `axes`. Integers and bools give `I64`. An empty axis gives 1.
    #[doc = example!(x = [[1, 2], [3, 4]] => x.prod(..)?.to_vec::<i64>()?, [24])]
    prod, prod_keepdim(axes: Axes) = kernel(ReduceOp::Prod);
    /// The mean of floats over `axes`. An empty axis gives NaN.
    #[doc = example!(x = [1.0, 5.0] => x.mean(0)?.item::<f64>()?, 3.0)]
    mean, mean_keepdim(axes: Axes) = kernel(ReduceOp::Mean);
    /// The greatest value over `axes`, or NaN if there is one. An empty axis is a `Shape` error.
    #[doc = example!(x = [1.0, 5.0] => x.max(0)?.item::<f64>()?, 5.0)]
    #[doc(alias("amax"))]
    max, max_keepdim(axes: Axes) = kernel(ReduceOp::Max);
    /// The least value over `axes`, or NaN if there is one. An empty axis is a `Shape` error.
    #[doc = example!(x = [1.0, 5.0] => x.min(0)?.item::<f64>()?, 1.0)]
    #[doc(alias("amin"))]
    min, min_keepdim(axes: Axes) = kernel(ReduceOp::Min);
    /// The position of the first greatest value along `axis`, or of the first NaN.
    #[doc = example!(x = [1.0, 5.0] => x.argmax(0)?.item::<i64>()?, 1)]
    argmax, argmax_keepdim(axis: Integer) = kernel(ReduceOp::ArgMax);
    /// The position of the first least value along `axis`, or of the first NaN.
    #[doc = example!(x = [1.0, 5.0] => x.argmin(0)?.item::<i64>()?, 0)]
    argmin, argmin_keepdim(axis: Integer) = kernel(ReduceOp::ArgMin);
    /// Whether any element over `axes` is true, or not zero.
    #[doc = example!(x = [0, 2] => x.any(0)?.item::<bool>()?, true)]
    any, any_keepdim(axes: Axes) = truth(ReduceOp::Max);
    /// Whether every element over `axes` is true, or not zero.
    #[doc = example!(x = [0, 2] => x.all(0)?.item::<bool>()?, false)]
    all, all_keepdim(axes: Axes) = truth(ReduceOp::Min);
    /// `log(sum(exp(x)))` over `axes`, with no overflow on the way.
    #[doc = example!(x = [900.0, 0.0] => x.logsumexp(0)?.item::<f64>()?, 900.0)]
    logsumexp, logsumexp_keepdim(axes: Axes) = Self::log_sum_exp;
    /// The variance over `axes`: the squared deviations' sum over their count less `correction`.
    #[doc = example!(x = [1.0, 5.0] => x.var(0, 1)?.item::<f64>()?, 8.0)]
    var, var_keepdim(axes: Axes, correction: usize = 0) = Self::variance;
    /// The square root of [`var`](Self::var).
    #[doc = example!(x = [1.0, 5.0] => x.std(0, 0)?.item::<f64>()?, 2.0)]
    std, std_keepdim(axes: Axes, correction: usize = 0) = Self::deviation;
}

fn kernel<B: Backend>(function: ReduceOp) -> impl Fn(Tensor<B>, AxisSet) -> Result<Tensor<B>> {
    move |x, axes| x.reduce(function, axes)
}

fn truth<B: Backend>(function: ReduceOp) -> impl Fn(Tensor<B>, AxisSet) -> Result<Tensor<B>> {
    move |x, axes| match x.count(axes) {
        0 => x.reduced_to(axes, function == ReduceOp::Min, DType::Bool),
        _ => x.cast(DType::Bool)?.reduce(function, axes),
    }
}

impl<B: Backend> Tensor<B> {
    /// Reduces `axes` to length 1.
    pub(crate) fn reduce(self, function: ReduceOp, axes: AxisSet) -> Result<Self> {
        if function == ReduceOp::Mean {
            Domain::Floats.check(self.dtype)?;
        }
        let dtype = function.output(self.dtype);
        if let Some(record) = recorder([&self]).filter(|_| dtype.is_float()) {
            return record(Call::Reduce(function, self, axes));
        }
        let repeated = (0..self.rank()).filter(|&axis| is_repeat(&self.layout, axes)(axis));
        let repeats: usize = repeated.map(|axis| self.shape()[axis]).product();
        let distinct = |x: Self| {
            let layout = x.layout.shrunk(is_repeat(&x.layout, axes));
            x.with_layout(layout)
        };
        match (self.count(axes), function) {
            (0, ReduceOp::Sum) | (1, ReduceOp::ArgMax | ReduceOp::ArgMin) => {
                self.reduced_to(axes, 0, dtype)
            }
            (0, ReduceOp::Prod) => self.reduced_to(axes, 1, dtype),
            (0, ReduceOp::Mean) => self.reduced_to(axes, f64::NAN, dtype),
            (0, _) => Err(error!(Shape, "a reduced axis of {:?} is empty", self.shape())),
            (1, _) => self.cast(dtype),
            // A broadcast axis can be far too long to walk, and there is no need to.
            (_, ReduceOp::Sum | ReduceOp::Prod) if repeats > 1 => {
                let once = distinct(self).widen()?.reduce(function, axes)?;
                let total =
                    if function == ReduceOp::Sum { once.mul(repeats) } else { once.power(repeats) };
                total?.cast(dtype)
            }
            _ if repeats > 1 => distinct(self).reduce(function, axes),
            _ => {
                let (elements, reduced) = reduced_last(&self.layout, axes);
                let kernel = || B::reduce(function, self.view(&elements)?, reduced);
                Self::compute(
                    self.storage.device(),
                    &[&self],
                    dtype,
                    reduced_layout(&self.layout, axes),
                    kernel,
                )
            }
        }
    }

    /// How many elements go into each result.
    pub(crate) fn count(&self, axes: AxisSet) -> usize {
        let lengths = self.shape().iter().enumerate();
        lengths.filter(|&(axis, _)| axes.contains(axis)).map(|(_, len)| len).product()
    }

    /// A result of reducing `axes` whose elements are all `value`.
    pub(super) fn reduced_to(
        &self,
        axes: AxisSet,
        value: impl Into<Scalar>,
        dtype: DType,
    ) -> Result<Self> {
        Self::filled(reduced_layout(&self.layout, axes), value.into(), dtype, &self.device())
    }

    pub(super) fn drop_axes(self, axes: AxisSet) -> Result<Self> {
        let kept: Dims = (0..self.rank()).filter(|&axis| !axes.contains(axis)).collect();
        self.map_layout(|layout| Ok(layout.permuted(&kept)))
    }

    /// As a float, a large `exponent` would lose whether it is odd.
    fn power(self, exponent: usize) -> Result<Self> {
        let is_odd = !exponent.is_multiple_of(2);
        if self.dtype.is_float() {
            let magnitude = self.clone().abs()?.pow(exponent)?;
            return if is_odd { magnitude.copysign(self) } else { Ok(magnitude) };
        }
        self.pow(exponent)
    }
}

/// The row-major layout of the result, with the reduced axes at length 1.
pub(super) fn reduced_layout(layout: &Layout, axes: AxisSet) -> Layout {
    layout.shrunk(|axis| axes.contains(axis)).packed_row_major()
}

/// Whether an axis is both reduced and broadcast.
fn is_repeat(layout: &Layout, axes: AxisSet) -> impl Fn(usize) -> bool {
    move |axis| axes.contains(axis) && layout.repeats(axis)
}

/// The kept axes followed by the reduced ones, each group merged, and the number of the latter.
pub(super) fn reduced_last(layout: &Layout, axes: AxisSet) -> (Layout, usize) {
    let kept: Dims = (0..layout.rank()).filter(|&axis| !axes.contains(axis)).collect();
    if kept.last().is_none_or(|&last| last + 1 == kept.len())
        && let Some(rows) = layout.packed_rows(layout.shape()[kept.len()..].iter().product())
    {
        return (rows, 1);
    }
    let mut reduced = layout.memory_order();
    reduced.retain(|axis| axes.contains(*axis));
    let reduced = layout.permuted(&reduced).merged();
    (layout.permuted(&kept).merged().joined(&reduced), reduced.rank())
}
