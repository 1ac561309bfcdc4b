//! Sentence embeddings.

use sconce::prelude::*;

use crate::bert_config::Config;
use crate::pipeline::{Pipeline, Pooling};
use crate::text::{self, Batch, Tokenizer};
use crate::{Bert, ModelFiles};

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
        let encoder = Bert::new(&Config::read(files)?, device)?;
        // The weights come last: the rest can refuse the model, and takes memory of its own.
        files.check_room(&encoder, device)?;
        let pipeline = Pipeline::read(files)?;
        let max_length = pipeline.max_length.map_or_else(|| text::length_limit(files), Ok)?;
        let tokenizer = Tokenizer::load(files, max_length.min(encoder.max_length()))?;
        encoder.load_from(files, device)?;
        Ok(Self { encoder, tokenizer, pipeline, device: device.clone() })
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
        let texts = texts.iter().map(|text| self.prepare(text.as_ref())).collect();
        self.tokenizer.in_batches(texts, &self.device, |batch| self.embed_batch(batch))
    }

    fn prepare(&self, text: &str) -> String {
        let text = format!("{}{text}", self.pipeline.prompt);
        if self.pipeline.lowercase { text.trim().to_lowercase() } else { text.trim().to_owned() }
    }

    fn embed_batch(&self, batch: Batch<B>) -> Result<Tensor<B>> {
        let tokens = batch.encode(&self.encoder)?;
        let mask = batch.mask.unsqueeze(-1)?;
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
