//! The DINOv2 image encoder.

use sconce::nn::{Activation, Conv2d, Forward, LayerNorm, Linear, LoadOptions, Module, Param};
use sconce::prelude::*;
use sconce::{AttentionOptions, Conv2dOptions, InterpolateMode, InterpolateOptions};
use serde::Deserialize;

use crate::ModelFiles;
use crate::config::{self, join_heads, linear, split_heads};

/// A field that is left out has the value of the base model, as in `transformers`.
#[derive(Deserialize)]
#[serde(default)]
struct Config {
    hidden_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    mlp_ratio: f64,
    hidden_act: config::Activation,
    layer_norm_eps: f64,
    image_size: usize,
    patch_size: usize,
    num_channels: usize,
    qkv_bias: bool,
    use_swiglu_ffn: bool,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            hidden_size: 768,
            num_hidden_layers: 12,
            num_attention_heads: 12,
            mlp_ratio: 4.0,
            hidden_act: config::Activation::Gelu,
            layer_norm_eps: 1e-6,
            image_size: 224,
            patch_size: 14,
            num_channels: 3,
            qkv_bias: true,
            use_swiglu_ffn: false,
        }
    }
}

/// A DINOv2 vision transformer in `F32`.
///
/// ```no_run
/// # use sconce::{NdArray, prelude::*};
/// use sconce_models::{Dinov2, ImageProcessor, ModelFiles, read_image};
///
/// let (files, device) = (ModelFiles::open("facebook/dinov2-small")?, Device::<NdArray>::default());
/// let pixels = ImageProcessor::load(&files)?.prepare(read_image("cat.jpg", &device)?)?;
/// let pooled = Dinov2::load(&files, &device)?.forward(pixels.unsqueeze(0)?)?.select(1, 0)?;
/// assert_eq!(pooled.shape(), [1, 384]);
/// # Result::<()>::Ok(())
/// ```
#[derive(Clone, Debug, Module)]
pub struct Dinov2<B: Backend> {
    #[module(rename = "embeddings.cls_token")]
    class_token: Param<B>,
    #[module(rename = "embeddings.position_embeddings")]
    positions: Param<B>,
    #[module(rename = "embeddings.patch_embeddings.projection")]
    patches: Conv2d<B>,
    #[module(rename = "encoder.layer")]
    layers: Vec<Layer<B>>,
    layernorm: LayerNorm<B>,
    /// How many patches a side of the positions' square has.
    side: usize,
}

#[derive(Clone, Debug, Module)]
struct Layer<B: Backend> {
    norm1: LayerNorm<B>,
    #[module(rename = "attention.attention.query")]
    query: Linear<B>,
    #[module(rename = "attention.attention.key")]
    key: Linear<B>,
    #[module(rename = "attention.attention.value")]
    value: Linear<B>,
    #[module(rename = "attention.output.dense")]
    out: Linear<B>,
    #[module(rename = "layer_scale1.lambda1")]
    scale1: Param<B>,
    norm2: LayerNorm<B>,
    mlp: Mlp<B>,
    #[module(rename = "layer_scale2.lambda1")]
    scale2: Param<B>,
    heads: usize,
}

#[derive(Clone, Debug, Module)]
enum Mlp<B: Backend> {
    Plain { fc1: Linear<B>, activation: Activation, fc2: Linear<B> },
    Gated { weights_in: Linear<B>, weights_out: Linear<B> },
}

impl<B: Backend> Dinov2<B> {
    /// Loads a checkpoint such as `facebook/dinov2-small`. A classifier on top of it is left out.
    pub fn load(files: &ModelFiles, device: &Device<B>) -> Result<Self> {
        files.check_type("dinov2")?;
        let config: Config = files.json("config.json")?;
        let (width, patch) = (config.hidden_size, [config.patch_size; 2]);
        let side = config.image_size.checked_div(config.patch_size);
        let side = side.ok_or_else(|| files.unsupported("has a patch_size of 0"))?;
        let options = Conv2dOptions::default().stride(patch);
        let sizes = [config.num_hidden_layers, config.num_attention_heads, width];
        let model = Self {
            class_token: zeros(&[1, 1, width], device)?,
            positions: zeros(&[1, side.saturating_mul(side).saturating_add(1), width], device)?,
            patches: Conv2d::new(config.num_channels, width, patch, options, device)?,
            layers: config::layers(files, sizes, |_| Layer::new(&config, device))?,
            layernorm: LayerNorm::new(width, config.layer_norm_eps, device)?,
            side,
        };
        let options = LoadOptions::default().rename("dinov2", "");
        files.load(&model, device, |_| options.ignore("mask_token").ignore("classifier"))?;
        Ok(model)
    }

