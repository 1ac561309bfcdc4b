//! The decoders that can generate, chosen by a checkpoint's type.

use sconce::nn::{KvCache, Module};
use sconce::prelude::*;

use crate::{Gpt2, Llama, ModelFiles};

#[derive(Module)]
pub(super) enum Decoder<B: Backend> {
    Llama(#[module(flatten)] Llama<B>),
    Gpt2(#[module(flatten)] Gpt2<B>),
}

macro_rules! on_either {
    ($decoder:expr, $model:ident => $call:expr) => {
        match $decoder {
            Decoder::Llama($model) => $call,
            Decoder::Gpt2($model) => $call,
        }
    };
}

impl<B: Backend> Decoder<B> {
    /// A decoder whose weights are yet to be loaded.
    pub(super) fn new(
        files: &ModelFiles,
        dtype: Option<DType>,
        device: &Device<B>,
    ) -> Result<Self> {
        if files.model_type(&[
            ("llama", false),
            ("qwen2", false),
            ("qwen3", false),
            ("gpt2", true),
        ])? {
            Gpt2::new(files, dtype, device).map(Self::Gpt2)
        } else {
            Llama::new(files, dtype, device).map(Self::Llama)
        }
    }

    pub(super) fn load_from(
        &mut self,
        files: &ModelFiles,
        dtype: Option<DType>,
        device: &Device<B>,
    ) -> Result<()> {
        on_either!(self, model => model.load_from(files, dtype, device))
    }

    pub(super) fn max_length(&self) -> usize {
        on_either!(self, model => model.max_length())
    }

    pub(super) fn new_caches(&self) -> Vec<KvCache<B>> {
        on_either!(self, model => model.new_caches())
    }

    pub(super) fn forward(&self, ids: &Tensor<B>, caches: &mut [KvCache<B>]) -> Result<Tensor<B>> {
        on_either!(self, model => model.forward(ids, caches))
    }

    pub(super) fn logits(&self, features: Tensor<B>) -> Result<Tensor<B>> {
        on_either!(self, model => model.logits(features))
    }
}
