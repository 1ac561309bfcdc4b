//! Reading a model's tokenizer.

use sconce::{Error, ErrorKind, Result};
use serde::Deserialize;
use tokenizers::TruncationParams;

use crate::ModelFiles;
use crate::files::{damaged, read_json};

/// The most tokens that the model's tokenizer is meant to give.
pub(crate) fn length_limit(files: &ModelFiles) -> Result<usize> {
    #[derive(Deserialize)]
    struct Config {
        /// "No limit" is written as 10³⁰.
        model_max_length: Option<f64>,
    }
    let config = files.optional_json::<Config>("tokenizer_config.json")?;
    Ok(config
        .and_then(|config| config.model_max_length)
        .map_or(usize::MAX, |length| length as usize))
}

/// Reads `tokenizer.json`, whose own padding and length are those of whichever run saved it.
pub(crate) fn read_tokenizer(
    files: &ModelFiles,
    max_length: Option<usize>,
) -> Result<tokenizers::Tokenizer> {
    let path = files.path("tokenizer.json")?;
    let mut tokenizer = tokenizers::Tokenizer::from_bytes(read_json(&path)?)
        .map_err(|cause| damaged(&path, cause))?;
    let truncation =
        max_length.map(|max_length| TruncationParams { max_length, ..Default::default() });
    tokenizer
        .with_padding(None)
        .with_truncation(truncation)
        .map_err(|cause| damaged(&path, cause))?;
    Ok(tokenizer)
}

pub(crate) fn untokenizable(cause: tokenizers::Error) -> Error {
    Error::new(ErrorKind::InvalidArgument, format!("cannot tokenize a text: {cause}"))
}
