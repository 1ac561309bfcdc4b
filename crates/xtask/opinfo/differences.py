"""Why a case may fail: a rule of Sconce's that differs from PyTorch's, or a fault in PyTorch's result."""

import re

# A pattern for "NAME DEVICE: MESSAGE", and the rule. docs/semantics.md lists each.
DELIBERATE = [
    (r"Axis error: .* for rank 0", "rank 0 has no axis"),
    (r"DType error: .* needs floats", "float ops refuse integers"),
    (r"DType error: .* dtypes differ", "dtypes do not mix"),
    (r"DType error: .* does not fit", "a number must fit an integer dtype"),
    (r"DType error: .* indices must be i64", "indices are I64"),
    (r"integer exponent is negative", "a negative integer exponent is refused"),
    (r"^cat/.*(\[0\] and|for rank 1)", "the shapes of empty tensors are checked"),
    (r"^(__rdiv__|div.no_rounding_mode|true_divide)/.* is (i64|u8) .* expected f32", "integer div truncates"),
    (r"^(byte|char|short|int|long)/b?f\d+/.* at element", "a cast to an integer saturates"),
    (r"^take/.*the index -\d+ is outside", "an index is not negative"),
    (r"eps must be finite and at least 0", "eps is not negative"),
    (r"^index_copy/\w+/2/grad .* has 0.0 ", "a write that is overwritten gets no gradient"),
    (r"^(clamp/\w+/25|nn.functional.(elu|relu6|hardtanh)/\w+/(12|14|26|30))/grad ", "the gradient at a NaN is not specified"),
    (r"^topk/.* `s0_1` has", "topk is stable"),
]
# Each of these was checked against the exact result.
PYTORCH_IS_OFF = [
    (r"^hypot/.*/grad .* expected (NaN|inf)", "its hypot gradient overflows at 3.4e38"),
    (r"^nn.functional.layer_norm/f32/2/grad", "it gives 1.3e-5 for an exact 0"),
    (r"^nn.functional.normalize/f32/2/grad", "both give rounding noise for an exact 0"),
    (r"^logcumsumexp/f32/1/grad", "at 10,000 its F32 gradient is 6e-4 off, and Sconce's 2e-4"),
    (r"^digamma/.*/grad .* has inf ", "its digamma has a finite slope at a pole"),
    (r"^polar/f32/(15|16|56|57)/grad", "its polar gradient takes the radius to be above 0"),
    (r"^linspace/bf16/32 ", "its BF16 linspace is a step off"),
]


def explanation(name, message):
    """The reason for this failure, or None if it is a fault of Sconce's."""
    for label, rules in (("by design", DELIBERATE), ("PyTorch is off", PYTORCH_IS_OFF)):
        for pattern, reason in rules:
            if re.search(pattern, f"{name} {message}"):
                return f"{label}: {reason}"
    return None
