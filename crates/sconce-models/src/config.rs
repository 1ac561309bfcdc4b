//! What every transformer has in common.

use sconce::nn::{self, Linear};
use sconce::prelude::*;
use serde::Deserialize;

use crate::ModelFiles;

/// Layers are built before the weights are read, so their number needs a bound of its own.
pub(crate) const MOST_LAYERS: usize = 1024;

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Activation {
    #[serde(alias = "gelu_python")]
    Gelu,
    #[serde(
        alias = "gelu_pytorch_tanh",
        alias = "gelu_fast",
        alias = "gelu_python_tanh",
        alias = "gelu_accurate"
    )]
    GeluNew,
    Relu,
    #[serde(alias = "swish")]
    Silu,
}

impl Activation {
    pub(crate) fn layer(self) -> nn::Activation {
        match self {
            Self::Gelu => nn::Activation::Gelu,
            Self::GeluNew => nn::Activation::GeluTanh,
            Self::Relu => nn::Activation::Relu,
            Self::Silu => nn::Activation::Silu,
        }
    }

    pub(crate) fn apply<B: Backend>(self, x: Tensor<B>) -> Result<Tensor<B>> {
        x.apply(&self.layer())
    }
}

/// Builds `count` layers with `heads` attention heads across `width`, unless those make no model.
pub(crate) fn layers<L>(
    files: &ModelFiles,
    [count, heads, width]: [usize; 3],
    layer: impl FnMut(usize) -> Result<L>,
) -> Result<Vec<L>> {
    if !(1..=MOST_LAYERS).contains(&count) {
        return Err(
            files.unsupported(format!("has {count} layers, and must have 1 to {MOST_LAYERS}"))
        );
    }
    if width == 0 || !width.is_multiple_of(heads) {
        return Err(files
            .unsupported(format!("has {heads} heads, which do not divide its width of {width}")));
    }
    (0..count).map(layer).collect()
}

pub(crate) fn linear<B: Backend>(
    inputs: usize,
    outputs: usize,
    has_bias: bool,
    device: &Device<B>,
) -> Result<Linear<B>> {
    let layer = Linear::new(inputs, outputs, device)?;
    Ok(if has_bias { layer } else { layer.without_bias() })
}

/// Turns `[batch, length, width]` into `[batch, heads, length, width / heads]`.
pub(crate) fn split_heads<B: Backend>(x: Tensor<B>, heads: usize) -> Result<Tensor<B>> {
    x.unflatten(-1, (heads, -1))?.transpose(1, 2)
}

/// Undoes [`split_heads`].
pub(crate) fn join_heads<B: Backend>(x: Tensor<B>) -> Result<Tensor<B>> {
    x.transpose(1, 2)?.flatten(2, 3)
}
