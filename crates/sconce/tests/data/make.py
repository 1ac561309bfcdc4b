"""Writes the files in this folder, but for the checkpoint and `var_store.ot`, which tch wrote.

Needs NumPy, PyTorch and safetensors.
"""

import argparse
import collections
import io
import zipfile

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

arrays = {
    "plain": np.array([[1, 200]], "f4"),
    "fortran": np.asfortranarray(cube.astype(">i2")),
    "empty": np.zeros((0, 3), "u1"),
    "text": np.array(["a"]),
}
network = torch.nn.Sequential(torch.nn.Linear(1, 2), torch.nn.BatchNorm1d(2))
network[1].register_buffer("unsaved", torch.zeros(1), persistent=False)
beside = {
    "weight": grid[:1, 1:2],
    "rows": [grid[0], (5, grid[1])],
    "arrays": arrays,
    "network": network,
    "args": argparse.Namespace(mean=grid[2]),
}
torch.save(beside, "beside1.pt", pickle_protocol=1)
torch.save(arrays, "legacy1.pt", pickle_protocol=1, _use_new_zipfile_serialization=False)
torch.save(beside, "beside2.pt")
torch.save(beside, "beside5.pt", pickle_protocol=5)
script = io.BytesIO()
torch.jit.save(torch.jit.script(network), script)
# Its debugging records name the paths of the sources.
with zipfile.ZipFile(script) as whole, zipfile.ZipFile("script.pt", "w") as kept:
    for member in whole.infolist():
        if not member.filename.endswith(".debug_pkl"):
            kept.writestr(member, whole.read(member))
torch.save({"deep": torch.zeros([1] * 17), "fine": grid}, "odd.pt")
torch.save(torch.nn.Linear(2, 3).state_dict(), "checkpoint_epoch_0010.pt")

each_byte = torch.arange(256, dtype=torch.uint8)
eights = {}
for name in "e4m3fn e5m2 e4m3fnuz e5m2fnuz e8m0fnu".split():
    values = each_byte.clone().view(getattr(torch, f"float8_{name}"))
    eights[name] = {"stored": values, "expected": values.float().bfloat16()}
torch.save(eights, "float8.pt")
