//! What sentence-transformers does around an encoder, as a checkpoint's files describe it.

use std::collections::BTreeMap;

use sconce::Result;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::batch::Tokenizer;
use crate::ModelFiles;
use crate::text::TokenizerSettings;

/// What is done to texts before the encoder, and to the length of its result.
#[derive(Default)]
pub(crate) struct TextSettings {
    max_length: Option<usize>,
    tokenizer_args: Map<String, Value>,
    lowercase: bool,
    /// Put before each text, or before the query of a pair.
    pub(crate) prompt: String,
    /// How many of an embedding's values are kept.
    pub(crate) truncate_dim: Option<usize>,
}

pub(crate) struct Pipeline {
    pub(crate) text: TextSettings,
    /// The results of several are joined.
    pub(crate) pooling: Vec<Pooling>,
    pub(crate) normalize: bool,
    /// The file that said how to pool.
    pub(crate) pooling_file: Option<String>,
}

/// How a text's tokens become one vector.
#[derive(Clone, Copy)]
pub(crate) enum Pooling {
    First,
    Max,
    Mean,
    SumOverRootOfLength,
}

#[derive(Deserialize)]
struct Module {
    path: String,
    #[serde(rename = "type")]
    class: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct EncoderConfig {
    max_seq_length: Option<usize>,
    do_lower_case: bool,
    #[serde(alias = "processor_kwargs")]
    tokenizer_args: Option<Map<String, Value>>,
    processing_kwargs: Option<Map<String, Value>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ModelConfig {
    truncate_dim: Option<usize>,
    prompts: BTreeMap<String, Option<String>>,
    default_prompt_name: Option<String>,
}

impl TextSettings {
    pub(crate) fn read(files: &ModelFiles) -> Result<Self> {
        let encoder: EncoderConfig =
            files.optional_json("sentence_bert_config.json")?.unwrap_or_default();
        let is_set =
            |value: &Value| !value.is_null() && value.as_object().is_none_or(|it| !it.is_empty());
        if encoder.processing_kwargs.unwrap_or_default().values().any(is_set) {
            return Err(files.unsupported("sets processing_kwargs, which are not supported"));
        }
        let ModelConfig { truncate_dim, mut prompts, default_prompt_name } =
            files.optional_json("config_sentence_transformers.json")?.unwrap_or_default();
        Ok(Self {
            max_length: encoder.max_seq_length,
            tokenizer_args: encoder.tokenizer_args.unwrap_or_default(),
            lowercase: encoder.do_lower_case,
            prompt: default_prompt_name
                .and_then(|name| prompts.remove(&name))
                .flatten()
                .unwrap_or_default(),
            truncate_dim,
        })
    }

    /// The tokenizer for an encoder that takes up to `most` tokens.
    pub(crate) fn tokenizer(&self, files: &ModelFiles, most: usize) -> Result<Tokenizer> {
        let settings = TokenizerSettings::read(files, &self.tokenizer_args)?;
        let max_length =
            self.max_length.filter(|_| !self.tokenizer_args.contains_key("model_max_length"));
        let max_length = max_length.unwrap_or(settings.length_limit());
        Tokenizer::load(files, &settings, max_length.min(most))
    }

    pub(crate) fn prepare(&self, prompt: &str, text: &str) -> String {
        let text = format!("{prompt}{text}");
        if self.lowercase { text.trim().to_lowercase() } else { text.trim().to_owned() }
    }
}

impl Pipeline {
    /// A plain encoder with no `modules.json` gets the mean of its tokens, not normalised.
    pub(crate) fn read(files: &ModelFiles) -> Result<Self> {
        let mut pipeline = Self {
            text: TextSettings::default(),
            pooling: vec![Pooling::Mean],
            normalize: false,
            pooling_file: None,
        };
        for module in files.optional_json::<Vec<Module>>("modules.json")?.unwrap_or_default() {
            match module.class.rsplit('.').next().unwrap_or_default() {
                "Transformer" if module.path.is_empty() => {
                    pipeline.text = TextSettings::read(files)?
                }
                "Pooling" => pipeline.read_pooling(files, &module.path)?,
                "Normalize" => pipeline.normalize = true,
                other => {
                    return Err(files.unsupported(format!(
                        "has a {other} module in {:?}, which is not supported",
                        module.path
                    )));
                }
            }
        }
        Ok(pipeline)
    }

    fn read_pooling(&mut self, files: &ModelFiles, folder: &str) -> Result<()> {
        /// Each mode's flag, in the order that their results are joined, and its newer name.
        const MODES: [(&str, &str); 6] = [
            ("pooling_mode_cls_token", "cls"),
            ("pooling_mode_max_tokens", "max"),
            ("pooling_mode_mean_tokens", "mean"),
            ("pooling_mode_mean_sqrt_len_tokens", "mean_sqrt_len_tokens"),
            ("pooling_mode_weightedmean_tokens", "weightedmean"),
            ("pooling_mode_lasttoken", "lasttoken"),
        ];
        let file = self.pooling_file.insert(format!("{folder}/config.json"));
        let config: Value = files.json(file)?;
        let names: Vec<&str> = match &config["pooling_mode"] {
            Value::String(name) => vec![name],
            Value::Array(names) => names.iter().filter_map(Value::as_str).collect(),
            _ => MODES
                .into_iter()
                .filter(|(flag, _)| config[flag] == true)
                .map(|(_, name)| name)
                .collect(),
        };
        if names.is_empty() {
            return Err(
                files.unsupported(format!("turns on no pooling mode in {folder}/config.json"))
            );
        }
        if config["include_prompt"] == false && !self.text.prompt.is_empty() {
            return Err(
                files.unsupported("leaves its prompt out of pooling, which is not supported")
            );
        }
        let mode = |name| match name {
            "cls" => Ok(Pooling::First),
            "max" => Ok(Pooling::Max),
            "mean" => Ok(Pooling::Mean),
            "mean_sqrt_len_tokens" => Ok(Pooling::SumOverRootOfLength),
            _ => Err(files.unsupported(format!("pools by {name:?}, which is not supported"))),
        };
        self.pooling = names.into_iter().map(mode).collect::<Result<_>>()?;
        Ok(())
    }
}
