//! Turning a block into a byte for each weight, and a scale and an offset for each 16.

use sconce_base::BlockFormat;
use sconce_base::blocks::{Field, Groups, Packing};

use super::vectors::{LANES, NOTHING, Vectors};

/// How many weights are unpacked at once, and how many inputs are rounded with one scale.
pub(super) const RUN: usize = 32;

/// A [`RUN`] of weights in each lane, as two halves. Each is `scale * (code - zero) + offset`.
#[derive(Clone, Copy)]
pub(super) struct Run<T> {
    pub(super) codes: [T; 2],
    pub(super) scales: [T; 2],
    pub(super) offsets: [T; 2],
}

/// What a kernel knows of its format when it is compiled.
pub(super) struct Format<const FORMAT: usize>;

impl<const FORMAT: usize> Format<FORMAT> {
    pub(super) const PACKING: Packing = BlockFormat::ALL[FORMAT].packing();
    pub(super) const BYTES: usize = Self::PACKING.bytes;
    pub(super) const BITS: usize = Self::PACKING.bits();
    pub(super) const RUNS: usize = BlockFormat::ALL[FORMAT].block_len() / RUN;
    pub(super) const HAS_OFFSET: bool = Self::PACKING.offset.is_some();
    /// How many scales a run has.
    pub(super) const GROUPS: usize = RUN / Self::PACKING.group_len();

    /// Gives `take` each run of a block for each lane, with its number.
    #[inline(always)]
    pub(super) fn unpack<V: Vectors>(
        v: V,
        blocks: [&[u8]; LANES],
        mut take: impl FnMut(usize, Run<V::Vector>),
    ) {
        let [a, b, c, d] = blocks;
        let blocks = [&a[..Self::BYTES], &b[..Self::BYTES], &c[..Self::BYTES], &d[..Self::BYTES]];
        let block = Block::<V, FORMAT> { v, blocks };
        let (scale, offset) =
            (block.half(Self::PACKING.scale), block.half(Self::PACKING.offset.unwrap_or(0)));
        if Self::RUNS == 1 {
            return take(
                0,
                Run { codes: block.codes(0), scales: [scale; 2], offsets: [offset; 2] },
            );
        }
        // A multiplier becomes the top byte of an `i32`, which keeps its sign.
        const TOP: f32 = 1.0 / (1 << 24) as f32;
        let scale = v.mul(scale, v.splat(TOP.to_bits()));
        let offset = v.mul(offset, v.splat((-TOP).to_bits()));
        let [of_scale, of_offset] = block.multipliers();
        // Unrolled by hand, so that every place and shift is a constant.
        macro_rules! runs {
            ($($run:literal)+) => {$(
                let scales = block.multiplied(scale, of_scale, $run);
                let offsets = block.multiplied(offset, of_offset, $run);
                take($run, Run { codes: block.codes($run), scales, offsets });
            )+};
        }
        runs!(0 1 2 3 4 5 6 7);
    }
}

/// The code that stands for 0 in what is unpacked. Signed codes are raised, if they have to be.
pub(super) const fn zero(packing: &Packing, takes_signed: bool) -> u8 {
    if packing.bits() == 8 && !takes_signed { 128 } else { packing.zero }
}

#[derive(Clone, Copy)]
struct Block<'a, V, const FORMAT: usize> {
    v: V,
    blocks: [&'a [u8]; LANES],
}

