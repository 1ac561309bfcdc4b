//! Dequantising in ordinary ops, for blocks that are not on the host.

use sconce_base::blocks::{Field, Groups};

use crate::{Backend, BlockFormat, DType, Result, Tensor};

/// The weights of `blocks`, in order.
pub(super) fn dequantize<B: Backend>(blocks: Tensor<B>, format: BlockFormat) -> Result<Tensor<B>> {
    let (packing, len) = (format.packing(), format.block_len());
    let blocks = Bytes(blocks.reshape((-1, packing.bytes))?);
    let mut codes = blocks.numbers(packing.low, len)?;
    if let Some(high) = packing.high {
        codes = (codes + blocks.numbers(high, len)? * (1 << packing.low.bits))?;
    }
    let codes = if packing.bits() == 8 {
        signed(codes)?
    } else {
        (floats(codes)? - i64::from(packing.zero))?
    };
    let codes = codes.unflatten(1, (-1, packing.group_len()))?;

    let (mut scale, mut offset) =
        (blocks.half(packing.scale)?, packing.offset.map(|at| blocks.half(at)).transpose()?);
    if let Some(multipliers) = blocks.multipliers(packing.groups)? {
        let groups = len / packing.group_len();
        let part = |which: usize| multipliers.clone().narrow(1, which * groups, groups);
        scale = (scale * part(0))?;
        offset = offset.map(|offset| offset.neg()? * part(1)).transpose()?;
    }
    let scaled = (codes * scale.unsqueeze(2))?;
    offset.into_iter().try_fold(scaled, |scaled, offset| scaled + offset.unsqueeze(2))
}

fn floats<B: Backend>(x: Tensor<B>) -> Result<Tensor<B>> {
    x.cast(DType::F32)
}

/// Bytes in two's complement, as `F32`.
fn signed<B: Backend>(x: Tensor<B>) -> Result<Tensor<B>> {
    floats(x.xor(128)?)? - 128.0
}

/// `bits` bits of each byte, from the bit `shift` up. Not every backend can shift.
fn bits_of<B: Backend>(bytes: &Tensor<B>, shift: usize, bits: usize) -> Result<Tensor<B>> {
    bytes.clone().div(1 << shift)?.and(u8::MAX >> (8 - bits))
}

/// A row for each block.
struct Bytes<B: Backend>(Tensor<B>);

impl<B: Backend> Bytes<B> {
    fn part(&self, at: usize, len: usize) -> Result<Tensor<B>> {
        self.0.clone().narrow(1, at, len)
    }

    /// The first `count` numbers of `field`.
    fn numbers(&self, Field { at, bits, run }: Field, count: usize) -> Result<Tensor<B>> {
        let runs = self.part(at, count * bits / 8)?.unflatten(1, (-1, run))?;
        let layers = (0..8).step_by(bits).map(|shift| bits_of(&runs, shift, bits));
        Tensor::stack(layers, 2)?.flatten(1, 3)
    }

    /// The `f16` at `at`, as a column of `F32`. No op reads bits as a float.
    fn half(&self, at: usize) -> Result<Tensor<B>> {
        let (low, high) = (self.part(at, 1)?, self.part(at + 1, 1)?);
        // What the mantissa's last bit is worth, for each sign and exponent.
        let units: [f32; 64] = std::array::from_fn(|top| {
            let size = if top % 32 == 31 {
                f32::INFINITY
            } else {
                (1 << (top % 32).max(1)) as f32 / (1 << 25) as f32
            };
            if top < 32 { size } else { -size }
        });
        let top = bits_of(&high, 2, 6)?.cast(DType::I64)?.flatten(0, 1);
        let unit = Tensor::from_array(units, &low.device())?.index_select(0, top)?.unsqueeze(1)?;
        let fraction = ((floats(bits_of(&high, 0, 2)?)? * 256.0)? + floats(low))?;
        let is_nan = unit.clone().is_inf()?.and(fraction.clone().gt(0))?;
        let leading = floats(bits_of(&high, 2, 5)?.gt(0)?)? * 1024.0;
        ((fraction + leading)? * unit)?.masked_fill(is_nan, f64::NAN)
    }

    /// Those of each group's scale, and then any of its offset, as `F32`.
    fn multipliers(&self, groups: Groups) -> Result<Option<Tensor<B>>> {
        match groups {
            Groups::One => return Ok(None),
            Groups::Bytes(at) => signed(self.part(at, 16)?),
            Groups::Nibbles(at) => floats(self.numbers(Field { at, bits: 4, run: 16 }, 32)?),
            Groups::Split(low, high) => {
                floats((self.numbers(low, 16)? + self.numbers(high, 16)? * (1 << low.bits))?)?
                    - 32.0
            }
            Groups::SixBits(at) => {
                let eight = |which: usize| {
                    let (own, shared) = (self.part(at + 4 * which, 4)?, self.part(at + 8, 4)?);
                    let later = bits_of(&shared, 4 * which, 4)? + bits_of(&own, 6, 2)? * 16;
                    Tensor::cat([bits_of(&own, 0, 6), later], 1)
                };
                floats(Tensor::cat([eight(0), eight(1)], 1)?)
            }
        }
        .map(Some)
    }
}
