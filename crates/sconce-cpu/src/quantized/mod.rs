//! Quantised weights: unpacking them, packing them, and products with them.
//!
//! Blocks are read as a file has them, so no second copy of a weight is kept. One routine unpacks
//! every format, from its [`Packing`](sconce_base::blocks::Packing), and is compiled for each
//! instruction set in `vectors`.

mod dequantize;
mod many_rows;
mod one_row;
mod pack;
mod product;
mod rounding;
mod unpack;
mod vectors;

use sconce_base::{BlockFormat, Result};

pub use self::pack::quantize;
pub use self::vectors::Kernel;
use self::vectors::Work;
use crate::parallel;

/// A matrix of whole blocks, row after row, and the kernel that is to read it.
#[derive(Clone, Copy)]
pub struct Blocks<'a> {
    /// The blocks, at any alignment.
    pub bytes: &'a [u8],
    /// Their format.
    pub format: BlockFormat,
    /// The instruction set.
    pub kernel: Kernel,
}

impl Blocks<'_> {
    /// Fills `out` with the weights.
    pub fn dequantize(self, out: &mut [f32]) -> Result<()> {
        let unit = 4 * self.format.block_len();
        parallel::chunks(out, unit, unit, &|start, out| {
            self.part(start, out.len()).run(dequantize::Dequantize(out));
            Ok(())
        })
    }

    /// The `len` weights from `start` on, which are whole blocks.
    fn part(self, start: usize, len: usize) -> Self {
        let bytes = |weights| weights / self.format.block_len() * self.format.block_bytes();
        Self { bytes: &self.bytes[bytes(start)..][..bytes(len)], ..self }
    }

    fn run(self, work: impl Work) {
        macro_rules! by_format {
            ($($number:literal)+) => {
                match self.format as usize {
                    $($number => self.kernel.run::<$number>(self.bytes, work),)+
                    _ => unreachable!("{} has no kernel", self.format),
                }
            };
        }
        by_format!(0 1 2 3 4 5 6 7 8 9);
    }
}
