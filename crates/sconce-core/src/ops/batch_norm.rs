//! Normalising each channel by given statistics.

use super::norm::checked_eps;
use crate::args::{IntoTensor, OptionalTensor};
use crate::autodiff::Backward;
use crate::domain::Domain;
use crate::error::{ensure, op};
use crate::layout::Dims;
use crate::structured::{self, Definition, HostCall, Kernel, Needs, Spec, shortcut};
use crate::{Backend, Result, Tensor};

/// # Batch normalisation
impl<B: Backend> Tensor<B> {
    /// `(x - mean) / sqrt(var + eps) * weight + bias`, where each is a vector along axis 1. The
    /// weight may be `None`.
    ///
    /// It uses the statistics that it is given. The layer `nn::BatchNorm` also computes and tracks them.
    #[doc = example!(
        x = [[3.0, 10.0], [5.0, 40.0]], mean = [1.0, 10.0], var = [4.0, 100.0], bias = [0.0, 0.5] =>
        x.batch_norm(&mean, &var, None, Some(&bias), 0.0)?.to_vec::<f64>()?, [1.0, 0.5, 2.0, 3.5]
    )]
    pub fn batch_norm(
        self,
        mean: impl IntoTensor<B>,
        var: impl IntoTensor<B>,
        weight: impl OptionalTensor<B>,
        bias: Option<&Self>,
        eps: f64,
    ) -> Result<Self> {
        let (mean, var, weight) = (mean.into_tensor()?, var.into_tensor()?, weight.into_option()?);
        op("batch_norm", || {
            let shape = self.shape();
            Domain::Floats.check(self.dtype)?;
            ensure!(shape.len() >= 2, Shape, "needs [batch, channels, ..], got {shape:?}");
            let weight = self.or_ones(weight, &shape[1..2])?;
            let parameters: Vec<_> = [mean, var, weight].into_iter().chain(bias.cloned()).collect();
            for (role, parameter) in ["mean", "variance", "weight", "bias"].iter().zip(&parameters)
            {
                self.check_parameter(role, parameter, &shape[1..2])?;
            }
            // Taken in memory order, any dense input can be overwritten.
            let is_permuted = self.layout.is_dense() && !self.layout.is_contiguous();
            let order =
                if is_permuted { self.layout.memory_order() } else { (0..self.rank()).collect() };
            let mut back = order.clone();
            order.iter().enumerate().for_each(|(place, &axis)| back[axis] = place);
            let norm = BatchNorm { axis: back[1], eps: checked_eps(eps)? };
            let inputs = [self.permute(order.as_slice())?].into_iter().chain(parameters);
            let [y] = structured::apply(norm, Vec::from_iter(inputs))?;
            y.permute(back.as_slice())
        })
    }
}

/// The positions of the inputs. The bias may be left out.
const X: usize = 0;
const MEAN: usize = 1;
const VARIANCE: usize = 2;
const WEIGHT: usize = 3;
const BIAS: usize = 4;

struct BatchNorm {
    /// Where the channels are.
    axis: usize,
    eps: f64,
}

impl BatchNorm {
    /// A vector with an element for each channel, so that it broadcasts to a tensor of `rank`.
    fn per_channel<B: Backend>(&self, vector: Tensor<B>, rank: usize) -> Result<Tensor<B>> {
        (self.axis + 1..rank).try_fold(vector.widen()?, |column, _| column.unsqueeze(-1))
    }
}

impl Kernel for BatchNorm {
    fn name(&self) -> &'static str {
        "batch_norm"
    }

    fn outputs(&self, inputs: &[Spec]) -> Result<Vec<Spec>> {
        Ok(vec![inputs[X].clone()])
    }

    fn run(&self, call: HostCall<'_>) -> Result<()> {
        let norm = sconce_cpu::neural::BatchNorm {
            mean: call.input(MEAN)?,
            variance: call.input(VARIANCE)?,
            weight: call.input(WEIGHT)?,
            bias: call.optional(BIAS),
            eps: self.eps,
            run: call.shape()[self.axis + 1..].iter().product(),
        };
        let (x, [out]) = (call.optional(X), call.outputs()?);
        norm.apply(x, out)
    }

    fn works_in_place(&self) -> bool {
        true
    }
}

impl<B: Backend> Definition<B> for BatchNorm {
    fn needs(&self, input: usize) -> &'static [Needs] {
        use Needs::Input;
        match input {
            X | MEAN => &[Input(VARIANCE), Input(WEIGHT)],
            VARIANCE | WEIGHT => &[Input(X), Input(MEAN), Input(VARIANCE), Input(WEIGHT)],
            _ => &[],
        }
    }

    fn gradient(&self, g: Tensor<B>, backward: &mut Backward<'_, '_, B>) -> Result<()> {
        let rank = g.rank();
        let others: Dims = (0..rank).filter(|&axis| axis != self.axis).collect();
        let total = |x: Tensor<B>| x.sum(others.as_slice());
        let sum =
            (backward.wants(BIAS) || backward.wants(MEAN)).then(|| total(g.clone())).transpose()?;
        sum.iter().try_for_each(|sum| backward.give(BIAS, || Ok(sum.clone())))?;
        if !(X..BIAS).any(|input| backward.wants(input)) {
            return Ok(());
        }
        let inverse = (backward.input(VARIANCE)? + self.eps)?.rsqrt()?;
        let scale = (backward.input(WEIGHT)? * &inverse)?;
        sum.into_iter().try_for_each(|sum| backward.give(MEAN, || sum.neg()? * &scale))?;
        if backward.wants(VARIANCE) || backward.wants(WEIGHT) {
            let (x, mean) = (backward.input(X)?, backward.input(MEAN)?);
            let has_long_runs = self.axis == 1
                && g.shape()[2..].iter().product::<usize>() >= 16
                && g.layout.is_contiguous()
                && x.layout.is_contiguous();
            let inputs = [&g, &x, &mean];
            let [weighted] = if has_long_runs && shortcut::suits_singles(&inputs) {
                shortcut::run(
                    self.name(),
                    g.storage.device(),
                    &inputs,
                    [Spec::of(&mean)],
                    &|call| {
                        let operands = [call.input(0)?, call.input(1)?, call.input(2)?];
                        sconce_cpu::reduction::weighted_deviations(
                            operands,
                            call.output()?.typed()?,
                        )
                    },
                )?
            } else {
                [total(((x - self.per_channel(mean, rank))? * &g)?)?]
            };
            let of_weight = (weighted * &inverse)?;
            backward.give(VARIANCE, || ((&of_weight * -0.5)? * &scale)? * inverse)?;
            backward.give(WEIGHT, || Ok(of_weight))?;
        }
        backward.give(X, || g * self.per_channel(scale, rank))
    }

    fn compose(&self, inputs: &mut [Tensor<B>]) -> Result<Option<Vec<Tensor<B>>>> {
        let (rank, x) = (inputs[X].rank(), inputs[X].take());
        let vector = |position: usize| self.per_channel(inputs[position].clone(), rank);
        let scale = (vector(WEIGHT)? / (vector(VARIANCE)? + self.eps)?.sqrt())?;
        let (dtype, bias) = (x.dtype, (inputs.len() > BIAS).then(|| vector(BIAS)).transpose()?);
        Ok(Some(vec![((x.widen()? - vector(MEAN))? * scale)?.add_bias(bias)?.cast(dtype)?]))
    }
}
