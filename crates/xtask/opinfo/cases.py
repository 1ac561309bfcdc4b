"""Turns the samples of PyTorch's operator database into cases, with PyTorch's results."""

import inspect
import math
import random

import numpy
import torch
from torch.utils._pytree import tree_leaves, tree_map

import basic_ops
import model_ops
from composed_ops import COMPOSED
from recording import DTYPES, Skip, Var, around, inputs, is_tensor, lacks, listed, missing, step, steps

DIRECT = basic_ops.DIRECT | model_ops.DIRECT
MAPPED = DIRECT | COMPOSED
MOST_ELEMENTS = 1000
# Keywords that change no value. Sconce's sorts are always stable.
IGNORED = {"device", "layout", "memory_format", "requires_grad", "stable", "sorted", "output_size", "enable_gqa"}
# Both sides may be 1e-6 off in F32. Half precision may round to the neighbour.
RTOL = {"f64": 2e-6, "f32": 2e-6, "f16": 2**-10, "bf16": 2**-7}
# These may also be off by an absolute 1e-6.
ABSOLUTE = {"sin", "cos", "tan", "sigmoid", "nn.functional.silu", "nn.functional.gelu", "digamma", "logit"}
# As in PyTorch, their gradients come from the rounded result, so are only as fine as it is.
FROM_RESULT = {"expm1", "sigmoid", "tanh"}
# PyTorch's F32 gradients of these lose digits, so it runs them in F64.
IN_F64 = {"digamma", "logsumexp", "logcumsumexp"}
# Sconce gives their values, and no positions.
VALUES_ONLY = {"cummax", "cummin", "median"}


def literal(tensor):
    if tensor.dtype not in DTYPES or tensor.layout != torch.strided:
        lacks(complex_or_sparse=True)
    if tensor.numel() > MOST_ELEMENTS:
        raise Skip("too large")
    flat = tensor.detach().flatten()
    if flat.is_floating_point():  # As text, NumPy gives the fewest digits that tell the value.
        texts = flat.to(torch.promote_types(flat.dtype, torch.float32)).numpy(force=True).astype(str).tolist()
        data = [text if text in ("nan", "inf", "-inf") else float(text) for text in texts]
    else:
        data = flat.tolist()
    return {"dtype": DTYPES[tensor.dtype], "shape": list(tensor.shape), "data": data}


def enter(tensor):
    """Adds an input. If PyTorch's is permuted, broadcast or has gaps, so is Sconce's."""
    x = Var(f"x{len(inputs)}")
    if tensor.is_contiguous():
        inputs[x.name] = literal(tensor)
    else:
        cells = tensor[tuple(slice(None if stride else 1) for stride in tensor.stride())]
        stored = sorted(range(cells.ndim), key=lambda axis: -cells.stride(axis))
        cells = cells.permute(stored)
        inputs[x.name] = literal(cells)
        if not cells.is_contiguous():
            x = step("stack", [x.ones_like(), x], -1).select(-1, 1)
        x = x.permute(numpy.argsort(stored).tolist()).expand(tensor.shape)
    x.shape, x.ndim, x.dtype = list(tensor.shape), tensor.ndim, tensor.dtype
    return x


def encode(value, later):
    """Walks backwards, so that a tensor's last use moves it and its buffer can be reused."""
    if isinstance(value, Var):
        handle = ("&" if value.name in later else "$") + value.name
        later.add(value.name)
        return handle
    if isinstance(value, (list, tuple)):
        return [encode(item, later) for item in value[::-1]][::-1]
    if isinstance(value, dict):
        return {key: encode(item, later) for key, item in value.items()}
    if isinstance(value, (complex, torch.dtype)):
        return DTYPES.get(value) or lacks(complex_or_sparse=True)
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def record(call, args, kwargs, leaves=(), weights=()):
    """Records `call`. With `leaves`, the results are their gradients, for a weighted sum of its own."""
    inputs.clear(), steps.clear()
    known = {}
    for tensor in filter(is_tensor, tree_leaves((args, kwargs))):
        known[id(tensor)] = known.get(id(tensor)) or enter(tensor)
    for leaf in leaves:
        x = known[id(leaf)]
        steps.append({"op": "requires_grad", "args": [x], "out": [x.name]})
    args, kwargs = tree_map(lambda it: known.get(id(it), it), (args, kwargs))
    named = inspect.signature(call).parameters
    unknown = dict.fromkeys(kwargs.keys() - named.keys() - IGNORED, True)
    around(**unknown)
    results = listed(call(*args, **{key: it for key, it in kwargs.items() if key in named}))
    lacks(**unknown)
    if leaves:
        terms = [y.mul(enter(weight)) for y, weight in zip(results, weights) if weight is not None]
        results = step("grad", terms, [known[id(leaf)] for leaf in leaves], outs=len(leaves))
    names = [result.name for result in results]
    return names, {"inputs": dict(inputs), "steps": encode(steps, set(names))}


