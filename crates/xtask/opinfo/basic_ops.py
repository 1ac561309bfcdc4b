"""PyTorch's arithmetic, reductions, views and indexing, in Sconce's methods.

Each entry is a function with PyTorch's signature. A keyword that it does not name counts as a missing option.
"""

import torch
from torch.utils._pytree import tree_leaves

from recording import Var, around, axes, cast, is_tensor, keep, lacks, listed, one, step, table


def unary(op):
    return lambda x: step(op, x)


def binary(op):
    def call(a, b):  # The runner has no number on the left, which the operators take.
        return step(op, a if is_tensor(a) else step("full", [], a, b.dtype), b)
    return call


def swapped(op):
    return lambda a, b: binary(op)(b, a)


def scaled(x, alpha):
    return x if alpha == 1 else around(alpha=True) or x.mul(alpha)


def logical(op):
    return lambda a, b: step(op, a.cast(torch.bool), b.cast(torch.bool))


def reduction(op, axes=axes):
    return lambda x, dim=None, keepdim=False, dtype=None: keep(cast(x, dtype), op, keepdim)(axes(dim))


def position(op):
    def call(x, dim=None, keepdim=False):
        if dim is None:
            around(no_dim=True)
            return step(op, x.flatten(0, -1), 0).reshape([1] * x.ndim * keepdim)
        return keep(x, op, keepdim)(dim)
    return call


def spread(op):
    def call(x, dim=None, unbiased=True, keepdim=False, correction=None):
        dim, unbiased = (None, dim) if isinstance(dim, bool) else (dim, unbiased)
        correction = int(unbiased) if correction is None else correction
        lacks(fractional_or_negative_correction=correction < 0 or correction % 1)
        return keep(x, op, keepdim)(axes(dim), int(correction))
    return call


def along(op):
    return lambda x, dim, dtype=None: step(op, cast(x, dtype), dim)


def filled(value):
    return lambda x, dtype=None: step(value + "_like", cast(x, dtype))


def order(descending):
    return "descending" if descending else "ascending"


def bounds(x, dim, start=None, end=None, step=1):
    """A slice of one axis, clamped as PyTorch does. Sconce refuses a bound outside the axis."""
    return [[None, None, 1]] * (dim % x.ndim) + [list(slice(start, end, step).indices(x.shape[dim]))]


def getitem(x, index):
    index = list(index) if isinstance(index, tuple) else [index]
    lacks(new_axis=any(it is None for it in index),
          index_arrays=any(is_tensor(it) or isinstance(it, (list, tuple)) for it in index))
    return x.slice_clamped([[it.start, it.stop, it.step] if isinstance(it, slice) else "..." if it is ... else it for it in index])


def clamp(x, min=None, max=None):
    return x.clamp_min(min) if max is None else x.clamp_max(max) if min is None else x.clamp(min, max)


def chunk(x, chunks, dim=0):
    return x.chunk(chunks, dim, outs=len(torch.empty(x.shape).chunk(chunks, dim)))


def split(x, sizes, dim=0):
    around(one_size_for_all=isinstance(sizes, int))
    sizes = [part.shape[dim] for part in torch.empty(x.shape).split(sizes, dim)] if isinstance(sizes, int) else sizes
    return x.split(sizes, dim, outs=len(sizes))


def pad(x, widths, value=0):
    lacks(negative_widths=min(widths, default=0) < 0)
    pairs = list(zip(widths[::2], widths[1::2]))
    return x.pad([(0, 0)] * (x.ndim - len(pairs)) + pairs[::-1], value or 0)


def arange(start, end=None, by=1, dtype=None):
    dtype = dtype or (torch.float32 if float in map(type, (start, end, by)) else torch.int64)
    return step("arange", *((0, start) if end is None else (start, end)), by, dtype)


