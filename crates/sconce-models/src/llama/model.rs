//! The Llama decoder.

use sconce::nn::{Activation, Embedding, KvCache, Linear, LoadOptions, Module, RmsNorm};
use sconce::prelude::*;
use sconce::{AttentionOptions, Error, ErrorKind};

use super::config::{Config, Family};
use crate::config::linear;
use crate::gguf::names;
use crate::{ModelFiles, decoder};

/// A Llama, Qwen2 or Qwen3 decoder, with the names that the `transformers` library gives its tensors.
///
/// It computes in `F32`, and its matrices may be `F16`, `BF16` or quantised.
#[derive(Clone, Debug, Module)]
pub struct Llama<B: Backend> {
    #[module(rename = "model.embed_tokens")]
    tokens: Embedding<B>,
    #[module(rename = "model.layers")]
    layers: Vec<Layer<B>>,
    #[module(rename = "model.norm")]
    norm: RmsNorm<B>,
    lm_head: Linear<B>,
    #[module(skip)]
    frequencies: Vec<f32>,
    max_length: usize,
    window: usize,
    cache_dtype: DType,
}

#[derive(Clone, Debug, Module)]
struct Layer<B: Backend> {
    input_layernorm: RmsNorm<B>,
    self_attn: SelfAttention<B>,
    post_attention_layernorm: RmsNorm<B>,
    mlp: Mlp<B>,
}

#[derive(Clone, Debug, Module)]
struct SelfAttention<B: Backend> {
    q_proj: Linear<B>,
    k_proj: Linear<B>,
    v_proj: Linear<B>,
    o_proj: Linear<B>,
    q_norm: Option<RmsNorm<B>>,
    k_norm: Option<RmsNorm<B>>,
    head_width: usize,
    window: Option<usize>,
}

#[derive(Clone, Debug, Module)]
struct Mlp<B: Backend> {
    gate_proj: Linear<B>,
    up_proj: Linear<B>,
    down_proj: Linear<B>,
    activation: Activation,
}

/// `[length, head width / 2]`, for the positions that are being read.
struct Angles<B: Backend> {
    cos: Tensor<B>,
    sin: Tensor<B>,
}

impl<B: Backend> Llama<B> {
    /// Reads `config.json` and the weights, or a GGUF file. The matrices become `dtype`, which is `F32`,
    /// `F16` or `BF16`, or with `None` stay as they are stored, quantised ones too.
    pub fn load(files: &ModelFiles, dtype: Option<DType>, device: &Device<B>) -> Result<Self> {
        let mut llama = Self::new(files, dtype, device)?;
        llama.load_from(files, dtype, device)?;
        Ok(llama)
    }

    /// Whether products with quantised matrices
    /// [round their inputs](sconce::QuantizedLinearOptions::round_activations). They do unless this says not,
    /// as in llama.cpp.
    #[must_use]
    pub fn round_activations(mut self, round_activations: bool) -> Self {
        let inner = self.layers.iter_mut().flat_map(|Layer { self_attn: it, mlp, .. }| {
            let (gate, up, down) = (&mut mlp.gate_proj, &mut mlp.up_proj, &mut mlp.down_proj);
            [&mut it.q_proj, &mut it.k_proj, &mut it.v_proj, &mut it.o_proj, gate, up, down]
        });
        for linear in inner.chain([&mut self.lm_head]) {
            *linear = linear.clone().round_activations(round_activations);
        }
        self
    }

    /// The most tokens that one sequence can have.
    pub fn max_length(&self) -> usize {
        self.max_length
    }

    /// An empty cache for each layer. A clone of them is a fork of the sequence.
    ///
    /// They are `F16` for a GGUF file whose matrices are not `F32`, as in llama.cpp, and else `F32`.
    /// [`forward`](Self::forward) also takes caches of [another dtype](KvCache::with_dtype).
    pub fn new_caches(&self) -> Vec<KvCache<B>> {
        vec![KvCache::with_dtype(self.cache_dtype); self.layers.len()]
    }

    /// Reads `[batch, length]` token ids, as `I64`, after those in `caches`, and adds them there.
    /// Gives `[batch, length, width]` features. On an error the caches are as they were.
    pub fn forward(&self, ids: &Tensor<B>, caches: &mut [KvCache<B>]) -> Result<Tensor<B>> {
        decoder::extend(
            ids,
            caches,
            [self.layers.len(), self.max_length],
            |start, length, caches| {
                if start + length > self.window {
                    let message = format!(
                        "{} tokens are more than the model's sliding_window of {}, and a Llama does not slide",
                        start + length,
                        self.window
                    );
                    return Err(Error::new(ErrorKind::Unsupported, message));
                }
                let x =
                    ids.clone().apply(&self.tokens).map_err(|error| error.in_op("token ids"))?;
                let angles = self.angles(start, length, &ids.device())?;
                let mut layers = self.layers.iter().zip(caches);
                layers
                    .try_fold(x.cast(DType::F32)?, |x, (layer, cache)| {
                        layer.forward(x, &angles, cache)
                    })?
                    .apply(&self.norm)
            },
        )
    }

    /// Turns `[.., width]` features into `[.., vocabulary]` scores for the token after each.
    pub fn logits(&self, features: Tensor<B>) -> Result<Tensor<B>> {
        self.lm_head.forward(features)
    }

