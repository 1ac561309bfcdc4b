//! The gradient of each op that is not composed from others. At ties and kinks it is PyTorch's.
//!
//! Each function runs with recording off. It notes its inputs in a [`Link`](super::graph::Link),
//! saves what the wanted gradients need and no more, calls the op, and attaches the rule.

pub(super) mod algebra;
pub(super) mod binary;
pub(super) mod index;
pub(super) mod neural;
pub(super) mod reduce;
pub(super) mod unary;
pub(super) mod view;

use super::recording;
use crate::{Backend, Result, Tensor};

/// Zeros of `shape`, with the dtype and device of `gradient`.
fn zeros<B: Backend>(shape: &[usize], gradient: &Tensor<B>) -> Result<Tensor<B>> {
    Tensor::zeros(shape, gradient.dtype, &gradient.device())
}

/// A composed function of one tensor, recorded inside a rule to lend that its gradient.
struct Replay<B: Backend> {
    input: Tensor<B>,
    output: Tensor<B>,
}

impl<B: Backend> Replay<B> {
    fn new(x: Tensor<B>, function: impl FnOnce(Tensor<B>) -> Result<Tensor<B>>) -> Result<Self> {
        let input = x.requires_grad()?;
        Ok(Self { output: recording(true, || function(input.clone()))?, input })
    }

    /// The input's gradient, given the output's.
    fn backward(self, gradient: Tensor<B>) -> Result<Tensor<B>> {
        let found = self.output.propagate(gradient)?.remove(&self.input);
        found.map_or_else(|| self.input.zeros_like(), Ok)
    }
}
