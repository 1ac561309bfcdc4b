"""Stand-ins for tensors, which record the Sconce methods that are called on them as a case's steps."""

import torch

DTYPES = {
    torch.bool: "bool", torch.uint8: "u8", torch.int8: "i8", torch.int16: "i16", torch.int32: "i32",
    torch.int64: "i64", torch.float16: "f16", torch.bfloat16: "bf16", torch.float32: "f32", torch.float64: "f64",
}


class Skip(Exception):
    """Why a sample gives no case."""


inputs, steps, missing = {}, [], set()  # The case that is being recorded, and the options it had to do without.


def around(**options):
    """Notes which of these options, which Sconce lacks, a sample uses. The mapping then works around them."""
    missing.update(name for name, is_used in options.items() if is_used)


def lacks(**options):
    """As `around`, but skips the sample. Write `lacks(..) or result`."""
    around(**options)
    if any(options.values()):
        raise Skip("skipped")


class Var:
    """A tensor in a case. Its methods record steps. An input also has `shape`, `ndim` and `dtype`."""

    def __init__(self, name):
        self.name = name

    def __getattr__(self, op):
        return lambda *args, **outs: step(op.rstrip("_"), self, *args, **outs)


def step(op, *args, outs=None):
    results = [Var(f"s{len(steps)}_{at}") for at in range(1 if outs is None else outs)]
    steps.append({"op": op, "args": list(args), "out": [result.name for result in results]})
    return results[0] if outs is None else results


def is_tensor(value):
    return isinstance(value, (Var, torch.Tensor))


def listed(value):
    return list(value) if isinstance(value, (list, tuple)) else [value]


def one(value, option):
    return lacks(**{option: len(listed(value)) != 1}) or listed(value)[0]


def cast(x, dtype):
    return x if dtype is None else x.cast(dtype)


def axes(dim):
    return None if dim in ((), []) else dim  # PyTorch takes an empty list for all axes.


def keep(x, op, keepdim):
    return getattr(x, op + "_keepdim" * keepdim)


def table(lines):
    """Spreads the names in each key. `F.` is `nn.functional.`."""
    return {name.replace("F.", "nn.functional."): call for names, call in lines.items() for name in names.split()}
