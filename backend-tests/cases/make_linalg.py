"""Writes linalg.jsonl: PyTorch's values, gradients and second derivatives for the factorisations.

Run `pip install torch`, and then this, in its own folder.
"""

import json

import torch
from torch import linalg

torch.manual_seed(0)
TOLERANCES = {"f64": 1e-8, "f32": 2e-4}
SQUARE = [(1, 1), (2, 3, 3), (6, 6)]
ANY = [(2, 3, 3), (5, 2), (2, 4), (1, 3)]


def rounded(*shape):
    """Exact in `F32`, and short as text."""
    return (torch.randn(shape, dtype=torch.float64) * 16).round() / 16


def general(shape):
    return rounded(*shape) + 2 * torch.eye(*shape[-2:]).flip(-1)


def positive(shape):
    a = rounded(*shape)
    return a @ a.mT + torch.eye(shape[-1])


def signs(vectors):
    """Sconce makes the largest element of each column positive."""
    return vectors.gather(-2, vectors.abs().argmax(-2, keepdim=True)).sign().detach()


def svd(a):
    u, s, vh = linalg.svd(a, full_matrices=False)
    return u * signs(u), s, vh * signs(u).mT


def eigh(a):
    values, vectors = linalg.eigh(a)
    return values, vectors * signs(vectors)


def tensor(x, dtype, **more):
    data = [float(f"{value:.11g}") for value in x.flatten().tolist()]
    return {"dtype": dtype, "shape": list(x.shape), "data": data, **more}


def step(op, args, out):
    return {"op": op, "args": args, "out": out}


def case(op, function, operands, dtype, order):
    """`order` is how often it differentiates. Each loss is a weighted sum of the sines of the last results."""
    leaves = {f"x{at}": x.clone().requires_grad_() for at, x in enumerate(operands)}
    inputs, borrowed = dict(leaves), [f"&{name}" for name in leaves]
    results = function(*leaves.values())
    results = {f"y{at}": y for at, y in enumerate([results] if torch.is_tensor(results) else results)}
    steps = [step("requires_grad", [f"${name}"], name) for name in leaves if order]
    steps.append(step(op, borrowed, list(results) if len(results) > 1 else "y0"))
    for level in range(order):
        inputs[f"loss{level}"] = loss = torch.zeros((), dtype=torch.float64)
        for name, y in results.items():
            inputs[f"w_{name}"] = rounded(*y.shape)
            loss = loss + (y.sin() * inputs[f"w_{name}"]).sum()
            steps += [
                step("sin", [f"${name}"], "term"),
                step("mul", ["$term", f"$w_{name}"], "term"),
                step("sum", ["$term", None], "term"),
                step("add", [f"$loss{level}", "$term"], f"loss{level}"),
            ]
        found = torch.autograd.grad(loss, list(leaves.values()), create_graph=True)
        results = {f"d{level}_{name}": gradient for name, gradient in zip(leaves, found)}
        steps.append(step("grad" if level + 1 == order else "grad_graph", [f"$loss{level}", borrowed], list(results)))
    expect = {
        name: tensor(y, dtype, rtol=TOLERANCES[dtype], atol=TOLERANCES[dtype] * max(1, y.abs().max().item()))
        for name, y in results.items()
    }
    shapes = "_".join("x".join(map(str, x.shape)) for x in operands)
    inputs = {name: tensor(x, dtype) for name, x in inputs.items()}
    return {"name": f"{op}/{shapes}/{dtype}/{order}", "inputs": inputs, "steps": steps, "expect": expect}


def refusal(op, operands, error, dtype="f32"):
    inputs = {f"x{at}": tensor(torch.tensor(x), dtype) for at, x in enumerate(operands)}
    steps = [step(op, [f"${name}" for name in inputs], "y")]
    return {"name": f"{op}/{error}", "inputs": inputs, "steps": steps, "error": error}


CALLS = [
    *[(op, getattr(linalg, op), [general(shape)]) for op in ["inv", "det", "slogdet", "matrix_exp"] for shape in SQUARE],
    *[(op, function, [positive(shape)]) for op, function in [("cholesky", linalg.cholesky), ("eigh", eigh)] for shape in SQUARE],
    *[(op, function, [general(shape)]) for op, function in [("qr", linalg.qr), ("svd", svd), ("pinv", linalg.pinv)] for shape in ANY],
    *[("solve", linalg.solve, [general(a), rounded(*b)]) for a, b in [((3, 3), (3,)), ((2, 3, 3), (2, 3)), ((2, 1, 3, 3), (2, 3, 2))]],
    *[("lstsq", lambda a, b: linalg.pinv(a) @ b, [general(a), rounded(*b)]) for a, b in [((5, 2), (5, 3)), ((2, 2, 4), (2, 2, 1))]],
]
SINGULAR = [[1.0, 2.0], [2.0, 4.0]]
REFUSALS = [
    refusal("inv", [SINGULAR], "invalid_argument"),
    refusal("solve", [SINGULAR, [1.0, 1.0]], "invalid_argument"),
    refusal("cholesky", [[[1.0, 2.0], [2.0, 1.0]]], "invalid_argument"),
    refusal("det", [[[1.0, 2.0]]], "shape"),
    refusal("pinv", [[1.0, 2.0]], "shape"),
    refusal("lstsq", [SINGULAR, [1.0, 2.0, 3.0]], "shape"),
]

with open("linalg.jsonl", "w") as file:
    cases = [case(*call, dtype, order) for call in CALLS for dtype, order in [("f32", 0), ("f64", 0), ("f64", 1), ("f64", 2)]]
    for each in cases + REFUSALS:
        print(json.dumps(each, separators=(",", ":")), file=file)