def expectation(tensor, dtype, atol, sums, rounds_once):
    """Terms of a sum may cancel, so there the largest result sets the scale of the error."""
    value = literal(tensor.to(dtype))
    if dtype.is_floating_point:
        rtol = RTOL[value["dtype"]]
        noise = RTOL["f32"] if rounds_once else rtol
        largest = max((abs(it) for it in value["data"] if not isinstance(it, str)), default=0)
        value["rtol"] = rtol + 4 * noise * (sums or not rounds_once)
        value["atol"] = noise * min(max(largest, 1), 1e3) if sums else atol
    return value


def cases(op, call, sample):
    """A case for the values, and then one for the gradients."""
    args, kwargs = [sample.input, *sample.args], sample.kwargs
    tensors = {id(it): it for it in tree_leaves((args, kwargs)) if is_tensor(it)}
    if is_elementwise(op) and not tensors:
        raise Skip("no tensor")
    names, program = record(call, args, kwargs)
    fixed = args[1:3] if op.name == "nn.functional.batch_norm" else []  # The running statistics.
    tracked = {key for key, it in tensors.items() if op.supports_autograd and it.is_floating_point()} - set(map(id, fixed))
    stable = {"stable": True} if op.name in ("sort", "argsort") else {}

    def run(convert):
        copies = {key: convert(it.detach().clone()).requires_grad_(key in tracked) for key, it in tensors.items()}
        given, keywords = tree_map(lambda it: copies[id(it)].clone() if is_tensor(it) else it, (args, kwargs))
        if stable:
            given, keywords = given[:1], dict(zip(["dim", "descending"], given[1:])) | keywords | stable
        results = listed(op(*given, **keywords))[:1 if op.name in VALUES_ONLY else None]
        return [torch.view_as_real(y.resolve_conj()) if is_tensor(y) and y.is_complex() else y for y in results], copies

    try:
        results, copies = run(lambda it: it)
    except (RuntimeError, TypeError, ValueError, IndexError):
        raise Skip("PyTorch refuses it")
    if not results or not is_tensor(results[0]):
        raise Skip("no tensor")
    dtypes = [result.dtype for result in results]
    if op.name in IN_F64:
        results, copies = run(lambda it: it.double() if it.is_floating_point() else it)
    elif torch.bfloat16 in (it.dtype for it in tensors.values()) and op.name != "nan_to_num":  # Sconce rounds once, at the end.
        results, copies = run(lambda it: it.float() if it.dtype == torch.bfloat16 else it)
    alone = op.full_name in DIRECT and not missing
    accuracy = 1e-6 if op.full_name in ABSOLUTE else 1e-37, not (is_elementwise(op) and alone), alone
    expect = [expectation(y, dtype, *accuracy) for y, dtype in zip(results, dtypes)]
    yield "", program | {"expect": dict(zip(names, expect, strict=True))}

    leaves = [it for key, it in tensors.items() if key in tracked]
    weights = [(torch.randint(1, 9, y.shape) / 4).to(dtype) if y.requires_grad else None for y, dtype in zip(results, dtypes)]
    terms = [(y * weight).sum() for y, weight in zip(results, weights) if weight is not None]
    if leaves and terms:
        try:
            gradients = torch.autograd.grad(terms, [copies[id(it)] for it in leaves], materialize_grads=True)
        except RuntimeError:  # PyTorch has none.
            return
        names, program = record(call, args, kwargs, leaves, weights)
        sums = not is_elementwise(op) or any(leaf.shape != results[0].shape for leaf in leaves)
        atol = 4 * RTOL["bf16"] if op.name in FROM_RESULT and dtypes[0] == torch.bfloat16 else 2e-6
        expect = [expectation(g, leaf.dtype, atol, sums, False) for g, leaf in zip(gradients, leaves)]
        yield "/grad", program | {"expect": dict(zip(names, expect))}


def is_elementwise(op):
    return type(op).__name__ in ("UnaryUfuncInfo", "BinaryUfuncInfo") and op.name != "polar"  # It scales the error of `sin`.


def samples(op, dtype):
    """The op's reference inputs, which are its sample inputs and more, or else just those."""
    for seed in (random.seed, numpy.random.seed, torch.manual_seed):
        seed(0)
    return list((op.reference_inputs_func or op.sample_inputs_func)(op, "cpu", dtype, False))
