//! The BERT encoder.

use sconce::nn::{Dropout, Embedding, LayerNorm, Linear, LoadOptions, Module};
use sconce::prelude::*;
use sconce::{AttentionOptions, Error, ErrorKind};

use super::config::Config;
use crate::ModelFiles;
use crate::config::Activation;

/// A BERT encoder in `F32`, with the names that the `transformers` library gives its tensors.
#[derive(Clone, Debug, Module)]
pub struct Bert<B: Backend> {
    #[module(rename = "embeddings.word_embeddings")]
    words: Embedding<B>,
    #[module(rename = "embeddings.position_embeddings")]
    positions: Embedding<B>,
    #[module(rename = "embeddings.token_type_embeddings")]
    token_types: Embedding<B>,
    #[module(rename = "embeddings.LayerNorm")]
    norm: LayerNorm<B>,
    dropout: Dropout,
    #[module(rename = "encoder.layer")]
    layers: Vec<Layer<B>>,
    width: usize,
    max_length: usize,
}

#[derive(Clone, Debug, Module)]
struct Layer<B: Backend> {
    #[module(rename = "attention.self")]
    attention: SelfAttention<B>,
    #[module(rename = "attention.output")]
    attention_output: Output<B>,
    #[module(rename = "intermediate.dense")]
    intermediate: Linear<B>,
    #[module(skip)]
    activation: Activation,
    output: Output<B>,
}

#[derive(Clone, Debug, Module)]
struct SelfAttention<B: Backend> {
    query: Linear<B>,
    key: Linear<B>,
    value: Linear<B>,
    heads: usize,
}

/// Ends each half of a layer: a projection, the residual, and a norm.
#[derive(Clone, Debug, Module)]
struct Output<B: Backend> {
    dense: Linear<B>,
    #[module(rename = "LayerNorm")]
    norm: LayerNorm<B>,
}

impl<B: Backend> Bert<B> {
    /// Reads `config.json` and the weights. A head or a pooler in the checkpoint is passed over.
    pub fn load(files: &ModelFiles, device: &Device<B>) -> Result<Self> {
        let bert = Self::new(&Config::read(files)?, device)?;
        bert.load_from(files, device)?;
        Ok(bert)
    }

    /// The number of features that each token gets.
    pub fn width(&self) -> usize {
        self.width
    }

    /// The most tokens that one sequence can have.
    pub fn max_length(&self) -> usize {
        self.max_length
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
        if let Some(other) =
            token_types.into_iter().chain(mask).find(|other| other.shape() != ids.shape())
        {
            let message = format!(
                "token ids of {:?} cannot go with token types or a mask of {:?}",
                ids.shape(),
                other.shape()
            );
            return Err(Error::new(ErrorKind::Shape, message));
        }
        if length > self.max_length {
            return Err(Error::new(
                ErrorKind::Shape,
                format!("{length} tokens are more than the model's {}", self.max_length),
            ));
        }
        let words = self.words.forward(ids.clone()).map_err(|error| error.in_op("token ids"))?;
        let types = match token_types {
            Some(types) => self
                .token_types
                .forward(types.clone())
                .map_err(|error| error.in_op("token types"))?,
            None => self.token_types.weight.get()?.select(0, 0)?,
        };
        let x = ((words + types)? + self.positions.weight.get()?.narrow(0, 0, length))?;
        let options = match mask {
            Some(mask) => {
                AttentionOptions::default().mask(mask.clone().reshape([batch, 1, 1, length])?)
            }
            None => AttentionOptions::default(),
        };
        let x = self.dropout.forward(self.norm.forward(x)?)?;
        self.layers.iter().try_fold(x, |x, layer| layer.forward(x, &options, &self.dropout))
    }

    /// After [`Module::train`], drops the embeddings, and what each half of a layer adds, with the chance `p`.
    pub fn dropout(self, p: f64) -> Result<Self> {
        Ok(Self { dropout: Dropout::new(p)?, ..self })
    }

    /// An encoder whose weights are yet to be loaded.
    pub(crate) fn new(config: &Config, device: &Device<B>) -> Result<Self> {
        let (width, max_length) = (config.hidden_size, config.max_position_embeddings);
        Ok(Self {
            words: Embedding::new(config.vocab_size, width, device)?,
            positions: Embedding::new(max_length, width, device)?,
            token_types: Embedding::new(config.type_vocab_size, width, device)?,
            norm: LayerNorm::new(width, config.layer_norm_eps, device)?,
            dropout: Dropout::new(0.0)?,
            layers: (0..config.num_hidden_layers)
                .map(|_| Layer::new(config, device))
                .collect::<Result<_>>()?,
            width,
            max_length,
        })
    }

    pub(crate) fn load_from(&self, files: &ModelFiles, device: &Device<B>) -> Result<()> {
        // A checkpoint that has a task's head keeps the encoder under a prefix.
        files.load(self, device, |weights| {
            match weights.contains("bert.embeddings.word_embeddings.weight") {
                true => load_options().prefix("bert"),
                false => load_options(),
            }
        })?;
        Ok(())
    }
}

/// Checkpoints that came from TensorFlow have its names for a norm's tensors. Many also hold
/// position ids, a pooler or a head.
pub(crate) fn load_options() -> LoadOptions {
    LoadOptions::default().rename("gamma", "weight").rename("beta", "bias").allow_unused(true)
}

impl<B: Backend> Layer<B> {
    fn new(config: &Config, device: &Device<B>) -> Result<Self> {
        let (width, hidden) = (config.hidden_size, config.intermediate_size);
        let square = || Linear::new(width, width, device);
        let output = |inputs| -> Result<_> {
            Ok(Output {
                dense: Linear::new(inputs, width, device)?,
                norm: LayerNorm::new(width, config.layer_norm_eps, device)?,
            })
        };
        Ok(Self {
            attention: SelfAttention {
                query: square()?,
                key: square()?,
                value: square()?,
                heads: config.num_attention_heads,
            },
            attention_output: output(width)?,
            intermediate: Linear::new(width, hidden, device)?,
            activation: config.hidden_act,
            output: output(hidden)?,
        })
    }

    fn forward(
        &self,
        x: Tensor<B>,
        options: &AttentionOptions<B>,
        dropout: &Dropout,
    ) -> Result<Tensor<B>> {
        let x = self.attention_output.forward(self.attention.forward(&x, options)?, x, dropout)?;
        let hidden = self.activation.apply(self.intermediate.forward(x.clone())?)?;
        self.output.forward(hidden, x, dropout)
    }
}

impl<B: Backend> SelfAttention<B> {
    fn forward(&self, x: &Tensor<B>, options: &AttentionOptions<B>) -> Result<Tensor<B>> {
        let [batch, length, width] = x.dims()?;
        let heads = |linear: &Linear<B>| {
            linear
                .forward(x.clone())?
                .reshape([batch, length, self.heads, width / self.heads])?
                .transpose(1, 2)
        };
        let mixed =
            heads(&self.query)?.attention(heads(&self.key), heads(&self.value), options.clone())?;
        mixed.transpose(1, 2)?.reshape([batch, length, width])
    }
}

impl<B: Backend> Output<B> {
    fn forward(&self, x: Tensor<B>, residual: Tensor<B>, dropout: &Dropout) -> Result<Tensor<B>> {
        self.norm.forward((self.dense.forward(x)?.apply(dropout) + residual)?)
    }
}
