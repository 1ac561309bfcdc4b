//! Layers that are one matrix.

use sconce_core::{Backend, Device, Error, ErrorKind, QuantizedLinearOptions, Result, Tensor};

use super::params::{param, value_of, weight_and_bias};
use crate::slot::Value;
use crate::{Init, Module, Param};

/// `x · weightᵀ + bias`, over the last axis.
#[doc = example!(Linear: "new(4, 2, &device)?", F32 [5, 4] => [5, 2])]
#[derive(Clone, Debug, Module)]
#[module(crate = crate)]
#[non_exhaustive]
pub struct Linear<B: Backend> {
    /// `[outputs, inputs]`. It may be [quantised](Param::set_quantized).
    pub weight: Param<B>,
    /// `[outputs]`
    pub bias: Option<Param<B>>,
    round_activations: bool,
}

impl<B: Backend> Linear<B> {
    /// A layer of zeros, which take no memory until they are loaded, initialised or set.
    pub fn new(inputs: usize, outputs: usize, device: &Device<B>) -> Result<Self> {
        let (weight, bias) = weight_and_bias(&[outputs, inputs], outputs, device)?;
        Ok(Self { weight, bias, round_activations: false })
    }

    /// Sets [`QuantizedLinearOptions::round_activations`], for whenever the weight is quantised.
    #[must_use]
    pub fn round_activations(self, round_activations: bool) -> Self {
        Self { round_activations, ..self }
    }

    /// Turns `[.., inputs]` into `[.., outputs]`.
    pub fn forward(&self, x: Tensor<B>) -> Result<Tensor<B>> {
        let bias = value_of(&self.bias)?;
        match self.weight.slot.value()? {
            Value::Plain(weight) => x.linear(weight, bias.as_ref()),
            Value::Quantized(weight) => {
                let options =
                    QuantizedLinearOptions::default().round_activations(self.round_activations);
                x.quantized_linear(&weight, bias.as_ref(), options)
            }
        }
    }
}

/// A table with one row for each id.
#[doc = example!(Embedding: "new(100, 8, &device)?", I64 [2, 5] => [2, 5, 8])]
#[derive(Clone, Debug, Module)]
#[module(crate = crate)]
#[non_exhaustive]
pub struct Embedding<B: Backend> {
    /// `[count, width]`. It may be [quantised](Param::set_quantized), and then gives `F32`.
    pub weight: Param<B>,
    padding_index: Option<usize>,
}

impl<B: Backend> Embedding<B> {
    /// A table of zeros, which take no memory until they are loaded, initialised or set.
    pub fn new(count: usize, width: usize, device: &Device<B>) -> Result<Self> {
        let weight =
            param("weight", Init::Normal { mean: 0.0, std: 1.0 }, &[count, width], device)?;
        Ok(Self { weight, padding_index: None })
    }

    /// Makes the row of the id `index` padding: it is initialised to zeros, and gets no gradient.
    pub fn padding_index(mut self, index: usize) -> Result<Self> {
        let count = self.weight.shape().first().copied().unwrap_or_default();
        if index >= count {
            let message = format!("the padding index {index} is outside a table of {count} rows");
            return Err(Error::new(ErrorKind::Index, message));
        }
        (self.padding_index, self.weight.zero_row) = (Some(index), Some(index));
        Ok(self)
    }

    /// Turns `I64` ids of any shape into `[.., width]`. An unknown id is an `Index` error.
    pub fn forward(&self, ids: Tensor<B>) -> Result<Tensor<B>> {
        let table = match self.weight.slot.value()? {
            Value::Plain(table) => table,
            Value::Quantized(table) => return table.lookup(ids),
        };
        let [_, width] = table.dims()?;
        let shape = [ids.shape(), &[width]].concat();
        let ids = ids.flatten(0, -1)?;
        let mut rows = table.index_select(0, &ids)?;
        if let Some(padding) = self.padding_index.filter(|_| rows.is_tracked()) {
            rows = ids.eq(padding)?.unsqueeze(1)?.where_cond(rows.clone().detach(), rows)?;
        }
        rows.reshape(shape)
    }
}
