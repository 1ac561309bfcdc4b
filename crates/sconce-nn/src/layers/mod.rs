//! Layers, with PyTorch's names for their tensors.
//!
//! A new layer's tensors are `F32` constants that take no memory, ready for weights to be loaded
//! or initialised. The fields that hold them are public, so that they can also be set, or tied.

mod conv;
mod dense;
mod dropout;
mod norm;

pub use conv::{Conv1d, Conv2d};
pub use dense::{Embedding, Linear};
pub use dropout::Dropout;
pub use norm::{BatchNorm, LayerNorm, RmsNorm};
use sconce_core::{Backend, Device, Result, Tensor};

use crate::{Init, Param};

/// One cell, broadcast.
fn constant<B: Backend>(value: f32, shape: &[usize], device: &Device<B>) -> Result<Tensor<B>> {
    Tensor::scalar(value, device)?.expand(shape)
}

/// It holds zeros until it is initialised, unless `init` is a constant.
fn param<B: Backend>(
    name: &str,
    init: Init,
    shape: &[usize],
    device: &Device<B>,
) -> Result<Param<B>> {
    let value = if let Init::Constant(value) = init { value as f32 } else { 0.0 };
    Ok(Param::new(constant(value, shape, device)?, name).with_init(init))
}

/// A weight of `[out, in, window..]` and its bias.
fn weight_and_bias<B: Backend>(
    shape: &[usize],
    device: &Device<B>,
) -> Result<(Param<B>, Option<Param<B>>)> {
    let init = Init::of_layer(shape)?;
    Ok((param("weight", init, shape, device)?, Some(param("bias", init, &shape[..1], device)?)))
}

fn value_of<B: Backend>(bias: &Option<Param<B>>) -> Result<Option<Tensor<B>>> {
    bias.as_ref().map(Param::get).transpose()
}

macro_rules! optional_bias {
    ($($Layer:ident),+) => {$(
        impl<B: Backend> $Layer<B> {
            /// The same layer with no bias.
            #[must_use]
            pub fn without_bias(mut self) -> Self {
                self.bias = None;
                self
            }
        }
    )+};
}

optional_bias!(Linear, Conv1d, Conv2d, LayerNorm, BatchNorm);
