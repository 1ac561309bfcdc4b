//! Continuing a text.

use std::collections::BTreeSet;
use std::fmt;

use sconce::nn::KvCache;
use sconce::prelude::*;
use sconce::{Error, ErrorKind};

use super::family::Decoder;
use super::sample::Sampler;
use super::settings::Settings;
use super::stream::TextStream;
use crate::ModelFiles;
use crate::text::{TokenizerSettings, untokenizable};

/// How many tokens of a prompt are read at once. This bounds the memory that a long one takes.
const CHUNK: usize = 512;

/// Continues texts with a Llama, Qwen2, Qwen3 or GPT-2 checkpoint.
pub struct TextGenerator<B: Backend> {
    model: Decoder<B>,
    tokenizer: tokenizers::Tokenizer,
    settings: Settings,
    device: Device<B>,
}

/// One new token.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Piece {
    /// Its id.
    pub token: u32,
    /// What it adds to the text. That is nothing for a special token, or for part of a character.
    pub text: String,
}

impl<B: Backend> fmt::Debug for TextGenerator<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TextGenerator").field("device", &self.device).finish_non_exhaustive()
    }
}

impl<B: Backend> TextGenerator<B> {
    /// Loads the model onto `device`. See [`Llama::load`](crate::Llama::load) for `dtype`.
    pub fn load(files: &ModelFiles, dtype: Option<DType>, device: &Device<B>) -> Result<Self> {
        let mut model = Decoder::new(files, dtype, device)?;
        // The weights come last: the rest can refuse the model, and takes memory of its own.
        files.check_room(&model, device)?;
        let tokenizer =
            TokenizerSettings::read(files, &Default::default())?.tokenizer(files, None)?;
        let settings = Settings::read(files)?;
        model.load_from(files, dtype, device)?;
        Ok(Self { model, tokenizer, settings, device: device.clone() })
    }

    /// The tokens after `prompt`, each computed when it is asked for. They stop after the token
    /// that ends a text, after an error, or at the model's greatest length.
    ///
    /// ```no_run
    /// # use sconce::{Device, NdArray};
    /// use sconce_models::{ModelFiles, Sampler, TextGenerator};
    ///
    /// let files = ModelFiles::open("HuggingFaceTB/SmolLM2-135M-Instruct")?;
    /// let model = TextGenerator::load(&files, None, &Device::<NdArray>::default())?;
    /// for piece in model.generate("Once upon a time", Sampler::greedy())?.take(20) {
    ///     print!("{}", piece?.text);
    /// }
    /// # sconce::Result::<()>::Ok(())
    /// ```
    pub fn generate(
        &self,
        prompt: &str,
        mut sampler: Sampler,
    ) -> Result<impl Iterator<Item = Result<Piece>> + use<'_, B>> {
        let mut unread = self.tokenize(prompt)?;
        let mut stream = TextStream::after(&unread, &self.tokenizer);
        let (mut caches, mut seen) = (self.model.new_caches(), BTreeSet::new());
        Ok(std::iter::from_fn(move || {
            let tokens = std::mem::take(&mut unread);
            if tokens.is_empty() || caches[0].len() + tokens.len() >= self.model.max_length() {
                return None;
            }
            seen.extend(tokens.iter().copied());
            Some(self.next_logits(&tokens, &mut caches).and_then(|logits| {
                let token = sampler.choose(self.settings.penalize(logits, &seen)?)? as u32;
                let text = stream.step(token)?;
                unread.extend((!self.settings.ends.contains(&token)).then_some(token));
                Ok(Piece { token, text })
            }))
        }))
    }

    fn tokenize(&self, prompt: &str) -> Result<Vec<u32>> {
        let tokens = self.tokenizer.encode_fast(prompt, true).map_err(untokenizable)?;
        let (len, most) = (tokens.len(), self.model.max_length());
        if len >= most {
            let message = format!("a prompt of {len} tokens leaves no room in the model's {most}");
            return Err(Error::new(ErrorKind::Shape, message));
        }
        let message = "the prompt is empty, and the model has no token that starts a text";
        match (tokens.get_ids(), self.settings.start) {
            ([], Some(start)) => Ok(vec![start]),
            ([], None) => Err(Error::new(ErrorKind::InvalidArgument, message)),
            (tokens, _) => Ok(tokens.to_vec()),
        }
    }

    /// The scores for the token after `tokens`, of which there is one at least.
    fn next_logits(&self, tokens: &[u32], caches: &mut [KvCache<B>]) -> Result<Tensor<B>> {
        let mut read = |chunk: &[u32]| {
            let ids = chunk.iter().map(|&token| i64::from(token)).collect();
            self.model.forward(&Tensor::from_vec(ids, [1, chunk.len()], &self.device)?, caches)
        };
        let (earlier, last) = tokens.split_at((tokens.len() - 1) / CHUNK * CHUNK);
        earlier.chunks(CHUNK).try_for_each(|chunk| read(chunk).map(drop))?;
        self.model.logits(read(last)?.slice(s![0, -1])?)
    }
}
