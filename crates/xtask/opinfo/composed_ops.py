"""Ops that Sconce lacks, but which a few of its methods make. They bring more shapes to those methods."""

import math

from basic_ops import reduction, spread
from recording import cast, lacks, step, table


def loss(each):
    def call(x, target, reduction="mean"):
        y = each(x.sub(target))
        return y if reduction == "none" else step(reduction, y, None)
    return call


def with_mean(op):
    def call(x, dim=None, keepdim=False, unbiased=True, correction=None):
        mean = reduction("mean")(x, None if isinstance(dim, bool) else dim, keepdim)
        return [spread(op)(x, dim, unbiased, keepdim, correction), mean]
    return call


COMPOSED = table({
    "addmm addmm.decomposed addmv": lambda x, a, b, alpha=1, beta=1: a.matmul(b).mul(alpha).add(x.mul(beta) if beta else 0),
    "addbmm": lambda x, a, b, alpha=1, beta=1: step("einsum", "bij,bjk->ik", [a, b]).mul(alpha).add(x.mul(beta) if beta else 0),
    "linalg.vecdot": lambda a, b, dim=-1: a.mul(b).sum(dim),
    "F.bilinear": lambda a, b, weight, bias=None: step("einsum", "...i,oij,...j->...o", [a, weight, b]).add(bias or 0),
    "var_mean var_mean.unbiased": with_mean("var"), "std_mean std_mean.unbiased": with_mean("std"),
    "nansum": lambda x, dim=None, keepdim=False: reduction("sum")(x.masked_fill(x.ne(x), 0), dim, keepdim),
    "F.softmin F.softmin.with_dtype": lambda x, dim, dtype=None: cast(x, dtype).neg().softmax(dim),
    "aminmax": lambda x, dim=None, keepdim=False: [reduction(op)(x, dim, keepdim) for op in ("min", "max")],
    "addcmul": lambda x, a, b, value=1: a.mul(value).mul(b).add(x),
    "addr": lambda x, a, b, alpha=1, beta=1: a.outer(b).mul(alpha).add(x.mul(beta) if beta else 0),
    "deg2rad": lambda x: x.mul(math.pi / 180), "rad2deg": lambda x: x.mul(180 / math.pi),
    "isposinf": lambda x: x.is_inf().and_(x.gt(0)), "isneginf": lambda x: x.is_inf().and_(x.lt(0)),
    "F.threshold": lambda x, threshold, value: x.masked_fill(x.le(threshold), value),
    "F.mse_loss": loss(lambda gap: gap.square()), "F.l1_loss": loss(lambda gap: gap.abs()),
    "F.pairwise_distance": lambda a, b, p=2, eps=1e-6, keepdim=False: step("norm" + "_keepdim" * keepdim, a.sub(b).add(eps), p, [-1]),
    "F.channel_shuffle": lambda x, groups: x.unflatten(1, [groups, x.shape[1] // groups]).transpose(1, 2).flatten(1, 2),
    "vstack": lambda xs: step("cat", [x.atleast_2d() for x in xs], 0),
    "hstack": lambda xs: step("cat", [x.atleast_1d() for x in xs], int(xs[0].ndim > 1)),
    "diagflat": lambda x, offset=0: lacks(offset=offset) or x.flatten(0, -1).diag_embed(),
    "diag": lambda x, diagonal=0: x.diagonal(diagonal, 0, 1) if x.ndim == 2 else lacks(offset=diagonal) or x.diag_embed(),
})
