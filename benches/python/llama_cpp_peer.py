"""llama.cpp as a peer. With the arguments SOURCE TARGET FORMAT, it converts a GGUF file instead."""

import contextlib
import ctypes
import os
import sys

import llama_cpp
import numpy
from protocol import THREADS, seconds, serve
from safetensors.numpy import load_file

QUIET = llama_cpp.llama_log_callback(lambda level, text, data: None)


def reader(path, ids, known, flash_attention):
    model = llama_cpp.Llama(
        path,
        n_ctx=len(ids) + 1,
        n_threads=THREADS,
        n_threads_batch=THREADS,
        flash_attn=flash_attention,
        verbose=False,
    )
    model.eval(ids[:known])

    def read():
        model.n_tokens = known
        model.eval(ids[known:])
        return numpy.ctypeslib.as_array(llama_cpp.llama_get_logits_ith(model.ctx, -1), [model.n_vocab()])

    return read


def prepare(_, name, inputs_path):
    """The work is `KNOWN:PATH`. It gets flash attention or not, whichever is faster here."""
    known, path = name.split(":", 1)
    ids = load_file(inputs_path)["0"][0].tolist()
    forms = [reader(path, ids, int(known), flash) for flash in (False, True)]
    tries = 20 if int(known) else max(1, 512 // len(ids))
    samples = [[seconds(form, 1) for form in forms] for _ in range(tries)]
    best = forms[numpy.min(samples, axis=0).argmin()]
    return best, best(), "unknown"


def convert(source, target, name):
    options = llama_cpp.llama_model_quantize_default_params()
    options.ftype, options.allow_requantize = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{name.upper()}"), True
    partial = f"{target}.partial"
    if llama_cpp.llama_model_quantize(os.fsencode(source), os.fsencode(partial), ctypes.byref(options)):
        sys.exit(f"llama.cpp cannot convert {source} to {name}")
    os.replace(partial, target)


if __name__ == "__main__":
    llama_cpp.llama_log_set(QUIET, None)
    convert(*sys.argv[1:]) if sys.argv[1:] else serve(prepare, contextlib.nullcontext)
