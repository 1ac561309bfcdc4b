//! Building a BERT encoder from a checkpoint of the `transformers` library.

use sconce::prelude::*;
use serde::Deserialize;

use super::{Activation, Bert, Layer, Linear, Norm};
use crate::ModelFiles;
use crate::weights::Weights;

/// `config.json`. A field that is left out has the value of `bert-base`, as in `transformers`.
#[derive(Deserialize)]
#[serde(default)]
struct Config {
    model_type: String,
    position_embedding_type: String,
    vocab_size: usize,
    type_vocab_size: usize,
    max_position_embeddings: usize,
    hidden_size: usize,
    intermediate_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    hidden_act: Activation,
    layer_norm_eps: f64,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            model_type: "bert".to_owned(),
            position_embedding_type: "absolute".to_owned(),
            vocab_size: 30522,
            type_vocab_size: 2,
            max_position_embeddings: 512,
            hidden_size: 768,
            intermediate_size: 3072,
            num_hidden_layers: 12,
            num_attention_heads: 12,
            hidden_act: Activation::Gelu,
            layer_norm_eps: 1e-12,
        }
    }
}

impl Config {
    fn read(files: &ModelFiles) -> Result<Self> {
        let config: Self = files.json("config.json")?;
        let Self {
            model_type,
            position_embedding_type: positions,
            hidden_size,
            num_attention_heads: heads,
            ..
        } = &config;
        if model_type != "bert" {
            return Err(files.unsupported(format!(
                "is of the type {model_type:?}, and only \"bert\" is supported"
            )));
        }
        if positions != "absolute" {
            return Err(files.unsupported(format!(
                "has {positions:?} positions, and only \"absolute\" ones are supported"
            )));
        }
        if *heads == 0 || !hidden_size.is_multiple_of(*heads) {
            return Err(files.unsupported(format!(
                "has {heads} heads, which do not divide its width of {hidden_size}"
            )));
        }
        Ok(config)
    }
}

impl<B: Backend> Bert<B> {
    /// Reads `config.json` and `model.safetensors`.
    pub fn load(files: &ModelFiles, device: &Device<B>) -> Result<Self> {
        let config = Config::read(files)?;
        let weights = Weights::open(files.path("model.safetensors")?, device)?;
        // A checkpoint that has a task's head keeps the encoder under a prefix.
        let prefix =
            if weights.contains("bert.embeddings.word_embeddings.weight") { "bert." } else { "" };
        let loader = Loader { weights, config: &config, prefix };
        Ok(Self {
            words: loader.table("word", config.vocab_size)?,
            positions: loader.table("position", config.max_position_embeddings)?,
            token_types: loader.table("token_type", config.type_vocab_size)?,
            norm: loader.norm("embeddings")?,
            layers: (0..config.num_hidden_layers)
                .map(|number| loader.layer(number))
                .collect::<Result<_>>()?,
        })
    }
}

struct Loader<'a, B: Backend> {
    weights: Weights<B>,
    config: &'a Config,
    prefix: &'static str,
}

impl<B: Backend> Loader<'_, B> {
    fn layer(&self, number: usize) -> Result<Layer<B>> {
        let (width, hidden) = (self.config.hidden_size, self.config.intermediate_size);
        let name = |part: &str| format!("encoder.layer.{number}.{part}");
        Ok(Layer {
            query: self.linear(&name("attention.self.query"), width, width)?,
            key: self.linear(&name("attention.self.key"), width, width)?,
            value: self.linear(&name("attention.self.value"), width, width)?,
            heads: self.config.num_attention_heads,
            attention_output: self.linear(&name("attention.output.dense"), width, width)?,
            attention_norm: self.norm(&name("attention.output"))?,
            intermediate: self.linear(&name("intermediate.dense"), width, hidden)?,
            activation: self.config.hidden_act,
            output: self.linear(&name("output.dense"), hidden, width)?,
            output_norm: self.norm(&name("output"))?,
        })
    }

    fn table(&self, kind: &str, rows: usize) -> Result<Tensor<B>> {
        let name = format!("{}embeddings.{kind}_embeddings.weight", self.prefix);
        self.weights.get(&name, &[rows, self.config.hidden_size])
    }

    fn linear(&self, name: &str, inputs: usize, outputs: usize) -> Result<Linear<B>> {
        let get = |part, shape: &[usize]| {
            self.weights.get(&format!("{}{name}.{part}", self.prefix), shape)
        };
        Ok(Linear { weight: get("weight", &[outputs, inputs])?, bias: get("bias", &[outputs])? })
    }

    fn norm(&self, owner: &str) -> Result<Norm<B>> {
        let name = |part| format!("{}{owner}.LayerNorm.{part}", self.prefix);
        // Checkpoints that came from TensorFlow have its names.
        let (weight, bias) = if self.weights.contains(&name("gamma")) {
            ("gamma", "beta")
        } else {
            ("weight", "bias")
        };
        let get = |part| self.weights.get(&name(part), &[self.config.hidden_size]);
        Ok(Norm { weight: get(weight)?, bias: get(bias)?, eps: self.config.layer_norm_eps })
    }
}
