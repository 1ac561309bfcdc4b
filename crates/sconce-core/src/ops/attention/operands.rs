//! Running attention on checked operands: by a backend's kernel, or a band of queries at a time.

use std::ops::Range;

use smallvec::SmallVec;

use crate::args::Slice;
use crate::backend::{Attention, Layout};
use crate::error::{ensure, error};
use crate::layout::Dims;
use crate::structured::{Spec, shortcut};
use crate::{Backend, Generator, Result, Tensor};

/// Operands that have been checked.
#[derive(Clone)]
pub(crate) struct Operands<B: Backend> {
    pub(crate) queries: Tensor<B>,
    pub(crate) keys: Tensor<B>,
    pub(crate) values: Tensor<B>,
    pub(crate) mask: Option<Tensor<B>>,
    pub(super) causal: bool,
    pub(crate) scale: f64,
    pub(super) softcap: Option<f64>,
    /// The chance that a weight is dropped, and the stream that the bands draw from in turn.
    pub(crate) dropout: Option<(f64, Generator)>,
    pub(super) sizes: Sizes,
}

/// The attention weights of a band of queries.
pub(crate) struct Weights<B: Backend> {
    /// The softmax of the scores.
    pub(crate) softmax: Tensor<B>,
    /// Whether each query sees any key, if one may not.
    pub(crate) sees: Option<Tensor<B>>,
    /// The `tanh` that capped the scores, if one did.
    pub(crate) capped: Option<Tensor<B>>,
}

impl<B: Backend> Operands<B> {
    pub(crate) fn run(&self) -> Result<Tensor<B>> {
        if self.is_empty() {
            return Tensor::zeros(self.sizes.output(), self.queries.dtype, &self.queries.device());
        }
        self.fused()?.map_or_else(|| self.composed(), Ok)
    }

    /// Whether there is no result, or no key to make one from.
    pub(crate) fn is_empty(&self) -> bool {
        self.sizes.output().contains(&0) || self.sizes.keys == 0
    }

    pub(crate) fn tensors(&self) -> impl Iterator<Item = &Tensor<B>> {
        [&self.queries, &self.keys, &self.values].into_iter().chain(&self.mask)
    }

    pub(crate) fn map(self, change: impl Fn(Tensor<B>) -> Result<Tensor<B>>) -> Result<Self> {
        let (queries, keys, values) =
            (change(self.queries)?, change(self.keys)?, change(self.values)?);
        Ok(Self { queries, keys, values, mask: self.mask.map(change).transpose()?, ..self })
    }

    /// Whether it is all that a kernel does.
    fn is_plain(&self) -> bool {
        self.sizes.width > 0 && self.softcap.is_none() && self.dropout.is_none()
    }

    /// The gradients of the queries, the keys and the values, if a host kernel can give them.
    pub(crate) fn gradients_on_host(
        &self,
        g: &Tensor<B>,
        finite_keys: &Tensor<B>,
    ) -> Result<Option<[Tensor<B>; 3]>> {
        let Self { queries, keys, values, causal, scale, .. } = self;
        let floats = [queries, keys, values, g, finite_keys];
        if !self.is_plain()
            || !shortcut::suits_singles(&floats)
            || !shortcut::suits(&Vec::from_iter(&self.mask))
        {
            return Ok(None);
        }
        let mask =
            self.mask.clone().map(|mask| mask.broadcast_to(&self.sizes.scores())).transpose()?;
        let (inputs, outputs) = (
            Vec::from_iter(floats.into_iter().chain(&mask)),
            [queries, keys, values].map(Spec::of),
        );
        shortcut::run("attention", g.storage.device(), &inputs, outputs, &|call| {
            let attention = sconce_cpu::neural::Attention {
                queries: call.input(0)?,
                keys: call.input(1)?,
                values: call.input(2)?,
                mask: call.optional(5),
                causal: *causal,
                scale: *scale as f32,
            };
            attention.gradients(call.input(3)?, call.input(4)?, call.singles()?)
        })
        .map(Some)
    }

    fn fused(&self) -> Result<Option<Tensor<B>>> {
        let Self { queries, keys, values, mask, .. } = self;
        let Sizes { batch, heads, value_width, .. } = self.sizes;
        if !self.is_plain() {
            return Ok(None);
        }
        let scores = Layout::row_major(&self.sizes.scores())?;
        scores.check_walkable()?;
        let elements =
            mask.as_ref().map(|mask| mask.layout.expanded(scores.shape())).transpose()?;
        let output = Layout::row_major(&[batch, self.sizes.queries, heads, value_width])?;
        let inputs: SmallVec<[_; 4]> = self.tensors().collect();
        let kernel = || {
            B::attention(Attention {
                queries: queries.view(&queries.layout)?,
                keys: keys.view(&keys.layout)?,
                values: values.view(&values.layout)?,
                mask: mask
                    .as_ref()
                    .zip(elements.as_ref())
                    .map(|(x, elements)| x.view(elements))
                    .transpose()?,
                causal: self.causal,
                scale: self.scale,
            })
        };
        let device = queries.storage.device();
        Tensor::try_compute(device, &inputs, queries.dtype, output.transposed(1, 2), kernel)
    }

