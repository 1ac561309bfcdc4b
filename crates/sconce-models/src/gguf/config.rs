//! A GGUF file's settings as the fields of a `config.json`, and back.

use sconce::io::GgufValue;
use sconce::{Device, NdArray, Result};
use serde_json::{Value, json};

use super::metadata::{Metadata, count, text};
use super::names::{HEAD, ROPE_DIVISORS, TOKENS};
use crate::ModelFiles;
use crate::llama::{Config, FAMILIES};

const ARCHITECTURE: &str = "general.architecture";

/// The `config.json` that the model in `file` would have.
pub(crate) fn as_json(files: &ModelFiles, file: Metadata<'_>) -> Result<Value> {
    let (architecture, weights) = (file.need(ARCHITECTURE, text)?, file.0);
    if !FAMILIES.iter().any(|family| family.0 == architecture) {
        let known = FAMILIES.map(|family| family.0);
        return Err(files.unsupported(format!(
            "has the architecture {architecture:?}, and only {known:?} are supported"
        )));
    }
    let key = |name: &str| format!("{architecture}.{name}");
    let (size, real) =
        (|name| file.get(&key(name), count), |name| file.get(&key(name), GgufValue::as_f64));
    let needed = |name| file.need(&key(name), count);
    let (width, heads) = (needed("embedding_length")?, needed("attention.head_count")?);
    let head_width = size("attention.key_length")?.unwrap_or(width / heads.max(1));
    for name in ["attention.value_length", "rope.dimension_count"] {
        if let Some(other) = size(name)?.filter(|&other| other != head_width) {
            return Err(
                files.unsupported(format!("has a {name} of {other}, and heads of {head_width}"))
            );
        }
    }
    if size("expert_count")?.is_some_and(|experts| experts > 0) {
        return Err(files.unsupported("is a mixture of experts, which is not supported"));
    }
    let factor = real("rope.scaling.factor")?
        .or(real("rope.scale_linear")?)
        .filter(|&it| it != 0.0 && it != 1.0);
    let scaling = file.get(&key("rope.scaling.type"), text)?.unwrap_or("linear".to_owned());
    let scaling = factor
        .filter(|_| scaling != "none")
        .map(|factor| json!({"type": scaling, "factor": factor}));
    let divisors = weights
        .contains(ROPE_DIVISORS)
        .then(|| weights.get(ROPE_DIVISORS, &Device::<NdArray>::default())?.to_vec::<f32>());
    let tokens = weights.shape(TOKENS).ok().and_then(<[_]>::first);
    Ok(json!({
        "model_type": architecture,
        "vocab_size": tokens.ok_or_else(|| file.damaged(format!("it lacks {TOKENS}")))?,
        "max_position_embeddings": needed("context_length")?,
        "hidden_size": width,
        "intermediate_size": needed("feed_forward_length")?,
        "num_hidden_layers": needed("block_count")?,
        "num_attention_heads": heads,
        "num_key_value_heads": size("attention.head_count_kv")?.unwrap_or(heads),
        "head_dim": head_width,
        "rms_norm_eps": file.need(&key("attention.layer_norm_rms_epsilon"), GgufValue::as_f64)?,
        "attention_bias": weights.contains("blk.0.attn_output.bias"),
        "mlp_bias": weights.contains("blk.0.ffn_up.bias"),
        "tie_word_embeddings": !weights.contains(HEAD),
        "rope_theta": real("rope.freq_base")?.unwrap_or(10_000.0),
        "rope_scaling": scaling,
        "gguf_rope_divisors": divisors.transpose()?,
        "bos_token_id": file.get("tokenizer.ggml.bos_token_id", count)?,
    }))
}

/// The keys that describe the model.
pub(super) fn as_keys(files: &ModelFiles, config: &Config) -> Result<Vec<(String, GgufValue)>> {
    let architecture = FAMILIES.iter().find(|it| it.1 == config.family).unwrap_or(&FAMILIES[0]).0;
    let sizes = [
        ("vocab_size", config.vocab_size),
        ("context_length", config.max_position_embeddings.min(config.fixed_window())),
        ("embedding_length", config.hidden_size),
        ("feed_forward_length", config.intermediate_size),
        ("block_count", config.num_hidden_layers),
        ("attention.head_count", config.num_attention_heads),
        ("attention.head_count_kv", config.key_heads()),
        ("attention.key_length", config.head_width()),
        ("attention.value_length", config.head_width()),
        ("rope.dimension_count", config.head_width()),
    ];
    let mut keys = vec![
        ("attention.layer_norm_rms_epsilon", GgufValue::F32(config.rms_norm_eps as f32)),
        ("rope.freq_base", GgufValue::F32(config.rope_theta() as f32)),
    ];
    for (name, size) in sizes {
        let size = u32::try_from(size)
            .map_err(|_| files.unsupported(format!("has a {name} of {size}")))?;
        keys.push((name, size.into()));
    }
    if let Some(factor) = config.linear_factor() {
        keys.extend([
            ("rope.scaling.type", "linear".into()),
            ("rope.scaling.factor", GgufValue::F32(factor as f32)),
        ]);
    }
    let keys = keys.into_iter().map(|(name, value)| (format!("{architecture}.{name}"), value));
    Ok([(ARCHITECTURE.to_owned(), architecture.into())].into_iter().chain(keys).collect())
}
