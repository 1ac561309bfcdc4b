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


def loss(function, values, targets, **options):
    x = leaf(values)
    result = function(x, targets, **options)
    result.sum().backward()
    return result.flatten().tolist() + x.grad.flatten().tolist()


chances = torch.tensor([0.0, 1.0, 0.25, 1.0], dtype=torch.float64)
scores, classes = [[1.0, 2.0, 0.5], [0.0, -1.0, 3.0], [2.0, 2.0, 2.0]], torch.tensor([2, 7, 0])
optim = torch.optim
expected = {
    "sgd": trained(optim.SGD),
    "clipped": trained(optim.SGD, clip=2.5),
    "momentum": trained(optim.SGD, momentum=0.9, weight_decay=0.1),
    "nesterov": trained(optim.SGD, momentum=0.9, nesterov=True),
    "adam": trained(optim.Adam, weight_decay=0.1, betas=(0.8, 0.9), eps=1e-2),
    "adamw": trained(optim.AdamW),
    "mse": loss(F.mse_loss, [0.0, 0.0, 0.5, 1.0], chances),
    "bce": loss(F.binary_cross_entropy, [0.0, 0.0, 0.5, 1.0], chances, reduction="none"),
    "logits": loss(F.binary_cross_entropy_with_logits, [800.0, -800.0, 0.0, 2.0], chances, reduction="sum"),
    "ignored": loss(F.cross_entropy, scores, classes, ignore_index=7),
    "smoothed": loss(F.cross_entropy, scores, classes, ignore_index=7, label_smoothing=0.2, reduction="none"),
}
(Path(__file__).parent / "training.json").write_text(json.dumps(expected) + "\n")
