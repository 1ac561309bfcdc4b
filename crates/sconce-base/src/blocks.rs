//! The formats of quantised weights, and where a block of each keeps its bits.

use std::fmt;
use std::str::FromStr;

use crate::{Error, Result, error};

/// How the weights of a quantised tensor are packed. These are GGUF's types, under its names.
///
/// A block holds consecutive weights of one row, as small integers with the scales that they share.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(non_camel_case_types)]
pub enum BlockFormat {
    /// 32 weights of 4 bits, and a scale.
    Q4_0,
    /// 32 weights of 4 bits, a scale and a minimum.
    Q4_1,
    /// 32 weights of 5 bits, and a scale.
    Q5_0,
    /// 32 weights of 5 bits, a scale and a minimum.
    Q5_1,
    /// 32 weights of 8 bits, and a scale.
    Q8_0,
    /// 256 weights of 2 bits. Each 16 have a scale and a minimum.
    Q2_K,
    /// 256 weights of 3 bits. Each 16 have a scale.
    Q3_K,
    /// 256 weights of 4 bits. Each 32 have a scale and a minimum.
    Q4_K,
    /// 256 weights of 5 bits. Each 32 have a scale and a minimum.
    Q5_K,
    /// 256 weights of 6 bits. Each 16 have a scale.
    Q6_K,
}

impl BlockFormat {
    /// Every format.
    pub const ALL: &[Self] = {
        use BlockFormat::*;
        &[Q4_0, Q4_1, Q5_0, Q5_1, Q8_0, Q2_K, Q3_K, Q4_K, Q5_K, Q6_K]
    };

    /// How many weights a block holds.
    pub const fn block_len(self) -> usize {
        self.packing().len()
    }

    /// How many bytes a block takes.
    pub const fn block_bytes(self) -> usize {
        self.packing().bytes
    }

    /// The table that the host kernels and the composition both unpack by.
    #[doc(hidden)]
    pub const fn packing(self) -> Packing {
        const fn field(at: usize, bits: usize, run: usize) -> Field {
            Field { at, bits, run }
        }
        let (bytes, low, high, zero) = match self {
            Self::Q4_0 => (18, field(2, 4, 16), None, 8),
            Self::Q4_1 => (20, field(4, 4, 16), None, 0),
            Self::Q5_0 => (22, field(6, 4, 16), Some(field(2, 1, 1)), 16),
            Self::Q5_1 => (24, field(8, 4, 16), Some(field(4, 1, 1)), 0),
            Self::Q8_0 => (34, field(2, 8, 32), None, 0),
            Self::Q2_K => (84, field(16, 2, 32), None, 0),
            Self::Q3_K => (110, field(32, 2, 32), Some(field(0, 1, 32)), 4),
            Self::Q4_K => (144, field(16, 4, 32), None, 0),
            Self::Q5_K => (176, field(48, 4, 32), Some(field(16, 1, 32)), 0),
            Self::Q6_K => (210, field(0, 4, 64), Some(field(128, 2, 32)), 32),
        };
        let (scale, offset, groups) = match self {
            Self::Q4_0 | Self::Q5_0 | Self::Q8_0 => (0, None, Groups::One),
            Self::Q4_1 | Self::Q5_1 => (0, Some(2), Groups::One),
            Self::Q2_K => (80, Some(82), Groups::Nibbles(0)),
            Self::Q3_K => (108, None, Groups::Split(field(96, 4, 8), field(104, 2, 4))),
            Self::Q4_K | Self::Q5_K => (0, Some(2), Groups::SixBits(4)),
            Self::Q6_K => (208, None, Groups::Bytes(192)),
        };
        Packing { bytes, low, high, zero, scale, offset, groups }
    }
}

impl fmt::Display for BlockFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}"))
    }
}

/// Parses a name such as `Q4_K`, in any letter case.
impl FromStr for BlockFormat {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let found = Self::ALL.iter().find(|format| format.to_string().eq_ignore_ascii_case(name));
        let unknown =
            || error!(InvalidArgument, "unknown format {name:?}: expected one of {:?}", Self::ALL);
        found.copied().ok_or_else(unknown)
    }
}

/// A block's layout, with places in bytes. A weight is `scale * (code - zero) + offset`.
#[derive(Clone, Copy)]
pub struct Packing {
    /// The size of a block.
    pub bytes: usize,
    /// The low bits of each code. A code of 8 bits is signed.
    pub low: Field,
    /// The bits above those.
    pub high: Option<Field>,
    /// The code that stands for 0.
    pub zero: u8,
    /// The place of the block's scale, an `f16`.
    pub scale: usize,
    /// The place of the block's offset, an `f16`.
    pub offset: Option<usize>,
    /// What those two are multiplied by, for each group of weights.
    pub groups: Groups,
}

impl Packing {
    const fn len(&self) -> usize {
        if matches!(self.groups, Groups::One) { 32 } else { 256 }
    }

    /// How many weights share a scale.
    pub const fn group_len(&self) -> usize {
        if matches!(self.groups, Groups::One | Groups::SixBits(_)) { 32 } else { 16 }
    }

    /// The bits in a code.
    pub const fn bits(&self) -> usize {
        self.low.bits + if let Some(high) = self.high { high.bits } else { 0 }
    }
}

/// A list of small numbers. The first `run` are the lowest bits of `run` bytes, and the next `run` are
/// the bits above those. Once these bytes are full, the list goes on in the next `run`.
#[derive(Clone, Copy)]
pub struct Field {
    /// The first byte.
    pub at: usize,
    /// The bits in a number: 1, 2, 4 or 8.
    pub bits: usize,
    /// How many bytes are filled together.
    pub run: usize,
}

impl Field {
    /// The byte that holds the number at `position`, and how far up in it that is.
    #[inline(always)]
    pub const fn place(self, position: usize) -> (usize, usize) {
        let (layer, layers) = (position / self.run, 8 / self.bits);
        (self.at + layer / layers * self.run + position % self.run, layer % layers * self.bits)
    }
}

/// The integers that a block's scale and offset are multiplied by. Those of the offset are negated.
#[derive(Clone, Copy)]
pub enum Groups {
    /// The block is one group, and has none.
    One,
    /// From this place, 16 bytes. The low half of each is for the scale, and the high one for the offset.
    Nibbles(usize),
    /// 16 for the scale, each plus 32: their low four bits, and their high two.
    Split(Field, Field),
    /// From this place, 12 bytes hold 8 for the scale and 8 for the offset. The first four of each are
    /// the low six bits of a byte. The others have a half of one of the last four bytes, below the two
    /// bits that are left in the byte of the number four before.
    SixBits(usize),
    /// From this place, 16 signed bytes for the scale.
    Bytes(usize),
}
