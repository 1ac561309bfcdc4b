//! The gradient of each op that is not composed from others. At ties and kinks it is PyTorch's.
//!
//! Each function runs with recording off. It notes its inputs in a [`Link`](super::graph::Link),
//! saves what the wanted gradients need and no more, calls the op, and attaches the rule. A rule
//! uses only ops that have gradients themselves, so that it can be differentiated.

pub(super) mod algebra;
pub(super) mod binary;
pub(super) mod index;
pub(super) mod neural;
pub(super) mod reduce;
pub(super) mod structured;
pub(super) mod unary;
pub(super) mod view;

use super::is_recording;
use crate::{Backend, Result, Tensor};

/// Zeros of `shape`, with the dtype and device of `gradient`.
fn zeros<B: Backend>(shape: &[usize], gradient: &Tensor<B>) -> Result<Tensor<B>> {
    Tensor::zeros(shape, gradient.dtype, &gradient.device())
}

/// `x`, for a formula whose result is then masked out where `unused` is true. A second derivative
/// would multiply that formula's infinities by 0, so for one it gets a harmless 1 there.
fn tamed<B: Backend>(x: Tensor<B>, unused: &Tensor<B>) -> Result<Tensor<B>> {
    if is_recording() { x.masked_fill(unused, 1) } else { Ok(x) }
}
