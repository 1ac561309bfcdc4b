"""PyTorch's neural, signal and statistical ops, in Sconce's methods. See `basic_ops` for the form."""

import torch

from basic_ops import along, binary, unary
from recording import around, axes, cast, is_tensor, keep, lacks, listed, step, table


def each(value, count):
    """One value for each of `count` axes."""
    return (listed(value) * count)[:count]


def option(value, count):
    """As `each`, but the options of an op with one axis are plain numbers."""
    return each(value, count) if count > 1 else listed(value)[0]


def conv(op, count):
    def call(x, weight, bias=None, stride=1, padding=0, dilation=1, groups=1, output_padding=None):
        padding = {"valid": 0}.get(padding, padding) if isinstance(padding, str) else padding
        options = {"stride": stride, "padding": padding, "dilation": dilation, "output_padding": output_padding}
        options = {key: it if it == "same" else option(it, count) for key, it in options.items() if it is not None}
        return step(op, x, weight, bias, options | {"groups": groups})
    return call


def window(count, size, stride, padding, ceil_mode):
    return {"size": option(size, count), "stride": option(stride or size, count), "padding": option(padding, count), "ceil_mode": ceil_mode}


def max_pool(count):
    def call(x, kernel_size, stride=None, padding=0, dilation=1, ceil_mode=False, return_indices=False):
        lacks(return_indices=return_indices)
        options = window(count, kernel_size, stride, padding, ceil_mode) | {"dilation": option(dilation, count)}
        return step(f"max_pool{count}d", x, options)
    return call


def avg_pool(count):
    def call(x, kernel_size, stride=None, padding=0, ceil_mode=False, count_include_pad=True, divisor_override=None):
        lacks(divisor_override=divisor_override)
        options = window(count, kernel_size, stride, padding, ceil_mode) | {"count_include_pad": count_include_pad}
        return step(f"avg_pool{count}d", x, options)
    return call


def adaptive(op, count):
    def call(x, size, return_indices=False):
        lacks(return_indices=return_indices)
        return step(op, x, [old if new is None else new for old, new in zip(x.shape[-count:], each(size, count))])
    return call


def interpolate(x, size=None, scale_factor=None, mode="nearest", align_corners=None, recompute_scale_factor=None, antialias=False):
    count = x.ndim - 2
    names = {"nearest-exact": "nearest_exact", "bilinear": "linear", "trilinear": "linear", "bicubic": "cubic"}
    options = {"mode": names.get(mode, mode), "align_corners": bool(align_corners), "antialias": antialias}
    if size is not None:
        return x.interpolate(each(size, count), options)
    scales = each(scale_factor, count)
    if recompute_scale_factor:
        return x.interpolate([int(old * scale) for old, scale in zip(x.shape[2:], scales)], options)
    return x.interpolate([], options | {"scales": scales})


def grid_sample(x, grid, mode="bilinear", padding_mode="zeros", align_corners=False):
    lacks(bicubic=mode == "bicubic")
    padding = {"reflection": "reflect"}.get(padding_mode, padding_mode)
    return x.grid_sample(grid, {"mode": mode.removeprefix("bi"), "padding": padding, "align_corners": bool(align_corners)})


def pad_with(x, widths, mode):
    lacks(negative_widths=min(widths, default=0) < 0)
    pairs = list(zip(widths[::2], widths[1::2]))
    return x.pad_with([(0, 0)] * (x.ndim - len(pairs)) + pairs[::-1], mode)


def batch_norm(x, mean, var, weight=None, bias=None, training=False, momentum=0.1, eps=1e-5):
    return lacks(training=training, no_channel_axis=x.ndim < 2) or x.batch_norm(mean, var, weight, bias, eps)


def instance_norm(x, running_mean=None, running_var=None, weight=None, bias=None, use_input_stats=True, momentum=0.1, eps=1e-5):
    return lacks(running_statistics=not use_input_stats) or x.group_norm(x.shape[1], weight, bias, eps)


def attention(q, k, v, attn_mask=None, dropout_p=0, is_causal=False, scale=None):
    from_top_left = is_causal and q.shape[-2] != k.shape[-2]  # Sconce lines up the last query and key.
    around(causal_from_top_left=from_top_left), lacks(dropout_p=dropout_p, broadcast_batch=q.ndim != k.ndim)
    mask = step("ones", [q.shape[-2], k.shape[-2]], torch.bool).tril(0) if from_top_left else attn_mask
    return q.attention(k, v, {"mask": mask, "causal": is_causal and not from_top_left, "scale": scale})


def nan_to_num(x, nan=None, posinf=None, neginf=None):
    most = torch.finfo(x.dtype).max if x.dtype.is_floating_point else 0
    return x.nan_to_num(nan or 0, most if posinf is None else posinf, -most if neginf is None else neginf)


def norm(x, ord=2, dim=None, keepdim=False, dtype=None):
    return keep(cast(x, dtype), "norm", keepdim)(2 if ord is None else ord, axes(dim))


