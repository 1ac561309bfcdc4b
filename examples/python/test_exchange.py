"""Exchanges tensors between Sconce, NumPy and PyTorch. `cargo xtask python` runs it."""

import unittest

import numpy as np
import torch
from sconce_example import Tensor

LIBRARIES = [np, torch]


def address(array):
    return array.data_ptr() if isinstance(array, torch.Tensor) else array.ctypes.data


class Exchange(unittest.TestCase):
    def test_an_op_agrees_with_pytorch(self):
        x = torch.linspace(-3, 3, 12).view(3, 4).T
        torch.testing.assert_close(torch.from_dlpack(Tensor(x).softmax(-1)), x.softmax(-1))

    def test_every_dtype_and_layout_comes_back(self):
        for dtype in "bool uint8 int8 int16 int32 int64 float16 float32 float64".split():
            x = np.arange(24).astype(dtype).reshape(4, 6)
            for view in [x, x.T, x[::-1, 1::2], x[1, 2, ...], x[:0], np.broadcast_to(x[0], (3, 6))]:
                np.testing.assert_array_equal(np.from_dlpack(Tensor(view)), view, strict=True)
        half = torch.arange(6, dtype=torch.bfloat16)[1::2]
        torch.testing.assert_close(torch.from_dlpack(Tensor(half)), half)

    def test_no_write_crosses_in_either_direction(self):
        for library in LIBRARIES:
            source = library.ones(3)
            value = Tensor(source)
            source[0] = 7
            library.from_dlpack(value)[1] = 8
            self.assertEqual(library.from_dlpack(value).tolist(), [1, 1, 1])

    def test_a_released_tensor_is_not_copied_and_outlives_its_owner(self):
        for library in LIBRARIES:
            value = Tensor(library.ones(1000))
            before = value.address()
            array = library.from_dlpack(value.release())
            self.assertEqual(address(array), before)
            self.assertRaisesRegex(ValueError, "given away", value.softmax, 0)
            del value
            array += 1
            self.assertEqual(float(array.sum()), 2000)

    def test_what_cannot_be_exchanged_says_why(self):
        self.assertRaisesRegex(ValueError, "no dtype", Tensor, np.ones(2, np.complex64))
        self.assertRaisesRegex(BufferError, "no copy", np.from_dlpack, Tensor(np.ones(2)), copy=False)


if __name__ == "__main__":
    unittest.main()
