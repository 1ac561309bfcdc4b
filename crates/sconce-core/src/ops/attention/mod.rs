//! Scaled dot-product attention.

mod operands;

use std::fmt;

use operands::Sizes;
pub(crate) use operands::{Operands, Weights};

use crate::args::IntoTensor;
use crate::autodiff::{Call, recorder};
use crate::domain::Domain;
use crate::error::{ensure, op};
use crate::{Backend, DType, Generator, Result, Tensor};

/// How many queries share one run of keys, under a sliding window.
const WINDOW_BAND: usize = 256;

/// The options of [`Tensor::attention`].
#[derive(Clone, Default)]
pub struct AttentionOptions<B: Backend> {
    mask: Option<Result<Tensor<B>>>,
    causal: bool,
    scale: Option<f64>,
    window: Option<usize>,
    softcap: Option<f64>,
    dropout: Option<(f64, Generator)>,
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

    /// Makes attention causal, and lets a query see only its last `window` keys, its own among them.
    #[must_use]
    pub fn window(self, window: usize) -> Self {
        Self { window: Some(window), ..self }
    }

    /// Replaces each scaled score with `cap * tanh(score / cap)`, before any mask.
    #[must_use]
    pub fn softcap(self, cap: f64) -> Self {
        Self { softcap: Some(cap), ..self }
    }

    /// Applies [`Tensor::dropout`] to the attention weights, with a fork of `generator`.
    #[must_use]
    pub fn dropout(self, p: f64, generator: &mut Generator) -> Self {
        Self { dropout: Some((p, generator.fork())), ..self }
    }
}

impl<B: Backend> fmt::Debug for AttentionOptions<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { mask, causal, scale, window, softcap, dropout } = self;
        f.debug_struct("AttentionOptions")
            .field("mask", mask)
            .field("causal", causal)
            .field("scale", scale)
            .field("window", window)
            .field("softcap", softcap)
            .field("dropout", dropout)
            .finish()
    }
}

/// # Attention
impl<B: Backend> Tensor<B> {
    /// `softmax(self · keysᵀ * scale) · values`, where each is `[batch, heads, length, width]`.
    /// All three may lack the first axis, or the first two.
    ///
    /// Keys and values may have fewer heads, each of which then serves consecutive query heads.
    /// A hidden key may hold anything, but a hidden value must be finite. A query that may attend to
    /// nothing gives zeros. Memory grows with the length, not its square.
    ///
    /// ```
    /// # use sconce::{AttentionOptions, NdArray, prelude::*};
    /// let x = Tensor::<NdArray>::from_array([[[[1.0f32], [3.0]]]], &Device::default())?;
    /// let options = AttentionOptions::default().causal(true).scale(0.0);
    /// assert_eq!(x.clone().attention(&x, &x, options)?.to_vec::<f32>()?, [1.0, 2.0]);
    /// # Result::<()>::Ok(())
    /// ```
    #[doc(alias("scaled_dot_product_attention", "sdpa"))]
    pub fn attention(
        self,
        keys: impl IntoTensor<B>,
        values: impl IntoTensor<B>,
        options: AttentionOptions<B>,
    ) -> Result<Self> {
        let AttentionOptions { mask, causal, scale, window, softcap, dropout } = options;
        let (keys, values, mask) = (keys.into_tensor()?, values.into_tensor()?, mask.transpose()?);
        op("attention", || {
            let (dtype, rank) = (self.dtype, self.rank());
            self.check_same_kind(&keys)?;
            self.check_same_kind(&values)?;
            Domain::Floats.check(dtype)?;
            let added = if [keys.rank(), values.rank()] == [rank; 2] && matches!(rank, 2 | 3) {
                4 - rank
            } else {
                0
            };
            let [queries, keys, values] =
                [self, keys, values].map(|x| (0..added).try_fold(x, |x, _| x.unsqueeze(0)));
            let (queries, keys, values) = (queries?, keys?, values?);
            let sizes = Sizes::new(queries.shape(), keys.shape(), values.shape())?;
            if let Some(mask) = &mask {
                let dtype = if mask.dtype.is_float() { dtype } else { DType::Bool };
                queries.check_role("mask", mask, dtype)?;
                mask.layout.expanded(&sizes.scores())?;
            }

            ensure!(window != Some(0), InvalidArgument, "the window is 0");
            let cap = softcap.unwrap_or(1.0);
            ensure!(
                cap > 0.0 && cap.is_finite(),
                InvalidArgument,
                "the soft cap must be finite and above 0, got {cap}"
            );
            let p = dropout.as_ref().map_or(0.0, |dropout| dropout.0);
            ensure!(
                (0.0..=1.0).contains(&p),
                InvalidArgument,
                "the dropout must be from 0 to 1, got {p}"
            );

            let causal = (causal || window.is_some()) && sizes.queries > 1;
            let scale = scale.unwrap_or_else(|| (sizes.width as f64).sqrt().recip());
            let dropout = dropout.filter(|_| p > 0.0);
            let attention =
                Operands { queries, keys, values, mask, causal, scale, softcap, dropout, sizes };
            let mixed = match window.filter(|&window| window < sizes.keys && !attention.is_empty())
            {
                Some(window) => attention.apply_within(window)?,
                None => attention.apply()?,
            };
            (0..added).try_fold(mixed, |x, _| x.select(0, 0))
        })
    }
}

impl<B: Backend> Operands<B> {
    fn apply(self) -> Result<Tensor<B>> {
        match recorder(self.tensors()) {
            Some(record) => record(Call::Attention(self)),
            None => self.run(),
        }
    }

    /// Gives each band of queries only the keys that it sees, so the time grows with the length.
    fn apply_within(mut self, window: usize) -> Result<Tensor<B>> {
        let (Sizes { queries: count, keys: total, .. }, mut output) = (self.sizes, self.by_bands());
        for first in (0..count).step_by(WINDOW_BAND) {
            let band = first..count.min(first + WINDOW_BAND);
            let end = (band.end + total).saturating_sub(count);
            let start = (end + 1).saturating_sub(band.len() + window);
            let seen = |x: &Tensor<B>, axis: i32| x.clone().narrow(axis, start, end - start);
            let queries = self.queries.clone().narrow(2, first, band.len())?;
            let (keys, values) = (seen(&self.keys, 2)?, seen(&self.values, 2)?);
            let mut mask = match self.mask_of(&band).transpose()? {
                Some(mask) if mask.shape().last() == Some(&total) => Some(seen(&mask, -1)?),
                other => other,
            };
            if end - start > window {
                let ages =
                    (keys.positions(band.len())?.unsqueeze(1)? - keys.positions(end - start))?;
                let is_recent =
                    ages.lt((band.len() + window).cast_signed() - (end - start).cast_signed())?;
                mask = Some(match mask {
                    Some(bias) if bias.dtype.is_float() => {
                        is_recent.where_cond(bias, f64::NEG_INFINITY)?
                    }
                    other => other.into_iter().try_fold(is_recent, Tensor::and)?,
                });
            }
            let sizes = Sizes::new(queries.shape(), keys.shape(), values.shape())?;
            let dropout = self.dropout.as_mut().map(|(p, generator)| (*p, generator.fork()));
            output.put(
                first,
                Self { queries, keys, values, mask, dropout, sizes, ..self }.apply()?,
            )?;
        }
        output.whole()
    }
}