    fn composed(&self) -> Result<Tensor<B>> {
        let (keys, values) = (self.keys.clone().widen()?, self.values.clone().widen()?);
        let (mut output, mut dropout) = (self.by_bands(), self.dropout.clone());
        for band in self.bands() {
            let shape = [self.sizes.batch, self.sizes.heads, band.len(), self.sizes.value_width];
            let Weights { softmax, sees, .. } = self.weights(band.clone(), &keys)?;
            let weights = dropout
                .iter_mut()
                .try_fold(softmax, |it, (p, generator)| it.dropout(*p, generator))?;
            let mixed = self.by_key_head(weights)?.matmul(&values)?.reshape(shape)?;
            let mixed = sees.into_iter().try_fold(mixed, |it, sees| sees.where_cond(it, 0))?;
            output.put(band.start, mixed)?;
        }
        output.whole()?.cast(self.queries.dtype)
    }

    /// Starts a tensor with a row for each query.
    pub(crate) fn by_bands(&self) -> Banded<B> {
        Banded { rows: self.sizes.queries, whole: None }
    }

    /// Runs of queries whose scores are held at once, so that memory grows only with the length.
    pub(crate) fn bands(&self) -> impl Iterator<Item = Range<usize>> {
        const SCORES: usize = 1 << 22;
        let Sizes { batch, heads, queries, keys, .. } = self.sizes;
        let len = (SCORES / batch / heads / keys).max(32);
        (0..queries).step_by(len).map(move |first| first..queries.min(first + len))
    }

    /// `[batch, heads, queries, n]`, with the query heads that share a key head as its rows, so
    /// that no key or value is repeated.
    pub(crate) fn by_key_head(&self, x: Tensor<B>) -> Result<Tensor<B>> {
        let [batch, heads, queries, len] = x.dims()?;
        x.reshape([batch, self.sizes.key_heads, heads / self.sizes.key_heads * queries, len])
    }

    pub(crate) fn hides_keys(&self) -> bool {
        self.causal || self.mask.is_some()
    }

    /// Whether the mask has a row for each query.
    pub(crate) fn masks_each_query(&self) -> bool {
        self.mask.as_ref().is_some_and(|mask| matches!(*mask.shape(), [.., rows, _] if rows > 1))
    }

    pub(crate) fn mask_of(&self, band: &Range<usize>) -> Option<Result<Tensor<B>>> {
        let mask = self.mask.clone()?;
        Some(if self.masks_each_query() {
            mask.narrow(-2, band.start, band.len())
        } else {
            Ok(mask)
        })
    }

    pub(crate) fn weights(&self, band: Range<usize>, keys: &Tensor<B>) -> Result<Weights<B>> {
        let rows = |x: &Tensor<B>| x.clone().narrow(-2, band.start, band.len());
        let shape = [self.sizes.batch, self.sizes.heads, band.len(), self.sizes.keys];
        let scaled = self.by_key_head(rows(&self.queries)?.widen()?.mul(self.scale)?)?;
        let (mut scores, mut capped) =
            (scaled.matmul(keys.clone().transpose(2, 3)?)?.reshape(shape)?, None);
        if let Some(cap) = self.softcap {
            scores = (&*capped.insert(scores.div(cap)?.tanh()?) * cap)?;
        }
        let mask = self.mask_of(&band);
        let order = self.causal.then(|| {
            let lead = self.sizes.keys as i64 - self.sizes.queries as i64 + band.start as i64;
            let last_key = keys.positions(band.len())?.add(lead)?;
            keys.positions(self.sizes.keys)?.le(last_key.unsqueeze(1)?)
        });
        let (scores, visible) = scores.masked(mask.transpose()?, order.transpose()?)?;
        let sees = visible.map(|it| if it.rank() == 0 { Ok(it) } else { it.any_keepdim(-1) });
        Ok(Weights { softmax: scores.softmax(-1)?, sees: sees.transpose()?, capped })
    }
}

/// A tensor that is filled a band of rows at a time.
///
/// Keeping the bands to join them at the end would leave a small allocation beside each band's
/// freed scores. glibc then finds those too short for LibTorch's next aligned buffer, and the heap
/// grows with the square of the length.
pub(crate) struct Banded<B: Backend> {
    rows: usize,
    whole: Option<Tensor<B>>,
}

impl<B: Backend> Banded<B> {
    pub(crate) fn put(&mut self, first: usize, band: Tensor<B>) -> Result<()> {
        let (axis, mut shape) = (band.rank() - 2, Dims::from_slice(band.shape()));
        let len = std::mem::replace(&mut shape[axis], self.rows);
        let whole = match &mut self.whole {
            Some(whole) => whole,
            None if len == self.rows => {
                self.whole = Some(band);
                return Ok(());
            }
            None => self.whole.insert(Tensor::zeros(&*shape, band.dtype, &band.device())?),
        };
        let before = std::iter::repeat_n(Slice::from(..), axis);
        whole.slice_assign(before.chain([Slice::from(first..first + len)]), band)
    }

    pub(crate) fn whole(self) -> Result<Tensor<B>> {
        self.whole.ok_or_else(|| error!(Shape, "there are no queries"))
    }
}

#[derive(Clone, Copy)]
pub(super) struct Sizes {
    batch: usize,
    heads: usize,
    key_heads: usize,
    pub(super) queries: usize,
    pub(super) keys: usize,
    pub(super) width: usize,
    value_width: usize,
}

impl Sizes {
    fn output(&self) -> [usize; 4] {
        [self.batch, self.heads, self.queries, self.value_width]
    }

    pub(super) fn scores(&self) -> [usize; 4] {
        [self.batch, self.heads, self.queries, self.keys]
    }

    pub(super) fn new(q: &[usize], k: &[usize], v: &[usize]) -> Result<Self> {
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

impl<B: Backend> Tensor<B> {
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
