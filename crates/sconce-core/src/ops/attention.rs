//! Scaled dot-product attention.

use std::fmt;

use crate::args::IntoTensor;
use crate::dtype::Domain;
use crate::error::{ensure, error, op};
use crate::{Backend, DType, Result, Tensor};

/// The options of [`Tensor::attention`].
#[derive(Clone, Default)]
pub struct AttentionOptions<B: Backend> {
    mask: Option<Result<Tensor<B>>>,
    causal: bool,
    scale: Option<f64>,
}

impl<B: Backend> AttentionOptions<B> {
    /// A mask that broadcasts to `[batch, heads, queries, keys]`. In a `Bool` one, true means
    /// attend. One of the queries' dtype is added to the scores.
    #[must_use]
    pub fn mask(self, mask: impl IntoTensor<B>) -> Self {
        Self { mask: Some(mask.into_tensor()), ..self }
    }

    /// Hides later keys from each query. The last query lines up with the last key.
    #[must_use]
    pub fn causal(self, causal: bool) -> Self {
        Self { causal, ..self }
    }

    /// What the scores are multiplied by, in place of `1 / sqrt(width)`.
    #[must_use]
    pub fn scale(self, scale: f64) -> Self {
        Self { scale: Some(scale), ..self }
    }
}

impl<B: Backend> fmt::Debug for AttentionOptions<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { mask, causal, scale } = self;
        f.debug_struct("AttentionOptions")
            .field("mask", mask)
            .field("causal", causal)
            .field("scale", scale)
            .finish()
    }
}

impl<B: Backend> Tensor<B> {
    /// `softmax(self · keysᵀ * scale) · values`, where each is `[batch, heads, length, width]`.
    ///
    /// Keys and values may have fewer heads, each of which then serves consecutive query heads.
    /// A query that may attend to nothing gives zeros.
    ///
    /// ```
    /// # use sconce::{AttentionOptions, NdArray, prelude::*};
    /// let x = Tensor::<NdArray>::from_array([[[[1.0f32], [3.0]]]], &Device::default())?;
    /// let options = AttentionOptions::default().causal(true).scale(0.0);
    /// assert_eq!(x.clone().attention(&x, &x, options)?.to_vec::<f32>()?, [1.0, 2.0]);
    /// # Result::<()>::Ok(())
    /// ```
    pub fn attention(
        self,
        keys: impl IntoTensor<B>,
        values: impl IntoTensor<B>,
        options: AttentionOptions<B>,
    ) -> Result<Self> {
        let (keys, values, mask) =
            (keys.into_tensor()?, values.into_tensor()?, options.mask.transpose()?);
        op("attention", || {
            let dtype = self.dtype;
            self.check_same_kind(&keys)?;
            self.check_same_kind(&values)?;
            Domain::Floats.check(dtype)?;
            let sizes = Sizes::new(self.shape(), keys.shape(), values.shape())?;
            let Sizes { batch, heads, key_heads, queries, width, value_width, .. } = sizes;
            let scores_shape = [batch, heads, queries, sizes.keys];
            if let Some(mask) = &mask {
                self.check_role(
                    "mask",
                    mask,
                    if mask.dtype.is_float() { dtype } else { DType::Bool },
                )?;
                mask.layout.expanded(&scores_shape)?;
            }
            let output = [batch, heads, queries, value_width];
            if output.contains(&0) || sizes.keys == 0 {
                return Self::zeros(output, dtype, &self.device());
            }
            let causal = options.causal && queries > 1;
            let order = causal.then(|| self.causal_mask(queries, sizes.keys)).transpose()?;

            // The query heads that share a key head become its rows, so nothing is repeated.
            let rows = heads / key_heads * queries;
            let scale = options.scale.unwrap_or_else(|| (width as f64).sqrt().recip());
            let scaled = self.widen()?.mul(scale)?.reshape([batch, key_heads, rows, width])?;
            let scores = scaled.matmul(keys.widen()?.transpose(2, 3)?)?.reshape(scores_shape)?;
            let (scores, visible) = scores.masked(mask, order)?;
            let weights = scores.softmax(-1)?.reshape([batch, key_heads, rows, sizes.keys])?;
            let mixed = weights.matmul(values.widen()?)?.reshape(output)?;
            match visible {
                Some(visible) if visible.rank() == 0 => visible.where_cond(mixed, 0),
                Some(visible) => visible.any_keepdim(-1)?.where_cond(mixed, 0),
                None => Ok(mixed),
            }?
            .cast(dtype)
        })
    }

    /// `[queries, keys]`, true where the key does not come after the query.
    fn causal_mask(&self, queries: usize, keys: usize) -> Result<Self> {
        let last_key = self.positions(queries)?.add(keys as i64 - queries as i64)?;
        self.positions(keys)?.le(last_key.unsqueeze(1)?)
    }

    /// These scores with `-inf` for what the masks hide, and a `Bool` mask of what is left.
    fn masked(mut self, mask: Option<Self>, order: Option<Self>) -> Result<(Self, Option<Self>)> {
        let allowed = match mask {
            Some(bias) if bias.dtype.is_float() => {
                self = self.add(bias.clone().widen()?)?;
                Some(bias.ne(f64::NEG_INFINITY)?)
            }
            other => other,
        };
        let visible = match (allowed, order) {
            (Some(allowed), Some(order)) => allowed.and(order)?,
            (Some(only), None) | (None, Some(only)) => only,
            (None, None) => return Ok((self, None)),
        };
        Ok((visible.clone().where_cond(self, f64::NEG_INFINITY)?, Some(visible)))
    }
}

#[derive(Clone, Copy)]
struct Sizes {
    batch: usize,
    heads: usize,
    key_heads: usize,
    queries: usize,
    keys: usize,
    width: usize,
    value_width: usize,
}

impl Sizes {
    fn new(q: &[usize], k: &[usize], v: &[usize]) -> Result<Self> {
        let shapes = format_args!("queries {q:?}, keys {k:?} and values {v:?}");
        let (&[batch, heads, queries, width], &[_, key_heads, keys, _], &[_, _, _, value_width]) =
            (q, k, v)
        else {
            return Err(error!(Shape, "needs [batch, heads, length, width], got {shapes}"));
        };
        let agree = k == [batch, key_heads, keys, width] && v[..3] == k[..3];
        ensure!(agree, Shape, "sizes differ between {shapes}");
        ensure!(
            heads.is_multiple_of(key_heads),
            Shape,
            "the key heads do not divide the query heads: {shapes}"
        );
        Ok(Self { batch, heads, key_heads, queries, keys, width, value_width })
    }
}
