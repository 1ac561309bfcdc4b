//! What the `config.json` of every transformer has in common.

use sconce::prelude::*;
use serde::Deserialize;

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
    pub(crate) fn apply<B: Backend>(self, x: Tensor<B>) -> Result<Tensor<B>> {
        match self {
            Self::Gelu => x.gelu(),
            Self::GeluNew => x.gelu_tanh(),
            Self::Relu => x.relu(),
            Self::Silu => x.silu(),
        }
    }
}
