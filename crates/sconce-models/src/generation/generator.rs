//! Continuing a text.

use std::borrow::BorrowMut;
use std::collections::BTreeSet;
use std::fmt;
use std::panic::{AssertUnwindSafe, RefUnwindSafe, UnwindSafe};

use sconce::nn::KvCache;
use sconce::prelude::*;
use sconce::{Error, ErrorKind};

use super::family::Decoder;
use super::sample::Sampler;
use super::settings::Settings;
use super::stream::TextStream;
use crate::ModelFiles;
use crate::text::Codec;

/// How many tokens of a prompt are read at once. This bounds the memory that a long one takes.
pub(super) const CHUNK: usize = 512;

/// Continues texts with a Llama, Qwen2, Qwen3 or GPT-2 checkpoint, or a GGUF file.
pub struct TextGenerator<B: Backend> {
    pub(super) model: Decoder<B>,
    codec: Codec,
    settings: Settings,
    device: Device<B>,
    cache_dtype: Option<DType>,
    pub(super) progress: Progress,
}

type Progress = Box<dyn Fn(usize, usize) + Send + Sync + RefUnwindSafe + UnwindSafe>;

/// The tokens that a model has read, and its caches of them.
pub(crate) struct Context<B: Backend> {
    tokens: Vec<u32>,
    pub(super) caches: Vec<KvCache<B>>,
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
        let (codec, mut settings) = (Codec::read(files)?, Settings::read(files)?);
        if let Codec::Gguf(vocabulary) = &codec {
            settings.ends.clone_from(&vocabulary.ends);
        }
        model.load_from(files, dtype, device)?;
        let (device, progress) = (device.clone(), Box::new(|_, _| {}));
        Ok(Self { model, codec, settings, device, cache_dtype: None, progress })
    }

    /// Keeps the keys and values as `dtype`, which is `F32`, `F16` or `BF16`. The default is that of
    /// [`Llama::new_caches`](crate::Llama::new_caches).
    pub fn cache_dtype(self, dtype: DType) -> Result<Self> {
        if dtype.widened() != DType::F32 {
            let message = format!("a decoder's cache can be F32, F16 or BF16, not {dtype}");
            return Err(Error::new(ErrorKind::DType, message));
        }
        Ok(Self { cache_dtype: Some(dtype), ..self })
    }

    /// See [`Llama::round_activations`](crate::Llama::round_activations).
    #[must_use]
    pub fn round_activations(self, round_activations: bool) -> Self {
        let model = match self.model {
            Decoder::Llama(llama) => Decoder::Llama(llama.round_activations(round_activations)),
            other => other,
        };
        Self { model, ..self }
    }

    /// Tells `progress` how many tokens have been read, and of how many, during a prompt of more than 512
    /// and during [`perplexity`](Self::perplexity).
    #[must_use]
    pub fn on_progress(self, progress: impl Fn(usize, usize) + Send + Sync + 'static) -> Self {
        let progress = AssertUnwindSafe(progress);
        Self { progress: Box::new(move |done, total| (*progress)(done, total)), ..self }
    }

    /// The tokens of `text`, with any that the model puts around a text. Where it spells a control token,
    /// it is that token.
    pub fn tokenize(&self, text: &str) -> Result<Vec<u32>> {
        self.codec.encode(text, true)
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
        sampler: Sampler,
    ) -> Result<impl Iterator<Item = Result<Piece>> + use<'_, B>> {
        self.continue_in(self.new_context(), self.tokenize(prompt)?, sampler)
    }

    pub(crate) fn codec(&self) -> &Codec {
        &self.codec
    }

    pub(crate) fn new_context(&self) -> Context<B> {
        let mut caches = self.model.new_caches();
        self.cache_dtype.inspect(|&dtype| caches.fill(KvCache::with_dtype(dtype)));
        Context { tokens: Vec::new(), caches }
    }

    /// The tokens after `tokens`. The part of those that `context` starts with is not read again.
    pub(crate) fn continue_in<C: BorrowMut<Context<B>>, S: BorrowMut<Sampler>>(
        &self,
        mut context: C,
        tokens: Vec<u32>,
        mut sampler: S,
    ) -> Result<impl Iterator<Item = Result<Piece>> + use<'_, B, C, S>> {
        let mut tokens = self.checked(tokens)?;
        let (mut stream, mut seen) =
            (TextStream::after(&tokens, &self.codec), BTreeSet::from_iter(tokens.clone()));
        let mut goes_on = true;
        Ok(std::iter::from_fn(move || {
            if !std::mem::take(&mut goes_on) || tokens.len() >= self.model.max_length() {
                return None;
            }
            Some(self.next_logits(&tokens, context.borrow_mut()).and_then(|logits| {
                let token =
                    sampler.borrow_mut().choose(self.settings.penalize(logits, &seen)?)? as u32;
                let text = stream.step(token)?;
                tokens.push(token);
                seen.insert(token);
                goes_on = !self.settings.ends.contains(&token);
                Ok(Piece { token, text })
            }))
        }))
    }

    fn checked(&self, prompt: Vec<u32>) -> Result<Vec<u32>> {
        let (len, most) = (prompt.len(), self.model.max_length());
        if len >= most {
            let message = format!("a prompt of {len} tokens leaves no room in the model's {most}");
            return Err(Error::new(ErrorKind::Shape, message));
        }
        let message = "the prompt is empty, and the model has no token that starts a text";
        match (len, self.settings.start) {
            (0, Some(start)) => Ok(vec![start]),
            (0, None) => Err(Error::new(ErrorKind::InvalidArgument, message)),
            _ => Ok(prompt),
        }
    }

    /// The scores for the token after `tokens`, of which there is one at least.
    fn next_logits(&self, tokens: &[u32], context: &mut Context<B>) -> Result<Tensor<B>> {
        let known = context
            .tokens
            .iter()
            .zip(&tokens[..tokens.len() - 1])
            .take_while(|(a, b)| a == b)
            .count();
        context.tokens.truncate(known);
        context.caches.iter_mut().for_each(|cache| cache.truncate(known));
        let unread = &tokens[known..];
        let mut read = |chunk: &[u32]| {
            let report =
                |done: usize| (unread.len() > CHUNK).then(|| (self.progress)(done, unread.len()));
            if context.tokens.len() == known {
                report(0);
            }
            let features = self.model.forward(&self.ids(chunk)?, &mut context.caches)?;
            context.tokens.extend(chunk);
            report(context.tokens.len() - known);
            Result::<_>::Ok(features)
        };
        let (earlier, last) = unread.split_at((unread.len() - 1) / CHUNK * CHUNK);
        earlier.chunks(CHUNK).try_for_each(|chunk| read(chunk).map(drop))?;
        self.model.logits(read(last)?.slice(s![0, -1])?)
    }

    /// `tokens` as a batch of one.
    pub(super) fn ids(&self, tokens: &[u32]) -> Result<Tensor<B>> {
        let ids = tokens.iter().map(|&token| i64::from(token)).collect();
        Tensor::from_vec(ids, [1, tokens.len()], &self.device)
    }
}
