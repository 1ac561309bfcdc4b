"""Writes training.json: what PyTorch gives for the optimisers and the losses."""

import json
from pathlib import Path

import torch
import torch.nn.functional as F


def leaf(values):
    return torch.tensor(values, dtype=torch.float64, requires_grad=True)


def trained(optimizer, clip=None, **options):
    x = leaf([1.0, -2.0, 0.5])
    optimizer = optimizer([x], lr=0.1, **options)
    for _ in range(5):
        optimizer.zero_grad()
        (x * x.exp()).sum().backward()
        if clip:
            torch.nn.utils.clip_grad_norm_([x], clip)
        optimizer.step()
    return x.tolist()


def rosenbrock(**options):
    x = leaf([-1.0, 0.5, 2.0])
    optimizer = torch.optim.LBFGS([x], max_iter=4, history_size=3, **options)

    def closure():
        optimizer.zero_grad()
        value = (10 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()
        value.backward()
        return value

    return [optimizer.step(closure).item() for _ in range(3)] + x.tolist()


def ctc(x, targets, **options):
    sizes = [len(target) for target in targets]
    flat = torch.tensor(sum(targets, []))
    return F.ctc_loss(x.log_softmax(2).transpose(0, 1), flat, [5, 4, 2, 2], sizes, zero_infinity=True, **options)


def loss(function, values, targets, **options):
    x = leaf(values)
    result = function(x, targets, **options)
    result.sum().backward()
    return result.flatten().tolist() + x.grad.flatten().tolist()


chances = torch.tensor([0.0, 1.0, 0.25, 1.0], dtype=torch.float64)
scores, classes = [[1.0, 2.0, 0.5], [0.0, -1.0, 3.0], [2.0, 2.0, 2.0]], torch.tensor([2, 7, 0])
weights, soft = torch.tensor([0.5, 2.0, 1.0], dtype=torch.float64), leaf(scores).detach().flip(0).softmax(1)
frames = torch.arange(60, dtype=torch.float64).sin().reshape(4, 5, 3).tolist()
optim = torch.optim
expected = {
    "sgd": trained(optim.SGD),
    "clipped": trained(optim.SGD, clip=2.5),
    "momentum": trained(optim.SGD, momentum=0.9, weight_decay=0.1),
    "nesterov": trained(optim.SGD, momentum=0.9, nesterov=True),
    "adam": trained(optim.Adam, weight_decay=0.1, betas=(0.8, 0.9), eps=1e-2),
    "adamw": trained(optim.AdamW),
    "rmsprop": trained(optim.RMSprop),
    "centered": trained(optim.RMSprop, alpha=0.9, eps=1e-3, momentum=0.5, centered=True, weight_decay=0.1),
    "adagrad": trained(optim.Adagrad),
    "lbfgs": rosenbrock(lr=0.5),
    "wolfe": rosenbrock(line_search_fn="strong_wolfe"),
    "huber": loss(F.huber_loss, [0.0, 0.0, 0.5, 1.0], chances, delta=0.5),
    "kl": loss(F.kl_div, [0.0, 0.0, 0.5, 1.0], chances, reduction="batchmean"),
    "nll": loss(F.nll_loss, scores, classes, weight=weights, ignore_index=7),
    "weighted": loss(F.cross_entropy, scores, classes, weight=weights, ignore_index=7, label_smoothing=0.2),
    "soft": loss(F.cross_entropy, scores, soft, weight=weights, label_smoothing=0.2),
    "ctc": loss(ctc, frames, [[1, 1, 2], [2], [], [2, 2]]),
    "ctc_blank": loss(ctc, frames, [[0, 1], [1, 1], [0], [0, 1]], blank=2, reduction="none"),
    "mse": loss(F.mse_loss, [0.0, 0.0, 0.5, 1.0], chances),
    "bce": loss(F.binary_cross_entropy, [0.0, 0.0, 0.5, 1.0], chances, reduction="none"),
    "logits": loss(F.binary_cross_entropy_with_logits, [800.0, -800.0, 0.0, 2.0], chances, reduction="sum"),
    "ignored": loss(F.cross_entropy, scores, classes, ignore_index=7),
    "smoothed": loss(F.cross_entropy, scores, classes, ignore_index=7, label_smoothing=0.2, reduction="none"),
}
(Path(__file__).parent / "training.json").write_text(json.dumps(expected) + "\n")
