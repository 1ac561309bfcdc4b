//! Multi-head attention with its projections.

use sconce_core::args::IntoTensor;
use sconce_core::{AttentionOptions, Backend, Device, Error, ErrorKind, Forward, Result, Tensor};

use super::params::{param, value_of};
use crate::check::in_range;
use crate::{Init, Linear, Mode, Module, Param};

/// `torch.nn.MultiheadAttention` with `batch_first=True`, under its names.
///
/// ```
/// use sconce::{AttentionOptions, NdArray, nn::MultiheadAttention, prelude::*};
///
/// let device = Device::<NdArray>::default();
/// let attention = MultiheadAttention::new(8, 2, &device)?;
/// let (x, memory) = (Tensor::ones([1, 3, 8], DType::F32, &device)?, Tensor::ones([1, 5, 8], DType::F32, &device)?);
/// let x = x.apply(&attention)?; // self-attention
/// let x = attention.forward(x, &memory, &memory, AttentionOptions::default())?;
/// assert_eq!(x.shape(), [1, 3, 8]);
/// # Result::<()>::Ok(())
/// ```
#[derive(Clone, Debug, Module)]
#[module(crate = crate)]
pub struct MultiheadAttention<B: Backend> {
    #[module(flatten)]
    projections: Projections<B>,
    in_proj_bias: Option<Param<B>>,
    out_proj: Linear<B>,
    heads: usize,
    dropout: f64,
    mode: Mode,
}

/// PyTorch stacks the three weights when they have one shape.
#[derive(Clone, Debug, Module)]
#[module(crate = crate)]
enum Projections<B: Backend> {
    Stacked { in_proj_weight: Param<B> },
    Apart { q_proj_weight: Param<B>, k_proj_weight: Param<B>, v_proj_weight: Param<B> },
}

impl<B: Backend> MultiheadAttention<B> {
    /// A layer of zeros, whose queries, keys and values all have `width` features.
    pub fn new(width: usize, heads: usize, device: &Device<B>) -> Result<Self> {
        Self::with_widths(width, heads, [width; 2], device)
    }

    /// A layer whose keys and values have widths of their own: PyTorch's `kdim` and `vdim`.
    pub fn with_widths(
        width: usize,
        heads: usize,
        [keys, values]: [usize; 2],
        device: &Device<B>,
    ) -> Result<Self> {
        if heads == 0 || !width.is_multiple_of(heads) {
            let message = format!("{heads} heads do not divide a width of {width}");
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
        let weight =
            |name, shape: [_; 2]| param(name, Init::XavierUniform { gain: 1.0 }, &shape, device);
        let bias = |name, len| param(name, Init::Constant(0.0), &[len], device).map(Some);
        let (stacked, mut out_proj) = (width.saturating_mul(3), Linear::new(width, width, device)?);
        out_proj.bias = bias("bias", width)?;
        let projections = if [keys, values] == [width; 2] {
            Projections::Stacked { in_proj_weight: weight("in_proj_weight", [stacked, width])? }
        } else {
            Projections::Apart {
                q_proj_weight: weight("q_proj_weight", [width, width])?,
                k_proj_weight: weight("k_proj_weight", [width, keys])?,
                v_proj_weight: weight("v_proj_weight", [width, values])?,
            }
        };
        let (in_proj_bias, mode) = (bias("in_proj_bias", stacked)?, Mode::default());
        Ok(Self { projections, in_proj_bias, out_proj, heads, dropout: 0.0, mode })
    }

    /// The same layer with no biases.
    #[must_use]
    pub fn without_bias(self) -> Self {
        Self { in_proj_bias: None, out_proj: self.out_proj.without_bias(), ..self }
    }

    /// The chance that an attention weight is dropped, after [`Module::train`].
    pub fn dropout(self, p: f64) -> Result<Self> {
        Ok(Self { dropout: in_range("dropout's p", p, 0.0..=1.0)?, ..self })
    }

    /// Attends from `queries` to `keys` and `values`, each `[batch, length, width]` or `[length, width]`.
    ///
    /// A mask in `options` is that of [`Tensor::attention`]: true means attend, which is the opposite
    /// of PyTorch's `attn_mask` and `key_padding_mask`.
    pub fn forward(
        &self,
        queries: impl IntoTensor<B>,
        keys: impl IntoTensor<B>,
        values: impl IntoTensor<B>,
        mut options: AttentionOptions<B>,
    ) -> Result<Tensor<B>> {
        let third = |x: Tensor<B>, which: usize| x.unflatten(0, [3, -1])?.select(0, which);
        let heads = |x: Tensor<B>, which: usize| {
            let weight = match &self.projections {
                Projections::Stacked { in_proj_weight } => third(in_proj_weight.get()?, which),
                Projections::Apart { q_proj_weight, k_proj_weight, v_proj_weight } => {
                    [q_proj_weight, k_proj_weight, v_proj_weight][which].get()
                }
            };
            let bias = value_of(&self.in_proj_bias)?.map(|bias| third(bias, which)).transpose()?;
            x.linear(weight, bias.as_ref())?.unflatten(-1, (self.heads, -1))?.transpose(-2, -3)
        };
        if let Some(generator) = self.mode.training().filter(|_| self.dropout > 0.0) {
            options = options.dropout(self.dropout, &mut generator.fork());
        }
        let (keys, values) = (heads(keys.into_tensor()?, 1), heads(values.into_tensor()?, 2));
        let mixed = heads(queries.into_tensor()?, 0)?.attention(keys, values, options)?;
        mixed.transpose(-2, -3)?.flatten(-2, -1)?.apply(&self.out_proj)
    }
}

/// Self-attention with no mask.
impl<B: Backend> Forward<B> for MultiheadAttention<B> {
    fn forward(&self, x: Tensor<B>) -> Result<Tensor<B>> {
        Self::forward(self, &x, &x, &x, AttentionOptions::default())
    }
}
