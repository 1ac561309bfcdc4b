"""Writes tiny random GGUF files, and what llama.cpp gives for them. It needs gguf and llama-cpp-python.

Its argument is SmolLM2-135M-Instruct, as `sconce-models quantize --type q8_0` writes it.
"""

import json
import sys
from pathlib import Path

import gguf
import llama_cpp
import numpy
from gguf import GGMLQuantizationType as Type
from gguf import TokenType

FOLDER = Path(__file__).parent / "gguf"
TEXTS = [
    "", " ", "The cat's    on the mat.\n\n\n  It'LL stay  ", "a" + " " * 11 + "b\t\t\r\n", "1234567 + 8.90",
    "fn main() {\n    if a { return; }\n}", "日本語のテキスト、한국어", "👩‍👩‍👧 🇫🇷 café \x04", "<s>a<|im_end|> b</s><think>c",
]  # fmt: skip
TEMPLATE = "{{ bos_token }}{% for it in messages %}{{ it.role }}: {{ it.content }}<|im_end|>{% endfor %}"
MERGES = ["t h", "th e", "a t", "c at", "1 2", "12 3", "4 5", "' s"]
rng = numpy.random.default_rng(0)


def by_scores(file):
    """Runs of spaces all have one score, as in Llama 2."""
    words = [pair.replace(" ", "") for pair in MERGES] + ["▁the", "▁a", *"▁thecabms'123"]
    spaces = ["▁" * count for count in (2, 4, 3, 5)]
    tokens = ["<unk>", "<s>", "</s>", "<|im_end|>", "<think>", *(f"<0x{it:02X}>" for it in range(256)), *spaces, *words]
    kinds = [TokenType.UNKNOWN, *[TokenType.CONTROL] * 3, TokenType.USER_DEFINED, *[TokenType.BYTE] * 256]
    file.add_tokenizer_model("llama")
    file.add_token_scores([0.0] * 261 + [-1e9] * len(spaces) + [-float(at) for at in range(len(words))])
    return tokens, kinds


def by_merges(file, pre):
    printed = [*range(33, 127), *range(161, 173), *range(174, 256)]
    merges = [*MERGES, "Ġ the", "Ġ Ġ", "ĠĠ ĠĠ", "Ċ Ċ", ". ĊĊ", "Ġ 8"]
    letters = [*map(chr, printed), *map(chr, range(256, 324))]
    tokens = ["<pad>", "<s>", "</s>", "<|im_end|>", "<think>", *letters, *(it.replace(" ", "") for it in merges), "Ġmat"]
    file.add_tokenizer_model("gpt2")
    file.add_tokenizer_pre(pre)
    file.add_token_merges(merges)
    return tokens, [*[TokenType.CONTROL] * 4, TokenType.USER_DEFINED]


def write(path, architecture, pre):
    file, head = gguf.GGUFWriter(path, architecture), 32 if architecture == "qwen3" else 16
    tokens, kinds = by_merges(file, pre) if pre else by_scores(file)
    file.add_token_list(tokens)
    file.add_token_types(kinds + [TokenType.NORMAL] * (len(tokens) - len(kinds)))
    file.add_bos_token_id(1)
    file.add_eos_token_id(2)
    file.add_chat_template(TEMPLATE)
    file.add_block_count(1)
    file.add_context_length(256)
    file.add_embedding_length(64)
    file.add_feed_forward_length(32)
    file.add_head_count(4)
    file.add_head_count_kv(2)
    file.add_key_length(head)
    file.add_value_length(head)
    file.add_rope_freq_base(500.0)
    file.add_layer_norm_rms_eps(1e-5)
    shapes = {"token_embd": (len(tokens), 64), "output_norm": (64,)}
    layer = {"attn_norm": (64,), "attn_q": (4 * head, 64), "attn_k": (2 * head, 64), "attn_v": (2 * head, 64)}
    layer |= {"attn_output": (64, 4 * head), "ffn_norm": (64,), "ffn_gate": (32, 64), "ffn_up": (32, 64), "ffn_down": (64, 32)}
    if architecture == "qwen3":
        layer |= {"attn_q_norm": (head,), "attn_k_norm": (head,)}
        shapes["output"] = shapes["token_embd"]
    if architecture == "qwen2":
        file.add_rope_scaling_type(gguf.RopeScalingType.LINEAR)
        file.add_rope_scaling_factor(2.0)
        for name in ["attn_q", "attn_k", "attn_v"]:
            file.add_tensor(f"blk.0.{name}.bias", rng.normal(0, 0.5, layer[name][0]).astype("f4"))
    if architecture == "llama":
        file.add_tensor("rope_freqs.weight", numpy.linspace(1, 8, head // 2, dtype="f4"))
    shapes |= {f"blk.0.{name}": shape for name, shape in layer.items()}
    for at, (name, shape) in enumerate(shapes.items()):
        kind = [Type.Q4_0, Type.Q5_1, Type.Q8_0, Type.Q4_1, Type.Q5_0][at % 5] if len(shape) == 2 else Type.F32
        values = rng.normal(2 - len(shape), 0.2, shape).astype("f4")
        file.add_tensor(f"{name}.weight", gguf.quantize(values, kind), raw_dtype=kind)
    file.write_header_to_file()
    file.write_kv_data_to_file()
    file.write_tensors_to_file()
    file.close()


def answers(path):
    """The tokens of each text, the scores after the code, and the perplexity of all in windows of 24."""
    model = llama_cpp.Llama(str(path), n_ctx=256, logits_all=True, verbose=False)

    def tokenize(text):
        return model.tokenize(text.encode(), add_bos=True, special=True)

    def scores(tokens):
        model.reset()
        model.eval(tokens)
        return model.scores[: len(tokens)].astype("f8")

    whole, losses = tokenize("".join(TEXTS)), []
    for window in (whole[at : at + 24] for at in range(0, len(whole) - 23, 24)):
        losses += [numpy.logaddexp.reduce(row) - row[token] for row, token in zip(scores(window), window[1:])]
    return {
        "tokens": [tokenize(text) for text in TEXTS],
        "scores": scores(tokenize(TEXTS[5]))[-1, :64].round(3).tolist(),
        "perplexity": {"perplexity": numpy.exp(numpy.mean(losses)), "tokens": len(losses)},
    }


expected = {"texts": TEXTS, "smollm": answers(sys.argv[1])}
for name, architecture, pre in [("llama2", "llama", None), ("llama3", "llama", "llama-bpe"), ("qwen2", "qwen2", "qwen2"), ("qwen3", "qwen3", "default")]:
    write(FOLDER / f"{name}.gguf", architecture, pre)
    expected[name] = answers(FOLDER / f"{name}.gguf")
(FOLDER / "expected.json").write_text(json.dumps(expected) + "\n")
