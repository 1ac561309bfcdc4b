//! Differences of neighbours, and running totals that are not sums or products.

use crate::args::{Integer, resolve_axis};
use crate::autodiff::Backward;
use crate::domain::Domain;
use crate::error::op;
use crate::structured::{self, Definition, HostCall, Kernel, Needs, Spec, no_gradient};
use crate::{Backend, DType, Order, Result, Tensor};

/// # Differences and running extremes
impl<B: Backend> Tensor<B> {
    /// Each element less the one before it on `axis`. For bools, it is whether they differ.
    #[doc = example!(x = [1, 4, 2] => x.diff(0)?.to_vec::<i32>()?, [3, -2])]
    pub fn diff(self, axis: impl Integer) -> Result<Self> {
        op("diff", || {
            let axis = resolve_axis(axis, self.rank())?;
            let (earlier, later) = self.neighbours(axis)?;
            if later.dtype == DType::Bool { later.xor(earlier) } else { later.sub(earlier) }
        })
    }

    /// The greatest value so far along `axis`, or NaN once there has been one.
    #[doc = example!(x = [1, 4, 2] => x.cummax(0)?.to_vec::<i32>()?, [1, 4, 4])]
    pub fn cummax(self, axis: impl Integer) -> Result<Self> {
        self.running_extreme(RunningExtreme { name: "cummax", order: Order::Descending }, axis)
    }

    /// The least value so far along `axis`, or NaN once there has been one.
    #[doc = example!(x = [3, 4, 2] => x.cummin(0)?.to_vec::<i32>()?, [3, 3, 2])]
    pub fn cummin(self, axis: impl Integer) -> Result<Self> {
        self.running_extreme(RunningExtreme { name: "cummin", order: Order::Ascending }, axis)
    }

    /// `log(cumsum(exp(x)))` along `axis`, with no overflow on the way.
    #[doc = example!(x = [0.0, 900.0] => x.logcumsumexp(0)?.to_vec::<f64>()?, [0.0, 900.0])]
    pub fn logcumsumexp(self, axis: impl Integer) -> Result<Self> {
        op("logcumsumexp", || {
            let (axis, dtype) = (resolve_axis(axis, self.rank())?, self.dtype);
            Domain::Floats.check(dtype)?;
            self.widen()?
                .along_last(axis, |x| structured::single(RunningLogSumExp, [x]))?
                .cast(dtype)
        })
    }

    /// All but the last position of `axis`, and all but the first.
    pub(super) fn neighbours(self, axis: usize) -> Result<(Self, Self)> {
        let len = self.shape()[axis];
        let pairs = len.saturating_sub(1);
        Ok((self.clone().narrow(axis, 0, pairs)?, self.narrow(axis, len - pairs, pairs)?))
    }

    fn running_extreme(self, extreme: RunningExtreme, axis: impl Integer) -> Result<Self> {
        op(extreme.name, || {
            let axis = resolve_axis(axis, self.rank())?;
            let places =
                self.clone().detach().along_last(axis, |x| structured::single(extreme, [x]))?;
            self.gather_unchecked(axis, &places)
        })
    }
}

/// Gives positions on the last axis.
struct RunningExtreme {
    name: &'static str,
    order: Order,
}

impl Kernel for RunningExtreme {
    fn name(&self) -> &'static str {
        self.name
    }

    fn outputs(&self, inputs: &[Spec]) -> Result<Vec<Spec>> {
        Ok(vec![Spec::new(DType::I64, inputs[0].shape())?])
    }

    fn run(&self, call: HostCall<'_>) -> Result<()> {
        let (x, [out]) = (call.input(0)?, call.outputs()?);
        sconce_cpu::reduction::running_extreme(x, self.order, out.typed()?)
    }
}

no_gradient!(RunningExtreme);

/// Runs along the last axis.
struct RunningLogSumExp;

impl Kernel for RunningLogSumExp {
    fn name(&self) -> &'static str {
        "logcumsumexp"
    }

    fn outputs(&self, inputs: &[Spec]) -> Result<Vec<Spec>> {
        Ok(inputs.to_vec())
    }

    fn run(&self, call: HostCall<'_>) -> Result<()> {
        let (x, [out]) = (call.input(0)?, call.outputs()?);
        sconce_cpu::reduction::running_log_sum_exp(x, out)
    }
}

impl<B: Backend> Definition<B> for RunningLogSumExp {
    fn needs(&self, _: usize) -> &'static [Needs] {
        &[Needs::Input(0)]
    }

    /// An element gets `g[j] * exp(x - y[j])` from each later `j`. No factor here is above 1.
    fn gradient(&self, g: Tensor<B>, backward: &mut Backward<'_, '_, B>) -> Result<()> {
        let (x, last) = (backward.input(0)?, g.last_axis()?);
        let y = x.clone().logcumsumexp(last)?.maximum(x.dtype.min_value())?;
        let len = y.shape()[last].min(1);
        let factors = y.clone().diff(last)?.neg()?.exp()?.pad_axis(last, (0, len), 0)?;
        backward.give(0, || (x - y)?.exp()? * g.discounted_sum_of_later(last, factors))
    }
}
