//! Scatters that combine what they send with what is there.

use sconce_cpu::index::{Combine, scatter_combining};

use crate::args::{Integer, IntoOperand, IntoTensor, resolve_axis};
use crate::autodiff::{Backward, recorder};
use crate::backend::{Layout, ScatterOp};
use crate::domain::Domain;
use crate::error::op;
use crate::structured::{self, Definition, HostCall, Kernel, Needs, Spec};
use crate::{Backend, DType, Result, Tensor};

const NAME: &str = "scatter_reduce";

/// How [`Tensor::scatter_reduce`] makes one value of an element and all that is sent to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ScatterReduction {
    /// Their sum.
    Sum,
    /// Their product.
    Prod,
    /// Their mean, which is rounded down for integers.
    Mean,
    /// The greatest, or NaN if there is one.
    Max,
    /// The least, or NaN if there is one.
    Min,
}

/// # Scattering with a reduction
impl<B: Backend> Tensor<B> {
    /// As [`scatter`](Self::scatter), but combines the old value of each place with all that it is sent.
    #[doc = example!(
        x = [5, 5], at = [1i64, 1, 0], new = [7, 6, 4] =>
        x.scatter_reduce(0, at, new, ScatterReduction::Max)?; x.to_vec::<i32>()?, [5, 7]
    )]
    pub fn scatter_reduce(
        &mut self,
        axis: impl Integer,
        indices: impl IntoTensor<B>,
        source: impl IntoOperand<B>,
        how: ScatterReduction,
    ) -> Result<()> {
        let (indices, source) = (indices.into_tensor()?, source.into_arg()?);
        op(NAME, || {
            let (axis, dtype, node) =
                (resolve_axis(axis, self.rank())?, self.dtype, self.node.clone());
            Domain::Numbers.check(dtype)?;
            let source = self.sent_by(axis, &indices, source)?;
            let how = match how {
                _ if indices.numel() == 0 => None,
                ScatterReduction::Sum => None,
                ScatterReduction::Mean => return self.scatter_mean(axis, &indices, source),
                ScatterReduction::Prod => Some(Combine::Prod),
                ScatterReduction::Max => Some(Combine::Max),
                ScatterReduction::Min => Some(Combine::Min),
            };
            let Some(how) = how else {
                return self.scatter_unchecked(NAME, ScatterOp::Add, axis, &indices, source);
            };
            // It is given away only where nothing is allocated, and so nothing can fail.
            let elements = self.layout.clone();
            let is_lent = dtype == dtype.widened()
                && recorder([&*self, &source]).is_none()
                && self.reusable(&elements).is_ok_and(|lent| B::as_host_mut(lent.0).is_some());
            let (source, x) = (source.widen()?, if is_lent { self.take() } else { self.clone() });
            *self = structured::single(Combining { how, axis }, [x.widen()?, indices, source])?
                .cast(dtype)?;
            self.node = self.node.take().or(node);
            Ok(())
        })
    }

    fn scatter_mean(&mut self, axis: usize, indices: &Self, source: Self) -> Result<()> {
        let wide = if self.dtype.is_float() { self.dtype.widened() } else { DType::I64 };
        let sums = self.clone().cast(wide)?.plus_sent(axis, indices, source.cast(wide)?)?;
        let counts = sums.ones_like()?.plus_sent(
            axis,
            indices,
            Self::ones(indices.shape(), wide, &self.device())?,
        )?;
        let means = if wide.is_float() { sums.div(counts) } else { sums.floor_div(counts) }?
            .cast(self.dtype)?;
        *self = Self { node: means.node.clone().or(self.node.take()), ..means };
        Ok(())
    }

    fn plus_sent(mut self, axis: usize, indices: &Self, source: Self) -> Result<Self> {
        self.scatter_unchecked(NAME, ScatterOp::Add, axis, indices, source).map(|()| self)
    }
}

/// Its inputs are the target, the indices and the source.
struct Combining {
    how: Combine,
    axis: usize,
}

