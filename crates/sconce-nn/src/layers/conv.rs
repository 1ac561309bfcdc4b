//! Convolutions.

use sconce_core::{
    Backend, Conv1dOptions, Conv2dOptions, Device, Error, ErrorKind, Result, Tensor,
};

use super::params::{value_of, weight_and_bias};
use crate::{Module, Param};

macro_rules! convolution {
    ($Layer:ident, $op:ident, $Options:ty, |$size:ident: $Size:ty| $window:expr) => {
        #[doc = concat!("[`Tensor::", stringify!($op), "`] with its weight, bias and options.")]
        #[derive(Clone, Debug, Module)]
        #[module(crate = crate)]
        pub struct $Layer<B: Backend> {
            /// `[outputs, inputs / groups]`, and then the window's size
            pub weight: Param<B>,
            /// `[outputs]`
            pub bias: Option<Param<B>>,
            options: $Options,
        }

        impl<B: Backend> $Layer<B> {
            /// A layer of zeros, which take no memory until they are loaded, initialised or set.
            pub fn new(
                inputs: usize,
                outputs: usize,
                $size: $Size,
                options: $Options,
                device: &Device<B>,
            ) -> Result<Self> {
                let channels = channels(inputs, outputs, options.group_count())?;
                let (weight, bias) = weight_and_bias(&[&channels[..], &$window].concat(), device)?;
                Ok(Self { weight, bias, options })
            }

            /// Turns `[batch, inputs, ..]` into `[batch, outputs, ..]`.
            pub fn forward(&self, x: Tensor<B>) -> Result<Tensor<B>> {
                x.$op(self.weight.get(), value_of(&self.bias)?.as_ref(), self.options)
            }
        }
    };
}

convolution!(Conv1d, conv1d, Conv1dOptions, |size: usize| [size]);
convolution!(Conv2d, conv2d, Conv2dOptions, |size: [usize; 2]| size);

/// The first two lengths of a weight.
fn channels(inputs: usize, outputs: usize, groups: usize) -> Result<[usize; 2]> {
    if groups > 0 && inputs.is_multiple_of(groups) && outputs.is_multiple_of(groups) {
        return Ok([outputs, inputs / groups]);
    }
    Err(Error::new(
        ErrorKind::InvalidArgument,
        format!("{groups} groups do not divide {inputs} inputs and {outputs} outputs"),
    ))
}
