//! Which token Whisper may say next, from its `generation_config.json`.
//!
//! Its vocabulary is the text tokens, then the end of the text and the other marks, then the timestamps.

use std::collections::BTreeMap;
use std::ops::Range;

use sconce::{Error, ErrorKind, Result};
use serde::Deserialize;

#[derive(Deserialize)]
pub(super) struct Rules {
    #[serde(rename = "decoder_start_token_id")]
    pub(super) start: u32,
    #[serde(rename = "eos_token_id")]
    pub(super) end: u32,
    #[serde(rename = "no_timestamps_token_id")]
    no_timestamps: u32,
    /// By marks such as `<|en|>`. A model of English alone has none.
    #[serde(default)]
    lang_to_id: BTreeMap<String, u32>,
    #[serde(default)]
    task_to_id: BTreeMap<String, u32>,
    suppress_tokens: Option<Vec<u32>>,
    begin_suppress_tokens: Option<Vec<u32>>,
    max_initial_timestamp_index: Option<u32>,
}

impl Rules {
    pub(super) fn has_languages(&self) -> bool {
        !self.lang_to_id.is_empty()
    }

    /// The mark for a code such as `en`, `FR` or `pt-BR`, if the model has marks.
    pub(super) fn language(&self, code: &str) -> Result<Option<u32>> {
        let plain = code.trim().split(['-', '_']).next().unwrap_or_default().to_lowercase();
        let mark = self.lang_to_id.get(&format!("<|{plain}|>")).copied();
        if mark.is_some() || (plain == "en" && !self.has_languages()) {
            return Ok(mark);
        }
        let known =
            Vec::from_iter(self.lang_to_id.keys().map(|it| it.trim_matches(['<', '|', '>'])));
        let known = if known.is_empty() { "en".to_owned() } else { known.join(", ") };
        let message = format!("the model has no language {code:?}: its codes are {known}");
        Err(Error::new(ErrorKind::InvalidArgument, message))
    }

    /// The language with the best of the `scores` after the start.
    pub(super) fn likeliest_language(&self, scores: &[f32]) -> Option<u32> {
        let score = |&token: &u32| scores.get(token as usize).copied().unwrap_or(f32::MIN);
        self.lang_to_id.values().copied().max_by(|a, b| score(a).total_cmp(&score(b)))
    }

    pub(super) fn prompt(&self, language: Option<u32>, is_timed: bool) -> Vec<u32> {
        let task = language.and(self.task_to_id.get("transcribe").copied());
        let marks = [Some(self.start), language, task, (!is_timed).then_some(self.no_timestamps)];
        marks.into_iter().flatten().collect()
    }

    /// How many of the encoder's frames a timestamp stands for.
    pub(super) fn time(&self, token: u32) -> Option<usize> {
        (token as usize).checked_sub(self.first_time())
    }

    /// The likeliest token that may follow `said`.
    pub(super) fn choose(&self, mut scores: Vec<f32>, said: &[u32], is_timed: bool) -> u32 {
        let first = self.begin_suppress_tokens.iter().filter(|_| said.is_empty());
        for &token in self.suppress_tokens.iter().chain(first).flatten() {
            forbid(&mut scores, token as usize..token as usize + 1);
        }
        if is_timed {
            self.keep_time(&mut scores, said);
        }
        let best = scores.iter().enumerate().rev().max_by(|a, b| a.1.total_cmp(b.1));
        best.map_or(self.end, |(token, _)| token as u32)
    }

    /// Each phrase stands between two timestamps, and time does not go back.
    fn keep_time(&self, scores: &mut [f32], said: &[u32]) {
        let (first, all) = (self.first_time().min(scores.len()), scores.len());
        forbid(scores, self.no_timestamps as usize..first);
        let is_time = |back: usize| said.iter().rev().nth(back).map(|&it| self.time(it).is_some());
        let has_closed = is_time(0) == Some(true) && is_time(1) == Some(false);
        match is_time(0) {
            None => {
                let latest = self.max_initial_timestamp_index.map_or(all, |it| first + it as usize);
                forbid(scores, 0..first);
                forbid(scores, latest + 1..all);
            }
            Some(true) => {
                forbid(scores, if has_closed { 0..self.end as usize } else { first..all })
            }
            Some(false) => {}
        }
        if let Some(last) = said.iter().rev().find_map(|&token| self.time(token)) {
            forbid(scores, first..first + last + usize::from(!has_closed));
        }
        // The timestamps share out their chance, so they compete as one.
        let best = scores[..first].iter().copied().fold(f32::MIN, f32::max);
        if scores[first..].iter().map(|score| (score - best).exp()).sum::<f32>() > 1.0 {
            forbid(scores, 0..first);
        }
    }

    /// If the last phrase was cut off: how many of the tokens come before it, and when those end.
    pub(super) fn cut_off(&self, said: &[u32]) -> Option<(usize, usize)> {
        let times: Vec<_> = said.iter().map(|&token| self.time(token)).collect();
        if let [.., None, Some(_)] = times[..] {
            return None;
        }
        let closing = times.windows(2).rposition(|pair| pair.iter().all(Option::is_some))?;
        Some((closing, times[closing].filter(|&time| time > 0)?))
    }

    fn first_time(&self) -> usize {
        self.no_timestamps as usize + 1
    }
}

fn forbid(scores: &mut [f32], tokens: Range<usize>) {
    scores.iter_mut().take(tokens.end).skip(tokens.start).for_each(|it| *it = f32::NEG_INFINITY);
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::Rules;

    /// The tokens 0 and 1 are text, and 5 to 8 are timestamps.
    fn rules() -> Rules {
        let config = json!({"eos_token_id": 2, "decoder_start_token_id": 3, "no_timestamps_token_id": 4, "max_initial_timestamp_index": 1});
        serde_json::from_value(config).unwrap()
    }

    #[test]
    fn timestamps_come_first_in_pairs_and_in_order() {
        let scores = [9.0, 0.0, 1.0, 0.0, 10.0, 5.0, 4.0, 3.0, 6.0];
        let next = |said: &[u32]| rules().choose(scores.to_vec(), said, true);
        assert_eq!([&[][..], &[5], &[5, 0], &[5, 0, 7], &[5, 0, 7, 7]].map(next), [5, 0, 0, 8, 0]);
    }

    #[test]
    fn only_an_open_phrase_after_a_closed_one_is_heard_again() {
        let said = [&[5, 0, 7, 7, 1][..], &[5, 0, 7, 7, 1, 8], &[5, 0]];
        assert_eq!(said.map(|said| rules().cut_off(said)), [Some((2, 2)), None, None]);
    }
}
