//! A checkpoint's `tokenizer.json` as the keys of a GGUF file.

use std::collections::HashMap;

use sconce::Result;
use sconce::io::GgufValue;
use serde::Deserialize;
use serde_json::Value;

use super::splitting::{DIGIT, GPT2, SCHEMES, Scheme};
use super::vocabulary::Kind;
use crate::ModelFiles;
use crate::chat::TemplateParts;
use crate::generation::Settings;
use crate::text::Codec;

#[derive(Deserialize)]
struct File {
    #[serde(default)]
    added_tokens: Vec<Added>,
    #[serde(default)]
    normalizer: Value,
    #[serde(default)]
    pre_tokenizer: Value,
    model: Model,
}

#[derive(Deserialize)]
struct Added {
    id: usize,
    content: String,
    special: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Model {
    vocab: HashMap<String, usize>,
    merges: Option<Vec<Merge>>,
    unk_token: Option<String>,
    byte_fallback: bool,
    ignore_merges: bool,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Merge {
    Pair([String; 2]),
    Line(String),
}

/// The tokenizer's keys, for a model with `len` rows of embeddings.
pub(super) fn keys(files: &ModelFiles, len: usize) -> Result<Vec<(String, GgufValue)>> {
    let File { added_tokens, normalizer, pre_tokenizer, model } = files.json("tokenizer.json")?;
    let merges =
        model.merges.ok_or_else(|| files.unsupported("has a tokenizer that is not BPE"))?;
    let merges = Vec::from_iter(merges.into_iter().map(|merge| match merge {
        Merge::Pair(pair) => pair.join(" "),
        Merge::Line(line) => line,
    }));
    let is_byte = |text: &str| model.byte_fallback && text.len() == 6 && text.starts_with("<0x");
    let listed = model
        .vocab
        .into_iter()
        .map(|(text, id)| (id, if is_byte(&text) { Kind::Byte } else { Kind::Normal }, text));
    let added = added_tokens
        .into_iter()
        .map(|it| (it.id, if it.special { Kind::Control } else { Kind::Added }, it.content));
    let mut tokens = Vec::from_iter((0..len).map(|id| (format!("[PAD{id}]"), Kind::Unused)));
    for (id, kind, text) in listed.chain(added) {
        let place = tokens.get_mut(id).ok_or_else(|| {
            files.unsupported(format!("has the token {id}, and only {len} embeddings"))
        })?;
        let is_unknown = model.byte_fallback && Some(&text) == model.unk_token.as_ref();
        *place = (text, if is_unknown { Kind::Unknown } else { kind });
    }

    let mut keys: Vec<(&str, GgufValue)> = if model.byte_fallback {
        // The earlier the first merge that makes a token, the higher its score.
        let ranks: HashMap<_, _> = merges
            .iter()
            .enumerate()
            .rev()
            .map(|(rank, it)| (it.replacen(' ', "", 1), rank))
            .collect();
        let scores = tokens
            .iter()
            .map(|(text, _)| -(ranks.get(text).copied().unwrap_or(merges.len()) as f32));
        let adds_space = steps(&normalizer).iter().any(|step| step["type"] == "Prepend")
            || steps(&pre_tokenizer)
                .iter()
                .any(|step| step["type"] == "Metaspace" && step["prepend_scheme"] != "never");
        vec![
            ("model", "llama".into()),
            ("scores", scores.collect()),
            ("add_space_prefix", adds_space.into()),
        ]
    } else {
        let name = scheme(&pre_tokenizer, model.ignore_merges);
        let name = name.ok_or_else(|| {
            files.unsupported("has a pre-tokenizer that Sconce knows no GGUF name for")
        })?;
        vec![
            ("model", "gpt2".into()),
            ("pre", name.into()),
            ("merges", merges.into_iter().collect()),
        ]
    };

    let (settings, parts) = (Settings::read(files)?, TemplateParts::read(files)?);
    let id_of = |text: &Option<String>| {
        tokens.iter().position(|it| Some(&it.0) == text.as_ref()).map(|id| id as u32)
    };
    let (start, end) = (
        id_of(&parts.start).or(settings.start),
        id_of(&parts.end).or(settings.ends.first().copied()),
    );
    let other_end = settings.ends.iter().copied().find(|&it| Some(it) != end);
    let ids = [("bos_token_id", start), ("eos_token_id", end), ("eot_token_id", other_end)];
    keys.extend(ids.into_iter().filter_map(|(name, id)| Some((name, id?.into()))));
    let marks = Codec::read(files)?.encode("", true)?;
    keys.push(("add_bos_token", start.is_some_and(|start| marks.first() == Some(&start)).into()));
    keys.push(("token_type", tokens.iter().map(|it| it.1 as i32).collect()));
    keys.push(("tokens", tokens.into_iter().map(|it| it.0).collect()));
    let keys = keys.into_iter().map(|(name, value)| (format!("tokenizer.ggml.{name}"), value));
    Ok(keys
        .chain(parts.source.map(|it| ("tokenizer.chat_template".to_owned(), it.into())))
        .collect())
}

/// The steps of a normalizer or a pre-tokenizer, which may be one alone.
fn steps(stage: &Value) -> &[Value] {
    let sequence = stage["normalizers"].as_array().or(stage["pretokenizers"].as_array());
    sequence.map_or(std::slice::from_ref(stage), Vec::as_slice)
}

/// The name of the scheme that cuts words as `pre_tokenizer` does.
fn scheme(pre_tokenizer: &Value, takes_whole_words: bool) -> Option<&'static str> {
    let mut patterns = Vec::new();
    for step in steps(pre_tokenizer) {
        match step["type"].as_str()? {
            "Digits" if step["individual_digits"] == true => patterns.push(DIGIT),
            "Split" if step["behavior"] == "Isolated" => {
                patterns.push(step["pattern"]["Regex"].as_str()?)
            }
            "ByteLevel" if step["add_prefix_space"] != true => {
                patterns.extend((step["use_regex"] != false).then_some(GPT2))
            }
            _ => return None,
        }
    }
    let fits = |it: &&Scheme| it.patterns == patterns && it.is_like_llama3 == takes_whole_words;
    SCHEMES.iter().find(fits).map(|scheme| scheme.names[0])
}