def with_indices(op):
    def call(x, dim, keepdim=False):
        return [y.unsqueeze(dim) if keepdim else y for y in step(op, x, dim, outs=2)]
    return call


def quantile(x, q, dim=None, keepdim=False, interpolation="linear"):
    lacks(several_quantiles=is_tensor(q), interpolation=interpolation != "linear", no_dim=dim is None)
    return x.quantile(q, dim).unsqueeze(dim) if keepdim else x.quantile(q, dim)


def tensor_split(x, parts, dim=0):
    lacks(tensor_of_parts=is_tensor(parts))
    if isinstance(parts, int):
        return x.tensor_split(parts, dim, outs=parts)
    return x.tensor_split_at(parts, dim, outs=len(parts) + 1)


def meshgrid(*vectors, indexing="ij"):
    vectors = listed(vectors[0]) if len(vectors) == 1 else list(vectors)
    lacks(indexing_xy=indexing != "ij", scalars=any(it.ndim == 0 for it in vectors))
    return step("meshgrid", vectors, outs=len(vectors))


def unique(op):
    def call(x, return_inverse=False, return_counts=False, dim=None):
        lacks(dim=dim is not None)
        return [y for y, wanted in zip(step(op, x, outs=3), (True, return_inverse, return_counts)) if wanted]
    return call


def scatter_reduce(how):
    def call(x, dim, index, source, reduce, include_self=True):
        return lacks(include_self_false=not include_self) or x.scatter_reduce(dim, index, source, how)
    return call


def as_complex(x):
    return step("stack", [x, x.zeros_like()], -1)


def fourier(op, takes_complex):
    def call(x, n=None, dim=-1, norm=None):
        lacks(norm=norm not in (None, "backward"), padded_or_cut=n not in (None, x.shape[dim]))
        return step(op, as_complex(x) if takes_complex else x, dim)
    return call


def irfft(x, n=None, dim=-1, norm=None):
    return lacks(norm=norm not in (None, "backward")) or as_complex(x).irfft(n or 2 * x.shape[dim] - 2, dim)


