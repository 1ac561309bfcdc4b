"""Writes tiny random checkpoints with the options that the real ones lack, and what transformers gives."""

import json
from pathlib import Path

import torch
import transformers as hf

QWEN = dict(vocab_size=5, hidden_size=8, intermediate_size=7, num_hidden_layers=2, num_attention_heads=4,
            num_key_value_heads=2, max_position_embeddings=40, use_sliding_window=True, sliding_window=3)
MODELS = {
    "qwen2": hf.Qwen2ForCausalLM(hf.Qwen2Config(**QWEN, max_window_layers=1, tie_word_embeddings=True)),
    "qwen3": hf.Qwen3ForCausalLM(hf.Qwen3Config(**QWEN, head_dim=6, layer_types=["sliding_attention", "full_attention"])),
    "gpt2": hf.GPT2LMHeadModel(hf.GPT2Config(
        vocab_size=5, n_positions=12, n_embd=6, n_layer=2, n_head=2, n_inner=6, bos_token_id=0, eos_token_id=4,
        scale_attn_by_inverse_layer_idx=True, tie_word_embeddings=False)),
    "dinov2": hf.Dinov2Model(hf.Dinov2Config(
        hidden_size=4, num_hidden_layers=1, num_attention_heads=2, image_size=6, patch_size=2, qkv_bias=False,
        use_swiglu_ffn=True)),
}

for name, model in MODELS.items():
    torch.manual_seed(0)
    for parameter in model.eval().requires_grad_(False).parameters():
        parameter.copy_(torch.randn_like(parameter).mul(0.5).half())
    if name == "dinov2":
        expected = {"features": model(torch.arange(120.0).sin().view(1, 3, 4, 10))[0].flatten().tolist()}
    else:
        ids = torch.randint(5, (2, 9))
        expected = {"ids": ids.tolist(), "logits": model(ids).logits.flatten().tolist()}
    folder = Path(__file__).parent / name
    model.half().save_pretrained(folder)
    (folder / "generation_config.json").unlink(missing_ok=True)
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")