    /// A decoder whose weights are yet to be loaded.
    pub(crate) fn new(
        files: &ModelFiles,
        dtype: Option<DType>,
        device: &Device<B>,
    ) -> Result<Self> {
        let config = Config::read(files)?;
        let mut llama = Self {
            tokens: Embedding::new(config.vocab_size, config.hidden_size, device)?,
            layers: (0..config.num_hidden_layers)
                .map(|index| Layer::new(&config, index, device))
                .collect::<Result<_>>()?,
            norm: RmsNorm::new(config.hidden_size, config.rms_norm_eps, device)?,
            lm_head: linear(config.hidden_size, config.vocab_size, false, device)?,
            frequencies: config.frequencies().map_err(|why| files.unsupported(why))?,
            max_length: config.max_position_embeddings,
            window: config.fixed_window(),
            cache_dtype: DType::F32,
        };
        if config.tie_word_embeddings {
            llama.lm_head.weight = llama.tokens.weight.clone();
        }
        decoder::set_matrix_dtype(&llama, dtype.unwrap_or(config.stored_dtype()))?;
        Ok(llama.round_activations(true))
    }

    pub(crate) fn load_from(
        &mut self,
        files: &ModelFiles,
        dtype: Option<DType>,
        device: &Device<B>,
    ) -> Result<()> {
        let weights = files.weights(self, device)?;
        if files.gguf()?.is_some() {
            decoder::load(self, (files, &weights), dtype, names::load_options())?;
            return self.adopt_gguf(&Config::read(files)?);
        }
        decoder::untie_if_apart(&mut self.lm_head.weight, &weights, "model.embed_tokens.weight")?;
        // Older checkpoints also hold each layer's rotary frequencies.
        decoder::load(self, (files, &weights), dtype, LoadOptions::default().ignore("inv_freq"))
    }

    /// Puts the rows in transformers' order, and chooses the caches' dtype.
    fn adopt_gguf(&mut self, config: &Config) -> Result<()> {
        for (name, param) in self.parameters() {
            if config.family == Family::Llama && names::is_rotated(&name) {
                names::reorder_heads(&param, [config.head_width() / 2, 2])?;
            }
            if param.quantized().is_some() || param.dtype() != DType::F32 {
                self.cache_dtype = DType::F16;
            }
        }
        Ok(())
    }

    fn angles(&self, start: usize, length: usize, device: &Device<B>) -> Result<Angles<B>> {
        let positions = Tensor::arange(start, start + length, 1, DType::F32, device)?;
        let frequencies = Tensor::from_slice(&self.frequencies, self.frequencies.len(), device)?;
        let angles = (positions.unsqueeze(1)? * frequencies)?;
        Ok(Angles { cos: angles.clone().cos()?, sin: angles.sin()? })
    }
}

impl<B: Backend> Layer<B> {
    fn new(config: &Config, index: usize, device: &Device<B>) -> Result<Self> {
        let (width, hidden, head_width) =
            (config.hidden_size, config.intermediate_size, config.head_width());
        let (queries, keys) =
            (config.num_attention_heads * head_width, config.key_heads() * head_width);
        let (is_qwen2, is_qwen3) = (config.family == Family::Qwen2, config.family == Family::Qwen3);
        let projection =
            |outputs| linear(width, outputs, config.attention_bias || is_qwen2, device);
        let dense = |inputs, outputs| linear(inputs, outputs, config.mlp_bias, device);
        let head_norm = || is_qwen3.then(|| RmsNorm::new(head_width, config.rms_norm_eps, device));
        Ok(Self {
            input_layernorm: RmsNorm::new(width, config.rms_norm_eps, device)?,
            self_attn: SelfAttention {
                q_proj: projection(queries)?,
                k_proj: projection(keys)?,
                v_proj: projection(keys)?,
                o_proj: linear(queries, width, config.attention_bias && !is_qwen2, device)?,
                q_norm: head_norm().transpose()?,
                k_norm: head_norm().transpose()?,
                head_width,
                window: config.window(index),
            },
            post_attention_layernorm: RmsNorm::new(width, config.rms_norm_eps, device)?,
            mlp: Mlp {
                gate_proj: dense(width, hidden)?,
                up_proj: dense(width, hidden)?,
                down_proj: dense(hidden, width)?,
                activation: config.hidden_act.layer(),
            },
        })
    }

    fn forward(
        &self,
        x: Tensor<B>,
        angles: &Angles<B>,
        cache: &mut KvCache<B>,
    ) -> Result<Tensor<B>> {
        let normed = self.input_layernorm.forward(x.clone())?;
        let x = (x + self.self_attn.forward(normed, angles, cache))?;
        let normed = self.post_attention_layernorm.forward(x.clone())?;
        x + self.mlp.forward(normed)
    }
}

impl<B: Backend> SelfAttention<B> {
    fn forward(
        &self,
        x: Tensor<B>,
        angles: &Angles<B>,
        cache: &mut KvCache<B>,
    ) -> Result<Tensor<B>> {
        let heads = |projection: &Linear<B>, norm: &Option<RmsNorm<B>>| {
            let features = x.clone().apply(projection)?;
            let heads = features.shape()[2] / self.head_width;
            features.unflatten(2, [heads, self.head_width])?.apply(norm)?.transpose(1, 2)
        };
        let turned = |projection, norm| heads(projection, norm)?.rope(&angles.cos, &angles.sin);
        let seen = cache.append(turned(&self.k_proj, &self.k_norm), heads(&self.v_proj, &None))?;
        let causal = AttentionOptions::default().causal(true);
        let options = self.window.into_iter().fold(causal, AttentionOptions::window);
        decoder::attend(turned(&self.q_proj, &self.q_norm)?, seen, options)?.apply(&self.o_proj)
    }
}

impl<B: Backend> Mlp<B> {
    fn forward(&self, x: Tensor<B>) -> Result<Tensor<B>> {
        let gate = x.clone().apply(&self.gate_proj)?.apply(&self.activation)?;
        (gate * x.apply(&self.up_proj))?.apply(&self.down_proj)
    }
}
