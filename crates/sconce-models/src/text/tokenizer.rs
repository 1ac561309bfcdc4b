//! Reading a model's tokenizer, as `transformers` sets it up.

use sconce::{Error, ErrorKind, Result};
use serde::Deserialize;
use serde_json::{Map, Value};
use tokenizers::pre_tokenizers::metaspace::{Metaspace, PrependScheme};
use tokenizers::{NormalizerWrapper, Tokenizer, TruncationDirection, TruncationParams};

use crate::ModelFiles;
use crate::files::damaged;

/// What `tokenizer_config.json` lays over `tokenizer.json`.
#[derive(Deserialize)]
pub(crate) struct TokenizerSettings {
    tokenizer_class: Option<String>,
    /// "No limit" is written as 10³⁰.
    model_max_length: Option<f64>,
    truncation_side: Option<Side>,
    do_lower_case: Option<bool>,
    strip_accents: Option<bool>,
    tokenize_chinese_chars: Option<bool>,
    legacy: Option<bool>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Side {
    Left,
    Right,
}

impl TokenizerSettings {
    /// Reads them, with `arguments` laid over them in turn.
    pub(crate) fn read(files: &ModelFiles, arguments: &Map<String, Value>) -> Result<Self> {
        const HONOURED: [&str; 5] = [
            "model_max_length",
            "truncation_side",
            "do_lower_case",
            "strip_accents",
            "tokenize_chinese_chars",
        ];
        const HARMLESS: [&str; 3] =
            ["use_fast", "trust_remote_code", "clean_up_tokenization_spaces"];
        let mut config: Map<_, _> =
            files.optional_json("tokenizer_config.json")?.unwrap_or_default();
        for (name, value) in arguments {
            if HONOURED.contains(&&**name) {
                config.insert(name.clone(), value.clone());
            } else if !HARMLESS.contains(&&**name) && (name != "padding_side" || value != "right") {
                return Err(files.unsupported(format!(
                    "sets {name:?} in its tokenizer_args, which is not supported"
                )));
            }
        }
        serde_json::from_value(config.into())
            .map_err(|cause| damaged("tokenizer_config.json".as_ref(), cause))
    }

    /// The most tokens that the tokenizer is meant to give.
    pub(crate) fn length_limit(&self) -> usize {
        self.model_max_length.map_or(usize::MAX, |length| length as usize)
    }

    /// Reads `tokenizer.json`, whose own padding and length are those of whichever run saved it.
    pub(crate) fn tokenizer(
        &self,
        files: &ModelFiles,
        max_length: Option<usize>,
    ) -> Result<Tokenizer> {
        let (path, text) =
            files.text("tokenizer.json")?.ok_or_else(|| files.lacks("tokenizer.json"))?;
        let read = Tokenizer::from_bytes(text).and_then(|it| self.apply(it, max_length));
        read.map_err(|cause| files.recover(damaged(&path, cause)))
    }

    fn apply(
        &self,
        mut tokenizer: Tokenizer,
        max_length: Option<usize>,
    ) -> tokenizers::Result<Tokenizer> {
        // A class of no particular model takes `tokenizer.json` as it is.
        let is_generic = matches!(
            self.tokenizer_class.as_deref(),
            Some("PreTrainedTokenizerFast" | "TokenizersBackend")
        );
        let prepends = |step: &NormalizerWrapper| matches!(step, NormalizerWrapper::Prepend(_));
        match tokenizer.get_normalizer().filter(|_| !is_generic).cloned() {
            Some(NormalizerWrapper::BertNormalizer(mut bert)) => {
                bert.lowercase = self.do_lower_case.unwrap_or(bert.lowercase);
                bert.strip_accents = self.strip_accents.or(bert.strip_accents);
                bert.handle_chinese_chars =
                    self.tokenize_chinese_chars.unwrap_or(bert.handle_chinese_chars);
                tokenizer.with_normalizer(Some(bert))?;
            }
            // The older way puts a space after each special token too.
            Some(NormalizerWrapper::Sequence(steps))
                if self.legacy == Some(false) && steps.as_ref().iter().any(prepends) =>
            {
                tokenizer.with_pre_tokenizer(Some(Metaspace::new(
                    '▁',
                    PrependScheme::First,
                    false,
                )));
                tokenizer.with_normalizer(None::<NormalizerWrapper>)?;
            }
            _ => {}
        }
        let direction = match self.truncation_side {
            Some(Side::Left) => TruncationDirection::Left,
            Some(Side::Right) => TruncationDirection::Right,
            None => tokenizer.get_truncation().map(|it| it.direction).unwrap_or_default(),
        };
        let truncation = max_length.map(|max_length| TruncationParams {
            max_length,
            direction,
            ..Default::default()
        });
        tokenizer.with_padding(None).with_truncation(truncation)?;
        Ok(tokenizer)
    }
}

pub(crate) fn untokenizable(cause: tokenizers::Error) -> Error {
    Error::new(ErrorKind::InvalidArgument, format!("cannot tokenize a text: {cause}"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn tokens(tokenizer: &Value, settings: Value, text: &str) -> Vec<String> {
        let settings: TokenizerSettings = serde_json::from_value(settings).unwrap();
        let tokenizer = settings.apply(tokenizer.to_string().parse().unwrap(), None).unwrap();
        tokenizer.encode(text, false).unwrap().get_tokens().to_vec()
    }

    #[test]
    fn do_lower_case_overrides_a_bert_normalizer() {
        let bert = json!({
            "normalizer": {"type": "BertNormalizer", "clean_text": true, "handle_chinese_chars": true, "lowercase": true},
            "model": {"type": "WordLevel", "vocab": {"a": 0, "A": 1}, "unk_token": "a"},
        });
        assert_eq!(tokens(&bert, json!({}), "A"), ["a"]);
        assert_eq!(tokens(&bert, json!({"do_lower_case": false}), "A"), ["A"]);
    }

    #[test]
    fn without_legacy_no_space_follows_a_special_token() {
        let llama = json!({
            "added_tokens": [{"id": 2, "content": "<s>", "special": true, "normalized": false, "single_word": false, "lstrip": false, "rstrip": false}],
            "normalizer": {"type": "Sequence", "normalizers": [{"type": "Prepend", "prepend": "▁"}]},
            "model": {"type": "BPE", "vocab": {"▁": 0, "a": 1, "<s>": 2}, "merges": []},
        });
        assert_eq!(tokens(&llama, json!({}), "a<s>a"), ["▁", "a", "<s>", "▁", "a"]);
        assert_eq!(tokens(&llama, json!({"legacy": false}), "a<s>a"), ["▁", "a", "<s>", "a"]);
    }
}
