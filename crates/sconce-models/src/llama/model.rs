//! The Llama decoder.

use sconce::nn::{Embedding, KvCache, Linear, LoadOptions, Module, Param, RmsNorm};
use sconce::prelude::*;
use sconce::{AttentionOptions, Error, ErrorKind};

use super::config::Config;
use crate::ModelFiles;
use crate::config::Activation;

/// A Llama decoder, with the names that the `transformers` library gives its tensors.
///
/// It computes in `F32`, and its matrices may be `F16` or `BF16`.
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
    head_width: usize,
}

#[derive(Clone, Debug, Module)]
struct Mlp<B: Backend> {
    gate_proj: Linear<B>,
    up_proj: Linear<B>,
    down_proj: Linear<B>,
    #[module(skip)]
    activation: Activation,
}

/// `[length, head width / 2]`, for the positions that are being read.
struct Angles<B: Backend> {
    cos: Tensor<B>,
    sin: Tensor<B>,
}

impl<B: Backend> Llama<B> {
    /// Reads `config.json` and the weights. The matrices become `dtype`, which is `F32`, `F16` or
    /// `BF16`, or with `None` stay as they are stored.
    pub fn load(files: &ModelFiles, dtype: Option<DType>, device: &Device<B>) -> Result<Self> {
        let mut llama = Self::new(files, dtype, device)?;
        llama.load_from(files, dtype, device)?;
        Ok(llama)
    }

    /// The most tokens that one sequence can have.
    pub fn max_length(&self) -> usize {
        self.max_length
    }

    /// An empty cache for each layer. A clone of them is a fork of the sequence.
    pub fn new_caches(&self) -> Vec<KvCache<B>> {
        vec![KvCache::new(); self.layers.len()]
    }

