//! Sentence embeddings.

use sconce::prelude::*;

use crate::pipeline::{Pipeline, Pooling};
use crate::text::{Batch, Tokenizer};
use crate::{Bert, ModelFiles};

/// How many texts go through the encoder at once. This bounds the memory that attention takes.
const BATCH: usize = 16;

/// Turns texts into vectors as sentence-transformers does, with a BERT checkpoint's own length
/// limit, pooling and normalisation.
pub struct Embedder<B: Backend> {
    encoder: Bert<B>,
    tokenizer: Tokenizer,
    pipeline: Pipeline,
    device: Device<B>,
}

impl<B: Backend> Embedder<B> {
    /// Loads the model onto `device`.
    pub fn load(files: &ModelFiles, device: &Device<B>) -> Result<Self> {
        // The small files come first, so that a model that cannot run is refused before its
        // weights are fetched. Of those, a wrong name shows most clearly in the one that all have.
        files.path("config.json")?;
        let pipeline = Pipeline::read(files)?;
        let encoder = Bert::load(files, device)?;
        let max_length = pipeline.max_length.unwrap_or(usize::MAX).min(encoder.max_length());
        Ok(Self {
            tokenizer: Tokenizer::load(files, max_length)?,
            encoder,
            pipeline,
            device: device.clone(),
        })
    }

    /// One row of `F32` for each text. A text that is too long for the model is cut short.
    pub fn embed(&self, texts: &[impl AsRef<str>]) -> Result<Tensor<B>> {
        if texts.is_empty() {
            return Tensor::zeros(
                [0, self.encoder.width() * self.pipeline.pooling.len()],
                DType::F32,
                &self.device,
            );
        }
        let encoded = self
            .tokenizer
            .encode(texts.iter().map(|text| self.prepare(text.as_ref())).collect())?;
        // Texts of like length share a batch, so that little of it is padding.
        let mut order: Vec<_> = encoded.iter().zip(0i64..).collect();
        order.sort_by_key(|(text, _)| text.len());
        let (sorted, places): (Vec<_>, Vec<_>) = order.into_iter().unzip();
        let rows =
            sorted.chunks(BATCH).map(|texts| self.embed_batch(Batch::new(texts, &self.device)?));
        let places = Tensor::from_vec(places, texts.len(), &self.device)?;
        Tensor::cat(rows, 0)?.index_select(0, places.argsort(0, Order::Ascending))
    }

    fn prepare(&self, text: &str) -> String {
        let text = format!("{}{text}", self.pipeline.prompt);
        if self.pipeline.lowercase { text.trim().to_lowercase() } else { text.trim().to_owned() }
    }

    fn embed_batch(&self, batch: Batch<B>) -> Result<Tensor<B>> {
        let Batch { ids, token_types, mask, is_padded } = batch;
        let tokens = self.encoder.forward(&ids, Some(&token_types), is_padded.then_some(&mask))?;
        let mask = mask.unsqueeze(-1)?;
        let lengths = mask.clone().sum(1)?.cast(DType::F32)?;
        let real_tokens = |padding: f64| mask.clone().where_cond(&tokens, padding);
        let pool = |pooling: &Pooling| match pooling {
            Pooling::First => tokens.clone().select(1, 0)?.compact(),
            Pooling::Max => real_tokens(f64::NEG_INFINITY)?.max(1),
            Pooling::Mean => real_tokens(0.0)?.sum(1) / &lengths,
            Pooling::SumOverRootOfLength => real_tokens(0.0)?.sum(1)? / lengths.clone().sqrt(),
        };
        let pooled = Tensor::cat(self.pipeline.pooling.iter().map(pool), 1)?;
        if !self.pipeline.normalize {
            return Ok(pooled);
        }
        let norm = pooled.clone().square()?.sum_keepdim(-1)?.sqrt()?.maximum(1e-12)?;
        pooled / norm
    }
}
