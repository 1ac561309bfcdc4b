"""Writes functions.jsonl: outside values of the functions that Sconce and its reference build on libm.

They come from mpmath at 60 digits. Run `pip install mpmath`, and then this, in its own folder.
"""

import json
import random
import struct

import mpmath

mpmath.mp.dps = 60
random.seed(0)

# The largest power of ten, the significant bits, and the relative tolerance.
DTYPES = {"f32": (37, 24, 1e-6), "f64": (300, 53, 1e-13)}
FUNCTIONS = {"lgamma": lambda x: mpmath.loggamma(x).real}


def magnitudes(low, high, count):
    return [10 ** random.uniform(low, high) for _ in range(count)]


def signed(values):
    return [random.choice([-1, 1]) * value for value in values]


def inputs(name, top, bits):
    near = [2.0**-power for power in range(1, bits)]
    everyday = [random.uniform(0, 6) for _ in range(60)]
    if name == "erf":
        return signed(magnitudes(-top, 1, 40) + everyday + [0.84375, 1.25, 1 / 0.35, 6, 30])
    if name == "erfc":
        return signed(magnitudes(-top, 0, 40) + everyday) + [7.5, 9]
    if name == "lgamma":
        return magnitudes(-top, top - 3, 40) + signed(everyday) + [1 + x for x in near]
    if name == "digamma":
        return magnitudes(-top, top, 40) + signed(everyday)
    if name == "asinh":
        return signed(magnitudes(-top, top, 40) + everyday + magnitudes(-9, 9, 30) + [2, 2**26])
    if name == "acosh":
        return [1 + x for x in near + everyday + magnitudes(0, top, 40)] + [1, 2, 2**26]
    return signed(magnitudes(-top, 0, 40) + [1 - x for x in near] + [x / 6 for x in everyday])


with open("functions.jsonl", "w") as file:
    for name in ["erf", "asinh", "acosh", "atanh", "erfc", "erfinv", "lgamma", "digamma"]:
        for dtype, (top, bits, rtol) in DTYPES.items():
            xs = inputs(name, top, bits)
            if dtype == "f32":
                xs = [struct.unpack("f", struct.pack("f", x))[0] for x in xs]
            ys = [float(FUNCTIONS.get(name, getattr(mpmath, name, None))(mpmath.mpf(x))) for x in xs]
            case = {
                "name": f"{name}/{dtype}",
                "inputs": {"x": {"dtype": dtype, "shape": [len(xs)], "data": xs}},
                "steps": [{"op": name, "args": ["$x"], "out": "y"}],
                "expect": {"y": {"dtype": dtype, "shape": [len(ys)], "data": ys, "rtol": rtol}},
            }
            print(json.dumps(case, separators=(",", ":")), file=file)
