//! How well a model predicts a text.

use sconce::prelude::*;
use sconce::{Error, ErrorKind};

use super::generator::{CHUNK, TextGenerator};

/// How many tokens' scores are held at once.
const SCORED: usize = 128;

/// What [`TextGenerator::perplexity`] found.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Perplexity {
    /// `exp` of the mean negative log-likelihood of a token.
    pub perplexity: f64,
    /// How many tokens were scored.
    pub tokens: usize,
}

impl<B: Backend> TextGenerator<B> {
    /// Cuts the tokens of `text` into consecutive windows of `context`, and scores each but the first of a
    /// window. A last short window is dropped.
    pub fn perplexity(&self, text: &str, context: usize) -> Result<Perplexity> {
        let (tokens, most) = (self.tokenize(text)?, self.model.max_length());
        let refused = |why: String| Err(Error::new(ErrorKind::InvalidArgument, why));
        if !(2..=most).contains(&context) {
            return refused(format!(
                "the context must be from 2 to the model's {most}, got {context}"
            ));
        }
        if tokens.len() < context {
            return refused(format!(
                "the text has {} tokens, which is less than one window of {context}",
                tokens.len()
            ));
        }
        let (total, mut done, mut loss) = (tokens.len() / context * (context - 1), 0, 0.0);
        (self.progress)(0, total);
        for window in tokens.chunks_exact(context) {
            let mut caches = self.new_context().caches;
            for (read, next) in window[..context - 1].chunks(CHUNK).zip(window[1..].chunks(CHUNK)) {
                let features = self.model.forward(&self.ids(read)?, &mut caches)?;
                for (first, next) in (0..).step_by(SCORED).zip(next.chunks(SCORED)) {
                    let scores =
                        self.model.logits(features.clone().narrow(1, first, next.len())?)?;
                    let chances =
                        scores.log_softmax(-1)?.gather(2, self.ids(next)?.unsqueeze(2))?;
                    loss -= chances.into_vec::<f32>()?.into_iter().map(f64::from).sum::<f64>();
                }
                done += read.len();
                (self.progress)(done, total);
            }
        }
        Ok(Perplexity { perplexity: (loss / total as f64).exp(), tokens: total })
    }
}