def stft(x, n_fft, hop_length=None, window=None, center=True, return_complex=True):
    window = step("ones", [n_fft], x.dtype) if window is None else window
    return x.stft(window, {"hop": hop_length or n_fft // 4, "center": center})


def solve_triangular(a, b, upper, left=True, unitriangular=False):
    return lacks(from_the_right=not left, unitriangular=unitriangular) or a.solve_triangular(b, upper)


DIRECT = table({
    **{op: unary(op) for op in "erfc erfinv lgamma digamma exp2 trace".split()},
    **{"F." + op: unary(op) for op in "hardsigmoid hardswish mish".split()},
    **{op: binary(op) for op in "xlogy fmod outer kron".split()},
    "bitwise_left_shift": binary("shl"), "bitwise_right_shift": binary("shr"),
    "logit": lambda x, eps=None: lacks(eps=eps is not None) or x.logit(),
    "F.logsigmoid": unary("log_sigmoid"),
    "F.leaky_relu": lambda x, negative_slope=0.01: x.leaky_relu(negative_slope),
    "F.elu": lambda x, alpha=1.0: x.elu(alpha),
    "F.prelu": lambda x, weight: x.prelu(weight),
    "F.glu": lambda x, dim=-1: x.glu(dim),
    "F.relu6": lambda x: x.clamp(0, 6),
    "F.hardtanh": lambda x, min_val=-1, max_val=1: x.clamp(min_val, max_val),
    "lerp": lambda x, end, weight: x.lerp(end, weight),
    "nan_to_num": nan_to_num,
    "isclose": lambda a, b, rtol=1e-5, atol=1e-8, equal_nan=False: lacks(equal_nan=equal_nan) or a.isclose(b, rtol, atol),
    "polar": binary("polar"),
    # Reductions and statistics
    "max.reduction_with_dim": with_indices("max_with_indices"), "min.reduction_with_dim": with_indices("min_with_indices"),
    "linalg.vector_norm": norm,
    "F.normalize": lambda x, p=2, dim=1, eps=1e-12: x.normalize(p, dim, eps),
    "F.cosine_similarity": lambda a, b, dim=1, eps=1e-8: a.cosine_similarity(b, dim, eps),
    "cdist": lambda a, b, p=2, compute_mode=None: a.cdist(b, p),
    "median": lambda x, dim=None, keepdim=False: x.flatten(0, -1).median(0) if dim is None else (
        x.median(dim).unsqueeze(dim) if keepdim else x.median(dim)),
    "quantile": quantile,
    "cummax": along("cummax"), "cummin": along("cummin"), "logcumsumexp": along("logcumsumexp"),
    "count_nonzero": lambda x, dim=None: x.count_nonzero(axes(dim)),
    "diff": lambda x, n=1, dim=-1, prepend=None, append=None: lacks(order=n != 1) or step(
        "cat", [it for it in (prepend, x, append) if it is not None], dim).diff(dim),
    "bincount": lambda x, weights=None, minlength=0: lacks(weights=weights is not None) or x.bincount(minlength),
    "histc": lambda x, bins=100, min=0, max=0: x.histc(bins, min, max),
    "unique": unique("unique"), "unique_consecutive": unique("unique_consecutive"),
    "searchsorted": lambda x, values, right=False, side=None, out_int32=False: lacks(out_int32=out_int32, number=not is_tensor(values)) or (
        x.searchsorted(values, right or side == "right")),
    "bucketize": lambda x, bounds, right=False, out_int32=False: lacks(out_int32=out_int32) or x.bucketize(bounds, right),
    "isin": binary("isin"),
    # Shapes and indexing
    "unbind unbind_copy": lambda x, dim=0: x.unbind(dim, outs=x.shape[dim]),
    "tensor_split": tensor_split,
    "hsplit": lambda x, parts: tensor_split(x, parts, min(1, x.ndim - 1)),
    "vsplit": tensor_split, "dsplit": lambda x, parts: tensor_split(x, parts, 2),
    "unflatten": lambda x, dim, sizes: x.unflatten(dim, sizes),
    "movedim": lambda x, source, to: lacks(several_dims=not isinstance(source, int)) or x.movedim(source, to),
    "diagonal diagonal_copy": lambda x, offset=0, dim1=0, dim2=1: x.diagonal(offset, dim1, dim2),
    "linalg.diagonal": lambda x, offset=0, dim1=-2, dim2=-1: x.diagonal(offset, dim1, dim2),
    "diag_embed": lambda x, offset=0, dim1=-2, dim2=-1: lacks(other_diagonal=(offset, dim1, dim2) != (0, -2, -1)) or x.diag_embed(),
    "meshgrid.variadic_tensors meshgrid.list_of_tensors": meshgrid,
    **{op: (lambda x, op=op: lacks(several=not is_tensor(x)) or step(op, x)) for op in ("atleast_1d", "atleast_2d")},
    "F.pad.reflect F.pad.replicate F.pad.circular": pad_with,
    "F.pixel_shuffle": lambda x, upscale_factor: x.pixel_shuffle(upscale_factor),
    "F.pixel_unshuffle": lambda x, downscale_factor: x.pixel_unshuffle(downscale_factor),
    "F.unfold": lambda x, size, dilation=1, padding=0, stride=1: x.im2col(
        each(size, 2), {"dilation": dilation, "padding": padding, "stride": stride}),
    "F.one_hot": lambda x, num_classes=-1: lacks(inferred_classes=num_classes < 0) or x.one_hot(num_classes),
    "index_put": lambda x, indices, values, accumulate=False: lacks(accumulate=accumulate) or x.index_put(0, indices, values),
    "index_copy": lambda x, dim, index, source: x.index_copy(dim, index, source),
    "masked_scatter": lambda x, mask, source: x.expand(torch.broadcast_shapes(x.shape, mask.shape)).masked_scatter(mask, source),
    "take": lambda x, index: x.flatten(0, -1).index(0, [index]),
    **{f"scatter_reduce.{name}": scatter_reduce(name.removeprefix("a")) for name in ("prod", "mean", "amin", "amax")},
    # Products and signals
    "cross linalg.cross": lambda a, b, dim=None: a.cross(b, -1 if dim is None else dim),
    "baddbmm": lambda x, a, b, alpha=1, beta=1: x.baddbmm(a, b, beta, alpha),
    "linalg.solve_triangular": solve_triangular,
    "fft.fft": fourier("fft", True), "fft.ifft": fourier("ifft", True), "fft.rfft": fourier("rfft", False),
    "fft.irfft": irfft, "stft": stft,
    # Layers
    "F.layer_norm": lambda x, shape, weight=None, bias=None, eps=1e-5: x.layer_norm_over(len(shape), weight, bias, eps),
    "F.rms_norm": lambda x, shape, weight=None, eps=2**-23: x.rms_norm_over(len(shape), weight, eps),
    "F.group_norm": lambda x, groups, weight=None, bias=None, eps=1e-5: x.group_norm(groups, weight, bias, eps),
    "F.batch_norm": batch_norm, "F.instance_norm": instance_norm,
    **{f"F.conv{kind}{n}d": conv(f"conv{kind}{n}d", n) for n in (1, 2, 3) for kind in ("", "_transpose")},
    **{f"F.max_pool{n}d": max_pool(n) for n in (1, 2, 3)},
    **{f"F.avg_pool{n}d": avg_pool(n) for n in (1, 2, 3)},
    **{f"F.adaptive_{kind}_pool{n}d": adaptive(f"adaptive_{kind}_pool", n) for n in (1, 2, 3) for kind in ("avg", "max")},
    **{f"F.interpolate.{mode}": interpolate for mode in "nearest nearest-exact linear bilinear bicubic trilinear area".split()},
    "F.upsample_nearest": interpolate,
    "F.upsample_bilinear": lambda x, size=None, scale_factor=None: interpolate(x, size, scale_factor, "bilinear", True),
    "F.grid_sample": grid_sample,
    "F.scaled_dot_product_attention": attention,
})
