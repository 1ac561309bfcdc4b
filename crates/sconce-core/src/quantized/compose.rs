//! Dequantising in ordinary ops, for blocks that are not on the host.
//!
//! Bits are picked out with exact arithmetic in `F32`, since not every GPU backend has integer kernels.

use sconce_base::blocks::{Field, Groups};

use crate::{Backend, BlockFormat, DType, Result, Tensor};

/// The weights of `blocks`, in order.
pub(super) fn dequantize<B: Backend>(blocks: Tensor<B>, format: BlockFormat) -> Result<Tensor<B>> {
    let (packing, len) = (format.packing(), format.block_len());
    let blocks = Bytes(blocks.reshape((-1, packing.bytes))?);
    let codes = match packing.high {
        Some(high) => blocks.joined(packing.low, high, len)? - i64::from(packing.zero),
        None if packing.bits() == 8 => signed(blocks.part(packing.low.at, len)?),
        None => blocks.numbers(packing.low, len)? - i64::from(packing.zero),
    };
    let mut scale = blocks.half(packing.scale)?;
    let mut offset = packing.offset.map(|at| blocks.half(at)).transpose()?;
    if let Some(multipliers) = blocks.multipliers(packing.groups)? {
        let groups = len / packing.group_len();
        let part = |which: usize| multipliers.clone().narrow(1, which * groups, groups);
        scale = (scale * part(0))?;
        offset = offset.map(|offset| offset.neg()? * part(1)).transpose()?;
    }
    let scaled = (codes?.unflatten(1, (-1, packing.group_len()))? * scale.unsqueeze(2))?;
    offset.into_iter().try_fold(scaled, |scaled, offset| scaled + offset.unsqueeze(2))
}

/// Bytes in two's complement.
fn signed<B: Backend>(bytes: Tensor<B>) -> Result<Tensor<B>> {
    bytes.clone().ge(128)?.where_cond(&bytes - 256.0, bytes)
}

/// `bits` bits of each byte, from the bit `shift` up.
fn bits_of<B: Backend>(bytes: &Tensor<B>, shift: usize, bits: usize) -> Result<Tensor<B>> {
    let from = |shift: usize| (bytes * f64::from(1 << shift).recip())?.floor();
    from(shift)? - from(shift + bits)? * (1 << bits)
}

/// A row for each block. What is read from it is `F32`.
struct Bytes<B: Backend>(Tensor<B>);

impl<B: Backend> Bytes<B> {
    fn part(&self, at: usize, len: usize) -> Result<Tensor<B>> {
        self.0.clone().narrow(1, at, len)?.cast(DType::F32)
    }

    /// The first `count` numbers of `field`.
    fn numbers(&self, Field { at, bits, run }: Field, count: usize) -> Result<Tensor<B>> {
        let runs = self.part(at, count * bits / 8)?.unflatten(1, (-1, run))?;
        let layers = (0..8).step_by(bits).map(|shift| bits_of(&runs, shift, bits));
        Tensor::stack(layers, 2)?.flatten(1, 3)
    }

    /// The first `count` numbers whose bits are in two fields.
    fn joined(&self, low: Field, high: Field, count: usize) -> Result<Tensor<B>> {
        self.numbers(low, count)? + self.numbers(high, count)? * (1 << low.bits)
    }

    /// The `f16` at `at`, as a column. No op reads bits as a float, so its high byte is looked up.
    fn half(&self, at: usize) -> Result<Tensor<B>> {
        // The top of the mantissa, and what its last bit is worth.
        let table: [[f32; 2]; 256] = std::array::from_fn(|high| {
            let (exponent, sign) = (high >> 2 & 31, if high < 128 { 1.0 } else { -1.0 });
            let unit = match exponent {
                31 => f32::INFINITY,
                _ => (1u32 << exponent.max(1)) as f32 / (1 << 25) as f32,
            };
            [((high & 3 | exponent.min(1) << 2) << 8) as f32, sign * unit]
        });
        let high = self.0.clone().select(1, at + 1)?.cast(DType::I64);
        let [top, unit] =
            Tensor::from_array(table, &self.0.device())?.index_select(0, high)?.chunks(1)?;
        let mantissa = (top + self.part(at, 1))?;
        let is_nan = unit.clone().is_inf()?.and(mantissa.clone().gt(1024))?;
        (mantissa * unit)?.masked_fill(is_nan, f64::NAN)
    }

    /// Those of each group's scale, and then any of its offset.
    fn multipliers(&self, groups: Groups) -> Result<Option<Tensor<B>>> {
        match groups {
            Groups::One => return Ok(None),
            Groups::Bytes(at) => signed(self.part(at, 16)?),
            Groups::Nibbles(at) => self.numbers(Field { at, bits: 4, run: 16 }, 32),
            Groups::Split(low, high) => self.joined(low, high, 16)? - 32.0,
            Groups::SixBits(at) => {
                let eight = |which: usize| {
                    let (own, shared) = (self.part(at + 4 * which, 4)?, self.part(at + 8, 4)?);
                    let later = bits_of(&shared, 4 * which, 4)? + bits_of(&own, 6, 2)? * 16;
                    Tensor::cat([bits_of(&own, 0, 6), later], 1)
                };
                Tensor::cat([eight(0), eight(1)], 1)
            }
        }
        .map(Some)
    }
}
