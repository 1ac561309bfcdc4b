//! The BERT encoder.

mod load;

use sconce::prelude::*;
use sconce::{AttentionOptions, Error, ErrorKind};
use serde::Deserialize;

/// A BERT encoder in `F32`, for inference.
#[derive(Clone, Debug)]
pub struct Bert<B: Backend> {
    words: Tensor<B>,
    positions: Tensor<B>,
    token_types: Tensor<B>,
    norm: Norm<B>,
    layers: Vec<Layer<B>>,
}

#[derive(Clone, Debug)]
struct Layer<B: Backend> {
    query: Linear<B>,
    key: Linear<B>,
    value: Linear<B>,
    heads: usize,
    attention_output: Linear<B>,
    attention_norm: Norm<B>,
    intermediate: Linear<B>,
    activation: Activation,
    output: Linear<B>,
    output_norm: Norm<B>,
}

#[derive(Clone, Debug)]
struct Linear<B: Backend> {
    weight: Tensor<B>,
    bias: Tensor<B>,
}

#[derive(Clone, Debug)]
struct Norm<B: Backend> {
    weight: Tensor<B>,
    bias: Tensor<B>,
    eps: f64,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Activation {
    Gelu,
    #[serde(alias = "gelu_pytorch_tanh", alias = "gelu_fast")]
    GeluNew,
    Relu,
    #[serde(alias = "swish")]
    Silu,
}

impl<B: Backend> Bert<B> {
    /// The number of features that each token gets.
    pub fn width(&self) -> usize {
        self.words.shape()[1]
    }

    /// The most tokens that one sequence can have.
    pub fn max_length(&self) -> usize {
        self.positions.shape()[0]
    }

    /// Turns `[batch, length]` token ids, as `I64`, into `[batch, length, width]` features.
    ///
    /// `token_types` has the same shape, and is all 0 if left out. So has `mask`, a `Bool` tensor
    /// that is false for padding.
    pub fn forward(
        &self,
        ids: &Tensor<B>,
        token_types: Option<&Tensor<B>>,
        mask: Option<&Tensor<B>>,
    ) -> Result<Tensor<B>> {
        let [batch, length] = ids.dims().map_err(|error| error.in_op("token ids"))?;
        let misfit = token_types.into_iter().chain(mask).find(|other| other.shape() != ids.shape());
        if let Some(other) = misfit {
            let message = format!(
                "token ids of {:?} cannot go with token types or a mask of {:?}",
                ids.shape(),
                other.shape()
            );
            return Err(Error::new(ErrorKind::Shape, message));
        }
        if length > self.max_length() {
            return Err(Error::new(
                ErrorKind::Shape,
                format!("{length} tokens are more than the model's {}", self.max_length()),
            ));
        }
        let look_up = |table: &Tensor<B>, ids: &Tensor<B>, role| {
            let rows = table
                .clone()
                .index_select(0, ids.clone().flatten(0, 1))
                .map_err(|error| error.in_op(role))?;
            rows.reshape([batch, length, self.width()])
        };
        let types = match token_types {
            Some(types) => look_up(&self.token_types, types, "token types")?,
            None => self.token_types.clone().select(0, 0)?,
        };
        let x = (look_up(&self.words, ids, "token ids") + types)?
            + self.positions.clone().narrow(0, 0, length);
        let options = match mask {
            Some(mask) => {
                AttentionOptions::default().mask(mask.clone().reshape([batch, 1, 1, length])?)
            }
            None => AttentionOptions::default(),
        };
        self.layers.iter().try_fold(self.norm.forward(x?)?, |x, layer| layer.forward(x, &options))
    }
}

impl<B: Backend> Layer<B> {
    fn forward(&self, x: Tensor<B>, options: &AttentionOptions<B>) -> Result<Tensor<B>> {
        let [batch, length, width] = x.dims()?;
        let heads = |linear: &Linear<B>| {
            linear
                .forward(x.clone())?
                .reshape([batch, length, self.heads, width / self.heads])?
                .transpose(1, 2)
        };
        let mixed =
            heads(&self.query)?.attention(heads(&self.key), heads(&self.value), options.clone())?;
        let mixed = mixed.transpose(1, 2)?.reshape([batch, length, width])?;
        let x = self.attention_norm.forward((self.attention_output.forward(mixed) + x)?)?;

        let hidden = self.intermediate.forward(x.clone())?;
        let hidden = match self.activation {
            Activation::Gelu => hidden.gelu(),
            Activation::GeluNew => hidden.gelu_tanh(),
            Activation::Relu => hidden.relu(),
            Activation::Silu => hidden.silu(),
        };
        self.output_norm.forward((self.output.forward(hidden?) + x)?)
    }
}

impl<B: Backend> Linear<B> {
    fn forward(&self, x: Tensor<B>) -> Result<Tensor<B>> {
        x.linear(&self.weight, Some(&self.bias))
    }
}

impl<B: Backend> Norm<B> {
    fn forward(&self, x: Tensor<B>) -> Result<Tensor<B>> {
        x.layer_norm(&self.weight, Some(&self.bias), self.eps)
    }
}
