//! Activation functions as layers.

use sconce_core::{Backend, Result, Tensor};

use crate::Module;

/// The [`Tensor`] method of the same name, as a layer.
///
/// ```
/// use sconce::{NdArray, nn::Activation, prelude::*};
///
/// let x = Tensor::<NdArray>::from_array([-2.0f32, 3.0], &Device::default())?;
/// assert_eq!(x.apply(&Activation::LeakyRelu(0.5))?.to_vec::<f32>()?, [-1.0, 3.0]);
/// # Result::<()>::Ok(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Module)]
#[module(crate = crate)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Activation {
    /// Gives its input.
    Identity,
    Relu,
    /// `clamp(0, 6)`
    Relu6,
    /// With the slope below 0.
    LeakyRelu(f64),
    /// With its alpha.
    Elu(f64),
    Gelu,
    GeluTanh,
    Silu,
    Mish,
    Sigmoid,
    Tanh,
    Softplus,
    Hardsigmoid,
    Hardswish,
}

impl Activation {
    /// Applies the function to each element.
    pub fn forward<B: Backend>(&self, x: Tensor<B>) -> Result<Tensor<B>> {
        match *self {
            Self::Identity => Ok(x),
            Self::Relu => x.relu(),
            Self::Relu6 => x.clamp(0, 6),
            Self::LeakyRelu(slope) => x.leaky_relu(slope),
            Self::Elu(alpha) => x.elu(alpha),
            Self::Gelu => x.gelu(),
            Self::GeluTanh => x.gelu_tanh(),
            Self::Silu => x.silu(),
            Self::Mish => x.mish(),
            Self::Sigmoid => x.sigmoid(),
            Self::Tanh => x.tanh(),
            Self::Softplus => x.softplus(),
            Self::Hardsigmoid => x.hardsigmoid(),
            Self::Hardswish => x.hardswish(),
        }
    }
}
