//! Normalising each group of channels by its own statistics.

use super::norm::checked_eps;
use crate::args::OptionalTensor;
use crate::autodiff::Backward;
use crate::domain::Domain;
use crate::error::{ensure, error, op};
use crate::layout::dims;
use crate::structured::{self, Definition, HostCall, Kernel, Needs, Spec};
use crate::{Backend, Result, Tensor};

/// # Group normalisation
impl<B: Backend> Tensor<B> {
    /// Cuts the channels of `[batch, channels, ..]` into `groups`, and gives each of those a mean of 0 and
    /// a variance of 1. Then it scales and shifts each channel, by vectors that may each be `None`.
    #[doc = example!(
        x = [[1.0, 5.0, 0.0, 2.0]] => x.group_norm(2, None, None, 0.0)?.to_vec::<f64>()?, [-1.0, 1.0, -1.0, 1.0]
    )]
    pub fn group_norm(
        self,
        groups: usize,
        weight: impl OptionalTensor<B>,
        bias: Option<&Self>,
        eps: f64,
    ) -> Result<Self> {
        let weight = weight.into_option()?;
        op("group_norm", || {
            Domain::Floats.check(self.dtype)?;
            let &[_, channels, ..] = self.shape() else {
                return Err(error!(Shape, "needs [batch, channels, ..], got {:?}", self.shape()));
            };
            ensure!(groups > 0, InvalidArgument, "the number of groups is 0");
            ensure!(
                channels.is_multiple_of(groups),
                Shape,
                "{groups} groups do not divide {channels} channels"
            );
            let weight = self.or_ones(weight, &[channels])?;
            let bias = bias.cloned().map_or_else(|| weight.zeros_like(), Ok)?;
            self.check_parameter("weight", &weight, &[channels])?;
            self.check_parameter("bias", &bias, &[channels])?;
            structured::single(GroupNorm { groups, eps: checked_eps(eps)? }, [self, weight, bias])
        })
    }
}

/// Its inputs are the tensor, the weight and the bias.
struct GroupNorm {
    groups: usize,
    eps: f64,
}

impl GroupNorm {
    /// The shapes in which a channel is a row, and in which a group is one.
    fn shapes(&self, shape: &[usize]) -> [[usize; 3]; 2] {
        let run = shape[2..].iter().product();
        [[shape[0], shape[1], run], [shape[0], self.groups, shape[1] / self.groups * run]]
    }

    /// Each group as a normalised row, and the factor that it got.
    fn normalized<B: Backend>(&self, x: Tensor<B>) -> Result<(Tensor<B>, Tensor<B>)> {
        let [_, by_group] = self.shapes(x.shape());
        x.reshape(by_group)?.centered([2].into_iter().collect())?.over_root_mean_square(self.eps)
    }
}

impl Kernel for GroupNorm {
    fn name(&self) -> &'static str {
        "group_norm"
    }

    fn outputs(&self, inputs: &[Spec]) -> Result<Vec<Spec>> {
        Ok(inputs[..1].to_vec())
    }

    fn run(&self, call: HostCall<'_>) -> Result<()> {
        let (&Self { groups, eps }, run) = (self, call.shape()[2..].iter().product());
        let norm = sconce_cpu::neural::GroupNorm {
            weight: call.input(1)?,
            bias: call.input(2)?,
            groups,
            eps,
            run,
        };
        let (x, [out]) = (call.optional(0), call.outputs()?);
        norm.apply(x, out)
    }

    fn works_in_place(&self) -> bool {
        true
    }
}

impl<B: Backend> Definition<B> for GroupNorm {
    fn needs(&self, input: usize) -> &'static [Needs] {
        [&[Needs::Input(0), Needs::Input(1)][..], &[Needs::Input(0)], &[]][input]
    }

    fn gradient(&self, g: Tensor<B>, backward: &mut Backward<'_, '_, B>) -> Result<()> {
        let (shape, [by_channel, by_group]) = (dims(g.shape()), self.shapes(g.shape()));
        let g = g.reshape(by_channel)?;
        backward.give(2, || g.clone().sum([0, 2]))?;
        if !backward.wants(0) && !backward.wants(1) {
            return Ok(());
        }
        let (unit, scale) = self.normalized(backward.input(0)?)?;
        backward.give(1, || (&g * unit.clone().reshape(by_channel))?.sum([0, 2]))?;
        if !backward.wants(0) {
            return Ok(());
        }
        let g = (g * backward.input(1)?.unsqueeze(1))?.reshape(by_group)?;
        let (along, mean) = ((&g * &unit)?.mean_keepdim(2)?, g.clone().mean_keepdim(2)?);
        backward.give(0, || (((g - unit * along)? - mean)? * scale)?.reshape(shape.as_slice()))
    }

    fn compose(&self, inputs: &mut [Tensor<B>]) -> Result<Option<Vec<Tensor<B>>>> {
        let (x, column) = (inputs[0].take(), |at: usize| inputs[at].clone().widen()?.unsqueeze(1));
        let (dtype, shape, [by_channel, _]) = (x.dtype, dims(x.shape()), self.shapes(x.shape()));
        let unit = self.normalized(x.widen()?)?.0.reshape(by_channel)?;
        Ok(Some(vec![((unit * column(1))? + column(2))?.reshape(shape.as_slice())?.cast(dtype)?]))
    }
}
