//! The GPT-2 decoder.

use sconce::AttentionOptions;
use sconce::nn::{Activation, Embedding, KvCache, LayerNorm, Linear, LoadOptions, Module};
use sconce::prelude::*;
use serde::Deserialize;

use crate::config::{self, linear, split_heads};
use crate::{ModelFiles, decoder};

/// A field that is left out has the value of the smallest GPT-2, as in `transformers`.
#[derive(Deserialize)]
#[serde(default)]
struct Config {
    vocab_size: usize,
    n_positions: usize,
    n_embd: usize,
    n_layer: usize,
    n_head: usize,
    n_inner: Option<usize>,
    activation_function: config::Activation,
    layer_norm_epsilon: f64,
    scale_attn_weights: bool,
    scale_attn_by_inverse_layer_idx: bool,
    tie_word_embeddings: bool,
    torch_dtype: Option<String>,
    dtype: Option<String>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            vocab_size: 50257,
            n_positions: 1024,
            n_embd: 768,
            n_layer: 12,
            n_head: 12,
            n_inner: None,
            activation_function: config::Activation::GeluNew,
            layer_norm_epsilon: 1e-5,
            scale_attn_weights: true,
            scale_attn_by_inverse_layer_idx: false,
            tie_word_embeddings: true,
            torch_dtype: None,
            dtype: None,
        }
    }
}

/// A GPT-2 decoder. Its methods are those of [`Llama`](crate::Llama).
#[derive(Clone, Debug, Module)]
pub struct Gpt2<B: Backend> {
    wte: Embedding<B>,
    wpe: Embedding<B>,
    h: Vec<Block<B>>,
    ln_f: LayerNorm<B>,
    lm_head: Linear<B>,
    max_length: usize,
}

#[derive(Clone, Debug, Module)]
struct Block<B: Backend> {
    ln_1: LayerNorm<B>,
    #[module(rename = "attn.c_attn")]
    qkv: Linear<B>,
    #[module(rename = "attn.c_proj")]
    out: Linear<B>,
    ln_2: LayerNorm<B>,
    #[module(rename = "mlp.c_fc")]
    up: Linear<B>,
    activation: Activation,
    #[module(rename = "mlp.c_proj")]
    down: Linear<B>,
    heads: usize,
    scale: f64,
}

impl<B: Backend> Gpt2<B> {
    /// Reads `config.json` and the weights. The matrices become `dtype`, which is `F32`, `F16` or
    /// `BF16`, or with `None` stay as they are stored.
    pub fn load(files: &ModelFiles, dtype: Option<DType>, device: &Device<B>) -> Result<Self> {
        let mut model = Self::new(files, dtype, device)?;
        model.load_from(files, dtype, device).map(|()| model)
    }

    /// The most tokens that one sequence can have.
    pub fn max_length(&self) -> usize {
        self.max_length
    }

    /// An empty cache for each layer.
    pub fn new_caches(&self) -> Vec<KvCache<B>> {
        vec![KvCache::new(); self.h.len()]
    }

    /// Reads `[batch, length]` token ids after those in `caches`, and gives their features.
    pub fn forward(&self, ids: &Tensor<B>, caches: &mut [KvCache<B>]) -> Result<Tensor<B>> {
        decoder::extend(ids, caches, [self.h.len(), self.max_length], |start, length, caches| {
            let words = ids.clone().apply(&self.wte).map_err(|error| error.in_op("token ids"))?;
            let places = self.wpe.weight.get()?.narrow(0, start, length)?;
            let x = (words.cast(DType::F32)? + places.cast(DType::F32))?;
            let mut blocks = self.h.iter().zip(caches);
            blocks.try_fold(x, |x, (block, cache)| block.forward(x, cache))?.apply(&self.ln_f)
        })
    }

    /// Turns `[.., width]` features into `[.., vocabulary]` scores for the token after each.
    pub fn logits(&self, features: Tensor<B>) -> Result<Tensor<B>> {
        features.apply(&self.lm_head)
    }

    /// A decoder whose weights are yet to be loaded.
    pub(crate) fn new(
        files: &ModelFiles,
        dtype: Option<DType>,
        device: &Device<B>,
    ) -> Result<Self> {
        files.check_type("gpt2")?;
        let config: Config = files.json("config.json")?;
        let (width, sizes) = (config.n_embd, [config.n_layer, config.n_head, config.n_embd]);
        let mut model = Self {
            wte: Embedding::new(config.vocab_size, width, device)?,
            wpe: Embedding::new(config.n_positions, width, device)?,
            h: config::layers(files, sizes, |index| Block::new(&config, index, device))?,
            ln_f: LayerNorm::new(width, config.layer_norm_epsilon, device)?,
            lm_head: linear(width, config.vocab_size, false, device)?,
            max_length: config.n_positions,
        };
        if config.tie_word_embeddings {
            model.lm_head.weight = model.wte.weight.clone();
        }
        let stored = decoder::stored_dtype(config.dtype.or(config.torch_dtype).as_deref());
        decoder::set_matrix_dtype(&model, dtype.unwrap_or(stored)).map(|()| model)
    }

    pub(crate) fn load_from(
        &mut self,
        files: &ModelFiles,
        dtype: Option<DType>,
        device: &Device<B>,
    ) -> Result<()> {
        let weights = files.weights(self, device)?;
        decoder::untie_if_apart(&mut self.lm_head.weight, &weights, "transformer.wte.weight")?;
        // Older checkpoints also hold each layer's causal mask.
        let options = LoadOptions::default().rename("transformer", "").transpose("h");
        let options = options.ignore("attn.bias").ignore("attn.masked_bias");
        decoder::load(self, (files, &weights), dtype, options)
    }
}

impl<B: Backend> Block<B> {
    fn new(config: &Config, index: usize, device: &Device<B>) -> Result<Self> {
        let (width, heads) = (config.n_embd, config.n_head);
        let hidden = config.n_inner.unwrap_or(width.saturating_mul(4));
        let by_width = if config.scale_attn_weights { width / heads } else { 1 };
        let by_depth = if config.scale_attn_by_inverse_layer_idx { index + 1 } else { 1 };
        Ok(Self {
            ln_1: LayerNorm::new(width, config.layer_norm_epsilon, device)?,
            qkv: Linear::new(width, width.saturating_mul(3), device)?,
            out: Linear::new(width, width, device)?,
            ln_2: LayerNorm::new(width, config.layer_norm_epsilon, device)?,
            up: Linear::new(width, hidden, device)?,
            activation: config.activation_function.layer(),
            down: Linear::new(hidden, width, device)?,
            heads,
            scale: ((by_width as f64).sqrt() * by_depth as f64).recip(),
        })
    }

    fn forward(&self, x: Tensor<B>, cache: &mut KvCache<B>) -> Result<Tensor<B>> {
        let qkv = x.clone().apply(&(&self.ln_1, &self.qkv))?;
        let [queries, keys, values] = split_heads(qkv, 3 * self.heads)?.chunks(1)?;
        let seen = cache.append(keys, values)?;
        let options = AttentionOptions::default().causal(true).scale(self.scale);
        let x = (decoder::attend(queries, seen, options)?.apply(&self.out) + x)?;
        x.clone().apply(&(&self.ln_2, &self.up, &self.activation, &self.down)) + x
    }
}
