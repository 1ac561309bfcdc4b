"""Writes the files in this folder, but for the checkpoint. Needs NumPy, PyTorch and safetensors."""

import argparse
import collections

import numpy as np
import safetensors.torch
import torch

grid = torch.arange(12.0).reshape(3, 4)
dtypes = "bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64".split()
tensors = {name: torch.tensor([0, 1, 1]).to(getattr(torch, name)) for name in dtypes}
tensors |= {"scalar": torch.tensor(7), "empty": torch.zeros(2, 0)}
unsigned = {
    "u16": torch.tensor([65535], dtype=torch.uint16),
    "u32": torch.tensor([2**32 - 1], dtype=torch.uint32),
    "u64": torch.tensor([2**63 - 1], dtype=torch.uint64),
    "too_large": torch.tensor([2**63], dtype=torch.uint64),
}
safetensors.torch.save_file(
    tensors | unsigned | {"f8": torch.zeros(1).to(torch.float8_e4m3fn)}, "dtypes.safetensors"
)


class Trap:
    def __reduce__(self):
        return exec, ("open('trap_was_run', 'w')",)


views = collections.OrderedDict(
    whole=torch.nn.Parameter(grid),
    column=grid[:, 1],
    turned=grid.T[1:3],
    repeated=grid[2, 2:].expand(2, 2),
)
nested = tensors | {
    "model": views,
    "optimizer": {"state": {0: {"step": torch.tensor(3)}}, "groups": [{"lr": 0.1}]},
    "epoch": 2**70,
    "args": argparse.Namespace(name="run", sizes={1, 2}),
    "trap": Trap(),
    "complex": torch.zeros(1, dtype=torch.complex64),
}
torch.save(nested | unsigned, "nested.pt")
torch.save(nested, "protocol4.pt", pickle_protocol=4)
torch.save(nested, "legacy.pt", _use_new_zipfile_serialization=False)
torch.save(grid[1], "alone.pt")
torch.save(torch.nn.Linear(1, 1), "whole_model.pt")

cube = np.arange(24).reshape(2, 3, 4)
np.savez_compressed(
    "arrays.npz",
    fortran=np.asfortranarray(cube.astype(">i2")),
    half=np.array([1.5], ">f2"),
    scalar=np.float64(2.5),
    empty=np.zeros((0, 3), "u1"),
    u32=np.array([2**32 - 1], ">u4"),
    text=np.array(["a"]),
    objects=np.array([Trap()], object),
)
with open("version2.npy", "wb") as file:
    np.lib.format.write_array(file, cube.astype("<f4"), version=(2, 0))
