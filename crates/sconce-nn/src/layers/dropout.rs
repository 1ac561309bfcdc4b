//! Dropout.

use sconce_core::{Backend, Error, ErrorKind, Generator, Result, Tensor};

use crate::Module;

/// Zeroes elements at random while training.
#[derive(Clone, Debug, Module)]
#[module(crate = crate)]
pub struct Dropout {
    p: f64,
}

impl Dropout {
    /// `p`, from 0 to 1, is the chance that an element is zeroed.
    pub fn new(p: f64) -> Result<Self> {
        if (0.0..=1.0).contains(&p) {
            return Ok(Self { p });
        }
        Err(Error::new(
            ErrorKind::InvalidArgument,
            format!("dropout's p must be from 0 to 1, got {p}"),
        ))
    }

    /// For inference: gives `x` as it is.
    pub fn forward<B: Backend>(&self, x: Tensor<B>) -> Result<Tensor<B>> {
        Ok(x)
    }

    /// For training: [`Tensor::dropout`].
    pub fn forward_train<B: Backend>(
        &self,
        x: Tensor<B>,
        generator: &mut Generator,
    ) -> Result<Tensor<B>> {
        x.dropout(self.p, generator)
    }
}
