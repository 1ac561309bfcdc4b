//! The `config.json` of a BERT checkpoint.

use std::collections::BTreeMap;

use sconce::Result;
use serde::Deserialize;

use crate::ModelFiles;
use crate::config::{Activation, MOST_LAYERS};

/// A field that is left out has the value of `bert-base`, as in `transformers`.
#[derive(Deserialize)]
#[serde(default)]
pub(crate) struct Config {
    position_embedding_type: String,
    pub(crate) vocab_size: usize,
    pub(crate) type_vocab_size: usize,
    pub(crate) max_position_embeddings: usize,
    pub(crate) hidden_size: usize,
    pub(crate) intermediate_size: usize,
    pub(crate) num_hidden_layers: usize,
    pub(crate) num_attention_heads: usize,
    pub(crate) hidden_act: Activation,
    pub(crate) layer_norm_eps: f64,
    /// The classes of a classification head.
    id2label: BTreeMap<String, String>,
    num_labels: Option<usize>,
    is_decoder: bool,
}

impl Default for Config {
    fn default() -> Self {
        Self {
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
            id2label: BTreeMap::new(),
            num_labels: None,
            is_decoder: false,
        }
    }
}

impl Config {
    pub(crate) fn read(files: &ModelFiles) -> Result<Self> {
        files.check_type("bert")?;
        let config: Self = files.json("config.json")?;
        let Self {
            position_embedding_type: positions,
            hidden_size,
            num_attention_heads: heads,
            ..
        } = &config;

        if config.is_decoder {
            return Err(files.unsupported("sets is_decoder, and only encoders are supported"));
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
        if config.num_hidden_layers > MOST_LAYERS {
            return Err(files.unsupported(format!(
                "has {} layers, and the limit is {MOST_LAYERS}",
                config.num_hidden_layers
            )));
        }
        Ok(config)
    }

    pub(crate) fn labels(&self) -> usize {
        self.num_labels.unwrap_or(self.id2label.len())
    }
}
