//! What sentence-transformers does around an encoder, as a checkpoint's files describe it.

use std::collections::BTreeMap;

use sconce::Result;
use serde::Deserialize;
use serde_json::Value;

use crate::ModelFiles;

pub(crate) struct Pipeline {
    pub(crate) max_length: Option<usize>,
    pub(crate) lowercase: bool,
    /// Put before each text.
    pub(crate) prompt: String,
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
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Prompts {
    prompts: BTreeMap<String, Option<String>>,
    default_prompt_name: Option<String>,
}

impl Pipeline {
    /// A plain encoder with no `modules.json` gets the mean of its tokens, not normalised.
    pub(crate) fn read(files: &ModelFiles) -> Result<Self> {
        let mut pipeline = Self {
            max_length: None,
            lowercase: false,
            prompt: String::new(),
            pooling: vec![Pooling::Mean],
            normalize: false,
            pooling_file: None,
        };
        for module in files.optional_json::<Vec<Module>>("modules.json")?.unwrap_or_default() {
            match module.class.rsplit('.').next().unwrap_or_default() {
                "Transformer" if module.path.is_empty() => pipeline.read_encoder_settings(files)?,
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

    fn read_encoder_settings(&mut self, files: &ModelFiles) -> Result<()> {
        let config: EncoderConfig =
            files.optional_json("sentence_bert_config.json")?.unwrap_or_default();
        (self.max_length, self.lowercase) = (config.max_seq_length, config.do_lower_case);
        let Prompts { mut prompts, default_prompt_name } =
            files.optional_json("config_sentence_transformers.json")?.unwrap_or_default();
        self.prompt = default_prompt_name
            .and_then(|name| prompts.remove(&name))
            .flatten()
            .unwrap_or_default();
        Ok(())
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
        if config["include_prompt"] == false && !self.prompt.is_empty() {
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
