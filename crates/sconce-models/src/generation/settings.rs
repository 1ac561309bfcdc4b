//! What a checkpoint says about generating with it.

use std::collections::BTreeSet;

use sconce::prelude::*;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::ModelFiles;

/// Settings that would change even the likeliest token, and the number at which each does nothing.
const UNSUPPORTED: [(&str, f64); 11] = [
    ("bad_words_ids", f64::NAN),
    ("begin_suppress_tokens", f64::NAN),
    ("encoder_repetition_penalty", 1.0),
    ("exponential_decay_length_penalty", f64::NAN),
    ("forced_bos_token_id", f64::NAN),
    ("min_length", 0.0),
    ("min_new_tokens", 0.0),
    ("no_repeat_ngram_size", 0.0),
    ("num_beams", 1.0),
    ("sequence_bias", f64::NAN),
    ("suppress_tokens", f64::NAN),
];

pub(crate) struct Settings {
    /// What an empty prompt is.
    pub(crate) start: Option<u32>,
    /// The tokens that end a text.
    pub(crate) ends: Vec<u32>,
    repetition_penalty: f64,
}

#[derive(Deserialize)]
struct Config {
    bos_token_id: Option<u32>,
    eos_token_id: Option<OneOrMany>,
    repetition_penalty: Option<f64>,
    #[serde(flatten)]
    others: Map<String, Value>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum OneOrMany {
    One(u32),
    Many(Vec<u32>),
}

impl Settings {
    pub(crate) fn read(files: &ModelFiles) -> Result<Self> {
        let general: Config = files.json("config.json")?;
        let special = files.optional_json::<Config>("generation_config.json")?;
        let config = special.as_ref().unwrap_or(&general);
        for (name, neutral) in UNSUPPORTED {
            let value = config.others.get(name).unwrap_or(&Value::Null);
            if !(value.is_null()
                || value.as_array().is_some_and(Vec::is_empty)
                || *value == neutral)
            {
                return Err(files.unsupported(format!("sets {name}, which is not supported")));
            }
        }
        let repetition_penalty = config.repetition_penalty.unwrap_or(1.0);
        if repetition_penalty <= 0.0 {
            return Err(files.unsupported("has a repetition_penalty that is not above 0"));
        }
        let ends = match config.eos_token_id.as_ref().or(general.eos_token_id.as_ref()) {
            Some(OneOrMany::One(end)) => vec![*end],
            Some(OneOrMany::Many(ends)) => ends.clone(),
            None => Vec::new(),
        };
        Ok(Self { start: config.bos_token_id.or(general.bos_token_id), ends, repetition_penalty })
    }

    /// Makes the tokens that were `seen` less likely, by the repetition penalty.
    pub(super) fn penalize<B: Backend>(
        &self,
        logits: Tensor<B>,
        seen: &BTreeSet<u32>,
    ) -> Result<Tensor<B>> {
        let penalty = self.repetition_penalty;
        if penalty == 1.0 {
            return Ok(logits);
        }
        let mut flags = vec![false; logits.numel()];
        seen.iter().for_each(|&token| flags[token as usize] = true);
        let is_seen = Tensor::from_vec(flags, logits.shape(), &logits.device())?;
        let lowered = logits.clone().lt(0)?.where_cond(&logits * penalty, &logits / penalty)?;
        is_seen.where_cond(lowered, logits)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_penalty_lowers_the_scores_of_seen_tokens_whatever_their_sign() -> Result<()> {
        let settings = Settings { start: None, ends: Vec::new(), repetition_penalty: 2.0 };
        let logits =
            Tensor::<sconce::NdArray>::from_array([4.0f32, -4.0, 4.0], &Device::default())?;
        assert_eq!(settings.penalize(logits, &[0, 1].into())?.to_vec::<f32>()?, [2.0, -8.0, 4.0]);
        Ok(())
    }
}