# Ops that one Sconce method does.
DIRECT = table({
    **{op: unary(op) for op in """abs acos acosh asin asinh atan atanh ceil clone contiguous cos cosh erf exp expm1
        floor log log10 log1p log2 neg round rsqrt sigmoid sign sin sinh sqrt square tan tanh trunc""".split()},
    **{op: binary(op) for op in """atan2 copysign eq ge gt hypot le logaddexp lt masked_select matmul maximum
        minimum mul ne pow""".split()},
    **{op: (lambda x, to=to: x.cast(to)) for op, to in dict(
        bool="bool", byte="u8", char="i8", short="i16", int="i32", long="i64", half="f16", bfloat16="bf16",
        float="f32", double="f64").items()},
    "to": lambda x, *to: x.cast(next((getattr(it, "dtype", it) for it in to if isinstance(it, (Var, torch.dtype))), x.dtype)),
    "reciprocal": unary("recip"), "sgn": unary("sign"), "bitwise_not": unary("not"),
    "isnan": unary("is_nan"), "isinf": unary("is_inf"), "isfinite": unary("is_finite"),
    "F.relu": unary("relu"), "F.silu": unary("silu"),
    "F.softplus": lambda x, beta=1, threshold=20: around(beta=beta != 1, threshold=threshold != 20) or (
        x.mul(beta).gt(threshold).where_cond(x, x.mul(beta).softplus().div(beta))),
    "F.gelu": lambda x, approximate="none": x.gelu_tanh() if approximate == "tanh" else x.gelu(),
    "round.decimals_0": lambda x, decimals: x.round(),
    "div.no_rounding_mode true_divide": binary("div"), "floor_divide": binary("floor_div"), "remainder": binary("rem"),
    "div.floor_rounding": lambda a, b, rounding_mode: binary("floor_div")(a, b),
    "div.trunc_rounding": lambda a, b, rounding_mode: lacks(floats=(a if is_tensor(a) else b).dtype.is_floating_point) or binary("div")(a, b),
    "max.binary": binary("maximum"), "min.binary": binary("minimum"),
    "clamp_min": binary("clamp_min"), "clamp_max": binary("clamp_max"), "clamp": clamp,
    "bitwise_and": binary("and"), "bitwise_or": binary("or"), "bitwise_xor": binary("xor"),
    "logical_and": logical("and"), "logical_or": logical("or"), "logical_xor": logical("xor"),
    "logical_not": lambda x: x.cast(torch.bool).not_(),
    **{f"__r{op}__": swapped(op) for op in "add sub mul div pow and or xor matmul".split()},
    "__rmod__": swapped("rem"),
    "add": lambda a, b, alpha=1: binary("add")(a, scaled(b, alpha)),
    "sub": lambda a, b, alpha=1: binary("sub")(a, scaled(b, alpha)),
    "rsub": lambda a, b, alpha=1: binary("sub")(b, scaled(a, alpha)),
    "where": lambda a, mask, b: mask.where_cond(a, b),
    "masked_fill": lambda x, mask, value: x.masked_fill(mask, value),
    # Reductions and sorting
    **{op: reduction(op) for op in "sum prod mean logsumexp".split()},
    "amax max.reduction_no_dim": reduction("max"), "amin min.reduction_no_dim": reduction("min"),
    "any": reduction("any", axes=lambda dim: dim), "all": reduction("all", axes=lambda dim: dim),
    "argmax": position("argmax"), "argmin": position("argmin"),
    "var var.unbiased": spread("var"), "std std.unbiased": spread("std"),
    "cumsum": along("cumsum"), "cumprod": along("cumprod"),
    "sort": lambda x, dim=-1, descending=False: [x.sort(dim, order(descending)), x.argsort(dim, order(descending))],
    "argsort": lambda x, dim=-1, descending=False: x.argsort(dim, order(descending)),
    "msort": lambda x: x.sort(0, "ascending"),
    "topk": lambda x, k, dim=-1, largest=True, sorted=True: lacks(smallest=not largest) or x.topk(k, dim, outs=2),
    # Creation
    "zeros": lambda size, dtype: step("zeros", size, dtype), "ones": lambda size, dtype: step("ones", size, dtype),
    "full": lambda size, value, dtype: step("full", size, value, dtype),
    "scalar_tensor": lambda value, dtype: step("full", [], value, dtype),
    "new_zeros": lambda x, size, dtype=None: step("zeros", size, dtype or x.dtype),
    "new_ones": lambda x, size, dtype=None: step("ones", size, dtype or x.dtype),
    "new_full": lambda x, size, value, dtype=None: step("full", size, value, dtype or x.dtype),
    "zeros_like": filled("zeros"), "ones_like": filled("ones"),
    "full_like": lambda x, value, dtype=None: cast(x, dtype).full_like(value),
    "arange": arange,
    "linspace": lambda start, end, count, dtype=torch.float32: step("linspace", start, end, count, dtype),
    "eye": lambda n, m=None, *, dtype: step("eye", n, dtype) if m is None else step("eye_rect", n, m, dtype),
    # Views and rearrangement
    "reshape view view_copy": lambda x, *shape: x.reshape(tree_leaves(shape)),
    "reshape_as view_as": lambda x, other: x.reshape(other.shape),
    "expand expand_copy broadcast_to": lambda x, shape: x.expand(shape),
    "expand_as": lambda x, other: x.expand(other.shape),
    "flatten ravel": lambda x, start_dim=0, end_dim=-1: x.flatten(start_dim, end_dim),
    "transpose transpose_copy": lambda x, a, b: x.transpose(a, b),
    "t t_copy T H": lambda x: x.permute(list(range(x.ndim))[::-1]),
    "mT mH": lambda x: x.transpose(-2, -1),
    "permute permute_copy": lambda x, *dims: x.permute(tree_leaves(dims)),
    "squeeze squeeze_copy squeeze.multiple": lambda x, dim=None: lacks(all_dims=dim is None) or x.squeeze(one(dim, "several_dims")),
    "unsqueeze unsqueeze_copy": lambda x, dim: x.unsqueeze(dim),
    "narrow narrow_copy": lambda x, dim, start, length: lacks(tensor_start=is_tensor(start)) or x.narrow(dim, start, length),
    "select": lambda x, dim, index: x.select(dim, index),
    "slice": lambda x, dim, start=None, end=None, step=1: x.slice(bounds(x, dim, start, end, step)),
    "__getitem__": getitem,
    "unfold unfold_copy": lambda x, dim, size, step: x.unfold(dim, size, step),
    "chunk unsafe_chunk": chunk,
    "split unsafe_split split.list_args split_with_sizes split_with_sizes_copy": split,
    "cat": lambda xs, dim=0: step("cat", xs, dim), "stack": lambda xs, dim=0: step("stack", xs, dim),
    "flip": lambda x, dims: x.flip(dims), "fliplr": lambda x: x.flip(1), "flipud": lambda x: x.flip(0),
    "roll": lambda x, shifts, dims=None: lacks(no_dim=dims is None) or x.roll(one(shifts, "several_dims"), one(dims, "several_dims")),
    "tile repeat": lambda x, counts: x.tile(counts),
    "repeat_interleave": lambda x, repeats, dim=None: lacks(no_dim=dim is None) or step(
        "repeat_each" if is_tensor(repeats) else "repeat_interleave", x, repeats, dim),
    "constant_pad_nd": pad, "F.pad.constant": lambda x, widths, mode="constant", value=0: pad(x, widths, value),
    "tril": lambda x, k=0: x.tril(k), "triu": lambda x, k=0: x.triu(k),
    # Indexing and updates
    "index_select": lambda x, dim, index: x.index_select(dim, index),
    "gather": lambda x, dim, index: x.gather(dim, index),
    "nonzero argwhere": lambda x, as_tuple=False: lacks(as_tuple=as_tuple) or x.nonzero(),
    "scatter": lambda x, dim, index, source, reduce=None: lacks(reduce_multiply=reduce == "multiply") or step("scatter_add" if reduce else "scatter", x, dim, index, source),
    "scatter_add": lambda x, dim, index, source: x.scatter_add(dim, index, source),
    "scatter_reduce.sum": lambda x, dim, index, source, reduce, include_self=True: lacks(include_self_false=not include_self) or x.scatter_add(dim, index, source),
    "index_add": lambda x, dim, index, source, alpha=1: x.index_add(dim, index, scaled(source, alpha)),
    "fill": lambda x, value: x.slice_assign([], value), "zero_": lambda x: x.slice_assign([], 0),
    "slice_scatter": lambda x, source, *where: x.slice_assign(bounds(x, *where), source),
    "select_scatter": lambda x, source, dim, index: x.slice_assign(bounds(x, dim)[:-1] + [index], source),
    # Algebra and neural ops
    "mm bmm mv dot vdot": binary("matmul"),
    "einsum": lambda xs, equation: step("einsum", equation, xs),
    "F.linear": lambda x, weight, bias=None: lacks(vector_weight=weight.ndim == 1) or x.linear(weight, bias),
    "softmax softmax.with_dtype": along("softmax"), "log_softmax log_softmax.with_dtype": along("log_softmax"),
    "F.cross_entropy": lambda x, target, reduction="mean": lacks(reduction=reduction != "mean", soft_targets=target.dtype.is_floating_point) or x.cross_entropy(target),
    "F.embedding": lambda weight, index: weight.index_select(0, index.flatten(0, -1)).reshape([*index.shape, weight.shape[1]]),
})
