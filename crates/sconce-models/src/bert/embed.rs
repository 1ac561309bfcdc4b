//! Sentence embeddings.

use std::fmt;
use std::path::Path;

use sconce::nn::{Module, Visitor};
use sconce::prelude::*;

use super::batch::{Batch, Tokenizer};
use super::config::Config;
use super::model::Bert;
use super::pipeline::{Pipeline, Pooling};
use crate::ModelFiles;

/// What a saved model needs beside its weights and its pooling, here or in Python.
const SETTINGS: [&str; 7] = [
    "config.json",
    "config_sentence_transformers.json",
    "modules.json",
    "sentence_bert_config.json",
    "special_tokens_map.json",
    "tokenizer.json",
    "tokenizer_config.json",
];

/// Turns texts into vectors as sentence-transformers does, with a BERT checkpoint's own length
/// limit, pooling and normalisation.
pub struct Embedder<B: Backend> {
    encoder: Bert<B>,
    tokenizer: Tokenizer,
    pipeline: Pipeline,
    device: Device<B>,
}

impl<B: Backend> Module<B> for Embedder<B> {
    fn visit(&self, visitor: &mut Visitor<B>) {
        self.encoder.visit(visitor);
    }
}

impl<B: Backend> fmt::Debug for Embedder<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Embedder").field("device", &self.device).finish_non_exhaustive()
    }
}

impl<B: Backend> Embedder<B> {
    /// Loads the model onto `device`.
    pub fn load(files: &ModelFiles, device: &Device<B>) -> Result<Self> {
        let encoder = Bert::new(&Config::read(files)?, device)?;
        // The weights come last: the rest can refuse the model, and takes memory of its own.
        files.check_room(&encoder, device)?;
        let pipeline = Pipeline::read(files)?;
        let tokenizer = pipeline.text.tokenizer(files, encoder.max_length())?;
        encoder.load_from(files, device)?;
        Ok(Self { encoder, tokenizer, pipeline, device: device.clone() })
    }

    /// Sets the encoder's [dropout](Bert::dropout), for training.
    pub fn dropout(self, p: f64) -> Result<Self> {
        Ok(Self { encoder: self.encoder.dropout(p)?, ..self })
    }

    /// One row of `F32` for each text. A text that is too long for the model is cut short.
    pub fn embed(&self, texts: &[impl AsRef<str>]) -> Result<Tensor<B>> {
        if texts.is_empty() {
            return Tensor::zeros([0, self.width()], DType::F32, &self.device);
        }
        let texts = texts.iter().map(|text| self.prepare(text.as_ref())).collect::<Result<_>>()?;
        self.tokenizer.in_batches(texts, &self.device, |batch| self.embed_batch(batch))
    }

    /// How badly the first text of each pair picks out its own second text among them all: the
    /// cross-entropy of 20 times their cosines, as in sentence-transformers.
    pub fn pair_loss(&self, pairs: &[[impl AsRef<str>; 2]]) -> Result<Tensor<B>> {
        let side = |side: usize| {
            unit_rows(
                self.embed(&pairs.iter().map(|pair| pair[side].as_ref()).collect::<Vec<_>>())?,
            )
        };
        let targets = Tensor::arange(0, pairs.len(), 1, DType::I64, &self.device)?;
        (side(0)?.linear(side(1), None)? * 20.0)?.cross_entropy(targets)
    }

    /// Writes the present weights into `folder`, with the settings of `files`, from which this was
    /// loaded. [`ModelFiles::open`] opens the folder.
    pub fn save(&self, files: &ModelFiles, folder: impl AsRef<Path>) -> Result<()> {
        let mut names = SETTINGS.into_iter().chain(self.pipeline.pooling_file.as_deref());
        names.try_for_each(|name| files.copy(name, folder.as_ref()))?;
        self.save_checkpoint(folder.as_ref().join("model.safetensors"))
    }

    fn prepare(&self, text: &str) -> Result<String> {
        let text = self.pipeline.text.prepare(&self.pipeline.text.prompt, text);
        self.tokenizer.shorten(&text).map(str::to_owned)
    }

    /// How many values an embedding has.
    fn width(&self) -> usize {
        let whole = self.encoder.width() * self.pipeline.pooling.len();
        self.pipeline.text.truncate_dim.map_or(whole, |most| most.min(whole))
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
        let whole = if self.pipeline.normalize { unit_rows(pooled)? } else { pooled };
        whole.narrow(1, 0, self.width())
    }
}

/// The floor comes before the root, whose slope at 0 is infinite.
fn unit_rows<B: Backend>(x: Tensor<B>) -> Result<Tensor<B>> {
    let norm = x.clone().square()?.sum_keepdim(-1)?.maximum(1e-24)?.sqrt()?;
    x / norm
}