    /// Reads `[batch, length]` token ids, as `I64`, after those in `caches`, and adds them there.
    /// Gives `[batch, length, width]` features. On an error the caches are as they were.
    pub fn forward(&self, ids: &Tensor<B>, caches: &mut [KvCache<B>]) -> Result<Tensor<B>> {
        let [_, length] = ids.dims().map_err(|error| error.in_op("token ids"))?;
        let (start, layers) = (caches.first().map_or(0, KvCache::len), self.layers.len());
        if caches.len() != layers || caches.iter().any(|cache| cache.len() != start) {
            let message = format!("the model needs {layers} caches of one length");
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
        let end = start.saturating_add(length);
        if end > self.max_length {
            let message = format!("{end} tokens are more than the model's {}", self.max_length);
            return Err(Error::new(ErrorKind::Shape, message));
        }
        if end > self.window {
            let message = format!(
                "{end} tokens are more than the model's sliding_window of {}, and sliding is not supported",
                self.window
            );
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        let x = self.tokens.forward(ids.clone()).map_err(|error| error.in_op("token ids"))?;
        let angles = self.angles(start, length, &ids.device())?;
        let mut layers = self.layers.iter().zip(&mut *caches);
        layers
            .try_fold(x.cast(DType::F32)?, |x, (layer, cache)| layer.forward(x, &angles, cache))
            .and_then(|x| self.norm.forward(x))
            .inspect_err(|_| caches.iter_mut().for_each(|cache| cache.truncate(start)))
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
        let dtype = dtype.unwrap_or(config.stored_dtype());
        if dtype.widened() != DType::F32 {
            let message = format!("a Llama's weights can be F32, F16 or BF16, not {dtype}");
            return Err(Error::new(ErrorKind::DType, message));
        }
        let mut llama = Self {
            tokens: Embedding::new(config.vocab_size, config.hidden_size, device)?,
            layers: (0..config.num_hidden_layers)
                .map(|_| Layer::new(&config, device))
                .collect::<Result<_>>()?,
            norm: RmsNorm::new(config.hidden_size, config.rms_norm_eps, device)?,
            lm_head: linear(config.hidden_size, config.vocab_size, false, device)?,
            frequencies: config.frequencies().map_err(|why| files.unsupported(why))?,
            max_length: config.max_position_embeddings,
            window: config.window(),
        };
        if config.tie_word_embeddings {
            llama.lm_head.weight = llama.tokens.weight.clone();
        }
        // A parameter's dtype says what it is loaded as, and what room it will need.
        let zero = Tensor::zeros((), dtype, device)?;
        for (_, matrix) in llama.parameters().iter().filter(|(_, it)| it.shape().len() == 2) {
            matrix.set(zero.clone().expand(matrix.shape())?)?;
        }
        Ok(llama)
    }

    pub(crate) fn load_from(
        &mut self,
        files: &ModelFiles,
        dtype: Option<DType>,
        device: &Device<B>,
    ) -> Result<()> {
        let weights = files.weights(self, device)?;
        // As in `transformers`, a head of its own in the file outranks a tie in the config.
        if weights.are_equal("model.embed_tokens.weight", "lm_head.weight").is_ok_and(|same| !same)
        {
            self.lm_head.weight = Param::new(self.lm_head.weight.get()?, "weight");
        }
        let options = LoadOptions::default().allow_unused(true);
        let options = if dtype.is_some() { options } else { options.stored_dtypes() };
        let report = files.load_from(&weights, self, options)?;
        // Older checkpoints also hold each layer's rotary frequencies.
        if let Some(name) = report.unused.iter().find(|name| !name.ends_with(".inv_freq")) {
            return Err(
                files.unsupported(format!("has {name}, which its config.json has no use for"))
            );
        }
        self.parameters().iter().try_for_each(|(_, parameter)| {
            let stays = parameter.shape().len() == 2 && parameter.dtype().widened() == DType::F32;
            if stays { Ok(()) } else { parameter.set(parameter.get()?.cast(DType::F32)?) }
        })
    }

    fn angles(&self, start: usize, length: usize, device: &Device<B>) -> Result<Angles<B>> {
        let positions = Tensor::arange(start, start + length, 1, DType::F32, device)?;
        let frequencies = Tensor::from_slice(&self.frequencies, self.frequencies.len(), device)?;
        let angles = (positions.unsqueeze(1)? * frequencies)?;
        Ok(Angles { cos: angles.clone().cos()?, sin: angles.sin()? })
    }
}

impl<B: Backend> Layer<B> {
    fn new(config: &Config, device: &Device<B>) -> Result<Self> {
        let (width, hidden, head_width) =
            (config.hidden_size, config.intermediate_size, config.head_width());
        let (queries, keys) =
            (config.num_attention_heads * head_width, config.key_heads() * head_width);
        let projection = |inputs, outputs| linear(inputs, outputs, config.attention_bias, device);
        let dense = |inputs, outputs| linear(inputs, outputs, config.mlp_bias, device);
        Ok(Self {
            input_layernorm: RmsNorm::new(width, config.rms_norm_eps, device)?,
            self_attn: SelfAttention {
                q_proj: projection(width, queries)?,
                k_proj: projection(width, keys)?,
                v_proj: projection(width, keys)?,
                o_proj: projection(queries, width)?,
                head_width,
            },
            post_attention_layernorm: RmsNorm::new(width, config.rms_norm_eps, device)?,
            mlp: Mlp {
                gate_proj: dense(width, hidden)?,
                up_proj: dense(width, hidden)?,
                down_proj: dense(hidden, width)?,
                activation: config.hidden_act,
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
        let heads = |projection: &Linear<B>| {
            let features = projection.forward(x.clone())?;
            let [batch, length, width] = features.dims()?;
            features
                .reshape([batch, length, width / self.head_width, self.head_width])?
                .transpose(1, 2)
        };
        let turned = |projection| heads(projection)?.rope(&angles.cos, &angles.sin);
        let (keys, values) = cache.append(&turned(&self.k_proj)?, &heads(&self.v_proj)?)?;
        let options = AttentionOptions::default().causal(true);
        let mixed = turned(&self.q_proj)?.attention(keys, values, options)?;
        self.o_proj.forward(mixed.transpose(1, 2)?.flatten(2, 3)?)
    }
}

impl<B: Backend> Mlp<B> {
    fn forward(&self, x: Tensor<B>) -> Result<Tensor<B>> {
        let gate = self.activation.apply(self.gate_proj.forward(x.clone())?)?;
        self.down_proj.forward((gate * self.up_proj.forward(x))?)
    }
}

fn linear<B: Backend>(
    inputs: usize,
    outputs: usize,
    has_bias: bool,
    device: &Device<B>,
) -> Result<Linear<B>> {
    let layer = Linear::new(inputs, outputs, device)?;
    Ok(if has_bias { layer } else { layer.without_bias() })
}
