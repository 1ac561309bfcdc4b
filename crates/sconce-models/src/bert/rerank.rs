//! Scoring passages against a query.

use std::fmt;

use sconce::nn::{Linear, Module};
use sconce::prelude::*;

use super::batch::{Batch, Tokenizer};
use super::config::Config;
use super::model::{Bert, load_options};
use super::pipeline::TextSettings;
use crate::ModelFiles;

/// A cross-encoder: a BERT that reads a query and a passage together, and gives one score.
pub struct Reranker<B: Backend> {
    model: Classifier<B>,
    tokenizer: Tokenizer,
    text: TextSettings,
    device: Device<B>,
}

#[derive(Module)]
struct Classifier<B: Backend> {
    bert: Bert<B>,
    #[module(rename = "bert.pooler.dense")]
    pooler: Linear<B>,
    classifier: Linear<B>,
}

impl<B: Backend> fmt::Debug for Reranker<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reranker").field("device", &self.device).finish_non_exhaustive()
    }
}

impl<B: Backend> Reranker<B> {
    /// Loads the model onto `device`.
    pub fn load(files: &ModelFiles, device: &Device<B>) -> Result<Self> {
        let config = Config::read(files)?;
        if config.labels() != 1 {
            return Err(files.unsupported(
                "is not a cross-encoder: its config.json must have one label in id2label, or a num_labels of 1",
            ));
        }
        let width = config.hidden_size;
        let model = Classifier {
            bert: Bert::new(&config, device)?,
            pooler: Linear::new(width, width, device)?,
            classifier: Linear::new(width, 1, device)?,
        };
        files.check_room(&model, device)?;
        let text = TextSettings::read(files)?;
        let tokenizer = text.tokenizer(files, model.bert.max_length())?;
        files.load(&model, device, |_| load_options())?;
        Ok(Self { model, tokenizer, text, device: device.clone() })
    }

    /// One raw logit for each passage: the higher, the more relevant. If a pair is too long for
    /// the model, the longer of the two is cut short.
    pub fn scores(&self, query: &str, passages: &[impl AsRef<str>]) -> Result<Tensor<B>> {
        if passages.is_empty() {
            return Tensor::zeros([0], DType::F32, &self.device);
        }
        let query = self.text.prepare(&self.text.prompt, query);
        let query = self.tokenizer.shorten(&query)?;
        let pair = |passage| {
            Ok((query, self.tokenizer.shorten(&self.text.prepare("", passage))?.to_owned()))
        };
        let pairs = passages.iter().map(AsRef::as_ref).map(pair).collect::<Result<_>>()?;
        self.tokenizer.in_batches(pairs, &self.device, |batch: Batch<B>| {
            let first_token = batch.encode(&self.model.bert)?.select(1, 0)?;
            self.model
                .classifier
                .forward(self.model.pooler.forward(first_token)?.tanh()?)?
                .squeeze(1)
        })
    }
}
