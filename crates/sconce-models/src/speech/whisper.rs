//! The Whisper encoder and decoder.

use sconce::nn::{
    Activation, Conv1d, Embedding, Forward, KvCache, LayerNorm, Linear, LoadOptions, Module,
};
use sconce::prelude::*;
use sconce::{AttentionOptions, Conv1dOptions};
use serde::Deserialize;

use crate::config::{self, join_heads, linear, split_heads};
use crate::{ModelFiles, decoder};

const EPS: f64 = 1e-5;

#[derive(Deserialize)]
struct Config {
    vocab_size: usize,
    num_mel_bins: usize,
    d_model: usize,
    encoder_layers: usize,
    encoder_attention_heads: usize,
    encoder_ffn_dim: usize,
    decoder_layers: usize,
    decoder_attention_heads: usize,
    decoder_ffn_dim: usize,
    max_source_positions: usize,
    max_target_positions: usize,
    activation_function: config::Activation,
}

/// Whisper in `F32`. [`Transcriber`](crate::Transcriber) turns recordings into text with it.
#[derive(Clone, Debug, Module)]
pub struct Whisper<B: Backend> {
    encoder: Encoder<B>,
    decoder: Decoder<B>,
    proj_out: Linear<B>,
}

/// What the decoder has heard, and the tokens that it has read.
#[derive(Clone, Debug)]
pub struct WhisperState<B: Backend> {
    /// Each layer's keys and values for the sound.
    heard: Vec<(Tensor<B>, Tensor<B>)>,
    caches: Vec<KvCache<B>>,
}

#[derive(Clone, Debug, Module)]
struct Encoder<B: Backend> {
    conv1: Conv1d<B>,
    conv2: Conv1d<B>,
    embed_positions: Embedding<B>,
    layers: Vec<Layer<B>>,
    layer_norm: LayerNorm<B>,
}

#[derive(Clone, Debug, Module)]
struct Decoder<B: Backend> {
    embed_tokens: Embedding<B>,
    embed_positions: Embedding<B>,
    layers: Vec<DecoderLayer<B>>,
    layer_norm: LayerNorm<B>,
}

#[derive(Clone, Debug, Module)]
struct Layer<B: Backend> {
    self_attn_layer_norm: LayerNorm<B>,
    self_attn: Attention<B>,
    final_layer_norm: LayerNorm<B>,
    fc1: Linear<B>,
    activation: Activation,
    fc2: Linear<B>,
}

#[derive(Clone, Debug, Module)]
struct DecoderLayer<B: Backend> {
    #[module(flatten)]
    own: Layer<B>,
    encoder_attn_layer_norm: LayerNorm<B>,
    encoder_attn: Attention<B>,
}

#[derive(Clone, Debug, Module)]
struct Attention<B: Backend> {
    q_proj: Linear<B>,
    k_proj: Linear<B>,
    v_proj: Linear<B>,
    out_proj: Linear<B>,
    heads: usize,
}

impl<B: Backend> Whisper<B> {
    /// Loads a checkpoint such as `openai/whisper-tiny`.
    pub fn load(files: &ModelFiles, device: &Device<B>) -> Result<Self> {
        files.check_type("whisper")?;
        let config: Config = files.json("config.json")?;
        let (width, padded) = (config.d_model, Conv1dOptions::default().padding(1));
        let heads = config.encoder_attention_heads;
        let encoder = Encoder {
            conv1: Conv1d::new(config.num_mel_bins, width, 3, padded, device)?,
            conv2: Conv1d::new(width, width, 3, padded.stride(2), device)?,
            embed_positions: Embedding::new(config.max_source_positions, width, device)?,
            layers: config::layers(files, [config.encoder_layers, heads, width], |_| {
                Layer::new(&config, heads, config.encoder_ffn_dim, device)
            })?,
            layer_norm: LayerNorm::new(width, EPS, device)?,
        };
        let heads = config.decoder_attention_heads;
        let decoder = Decoder {
            embed_tokens: Embedding::new(config.vocab_size, width, device)?,
            embed_positions: Embedding::new(config.max_target_positions, width, device)?,
            layers: config::layers(files, [config.decoder_layers, heads, width], |_| {
                Ok(DecoderLayer {
                    own: Layer::new(&config, heads, config.decoder_ffn_dim, device)?,
                    encoder_attn_layer_norm: LayerNorm::new(width, EPS, device)?,
                    encoder_attn: Attention::new(width, heads, device)?,
                })
            })?,
            layer_norm: LayerNorm::new(width, EPS, device)?,
        };
        let mut proj_out = linear(width, config.vocab_size, false, device)?;
        proj_out.weight = decoder.embed_tokens.weight.clone();
        let model = Self { encoder, decoder, proj_out };
        files.load(&model, device, |_| LoadOptions::default().rename("model", ""))?;
        Ok(model)
    }

    /// The most tokens that the decoder can read.
    pub fn max_length(&self) -> usize {
        self.decoder.embed_positions.weight.shape()[0]
    }