impl Combining {
    /// The shares of `g` that go to the target and the source. Equal extremes share evenly.
    fn among_extremes<B: Backend>(
        &self,
        g: Tensor<B>,
        [x, indices, source]: [Tensor<B>; 3],
        y: Tensor<B>,
    ) -> Result<[Tensor<B>; 2]> {
        let is_sent = source.eq(y.gather_unchecked(self.axis, &indices))?;
        let is_kept = x.eq(y)?;
        let [kept, sent] = [&is_kept, &is_sent].map(|flags| flags.clone().cast(g.dtype));
        let share = (g / kept?.plus_sent(self.axis, &indices, sent?))?;
        let sent = is_sent.where_cond(share.gather_unchecked(self.axis, &indices), 0)?;
        Ok([is_kept.where_cond(share, 0)?, sent])
    }

    /// `g` times the product of the other factors of a place, for the target and for the source.
    ///
    /// Factors that are 0 are left out of what is divided. One other such factor multiplies the rest, so
    /// that the second derivative is right too.
    fn among_factors<B: Backend>(
        &self,
        g: Tensor<B>,
        [x, indices, source]: [Tensor<B>; 3],
    ) -> Result<[Tensor<B>; 2]> {
        // Each factor as 1 if it is 0, whether it is, and itself only if it is.
        let parts = |x: Tensor<B>| {
            let is_zero = x.clone().eq(0)?;
            Result::<_>::Ok([
                x.clone().masked_fill(&is_zero, 1)?,
                is_zero.clone().cast(x.dtype)?,
                is_zero.where_cond(x, 0)?,
            ])
        };
        let (kept, sent) = (parts(x)?, parts(source)?);
        let rest = structured::single(
            Self { ..*self },
            [kept[0].clone(), indices.clone(), sent[0].clone()],
        )?;
        let total =
            |part: usize| kept[part].clone().plus_sent(self.axis, &indices, sent[part].clone());
        let totals = [(rest * g)?, total(1)?, total(2)?];
        let without = |[rest, count, zeros]: [Tensor<B>; 3],
                       [factor, is_zero, zero]: [Tensor<B>; 3]| {
            let (rest, others) = ((rest / factor)?, (count - is_zero)?);
            let of_zeros = (zeros - zero)?.masked_fill(others.clone().eq(0), 1)?;
            (rest * of_zeros)?.masked_fill(others.gt(1), 0)
        };
        let [rest, count, zeros] =
            totals.each_ref().map(|it| it.gather_unchecked(self.axis, &indices));
        Ok([without(totals, kept)?, without([rest?, count?, zeros?], sent)?])
    }
}

impl Kernel for Combining {
    fn name(&self) -> &'static str {
        NAME
    }

    fn outputs(&self, inputs: &[Spec]) -> Result<Vec<Spec>> {
        Ok(inputs[..1].to_vec())
    }

    fn run(&self, call: HostCall<'_>) -> Result<()> {
        let (x, sent, target) =
            (call.optional(0), [call.input(1)?, call.input(2)?], Layout::row_major(call.shape())?);
        let [out] = call.outputs()?;
        scatter_combining(self.how, (x, out), target.strides(), self.axis, sent)
    }

    fn works_in_place(&self) -> bool {
        true
    }
}

impl<B: Backend> Definition<B> for Combining {
    fn needs(&self, _: usize) -> &'static [Needs] {
        &[Needs::Input(0), Needs::Input(1), Needs::Input(2), Needs::Output(0)]
    }

    fn gradient(&self, g: Tensor<B>, backward: &mut Backward<'_, '_, B>) -> Result<()> {
        let inputs = [backward.input(0)?, backward.input(1)?, backward.input(2)?];
        let [kept, sent] = match self.how {
            Combine::Prod => self.among_factors(g, inputs)?,
            Combine::Max | Combine::Min => self.among_extremes(g, inputs, backward.output(0)?)?,
        };
        backward.give(0, || Ok(kept))?;
        backward.give(2, || Ok(sent))
    }
}
