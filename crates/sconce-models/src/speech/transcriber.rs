//! Turning a recording of any length into text.

use std::fmt;
use std::time::Duration;

use sconce::prelude::*;

use super::rules::Rules;
use super::spectrogram::Spectrogram;
use crate::text::{TokenizerSettings, untokenizable};
use crate::{Audio, ModelFiles, Whisper, WhisperState};

/// Turns speech into text with a Whisper checkpoint. It takes the likeliest token at each step.
///
/// ```no_run
/// # use sconce::{Device, NdArray};
/// use sconce_models::{Audio, ModelFiles, Transcriber};
///
/// let files = ModelFiles::open("openai/whisper-tiny")?;
/// let model = Transcriber::load(&files, &Device::<NdArray>::default())?;
/// for segment in model.transcribe(&Audio::open("talk.wav")?, None)? {
///     print!("{}", segment?.text);
/// }
/// # sconce::Result::<()>::Ok(())
/// ```
pub struct Transcriber<B: Backend> {
    model: Whisper<B>,
    spectrogram: Spectrogram<B>,
    rules: Rules,
    tokenizer: tokenizers::Tokenizer,
    device: Device<B>,
}

/// What was said in a stretch of at most 30 s, which starts where the last one ended.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Segment {
    /// The text's tokens, with no marks or timestamps.
    pub tokens: Vec<u32>,
    /// The text. It usually starts with a space.
    pub text: String,
    /// Where in the recording it ends.
    pub end: Duration,
}

impl<B: Backend> fmt::Debug for Transcriber<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transcriber").field("device", &self.device).finish_non_exhaustive()
    }
}

impl<B: Backend> Transcriber<B> {
    /// Loads the model onto `device`.
    pub fn load(files: &ModelFiles, device: &Device<B>) -> Result<Self> {
        files.check_type("whisper")?;
        Ok(Self {
            spectrogram: Spectrogram::load(files, device)?,
            rules: files.json("generation_config.json")?,
            tokenizer: TokenizerSettings::read(files, &Default::default())?
                .tokenizer(files, None)?,
            model: Whisper::load(files, device)?,
            device: device.clone(),
        })
    }

    /// The segments of `audio`, each computed when it is asked for. They stop after an error.
    ///
    /// `language` is a code such as `en`. With none, it is detected from the first 30 s. A longer
    /// recording is cut where the model's timestamps end a phrase, so that no word is split.
    pub fn transcribe<'a>(
        &'a self,
        audio: &'a Audio,
        language: Option<&str>,
    ) -> Result<impl Iterator<Item = Result<Segment>> + use<'a, B>> {
        let mut language = language.map(|code| self.rules.language(code)).transpose()?.flatten();
        let Spectrogram { rate, span, .. } = self.spectrogram;
        let (samples, mut start) = (audio.resampled(rate)?, 0);
        Ok(std::iter::from_fn(move || {
            let rest = samples.get(start..).filter(|rest| !rest.is_empty())?;
            let heard =
                self.hear(&rest[..rest.len().min(span)], &mut language, samples.len() > span);
            start += heard.as_ref().map_or(rest.len(), |heard| heard.1);
            Some(heard.and_then(|(tokens, _)| {
                let text = self.tokenizer.decode(&tokens, true).map_err(untokenizable)?;
                Ok(Segment {
                    tokens,
                    text,
                    end: Duration::from_secs_f64(start as f64 / f64::from(rate)),
                })
            }))
        }))
    }

    /// The text tokens of the start of `samples`, and how many samples they cover.
    fn hear(
        &self,
        samples: &[f32],
        language: &mut Option<u32>,
        is_timed: bool,
    ) -> Result<(Vec<u32>, usize)> {
        let encoded = self.model.encode(self.spectrogram.of(samples)?)?;
        let (rules, mut state) = (&self.rules, self.model.new_state(&encoded)?);
        if language.is_none() && rules.has_languages() {
            *language = rules.likeliest_language(&self.scores(&[rules.start], &mut state.clone())?);
        }
        let (mut unread, mut said) = (rules.prompt(*language, is_timed), Vec::new());
        for _ in unread.len()..self.model.max_length() {
            let token = rules.choose(self.scores(&unread, &mut state)?, &said, is_timed);
            if token == rules.end {
                break;
            }
            said.push(token);
            unread = vec![token];
        }
        let frame = self.spectrogram.span.div_ceil(encoded.shape()[1]);
        let cut = rules.cut_off(&said).map(|(tokens, time)| (tokens, time * frame));
        let (tokens, covered) = cut.unwrap_or((said.len(), samples.len()));
        said.truncate(tokens);
        said.retain(|&token| token < rules.end);
        Ok((said, covered.min(samples.len())))
    }

    fn scores(&self, tokens: &[u32], state: &mut WhisperState<B>) -> Result<Vec<f32>> {
        let ids = tokens.iter().map(|&token| i64::from(token)).collect();
        self.model
            .decode(&Tensor::from_vec(ids, [1, tokens.len()], &self.device)?, state)?
            .into_vec()
    }
}
