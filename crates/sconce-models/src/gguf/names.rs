//! What GGUF calls a decoder's tensors, and how it orders their rows.

use sconce::QuantizedTensor;
use sconce::nn::{LoadOptions, Param};
use sconce::prelude::*;

pub(super) const TOKENS: &str = "token_embd.weight";
pub(super) const HEAD: &str = "output.weight";
/// What each rotary frequency is divided by.
pub(super) const ROPE_DIVISORS: &str = "rope_freqs.weight";

/// Parts of GGUF's names, and of transformers'.
const PARTS: [(&str, &str); 15] = [
    ("token_embd", "model.embed_tokens"),
    ("output_norm", "model.norm"),
    ("output", "lm_head"),
    ("blk", "model.layers"),
    ("attn_norm", "input_layernorm"),
    ("attn_q", "self_attn.q_proj"),
    ("attn_k", "self_attn.k_proj"),
    ("attn_v", "self_attn.v_proj"),
    ("attn_output", "self_attn.o_proj"),
    ("attn_q_norm", "self_attn.q_norm"),
    ("attn_k_norm", "self_attn.k_norm"),
    ("ffn_norm", "post_attention_layernorm"),
    ("ffn_gate", "mlp.gate_proj"),
    ("ffn_up", "mlp.up_proj"),
    ("ffn_down", "mlp.down_proj"),
];

pub(crate) fn load_options() -> LoadOptions {
    let options = LoadOptions::default().ignore(ROPE_DIVISORS);
    PARTS.iter().fold(options, |options, (theirs, ours)| options.rename(theirs, ours))
}

pub(super) fn in_file(name: &str) -> String {
    PARTS.iter().fold(name.to_owned(), |name, (theirs, ours)| name.replace(ours, theirs))
}

/// Whether the `llama` architecture reorders the rows of the parameter `name`.
pub(crate) fn is_rotated(name: &str) -> bool {
    name.contains(".q_proj.") || name.contains(".k_proj.")
}

/// Reorders each head's rows from `[outer, inner]` to `[inner, outer]`.
///
/// transformers turns a head's two halves together, and llama.cpp its neighbouring pairs.
pub(crate) fn reorder_heads<B: Backend>(
    param: &Param<B>,
    [outer, inner]: [usize; 2],
) -> Result<()> {
    let reordered =
        |rows: Tensor<B>| rows.unflatten(0, (-1, outer, inner))?.transpose(1, 2)?.flatten(0, 2);
    match param.quantized() {
        Some(weight) => param.set_quantized(QuantizedTensor::from_blocks(
            reordered(weight.blocks().clone()),
            weight.format(),
        )?),
        None => param.set(reordered(param.get()?)?),
    }
}
