//! Convolutions.

use sconce_core::{
    Backend, Conv1dOptions, Conv2dOptions, Conv3dOptions, ConvTranspose1dOptions,
    ConvTranspose2dOptions, ConvTranspose3dOptions, Device, Error, ErrorKind, Result, Tensor,
};

use super::params::{value_of, weight_and_bias};
use crate::{Module, Param};

macro_rules! convolution {
    ($Layer:ident, $op:ident, $Options:ty, $Size:ty, [$first:ident, $second:ident], $new:literal, $input:expr => $output:expr) => {
        #[doc = concat!("[`Tensor::", stringify!($op), "`] with its weight, bias and options.")]
        #[doc = example!($Layer: $new, F32 $input => $output)]
        #[derive(Clone, Debug, Module)]
        #[module(crate = crate)]
        pub struct $Layer<B: Backend> {
            #[doc = concat!("`[", stringify!($first), ", ", stringify!($second), " / groups]`,")]
            /// and then the window's size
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
                size: $Size,
                options: $Options,
                device: &Device<B>,
            ) -> Result<Self> {
                let (channels, groups) = (Channels { inputs, outputs }, options.group_count());
                channels.check(groups)?;
                let shape =
                    [&[channels.$first, channels.$second / groups], size.lengths()].concat();
                let (weight, bias) = weight_and_bias(&shape, outputs, device)?;
                Ok(Self { weight, bias, options })
            }

            /// Turns `[batch, inputs, ..]` into `[batch, outputs, ..]`.
            pub fn forward(&self, x: Tensor<B>) -> Result<Tensor<B>> {
                x.$op(&self.weight, value_of(&self.bias)?.as_ref(), self.options)
            }
        }
    };
}

convolution! {
    Conv1d, conv1d, Conv1dOptions, usize, [outputs, inputs],
    "new(3, 16, 3, Default::default(), &device)?", [1, 3, 8] => [1, 16, 6]
}
convolution! {
    Conv2d, conv2d, Conv2dOptions, [usize; 2], [outputs, inputs],
    "new(3, 16, [3, 3], Default::default(), &device)?", [1, 3, 8, 8] => [1, 16, 6, 6]
}
convolution! {
    Conv3d, conv3d, Conv3dOptions, [usize; 3], [outputs, inputs],
    "new(3, 16, [3, 3, 3], Default::default(), &device)?", [1, 3, 8, 8, 8] => [1, 16, 6, 6, 6]
}
convolution! {
    ConvTranspose1d, conv_transpose1d, ConvTranspose1dOptions, usize, [inputs, outputs],
    "new(3, 16, 3, Default::default(), &device)?", [1, 3, 8] => [1, 16, 10]
}
convolution! {
    ConvTranspose2d, conv_transpose2d, ConvTranspose2dOptions, [usize; 2], [inputs, outputs],
    "new(3, 16, [3, 3], Default::default(), &device)?", [1, 3, 8, 8] => [1, 16, 10, 10]
}
convolution! {
    ConvTranspose3d, conv_transpose3d, ConvTranspose3dOptions, [usize; 3], [inputs, outputs],
    "new(3, 16, [3, 3, 3], Default::default(), &device)?", [1, 3, 8, 8, 8] => [1, 16, 10, 10, 10]
}

/// A window's size, for any number of axes.
trait Window {
    fn lengths(&self) -> &[usize];
}

impl Window for usize {
    fn lengths(&self) -> &[usize] {
        std::slice::from_ref(self)
    }
}

impl<const N: usize> Window for [usize; N] {
    fn lengths(&self) -> &[usize] {
        self
    }
}

struct Channels {
    inputs: usize,
    outputs: usize,
}

impl Channels {
    fn check(&self, groups: usize) -> Result<()> {
        let Self { inputs, outputs } = *self;
        if groups > 0 && inputs.is_multiple_of(groups) && outputs.is_multiple_of(groups) {
            return Ok(());
        }
        let message =
            format!("{groups} groups do not divide {inputs} inputs and {outputs} outputs");
        Err(Error::new(ErrorKind::InvalidArgument, message))
    }
}
