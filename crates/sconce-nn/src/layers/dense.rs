//! Layers that are one matrix.

use sconce_core::{Backend, Device, Result, Tensor};

use super::params::{param, value_of, weight_and_bias};
use crate::{Init, Module, Param};

/// `x · weightᵀ + bias`, over the last axis.
#[derive(Clone, Debug, Module)]
#[module(crate = crate)]
#[non_exhaustive]
pub struct Linear<B: Backend> {
    /// `[outputs, inputs]`
    pub weight: Param<B>,
    /// `[outputs]`
    pub bias: Option<Param<B>>,
}

impl<B: Backend> Linear<B> {
    /// A layer of zeros, which take no memory until they are loaded, initialised or set.
    pub fn new(inputs: usize, outputs: usize, device: &Device<B>) -> Result<Self> {
        let (weight, bias) = weight_and_bias(&[outputs, inputs], device)?;
        Ok(Self { weight, bias })
    }

    /// Turns `[.., inputs]` into `[.., outputs]`.
    pub fn forward(&self, x: Tensor<B>) -> Result<Tensor<B>> {
        x.linear(self.weight.get(), value_of(&self.bias)?.as_ref())
    }
}

/// A table with one row for each id.
#[derive(Clone, Debug, Module)]
#[module(crate = crate)]
#[non_exhaustive]
pub struct Embedding<B: Backend> {
    /// `[count, width]`
    pub weight: Param<B>,
}

impl<B: Backend> Embedding<B> {
    /// A table of zeros, which take no memory until they are loaded, initialised or set.
    pub fn new(count: usize, width: usize, device: &Device<B>) -> Result<Self> {
        Ok(Self {
            weight: param("weight", Init::Normal { mean: 0.0, std: 1.0 }, &[count, width], device)?,
        })
    }

    /// Turns `I64` ids of any shape into `[.., width]`. An unknown id is an `Index` error.
    pub fn forward(&self, ids: Tensor<B>) -> Result<Tensor<B>> {
        let table = self.weight.get()?;
        let [_, width] = table.dims()?;
        let shape = [ids.shape(), &[width]].concat();
        table.index_select(0, ids.flatten(0, -1))?.reshape(shape)
    }
}
