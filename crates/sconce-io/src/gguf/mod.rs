//! GGUF, the format of llama.cpp: typed metadata, and tensors that may be quantised.
//!
//! A file is little-endian. It has `GGUF`, a version, the counts of tensors and keys, each key with its
//! value, and each tensor's name, axes (innermost first), type and offset. The data follows at the
//! next multiple of the alignment.

mod header;
mod save;
pub(crate) mod split;
mod value;

use sconce_core::{BlockFormat, DType};

pub(crate) use self::header::{Keys, read};
pub use self::save::save_gguf;
pub use self::value::GgufValue;

pub(crate) const MAGIC: &[u8] = b"GGUF";

const ALIGNMENT_KEY: &str = "general.alignment";
const ALIGNMENT: u64 = 32;

#[derive(Clone, Copy, PartialEq)]
enum Type {
    Plain(DType),
    Quantized(BlockFormat),
}

const TYPES: [(u32, Type); 18] = {
    use BlockFormat::*;
    use DType::*;
    use Type::{Plain, Quantized};
    [
        (0, Plain(F32)),
        (1, Plain(F16)),
        (2, Quantized(Q4_0)),
        (3, Quantized(Q4_1)),
        (6, Quantized(Q5_0)),
        (7, Quantized(Q5_1)),
        (8, Quantized(Q8_0)),
        (10, Quantized(Q2_K)),
        (11, Quantized(Q3_K)),
        (12, Quantized(Q4_K)),
        (13, Quantized(Q5_K)),
        (14, Quantized(Q6_K)),
        (24, Plain(I8)),
        (25, Plain(I16)),
        (26, Plain(I32)),
        (27, Plain(I64)),
        (28, Plain(F64)),
        (30, Plain(BF16)),
    ]
};

/// What an error calls a type that is not in [`TYPES`].
fn name_of_other(id: u32) -> String {
    let name = match id {
        9 => "Q8_1",
        15 => "Q8_K",
        16 => "IQ2_XXS",
        17 => "IQ2_XS",
        18 => "IQ3_XXS",
        19 => "IQ1_S",
        20 => "IQ4_NL",
        21 => "IQ3_S",
        22 => "IQ2_S",
        23 => "IQ4_XS",
        29 => "IQ1_M",
        34 => "TQ1_0",
        35 => "TQ2_0",
        39 => "MXFP4",
        40 => "NVFP4",
        41 => "Q1_0",
        _ => return format!("of GGUF's type {id}"),
    };
    name.to_owned()
}
