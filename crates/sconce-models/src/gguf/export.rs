//! Writing a decoder as a quantised GGUF file.

use std::path::Path;

use sconce::io::{GgufValue, save_gguf};
use sconce::nn::Module;
use sconce::prelude::*;
use sconce::{BlockFormat, Error, ErrorKind, NdArray};

use super::names::{self, HEAD, ROPE_DIVISORS, TOKENS};
use super::{config, export_vocabulary};
use crate::config::Activation;
use crate::llama::{Config, Family};
use crate::{Llama, ModelFiles};

/// The keys of a GGUF source that describe its file, and not its model.
const OF_THE_FILE: [&str; 5] = [
    "general.alignment",
    "general.file_type",
    "general.quantization_version",
    "split.",
    "quantize.",
];

/// Writes a Llama, Qwen2 or Qwen3 model, with its tokenizer and chat template, as a GGUF file that
/// llama.cpp runs too. `format` is `Q8_0` or `Q4_0`.
///
/// The matrix that scores the tokens is always `Q8_0`, one whose rows are no multiple of 32 is `F16`, and
/// vectors are `F32`. `progress` is told how many tensors are done, and of how many. If this fails or is
/// killed, an earlier file is left whole.
pub fn quantize(
    files: &ModelFiles,
    format: BlockFormat,
    path: impl AsRef<Path>,
    mut progress: impl FnMut(usize, usize),
) -> Result<()> {
    let file_type: u32 = match format {
        BlockFormat::Q4_0 => 2,
        BlockFormat::Q8_0 => 7,
        _ => {
            return Err(Error::new(
                ErrorKind::Unsupported,
                format!("only Q8_0 and Q4_0 can be written, not {format}"),
            ));
        }
    };
    let (config, device) = (Config::read(files)?, Device::<NdArray>::default());
    let mut keys = model_keys(files, &config)?;
    keys.push(("general.file_type".to_owned(), file_type.into()));
    keys.push(("general.quantization_version".to_owned(), 2u32.into()));
    let (mut plain, mut quantized) = (Vec::new(), Vec::new());
    if let Some(divisors) = config.rope_divisors().map_err(|why| files.unsupported(why))? {
        plain.push((
            ROPE_DIVISORS.to_owned(),
            Tensor::from_slice(&divisors, divisors.len(), &device)?,
        ));
    }

    let parameters = Llama::load(files, None, &device)?.parameters();
    let total = parameters.len();
    let head =
        if parameters.iter().any(|it| names::in_file(&it.0) == HEAD) { HEAD } else { TOKENS };
    for (done, (name, param)) in parameters.into_iter().enumerate() {
        progress(done, total);
        if config.family == Family::Llama && names::is_rotated(&name) {
            names::reorder_heads(&param, [2, config.head_width() / 2])?;
        }
        let (name, values) = (names::in_file(&name), param.get()?);
        match *values.shape() {
            [_, width] if width.is_multiple_of(format.block_len()) => {
                let blocks = values.quantize(if name == head { BlockFormat::Q8_0 } else { format });
                let named = |error: Error| Error::new(error.kind(), format!("in {name}, {error}"));
                quantized.push((name.clone(), blocks.map_err(named)?));
            }
            [_, _] => plain.push((name, values.cast(DType::F16)?)),
            _ => plain.push((name, values)),
        }
    }
    save_gguf(path, &keys, &plain, &quantized).inspect(|()| progress(total, total))
}

fn model_keys(files: &ModelFiles, config: &Config) -> Result<Vec<(String, GgufValue)>> {
    if let Some(file) = files.gguf()? {
        let kept =
            file.0.gguf_keys().filter(|key| !OF_THE_FILE.iter().any(|it| key.starts_with(it)));
        return kept
            .map(|key| Ok((key.to_owned(), file.need(key, |it| Some(it.clone()))?)))
            .collect();
    }
    let slides = |layer| config.window(layer).is_some_and(|it| it < config.max_position_embeddings);
    let lacking = match () {
        () if !matches!(config.hidden_act, Activation::Silu) => "an activation other than SiLU",
        () if (0..config.num_hidden_layers).any(slides) => "a sliding window",
        () if config.family != Family::Llama
            && (config.mlp_bias || config.family == Family::Qwen3 && config.attention_bias) =>
        {
            "extra biases"
        }
        () if config.family != Family::Llama
            && config.rope_divisors().is_ok_and(|it| it.is_some()) =>
        {
            "llama3's rotary scaling"
        }
        () => {
            return Ok([
                config::as_keys(files, config)?,
                export_vocabulary::keys(files, config.vocab_size)?,
            ]
            .concat());
        }
    };
    Err(files.unsupported(format!("has {lacking}, which llama.cpp would not honour")))
}
