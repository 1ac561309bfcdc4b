//! The tensors of a direct call, from a short text.

use sconce_core::{Backend, DType, Device, Result, Tensor, backend::unsupported};

/// Makes a tensor for each word of `text`. A word is a letter and the lengths, such as `f2,n`.
///
/// | Letter | Elements |
/// |---|---|
/// | `f` | Floats of `dtype`, which differ from tensor to tensor |
/// | `t` | The same, with the axes stored in reverse order |
/// | `b`, `u` | `Bool` and `U8` |
/// | `i` | Indices that are in range |
/// | `x`, `y` | Indices that are too large, and negative |
pub(super) fn parse<B: Backend>(
    text: &str,
    n: usize,
    dtype: DType,
    device: &Device<B>,
) -> Result<Vec<Tensor<B>>> {
    let tensor = |(position, word): (usize, &str)| {
        let (letter, lengths) = word.split_at(1);
        let mut shape: Vec<usize> =
            lengths.split(',').map(|len| len.parse().unwrap_or(n)).collect();
        let (dtype, value) = match letter {
            "f" | "t" => (dtype, position as i64 + 2),
            "b" => (DType::Bool, 1),
            "u" => (DType::U8, 1),
            "i" => (DType::I64, 0),
            "x" => (DType::I64, 1 << 40),
            "y" => (DType::I64, -1),
            _ => return Err(unsupported(word)),
        };
        if letter != "t" {
            return Tensor::full(shape, value, dtype, device);
        }
        shape.reverse();
        Tensor::full(&shape, value, dtype, device)?.permute(Vec::from_iter((0..shape.len()).rev()))
    };
    text.split(' ').enumerate().map(tensor).collect()
}