impl<V: Vectors, const FORMAT: usize> Block<'_, V, FORMAT> {
    const PACKING: Packing = Format::<FORMAT>::PACKING;

    /// 16 bytes that hold the byte `at`, and its place among them. That is 0, unless the block ends first.
    #[inline(always)]
    fn window(self, at: usize) -> (V::Vector, usize) {
        let start = at.min(Self::PACKING.bytes - 16);
        let [a, b, c, d] = self.blocks;
        (
            self.v.gather([lane(a, start), lane(b, start), lane(c, start), lane(d, start)]),
            at - start,
        )
    }

    #[inline(always)]
    fn bytes(self, byte: u8) -> V::Vector {
        self.v.splat(u32::from_ne_bytes([byte; 4]))
    }

    #[inline(always)]
    fn half(self, at: usize) -> V::Vector {
        let (window, place) = self.window(at / 16 * 16);
        self.v.widen(window, place + at % 16)
    }

    /// The 16 numbers of `field` from `position` on, each moved up by `raise` bits.
    #[inline(always)]
    fn numbers(self, field: Field, position: usize, raise: usize) -> V::Vector {
        let (v, (at, shift)) = (self.v, field.place(position));
        let mask = (u8::MAX >> (8 - field.bits)) << raise;
        if field.run >= 16 {
            return v
                .and(v.shift(self.window(at).0, shift as i32 - raise as i32), self.bytes(mask));
        }
        // Each number first gets a copy of its byte.
        let (start, mut places, mut flags) = (field.at / 16 * 16, [0; 16], [0; 16]);
        let (window, first) = self.window(start);
        for number in 0..16 {
            let (at, shift) = field.place(position + number);
            (places[number], flags[number]) = ((at - start + first) as u8, 1 << shift);
        }
        let (copies, flags) = (v.shuffle(window, v.repeat(&places)), v.repeat(&flags));
        if field.bits == 1 {
            return v.and(v.equal(v.and(copies, flags), flags), self.bytes(mask));
        }
        let mut numbers = self.bytes(0);
        for layer in 0..8 / field.bits {
            let mut masks = [0; 16];
            masks[layer * field.run..][..field.run].fill(mask);
            let moved = v.shift(copies, (layer * field.bits) as i32 - raise as i32);
            numbers = v.or(numbers, v.and(moved, v.repeat(&masks)));
        }
        numbers
    }

    #[inline(always)]
    fn codes(self, run: usize) -> [V::Vector; 2] {
        [self.half_of_codes(run * RUN), self.half_of_codes(run * RUN + 16)]
    }

    #[inline(always)]
    fn half_of_codes(self, position: usize) -> V::Vector {
        let Packing { low, high, .. } = Self::PACKING;
        let codes = self.numbers(low, position, 0);
        match high {
            Some(high) => self.v.or(codes, self.numbers(high, position, low.bits)),
            None if low.bits == 8 && !V::TAKES_SIGNED => self.v.add(codes, self.bytes(128)),
            None => codes,
        }
    }

    /// A signed byte for each group's scale, and one for its offset.
    #[inline(always)]
    fn multipliers(self) -> [V::Vector; 2] {
        let v = self.v;
        match Self::PACKING.groups {
            Groups::One => [self.bytes(1); 2],
            Groups::Bytes(at) => [self.window(at).0; 2],
            Groups::Nibbles(at) => {
                let field = Field { at, bits: 4, run: 16 };
                [self.numbers(field, 0, 0), self.numbers(field, 16, 0)]
            }
            Groups::Split(low, high) => {
                let raised = v.or(self.numbers(low, 0, 0), self.numbers(high, 0, low.bits));
                [v.add(raised, self.bytes(32u8.wrapping_neg())); 2]
            }
            Groups::SixBits(at) => {
                let (head, at) = (self.window(0).0, at as u8);
                let low = v.shuffle(head, self.fours([at, at + 8, at + 4, at + 8], 1));
                let high = v.shuffle(head, self.fours([NOTHING, at, NOTHING, at + 4], 1));
                let low = v.or(
                    v.and(low, self.fours([63, 15, 63, 0], 0)),
                    v.and(v.shift(low, 4), self.fours([0, 0, 0, 15], 0)),
                );
                let both = v.or(low, v.and(v.shift(high, 2), self.bytes(0x30)));
                [both, v.shuffle(both, self.fours([8, 12, 8, 12], 1))]
            }
        }
    }

    /// Four bytes from each of `firsts` on, which rise by `step`.
    #[inline(always)]
    fn fours(self, firsts: [u8; 4], step: u8) -> V::Vector {
        let mut bytes = [0; 16];
        for (at, byte) in bytes.iter_mut().enumerate() {
            *byte = firsts[at / 4] + step * (at % 4) as u8;
        }
        self.v.repeat(&bytes)
    }

    /// `factor` times the multiplier of each half of a run.
    #[inline(always)]
    fn multiplied(self, factor: V::Vector, multipliers: V::Vector, run: usize) -> [V::Vector; 2] {
        let (v, groups, mut products) = (self.v, Format::<FORMAT>::GROUPS, [factor; 2]);
        for (half, product) in products.iter_mut().enumerate() {
            let group = (run * groups + half % groups) as u32;
            let top = v.splat(group << 24 | u32::from_ne_bytes([NOTHING; 4]) >> 8);
            *product = v.mul(factor, v.convert(v.shuffle(multipliers, top)));
        }
        products
    }
}

#[inline(always)]
fn lane(block: &[u8], start: usize) -> &[u8; 16] {
    &block[start..].as_chunks().0[0]
}