    /// Turns prepared images of any size, `[batch, 3, height, width]`, into `[batch, 1 + patches, width]`
    /// features. The first of each image's is the pooled one.
    pub fn forward(&self, images: Tensor<B>) -> Result<Tensor<B>> {
        let patches = images.apply(&self.patches)?;
        let [batch, width, rows, columns] = patches.dims()?;
        let (positions, side) = (self.positions.get()?, self.side);
        let grid = positions.clone().slice(s![.., 1..])?.reshape([1, side, side, width])?;
        let cubic = InterpolateOptions::default().mode(InterpolateMode::Cubic);
        let grid = grid.permute([0, 3, 1, 2])?.interpolate([rows, columns], cubic);
        let class = (positions.slice(s![.., ..1]) + &self.class_token)?.expand([batch, 1, width]);
        let x = Tensor::cat([class, (patches + grid)?.flatten(2, 3)?.transpose(1, 2)], 1)?;
        x.apply(&self.layers)?.apply(&self.layernorm)
    }
}

impl<B: Backend> Layer<B> {
    fn new(config: &Config, device: &Device<B>) -> Result<Self> {
        let width = config.hidden_size;
        let hidden = (width as f64 * config.mlp_ratio) as usize;
        let mlp = if config.use_swiglu_ffn {
            let hidden = (hidden.saturating_mul(2) / 3).next_multiple_of(8);
            let weights_in = Linear::new(width, 2 * hidden, device)?;
            Mlp::Gated { weights_in, weights_out: Linear::new(hidden, width, device)? }
        } else {
            let (fc1, fc2) =
                (Linear::new(width, hidden, device)?, Linear::new(hidden, width, device)?);
            Mlp::Plain { fc1, activation: config.hidden_act.layer(), fc2 }
        };
        Ok(Self {
            norm1: LayerNorm::new(width, config.layer_norm_eps, device)?,
            query: linear(width, width, config.qkv_bias, device)?,
            key: linear(width, width, config.qkv_bias, device)?,
            value: linear(width, width, config.qkv_bias, device)?,
            out: Linear::new(width, width, device)?,
            scale1: zeros(&[width], device)?,
            norm2: LayerNorm::new(width, config.layer_norm_eps, device)?,
            mlp,
            scale2: zeros(&[width], device)?,
            heads: config.num_attention_heads,
        })
    }
}

impl<B: Backend> Forward<B> for Layer<B> {
    fn forward(&self, x: Tensor<B>) -> Result<Tensor<B>> {
        let normed = x.clone().apply(&self.norm1)?;
        let heads = |projection| split_heads(normed.clone().apply(projection)?, self.heads);
        let (keys, values) = (heads(&self.key), heads(&self.value));
        let mixed = heads(&self.query)?.attention(keys, values, AttentionOptions::default())?;
        let x = (join_heads(mixed)?.apply(&self.out) * &self.scale1 + x)?;
        x.clone().apply(&self.norm2)?.apply(&self.mlp) * &self.scale2 + x
    }
}

impl<B: Backend> Forward<B> for Mlp<B> {
    fn forward(&self, x: Tensor<B>) -> Result<Tensor<B>> {
        match self {
            Self::Plain { fc1, activation, fc2 } => x.apply(&(fc1, activation, fc2)),
            Self::Gated { weights_in, weights_out } => {
                let [gate, x] = x.apply(weights_in)?.chunks(-1)?;
                (gate.silu() * x)?.apply(weights_out)
            }
        }
    }
}

/// A parameter that takes no memory until it is loaded.
fn zeros<B: Backend>(shape: &[usize], device: &Device<B>) -> Result<Param<B>> {
    Ok(Param::new(Tensor::scalar(0f32, device)?.expand(shape)?, "weight"))
}
