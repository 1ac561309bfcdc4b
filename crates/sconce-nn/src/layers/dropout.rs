//! Dropout.

use sconce_core::{Backend, Generator, Result, Tensor};

use crate::check::in_range;
use crate::{Mode, Module};

/// Zeroes elements at random while training.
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
}
