//! Layers, with PyTorch's names for their tensors.
//!
//! A new layer's tensors are `F32` constants that take no memory, ready for weights to be loaded
//! or initialised. The fields that hold them are public, so that they can also be set, or tied.

mod conv;
mod dense;
mod dropout;
mod norm;
mod params;

pub use conv::{Conv1d, Conv2d};
pub use dense::{Embedding, Linear};
pub use dropout::Dropout;
pub use norm::{BatchNorm, LayerNorm, RmsNorm};
use sconce_core::Backend;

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
