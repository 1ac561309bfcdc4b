"""Writes layers.safetensors: PyTorch's weights, inputs and outputs for the layers of `sconce::nn`."""

from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import distributions, nn
from torch.nn import functional as F

torch.manual_seed(0)
torch.set_grad_enabled(False)
tensors = {}


def record(name, layer, run, **shapes):
    for key, value in layer.state_dict().items():
        tensors[f"{name}.weights.{key}"] = value.normal_(0, 0.5)
    inputs = {key: torch.randn(shape) for key, shape in shapes.items()}
    tensors.update({f"{name}.{key}": value for key, value in inputs.items()})
    tensors[f"{name}.y"] = (run or layer)(*inputs.values()).contiguous()


record("conv3d", nn.Conv3d(2, 4, (2, 1, 3), padding=(1, 0, 1), groups=2), None, x=(1, 2, 3, 2, 4))
record("up1d", nn.ConvTranspose1d(2, 3, 3, stride=2, output_padding=1), None, x=(2, 2, 4))
record("up2d", nn.ConvTranspose2d(4, 6, (2, 3), stride=2, groups=2), None, x=(1, 4, 2, 3))
record("up3d", nn.ConvTranspose3d(2, 1, 2, bias=False), None, x=(1, 2, 2, 2, 2))
record("group", nn.GroupNorm(2, 4), None, x=(2, 4, 3))
record("instance", nn.InstanceNorm2d(3), None, x=(2, 3, 2, 2))
record("affine", nn.InstanceNorm1d(3, affine=True), None, x=(2, 3, 4))
record("mlp", nn.Sequential(nn.Linear(3, 4), nn.ELU(0.5), nn.Linear(4, 2)), None, x=(2, 3))

own = nn.MultiheadAttention(6, 2, batch_first=True)
record("own", own, lambda x: own(x, x, x)[0], x=(2, 3, 6))
cross = nn.MultiheadAttention(6, 3, bias=False, kdim=2, vdim=4, batch_first=True)
padded = torch.tensor([[False, False, True, True], [False] * 4])
record("cross", cross, lambda *qkv: cross(*qkv, padded)[0], x=(2, 3, 6), k=(2, 4, 2), v=(2, 4, 4))

lstm = nn.LSTM(3, 2, num_layers=2, bidirectional=True, batch_first=True)


def run_lstm(x, hidden, cell):
    output, state = lstm(x, (hidden, cell))
    return torch.cat([part.flatten() for part in (output, *state)])


record("lstm", lstm, run_lstm, x=(2, 5, 3), hidden=(4, 2, 2), cell=(4, 2, 2))
gru = nn.GRU(3, 2, num_layers=2, bidirectional=True, batch_first=True)
record("gru", gru, lambda *inputs: torch.cat([part.flatten() for part in gru(*inputs)]), x=(2, 5, 3), hidden=(4, 2, 2))

a, b, at = torch.tensor([0.5, 2.0]), torch.tensor([1.5, 0.25]), torch.tensor([0.25, 0.75])
tensors["log_probs"] = torch.stack([
    distributions.Normal(a, b).log_prob(at),
    distributions.Gumbel(a, b).log_prob(at),
    distributions.Beta(a, b).log_prob(at),
    distributions.Bernoulli(at).log_prob(torch.tensor([1.0, 0.0])),
    distributions.Categorical(a).log_prob(torch.tensor([1, 0])),
    F.l1_loss(a, b, reduction="none"),
    F.smooth_l1_loss(a, b, reduction="none", beta=1.5),
])
save_file(tensors, Path(__file__).with_name("layers.safetensors"))
