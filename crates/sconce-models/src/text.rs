//! Texts as padded batches of token ids.

use sconce::prelude::*;
use sconce::{Error, ErrorKind};
use tokenizers::{Encoding, TruncationParams};

use crate::ModelFiles;
use crate::files::{damaged, read_json};

pub(crate) struct Tokenizer(tokenizers::Tokenizer);

/// Each is `[batch, length]`.
pub(crate) struct Batch<B: Backend> {
    pub(crate) ids: Tensor<B>,
    pub(crate) token_types: Tensor<B>,
    /// False for padding.
    pub(crate) mask: Tensor<B>,
    pub(crate) is_padded: bool,
}

impl Tokenizer {
    /// Reads `tokenizer.json`. A text is cut at `max_length` tokens, its special ones included.
    pub(crate) fn load(files: &ModelFiles, max_length: usize) -> Result<Self> {
        let path = files.path("tokenizer.json")?;
        let mut tokenizer = tokenizers::Tokenizer::from_bytes(read_json(&path)?)
            .map_err(|cause| damaged(&path, cause))?;
        // Fewer would not hold the special tokens and one of the text's.
        if max_length < 3 {
            return Err(files.unsupported(format!("takes only {max_length} tokens")));
        }
        // The file's own padding and length are those of whichever run saved it.
        let truncation = TruncationParams { max_length, ..TruncationParams::default() };
        tokenizer
            .with_padding(None)
            .with_truncation(Some(truncation))
            .map_err(|cause| damaged(&path, cause))?;
        Ok(Self(tokenizer))
    }

    pub(crate) fn encode(&self, texts: Vec<String>) -> Result<Vec<Encoding>> {
        let failed = |cause| {
            Error::new(ErrorKind::InvalidArgument, format!("cannot tokenize a text: {cause}"))
        };
        self.0.encode_batch_fast(texts, true).map_err(failed)
    }
}

impl<B: Backend> Batch<B> {
    pub(crate) fn new(texts: &[&Encoding], device: &Device<B>) -> Result<Self> {
        let length = texts.iter().map(|text| text.len()).max().unwrap_or(0);
        let padded = |field: fn(&Encoding) -> &[u32]| {
            let row = |text| {
                field(text).iter().map(|&id| i64::from(id)).chain(std::iter::repeat(0)).take(length)
            };
            Tensor::from_vec(
                texts.iter().copied().flat_map(row).collect(),
                [texts.len(), length],
                device,
            )
        };
        Ok(Self {
            ids: padded(Encoding::get_ids)?,
            token_types: padded(Encoding::get_type_ids)?,
            mask: padded(Encoding::get_attention_mask)?.cast(DType::Bool)?,
            is_padded: texts.iter().any(|text| text.len() < length),
        })
    }
}
