//! Layers, with PyTorch's names for their tensors.
//!
//! A new layer's tensors are `F32` constants that take no memory, ready for weights to be loaded
//! or initialised. The fields that hold them are public, so that they can also be set, or tied.

/// The text of a doctest that makes a layer, applies it to ones, and checks the shape of the result.
macro_rules! example {
    ($Layer:ident: $layer:expr, $dtype:ident $input:expr => $output:expr) => {
        concat!(
            "\n```\n# use sconce::{*, nn::*, prelude::*};\n# let device = Device::<NdArray>::default();\n",
            "let layer = ", stringify!($Layer), "::", $layer, ";\n",
            "let x = Tensor::ones(", stringify!($input), ", DType::", stringify!($dtype), ", &device)?;\n",
            "assert_eq!(x.apply(&layer)?.shape(), ", stringify!($output), ");\n",
            "# Result::<()>::Ok(())\n```"
        )
    };
}

mod activation;
mod attention;
mod conv;
mod dense;
mod dropout;
mod lora;
mod norm;
mod params;
mod recurrent;
mod sequential;

pub use activation::Activation;
pub use attention::MultiheadAttention;
pub use conv::{Conv1d, Conv2d, Conv3d, ConvTranspose1d, ConvTranspose2d, ConvTranspose3d};
pub use dense::{Embedding, Linear};
pub use dropout::{Dropout, Dropout2d, StochasticDepth};
pub use lora::{Lora, LoraAdapter};
pub use norm::{BatchNorm, GroupNorm, InstanceNorm, LayerNorm, RmsNorm};
pub use recurrent::{Gru, GruOptions, Lstm, LstmOptions, LstmState};
use sconce_core::{Backend, Forward, Result, Tensor};
pub use sequential::{Lambda, Sequential};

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

optional_bias!(Linear, LayerNorm, BatchNorm, GroupNorm);
optional_bias!(Conv1d, Conv2d, Conv3d, ConvTranspose1d, ConvTranspose2d, ConvTranspose3d);

// Each has a method of its own, which needs no import.
macro_rules! forward {
    ($($Layer:ty),+) => {$(
        impl<B: Backend> Forward<B> for $Layer {
            fn forward(&self, x: Tensor<B>) -> Result<Tensor<B>> {
                Self::forward(self, x)
            }
        }
    )+};
}

forward!(Linear<B>, Embedding<B>, Conv1d<B>, Conv2d<B>, Conv3d<B>, Sequential<B>, Lambda<B>);
forward!(ConvTranspose1d<B>, ConvTranspose2d<B>, ConvTranspose3d<B>, Lora<B>);
forward!(LayerNorm<B>, RmsNorm<B>, BatchNorm<B>, GroupNorm<B>, InstanceNorm<B>);
forward!(Activation, Dropout, Dropout2d, StochasticDepth);
