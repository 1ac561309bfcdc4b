//! The steps of an LSTM or a GRU, as one op.

use sconce_cpu::neural::{KEPT, Recurrence};

use crate::autodiff::{Backward, Replay, is_recording};
use crate::error::ensure;
use crate::structured::{self, Definition, HostCall, Kernel, Needs, Spec, shortcut};
use crate::{Backend, DType, Result, Tensor};

impl<B: Backend> Tensor<B> {
    /// Runs a recurrent layer, whose input's share of the gates this is: `[batch, length, gates * width]`, with
    /// four gates for an LSTM and three for a GRU. `start` is the hidden state and the cell state, as
    /// `[batch, 2, width]`.
    ///
    /// It gives each step's hidden state and then the last cell state, as `[batch, length + 1, width]`.
    /// `sconce::nn` has the layers.
    #[doc(hidden)]
    pub fn recur(self, [weight, bias, start]: [Self; 3], is_reversed: bool) -> Result<Self> {
        let ([batch, length, all], [_, width]) = (self.dims()?, weight.dims()?);
        let gates = all / width.max(1);
        ensure!(
            matches!(gates, 3 | 4) && length > 0,
            Shape,
            "{:?} is not gates of {width}",
            self.shape()
        );
        self.check_parameter("hidden weight", &weight, &[gates * width, width])?;
        self.check_parameter("hidden bias", &bias, &[all])?;
        self.check_parameter("state", &start, &[batch, 2, width])?;
        let (steps, inputs) =
            (Steps { gates, length, width, is_reversed }, [self, weight, bias, start]);
        if inputs[0].dtype != DType::F32 || !inputs[0].storage.on_host() {
            return steps.composed(inputs);
        }
        let inputs = inputs.into_iter().map(Self::contiguous).collect::<Result<Vec<_>>>()?;
        structured::apply(steps, inputs).map(|[states, _]| states)
    }
}

#[derive(Clone, Copy)]
struct Steps {
    gates: usize,
    length: usize,
    width: usize,
    is_reversed: bool,
}

impl Steps {
    fn composed<B: Backend>(
        self,
        [inputs, weight, bias, start]: [Tensor<B>; 4],
    ) -> Result<Tensor<B>> {
        let (mut steps, mut hidden, mut cell) =
            (inputs.unbind(1)?, start.clone().select(1, 0)?, start.select(1, 1)?);
        for turn in 0..self.length {
            let step = &mut steps[if self.is_reversed { self.length - 1 - turn } else { turn }];
            let (input, share) = (step.take(), hidden.clone().linear(&weight, Some(&bias))?);
            if self.gates == 4 {
                let [enter, forget, new, leave] = (share + input)?.chunks(1)?;
                cell = ((cell * forget.sigmoid())? + enter.sigmoid()? * new.tanh())?;
                hidden = (cell.clone().tanh()? * leave.sigmoid())?;
            } else {
                let ([reset, update, new], [a, b, c]) = (input.chunks(1)?, share.chunks(1)?);
                let new = (((reset + a)?.sigmoid()? * c)? + new)?.tanh()?;
                hidden = (((hidden - &new)? * (update + b)?.sigmoid())? + new)?;
            }
            *step = hidden.clone();
        }
        Tensor::stack(steps.into_iter().chain([cell]), 1)
    }

    fn on_host<'a>(self, weight: &'a [f32], start: &'a [f32]) -> Recurrence<'a> {
        let Self { gates, length, width, is_reversed } = self;
        Recurrence { gates, length, width, is_reversed, weight, start }
    }
}

impl Kernel for Steps {
    fn name(&self) -> &'static str {
        if self.gates == 4 { "Lstm" } else { "Gru" }
    }

    fn outputs(&self, inputs: &[Spec]) -> Result<Vec<Spec>> {
        let batch = inputs[0].shape()[0];
        let shapes =
            [[batch, self.length + 1, self.width], [batch, self.length, KEPT * self.width]];
        shapes.iter().map(|shape| Spec::new(DType::F32, shape)).collect()
    }

    fn run(&self, call: HostCall<'_>) -> Result<()> {
        let ([inputs, weight, bias, start], [states, kept]) = (call.contiguous()?, call.singles()?);
        self.on_host(weight, start).forward(inputs, bias, states, kept)
    }
}

impl<B: Backend> Definition<B> for Steps {
    fn needs(&self, _: usize) -> &'static [Needs] {
        use Needs::{Input, Output};
        &[Input(0), Input(1), Input(2), Input(3), Output(0), Output(1)]
    }

    fn gradient(&self, g: Tensor<B>, backward: &mut Backward<'_, '_, B>) -> Result<()> {
        let inputs =
            [backward.input(0)?, backward.input(1)?, backward.input(2)?, backward.input(3)?];
        if is_recording() {
            return (0..inputs.len()).try_for_each(|at| {
                let with = |input| {
                    let mut inputs = inputs.clone();
                    inputs[at] = input;
                    self.composed(inputs)
                };
                backward.give(at, || Replay::new(inputs[at].clone(), with)?.backward(g.clone()))
            });
        }
        let ([inputs, weight, _, start], states, kept) =
            (inputs, backward.output(0)?, backward.output(1)?);
        let own_shares =
            if self.gates == 4 { Spec::new(DType::F32, &[1])? } else { Spec::of(&inputs) };
        let (outputs, g) = ([Spec::of(&inputs), Spec::of(&start), own_shares], g.contiguous()?);
        drop(inputs);
        let read = [&weight, &start, &g, &states, &kept];
        let [of_inputs, of_start, of_shares] =
            shortcut::run(self.name(), g.storage.device(), &read, outputs, &|call| {
                let [weight, start, g, states, kept] = call.contiguous()?;
                self.on_host(weight, start).backward([g, states, kept], call.singles()?)
            })?;
        let of_shares =
            if self.gates == 4 { of_inputs.clone() } else { of_shares }.flatten(0, 1)?;
        backward.give(1, || {
            let (first, others) = (
                start.narrow(1, 0, 1),
                states.narrow(1, usize::from(self.is_reversed), self.length - 1),
            );
            let before =
                Tensor::cat(if self.is_reversed { [others, first] } else { [first, others] }, 1)?;
            of_shares.clone().transpose(0, 1)?.matmul(before.flatten(0, 1))
        })?;
        backward.give(2, || of_shares.sum(0))?;
        backward.give(3, || Ok(of_start))?;
        backward.give(0, || Ok(of_inputs))
    }
}
