"""Writes `llama/`: a tiny Llama with every option that SmolLM2 lacks, and what transformers gives."""

import json
from pathlib import Path

import torch
import transformers

folder = Path(__file__).parent / "llama"
rope = {"rope_type": "llama3", "rope_theta": 100.0, "factor": 4.0, "low_freq_factor": 1.0,
        "high_freq_factor": 4.0, "original_max_position_embeddings": 32}
config = transformers.LlamaConfig(
    vocab_size=5, hidden_size=6, intermediate_size=7, num_hidden_layers=2, num_attention_heads=2,
    num_key_value_heads=1, head_dim=8, max_position_embeddings=40, attention_bias=True,
    mlp_bias=True, tie_word_embeddings=False, rope_parameters=rope, bos_token_id=0, eos_token_id=[3, 4])
torch.manual_seed(0)
model = transformers.LlamaForCausalLM(config).eval().requires_grad_(False)
for parameter in model.parameters():
    parameter.copy_(torch.randn_like(parameter).mul(0.5).half())
ids = torch.randint(5, (2, 9))
expected = {"ids": ids.tolist(), "logits": model(ids).logits.flatten().tolist()}
model.half().save_pretrained(folder)
(folder / "expected.json").write_text(json.dumps(expected) + "\n")
