//! Recurrent layers.

use sconce_core::{Backend, Device, Error, ErrorKind, Result, Tensor};

use super::params::{param, value_of};
use crate::{Dropout, Init, Module, Param, Visitor};

/// The options of a [`Gru`], which are those of an [`Lstm`].
pub type GruOptions = LstmOptions;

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
#[derive(Clone, Debug, Module)]
#[module(crate = crate)]
pub struct Lstm<B: Backend> {
    #[module(flatten)]
    stack: Stack<B>,
}

impl<B: Backend> Lstm<B> {
    /// A layer of zeros, which take no memory until they are loaded or initialised.
    pub fn new(
        inputs: usize,
        hidden: usize,
        options: LstmOptions,
        device: &Device<B>,
    ) -> Result<Self> {
        Ok(Self { stack: Stack::new(("Lstm", 4), [inputs, hidden], options, device)? })
    }

    /// Reads `[batch, length, inputs]` from `state`, or from zeros. Gives the last layer's hidden
    /// states as `[batch, length, directions * hidden]`, and the state at the end.
    pub fn forward(
        &self,
        x: Tensor<B>,
        state: Option<LstmState<B>>,
    ) -> Result<(Tensor<B>, LstmState<B>)> {
        let (y, [hidden, cell]) = self
            .stack
            .forward(x, state.map_or([None, None], |it| [Some(it.hidden), Some(it.cell)]))?;
        Ok((y, LstmState { hidden, cell }))
    }
}

/// `torch.nn.GRU` with `batch_first=True`, under its names.
///
/// ```
/// use sconce::nn::{Gru, GruOptions};
/// use sconce::{NdArray, prelude::*};
///
/// let device = Device::<NdArray>::default();
/// let gru = Gru::new(4, 8, GruOptions::default().layers(2), &device)?;
/// let (output, hidden) = gru.forward(Tensor::ones([1, 3, 4], DType::F32, &device)?, None)?;
/// assert_eq!((output.shape(), hidden.shape()), (&[1, 3, 8][..], &[2, 1, 8][..]));
/// # Result::<()>::Ok(())
/// ```
#[derive(Clone, Debug, Module)]
#[module(crate = crate)]
pub struct Gru<B: Backend> {
    #[module(flatten)]
    stack: Stack<B>,
}

impl<B: Backend> Gru<B> {
    /// A layer of zeros, which take no memory until they are loaded or initialised.
    pub fn new(
        inputs: usize,
        hidden: usize,
        options: GruOptions,
        device: &Device<B>,
    ) -> Result<Self> {
        Ok(Self { stack: Stack::new(("Gru", 3), [inputs, hidden], options, device)? })
    }

    /// As [`Lstm::forward`]. The state is the hidden one alone, `[layers * directions, batch, hidden]`.
    pub fn forward(
        &self,
        x: Tensor<B>,
        state: Option<Tensor<B>>,
    ) -> Result<(Tensor<B>, Tensor<B>)> {
        self.stack.forward(x, [state, None]).map(|(y, [hidden, _])| (y, hidden))
    }
}

#[derive(Clone, Debug)]
struct Stack<B: Backend> {
    name: &'static str,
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

impl<B: Backend> Stack<B> {
    fn new(
        (name, gates): (&'static str, usize),
        [inputs, hidden]: [usize; 2],
        options: LstmOptions,
        device: &Device<B>,
    ) -> Result<Self> {
        let LstmOptions { layers, bidirectional, bias, dropout } = options;
        if layers == 0 || hidden == 0 {
            let message = format!("{name} cannot have {layers} layers of the width {hidden}");
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
        let (directions, bound) = (1 + usize::from(bidirectional), (hidden as f64).sqrt().recip());
        let pass = |(layer, is_reversed): (usize, bool)| {
            let suffix = if is_reversed { "_reverse" } else { "" };
            let part = |name: &str, columns: &[usize]| {
                let shape = [&[hidden.saturating_mul(gates)], columns].concat();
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
        Ok(Self { name, passes, directions, hidden, dropout: Dropout::new(dropout)? })
    }

    /// The states are the hidden one and the cell's, which a GRU carries along unused.
    fn forward(
        &self,
        mut x: Tensor<B>,
        states: [Option<Tensor<B>>; 2],
    ) -> Result<(Tensor<B>, [Tensor<B>; 2])> {
        let [batch, length, _] = x.dims().map_err(|error| error.in_op(self.name))?;
        let shape = [self.passes.len(), batch, self.hidden];
        let zeros = Tensor::zeros((), x.dtype(), &x.device())?.expand(shape)?;
        let states = states.map(|state| state.unwrap_or(zeros.clone()));
        let found = states.each_ref().map(Tensor::shape);
        if length == 0 || found != [shape; 2] {
            let message = format!(
                "{}: needs one step at least and states of {shape:?}, got {length} and {found:?}",
                self.name
            );
            return Err(Error::new(ErrorKind::Shape, message));
        }
        let (starts, mut ends) = (Tensor::stack(states, 2)?.unbind(0)?, [Vec::new(), Vec::new()]);
        let mut passes = self.passes.iter().zip(starts);
        for layer in 0..self.passes.len() / self.directions {
            let input = if layer == 0 { x } else { x.apply(&self.dropout)? };
            let directions = passes.by_ref().take(self.directions).map(|(pass, start)| {
                let all = pass.run(input.clone(), start).map_err(|error| error.in_op(self.name))?;
                for (ends, at) in
                    ends.iter_mut().zip([if pass.is_reversed { 0 } else { length - 1 }, length])
                {
                    ends.push(all.clone().select(1, at)?.compact());
                }
                all.narrow(1, 0, length)
            });
            x = Tensor::cat(directions, -1)?;
        }
        let [hiddens, cells] = ends;
        Ok((x, [Tensor::stack(hiddens, 0)?, Tensor::stack(cells, 0)?]))
    }
}

impl<B: Backend> Pass<B> {
    fn run(&self, x: Tensor<B>, start: Tensor<B>) -> Result<Tensor<B>> {
        let shares = x.linear(&self.weights[0], value_of(&self.biases[0])?.as_ref())?;
        // `F32` inputs may meet weights in half precision.
        let (dtype, weight) = (shares.dtype(), self.weights[1].get()?);
        let bias = value_of(&self.biases[1])?
            .map_or_else(|| Tensor::zeros(&weight.shape()[..1], dtype, &weight.device()), Ok)?;
        shares.recur([weight.cast(dtype)?, bias.cast(dtype)?, start], self.is_reversed)
    }
}

impl<B: Backend> Module<B> for Stack<B> {
    fn visit(&self, visitor: &mut Visitor<B>) {
        for Pass { weights, biases, .. } in &self.passes {
            let parts = weights.iter().chain(biases.iter().flatten());
            parts.for_each(|part| visitor.child(part.name(), part));
        }
        visitor.child("", &self.dropout);
    }
}
