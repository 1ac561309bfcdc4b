"""The PyTorch side of the tutorial. It writes port.safetensors, which port.rs reads."""

from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import nn
from torch.nn import functional as F


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(1, 8, 3, padding=1)
        self.norm = nn.BatchNorm2d(8)
        self.head = nn.Linear(8 * 4 * 4, 2)

    def forward(self, x):
        x = F.relu(self.norm(self.conv(x)))
        return self.head(F.max_pool2d(x, 2).flatten(1))


torch.manual_seed(0)
model, x, labels = Net(), torch.randn(16, 1, 8, 8), torch.randint(2, (16,))
model(x)  # moves the running statistics from their first values

saved = {f"model.{name}": value.clone() for name, value in model.state_dict().items()}
saved.update(x=x, labels=labels, logits=model.eval()(x).detach())

model.train()
optimizer, losses = torch.optim.SGD(model.parameters(), lr=0.02), []
for _ in range(10):
    optimizer.zero_grad()
    loss = F.cross_entropy(model(x), labels)
    loss.backward()
    optimizer.step()
    losses.append(loss.item())

saved.update(losses=torch.tensor(losses))
save_file(saved, Path(__file__).with_suffix(".safetensors"))
