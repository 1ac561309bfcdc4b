"""Writes blocks.gguf and its split form with the `gguf` package, which is the reference for values."""

from pathlib import Path

import gguf
import numpy
from gguf import GGMLQuantizationType as Type

HERE = Path(__file__).parent
FORMATS = "Q4_0 Q4_1 Q5_0 Q5_1 Q8_0 Q2_K Q3_K Q4_K Q5_K Q6_K".split()
rng = numpy.random.default_rng(0)


def blocks(kind, rows):
    return rng.integers(256, size=(rows, gguf.GGML_QUANT_SIZES[kind][1]), dtype=numpy.uint8)


def finish(file):
    file.write_header_to_file()
    file.write_kv_data_to_file()
    file.write_tensors_to_file()
    file.close()


file = gguf.GGUFWriter(HERE / "blocks.gguf", "test")
file.add_custom_alignment(64)
for kind in "uint8 int8 uint16 int16 uint32 int32 uint64 int64 float32 float64".split():
    getattr(file, f"add_{kind}")(kind, 7)
file.add_bool("flag", True)
file.add_array("words", ["é", ""])
file.add_array("nested", [[1, 2], [3]])
for name in FORMATS:
    data = blocks(Type[name], 2)
    file.add_tensor(name, data, raw_dtype=Type[name])
    file.add_tensor(f"{name}.values", gguf.dequantize(data, Type[name]))
# The second row has ties, and the third is zeros.
floats = numpy.stack([rng.normal(size=64), numpy.arange(64) % 17 / 2 - 4, numpy.zeros(64)]).astype("f4")
for name in ["Q4_0", "Q8_0"]:
    file.add_tensor(f"floats.{name}", gguf.quantize(floats, Type[name]), raw_dtype=Type[name])
file.add_tensor("cube", numpy.arange(24, dtype="f2").reshape(2, 3, 4))
file.add_tensor("other", blocks(Type.IQ4_NL, 1), raw_dtype=Type.IQ4_NL)
# The last tensor needs no padding, so a cut anywhere loses data.
file.add_tensor("floats", floats)
finish(file)

file = gguf.GGUFWriter(HERE / "split.gguf", "test", split_max_tensors=1)
file.add_tensor("a", numpy.array([1, 2], dtype="i4"))
file.add_tensor("b", gguf.quantize(numpy.full((1, 32), -2, "f4"), Type.Q4_0), raw_dtype=Type.Q4_0)
finish(file)
