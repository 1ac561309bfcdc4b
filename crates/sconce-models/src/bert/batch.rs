//! Texts as padded batches of token ids.

use sconce::prelude::*;
use tokenizers::{EncodeInput, Encoding, TruncationDirection};

use super::model::Bert;
use crate::ModelFiles;
use crate::text::{TokenizerSettings, untokenizable};

/// How many texts go through an encoder at once. This bounds the memory that a call takes.
const BATCH: usize = 16;

pub(crate) struct Tokenizer(tokenizers::Tokenizer);

/// Each is `[batch, length]`.
pub(crate) struct Batch<B: Backend> {
    ids: Tensor<B>,
    token_types: Tensor<B>,
    /// False for padding.
    pub(crate) mask: Tensor<B>,
    is_padded: bool,
}

impl Tokenizer {
    /// A text is cut at `max_length` tokens, its special ones included.
    pub(crate) fn load(
        files: &ModelFiles,
        settings: &TokenizerSettings,
        max_length: usize,
    ) -> Result<Self> {
        // Fewer would not hold a pair's special tokens and one other.
        if max_length < 4 {
            return Err(files.unsupported(format!("takes only {max_length} tokens")));
        }
        settings.tokenizer(files, Some(max_length)).map(Self)
    }

    /// A part of `text` that is cut to the same tokens as all of it, and takes less memory to read.
    ///
    /// A part will do if it fills the length, and one twice as long gives the same tokens.
    pub(crate) fn shorten<'a>(&self, text: &'a str) -> Result<&'a str> {
        let Some(truncation) = self.0.get_truncation() else { return Ok(text) };
        let part = |len: usize| match truncation.direction {
            TruncationDirection::Right => &text[..text.floor_char_boundary(len)],
            TruncationDirection::Left => &text[text.ceil_char_boundary(text.len() - len)..],
        };
        let (mut len, mut earlier) =
            (truncation.max_length.saturating_mul(16).max(1 << 14), Vec::new());
        while len < text.len() {
            let ids =
                self.0.encode_fast(part(len), false).map_err(untokenizable)?.get_ids().to_vec();
            if ids == earlier && ids.len() >= truncation.max_length {
                return Ok(part(len));
            }
            (len, earlier) = (len.saturating_mul(2), ids);
        }
        Ok(text)
    }

    /// Runs `model` over batches of `texts`, of which there is one at least, and gives its rows in
    /// the texts' order.
    pub(crate) fn in_batches<'a, B: Backend>(
        &self,
        texts: Vec<impl Into<EncodeInput<'a>> + Send>,
        device: &Device<B>,
        model: impl Fn(Batch<B>) -> Result<Tensor<B>>,
    ) -> Result<Tensor<B>> {
        let encoded = self.0.encode_batch_fast(texts, true).map_err(untokenizable)?;
        // Texts of like length share a batch, so that little of it is padding.
        let mut order: Vec<_> = (0..encoded.len()).collect();
        order.sort_by_key(|&text| encoded[text].len());
        let sorted: Vec<_> = order.iter().map(|&text| &encoded[text]).collect();
        let mut places = vec![0i64; order.len()];
        order.iter().zip(0..).for_each(|(&text, place)| places[text] = place);
        let rows = sorted.chunks(BATCH).map(|texts| model(Batch::new(texts, device)?));
        Tensor::cat(rows, 0)?.index_select(0, Tensor::from_vec(places, encoded.len(), device))
    }
}

impl<B: Backend> Batch<B> {
    fn new(texts: &[&Encoding], device: &Device<B>) -> Result<Self> {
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

    /// The features of each token.
    pub(crate) fn encode(&self, encoder: &Bert<B>) -> Result<Tensor<B>> {
        encoder.forward(&self.ids, Some(&self.token_types), self.is_padded.then_some(&self.mask))
    }
}
