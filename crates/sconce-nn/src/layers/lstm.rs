//! Long short-term memory.

use sconce_core::{Backend, Device, Error, ErrorKind, Result, Tensor};

use super::params::{param, value_of};
use crate::{Dropout, Init, Module, Param, Visitor};

/// The options of an [`Lstm`]. The default is one layer, in one direction, with biases.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LstmOptions {
    layers: usize,
    bidirectional: bool,
    bias: bool,
    dropout: f64,
}

impl Default for LstmOptions {
    fn default() -> Self {
        Self { layers: 1, bidirectional: false, bias: true, dropout: 0.0 }
    }
}

impl LstmOptions {
    /// How many layers are stacked.
    #[must_use]
    pub fn layers(self, layers: usize) -> Self {
        Self { layers, ..self }
    }

    /// Whether each layer also reads the sequence backwards, which doubles its output's width.
    #[must_use]
    pub fn bidirectional(self, bidirectional: bool) -> Self {
        Self { bidirectional, ..self }
    }

    /// Whether it has biases.
    #[must_use]
    pub fn bias(self, bias: bool) -> Self {
        Self { bias, ..self }
    }

    /// The dropout between layers, after [`Module::train`].
    #[must_use]
    pub fn dropout(self, dropout: f64) -> Self {
        Self { dropout, ..self }
    }
}

/// What an [`Lstm`] carries from step to step. Each is `[layers * directions, batch, hidden]`.
#[derive(Clone, Debug)]
pub struct LstmState<B: Backend> {
    /// The hidden state.
    pub hidden: Tensor<B>,
    /// The cell state.
    pub cell: Tensor<B>,
}

/// `torch.nn.LSTM` with `batch_first=True`, under its names.
///
/// ```
/// use sconce::nn::{Lstm, LstmOptions};
/// use sconce::{NdArray, prelude::*};
///
/// let device = Device::<NdArray>::default();
/// let lstm = Lstm::new(4, 8, LstmOptions::default().bidirectional(true), &device)?;
/// let (output, state) = lstm.forward(Tensor::ones([1, 3, 4], DType::F32, &device)?, None)?;
/// assert_eq!((output.shape(), state.hidden.shape()), (&[1, 3, 16][..], &[2, 1, 8][..]));
/// # Result::<()>::Ok(())
/// ```
#[derive(Clone, Debug)]
pub struct Lstm<B: Backend> {
    /// Each layer's directions, in turn.
    passes: Vec<Pass<B>>,
    directions: usize,
    hidden: usize,
    dropout: Dropout,
}

/// One layer in one direction. Each pair is for the input, and then for the hidden state.
#[derive(Clone, Debug)]
struct Pass<B: Backend> {
    weights: [Param<B>; 2],
    biases: [Option<Param<B>>; 2],
    is_reversed: bool,
}

impl<B: Backend> Lstm<B> {
    /// A layer of zeros, which take no memory until they are loaded or initialised.
    pub fn new(
        inputs: usize,
        hidden: usize,
        options: LstmOptions,
        device: &Device<B>,
    ) -> Result<Self> {
        let LstmOptions { layers, bidirectional, bias, dropout } = options;
        if layers == 0 || hidden == 0 {
            let message = format!("an Lstm cannot have {layers} layers of the width {hidden}");
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
        let (directions, bound) = (1 + usize::from(bidirectional), (hidden as f64).sqrt().recip());
        let pass = |(layer, is_reversed): (usize, bool)| {
            let suffix = if is_reversed { "_reverse" } else { "" };
            let part = |name: &str, columns: &[usize]| {
                let shape = [&[hidden.saturating_mul(4)], columns].concat();
                let init = Init::Uniform { low: -bound, high: bound };
                param(&format!("{name}_l{layer}{suffix}"), init, &shape, device)
            };
            let inputs = if layer == 0 { inputs } else { hidden.saturating_mul(directions) };
            let bias = |name| bias.then(|| part(name, &[])).transpose();
            let weights = [part("weight_ih", &[inputs])?, part("weight_hh", &[hidden])?];
            Ok(Pass { weights, biases: [bias("bias_ih")?, bias("bias_hh")?], is_reversed })
        };
        let passes =
            (0..layers).flat_map(|layer| (0..directions).map(move |way| (layer, way == 1)));
        let passes = passes.map(pass).collect::<Result<_>>()?;
        Ok(Self { passes, directions, hidden, dropout: Dropout::new(dropout)? })
    }

    /// Reads `[batch, length, inputs]` from `state`, or from zeros. Gives the last layer's hidden
    /// states as `[batch, length, directions * hidden]`, and the state at the end.
    pub fn forward(
        &self,
        mut x: Tensor<B>,
        state: Option<LstmState<B>>,
    ) -> Result<(Tensor<B>, LstmState<B>)> {
        let [batch, length, _] = x.dims().map_err(|error| error.in_op("Lstm"))?;
        let shape = [self.passes.len(), batch, self.hidden];
        let zeros = Tensor::zeros((), x.dtype(), &x.device())?.expand(shape)?;
        let first = state.unwrap_or(LstmState { hidden: zeros.clone(), cell: zeros });
        let found = [first.hidden.shape(), first.cell.shape()];
        if length == 0 || found != [shape; 2] {
            let message = format!(
                "Lstm: needs one step at least and states of {shape:?}, got {length} and {found:?}"
            );
            return Err(Error::new(ErrorKind::Shape, message));
        }
        let (mut hiddens, mut cells) = (first.hidden.unbind(0)?, first.cell.unbind(0)?);
        let mut passes = self.passes.iter().zip(hiddens.iter_mut().zip(&mut cells));
        for layer in 0..self.passes.len() / self.directions {
            let input = if layer == 0 { x } else { x.apply(&self.dropout)? };
            let directions = passes.by_ref().take(self.directions);
            x = Tensor::cat(directions.map(|(pass, state)| pass.run(input.clone(), state)), -1)?;
        }
        Ok((x, LstmState { hidden: Tensor::stack(hiddens, 0)?, cell: Tensor::stack(cells, 0)? }))
    }
}

impl<B: Backend> Pass<B> {
    fn run(
        &self,
        x: Tensor<B>,
        (hidden, cell): (&mut Tensor<B>, &mut Tensor<B>),
    ) -> Result<Tensor<B>> {
        let mut steps =
            x.linear(&self.weights[0], value_of(&self.biases[0])?.as_ref())?.unbind(1)?;
        let (weight, bias, count) =
            (self.weights[1].get()?, value_of(&self.biases[1])?, steps.len());
        for turn in 0..count {
            let step = &mut steps[if self.is_reversed { count - 1 - turn } else { turn }];
            let gates = (hidden.take().linear(&weight, bias.as_ref())? + step.take())?;
            let gates = gates.tensor_split(4, 1)?;
            let [input, forget, new, output] = [0, 1, 2, 3].map(|gate| gates[gate].clone());
            *cell = ((cell.take() * forget.sigmoid())? + input.sigmoid()? * new.tanh())?;
            *hidden = (cell.clone().tanh()? * output.sigmoid())?;
            *step = hidden.clone();
        }
        Tensor::stack(steps, 1)
    }
}

impl<B: Backend> Module<B> for Lstm<B> {
    fn visit(&self, visitor: &mut Visitor<B>) {
        for Pass { weights, biases, .. } in &self.passes {
            let parts = weights.iter().chain(biases.iter().flatten());
            parts.for_each(|part| visitor.child(part.name(), part));
        }
        visitor.child("", &self.dropout);
    }
}