    /// Turns log-mel spectrograms of 30 s, `[batch, bands, frames]`, into `[batch, frames / 2, width]`.
    pub fn encode(&self, spectrograms: Tensor<B>) -> Result<Tensor<B>> {
        let Encoder { conv1, conv2, embed_positions, layers, layer_norm } = &self.encoder;
        let x = spectrograms.apply(conv1)?.gelu()?.apply(conv2)?.gelu()?;
        (x.transpose(1, 2)?.contiguous() + &embed_positions.weight)?
            .apply(layers)?
            .apply(layer_norm)
    }

    /// The state in which decoding starts, for the output of [`encode`](Self::encode).
    pub fn new_state(&self, encoded: &Tensor<B>) -> Result<WhisperState<B>> {
        let layers = &self.decoder.layers;
        let heard = layers.iter().map(|layer| {
            let (keys, values) = layer.encoder_attn.keys_and_values(encoded)?;
            Ok((keys.contiguous()?, values.contiguous()?))
        });
        Ok(WhisperState {
            heard: heard.collect::<Result<_>>()?,
            caches: vec![KvCache::new(); layers.len()],
        })
    }

    /// Reads `[batch, length]` token ids after those in `state`, and gives the `[batch, vocabulary]`
    /// scores for the next token.
    pub fn decode(&self, ids: &Tensor<B>, state: &mut WhisperState<B>) -> Result<Tensor<B>> {
        let Decoder { embed_tokens, embed_positions, layers, layer_norm } = &self.decoder;
        let WhisperState { heard, caches } = state;
        decoder::extend(ids, caches, [layers.len(), self.max_length()], |start, length, caches| {
            let places = embed_positions.weight.get()?.narrow(0, start, length)?;
            let mut x = (ids.clone().apply(embed_tokens) + places)?;
            for ((layer, cache), heard) in layers.iter().zip(caches).zip(&*heard) {
                x = layer.own.attend(x, Some(cache))?;
                let normed = x.clone().apply(&layer.encoder_attn_layer_norm)?;
                x = (layer.encoder_attn.forward(normed, heard.clone(), false) + x)?;
                x = layer.own.feed_forward(x)?;
            }
            x.select(1, -1)?.apply(layer_norm)?.apply(&self.proj_out)
        })
    }
}

impl<B: Backend> Layer<B> {
    fn new(config: &Config, heads: usize, hidden: usize, device: &Device<B>) -> Result<Self> {
        let width = config.d_model;
        Ok(Self {
            self_attn_layer_norm: LayerNorm::new(width, EPS, device)?,
            self_attn: Attention::new(width, heads, device)?,
            final_layer_norm: LayerNorm::new(width, EPS, device)?,
            fc1: Linear::new(width, hidden, device)?,
            activation: config.activation_function.layer(),
            fc2: Linear::new(hidden, width, device)?,
        })
    }

    /// With a cache, it is causal.
    fn attend(&self, x: Tensor<B>, cache: Option<&mut KvCache<B>>) -> Result<Tensor<B>> {
        let (normed, causal) = (x.clone().apply(&self.self_attn_layer_norm)?, cache.is_some());
        let (keys, values) = self.self_attn.keys_and_values(&normed)?;
        let seen = match cache {
            Some(cache) => cache.append(keys, values)?,
            None => (keys, values),
        };
        self.self_attn.forward(normed, seen, causal) + x
    }

    fn feed_forward(&self, x: Tensor<B>) -> Result<Tensor<B>> {
        x.clone().apply(&(&self.final_layer_norm, &self.fc1, &self.activation, &self.fc2)) + x
    }
}

impl<B: Backend> Forward<B> for Layer<B> {
    fn forward(&self, x: Tensor<B>) -> Result<Tensor<B>> {
        self.feed_forward(self.attend(x, None)?)
    }
}

impl<B: Backend> Attention<B> {
    fn new(width: usize, heads: usize, device: &Device<B>) -> Result<Self> {
        let square = |has_bias| linear(width, width, has_bias, device);
        let (q_proj, k_proj, v_proj) = (square(true)?, square(false)?, square(true)?);
        Ok(Self { q_proj, k_proj, v_proj, out_proj: square(true)?, heads })
    }

    fn keys_and_values(&self, x: &Tensor<B>) -> Result<(Tensor<B>, Tensor<B>)> {
        let heads = |projection| split_heads(x.clone().apply(projection)?, self.heads);
        Ok((heads(&self.k_proj)?, heads(&self.v_proj)?))
    }

    fn forward(
        &self,
        x: Tensor<B>,
        (keys, values): (Tensor<B>, Tensor<B>),
        causal: bool,
    ) -> Result<Tensor<B>> {
        let queries = split_heads(x.apply(&self.q_proj)?, self.heads)?;
        let mixed = queries.attention(keys, values, AttentionOptions::default().causal(causal))?;
        join_heads(mixed)?.apply(&self.out_proj)
    }
}
