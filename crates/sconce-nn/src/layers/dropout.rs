//! Dropout.

use sconce_core::{Backend, Error, ErrorKind, Generator, Result, Tensor};

use crate::check::in_range;
use crate::{Mode, Module};

/// Zeroes elements at random while training, and scales the others up.
///
/// ```
/// use sconce::nn::{Dropout, Module, SharedGenerator};
/// use sconce::{NdArray, prelude::*};
///
/// let (dropout, x) = (Dropout::new(0.5)?, Tensor::<NdArray>::ones([99], DType::F32, &Device::default())?);
/// assert_eq!(x.clone().apply(&dropout)?.max(..)?.item::<f32>()?, 1.0);
/// Module::<NdArray>::train(&dropout, &SharedGenerator::seed(0));
/// assert_eq!(x.apply(&dropout)?.max(..)?.item::<f32>()?, 2.0);
/// # Result::<()>::Ok(())
/// ```
#[derive(Clone, Debug, Module)]
#[module(crate = crate)]
pub struct Dropout {
    p: f64,
    mode: Mode,
}

impl Dropout {
    /// `p`, from 0 to 1, is the chance that an element is zeroed.
    pub fn new(p: f64) -> Result<Self> {
        Ok(Self { p: in_range("dropout's p", p, 0.0..=1.0)?, mode: Mode::default() })
    }

    /// Gives `x` as it is, or after [`Module::train`] drops elements by that generator.
    pub fn forward<B: Backend>(&self, x: Tensor<B>) -> Result<Tensor<B>> {
        match self.mode.training() {
            Some(generator) => self.forward_train(x, &mut generator.fork()),
            None => Ok(x),
        }
    }

    /// In any mode, [`Tensor::dropout`].
    pub fn forward_train<B: Backend>(
        &self,
        x: Tensor<B>,
        generator: &mut Generator,
    ) -> Result<Tensor<B>> {
        x.dropout(self.p, generator)
    }

    /// Draws once for each position on the first `axes` axes.
    fn of_slices<B: Backend>(&self, x: Tensor<B>, axes: usize) -> Result<Tensor<B>> {
        let Some(generator) = self.mode.training() else { return Ok(x) };
        let mut shape = x.shape().to_vec();
        shape[axes..].fill(1);
        let ones = Tensor::ones(shape, x.dtype(), &x.device())?;
        x * self.forward_train(ones, &mut generator.fork())
    }
}

macro_rules! dropout_of_slices {
    ($(#[$doc:meta])* $Layer:ident, $axes:literal, $shape:literal) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Module)]
        #[module(crate = crate)]
        pub struct $Layer(Dropout);

        impl $Layer {
            /// `p`, from 0 to 1, is the chance that each is zeroed.
            pub fn new(p: f64) -> Result<Self> {
                Dropout::new(p).map(Self)
            }

            #[doc = concat!("Takes `", $shape, "`, and changes it only after [`Module::train`].")]
            pub fn forward<B: Backend>(&self, x: Tensor<B>) -> Result<Tensor<B>> {
                if x.rank() < $axes {
                    let (layer, shape) = (stringify!($Layer), x.shape());
                    let message = format!("{layer} needs {}, got {shape:?}", $shape);
                    return Err(Error::new(ErrorKind::Shape, message));
                }
                self.0.of_slices(x, $axes)
            }
        }
    };
}

dropout_of_slices!(
    /// Zeroes whole channels at random while training, and scales the others up. There may be any
    /// number of axes after the channels.
    #[doc = example!(Dropout2d: "new(0.1)?", F32 [2, 6, 4, 4] => [2, 6, 4, 4])]
    Dropout2d, 2, "[batch, channels, ..]"
);
dropout_of_slices!(
    /// Zeroes whole samples of a residual branch at random while training, and scales the others up.
    /// It is also called drop path.
    #[doc = example!(StochasticDepth: "new(0.1)?", F32 [2, 5, 8] => [2, 5, 8])]
    StochasticDepth, 1, "[batch, ..]"
);
