//! The few vector instructions that the quantised kernels are written in, for each instruction set.
//!
//! A vector is one, two or four lanes of 16 bytes, and each lane works on another row of the weight.
//! So nothing crosses a lane, and a format is unpacked in the same steps at every width.

#[cfg(target_arch = "aarch64")]
mod neon;
mod portable;
#[cfg(target_feature = "simd128")]
mod simd128;
#[cfg(target_arch = "x86_64")]
mod x86;

use std::sync::LazyLock;

use bytemuck::Pod;

/// The most lanes in a vector.
pub(super) const LANES: usize = 4;

/// Proof that the CPU has an instruction set. A vector is read as bytes, `i32` or `f32`, as each method says.
pub(super) trait Vectors: Copy {
    type Vector: Pod;

    const LANES: usize = size_of::<Self::Vector>() / 16;

    /// How many vectors of results a product keeps the weights of in registers: one or two.
    const TILE: usize;

    /// Whether [`dot`](Self::dot) takes signed codes.
    const TAKES_SIGNED: bool;

    /// Each lane from its own place. Those beyond this width are not read.
    fn gather(self, lanes: [&[u8; 16]; LANES]) -> Self::Vector;
    /// The same bytes in each lane.
    fn repeat(self, lane: &[u8; 16]) -> Self::Vector;
    /// The same four bytes everywhere.
    fn splat(self, word: u32) -> Self::Vector;

    fn and(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn or(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// The wrapping sum of each pair of bytes.
    fn add(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// All ones in each byte that the two have alike.
    fn equal(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// Shifts each byte right, or for a negative count left. What comes in has to be masked off.
    fn shift(self, a: Self::Vector, count: i32) -> Self::Vector;
    /// The byte of the same lane that each of `places` names, or 0 for [`NOTHING`].
    fn shuffle(self, a: Self::Vector, places: Self::Vector) -> Self::Vector;
    /// Transposes the four words of a lane with the four vectors.
    fn transpose(self, vectors: [Self::Vector; 4]) -> [Self::Vector; 4];

    /// Four `f32` in each lane, which all have the value of its `f16` at the even byte `at`.
    fn widen(self, a: Self::Vector, at: usize) -> Self::Vector;
    /// Each `i32` as an `f32`.
    fn convert(self, a: Self::Vector) -> Self::Vector;
    fn mul(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// `a * b + c`, in `f32`.
    fn mul_add(self, a: Self::Vector, b: Self::Vector, c: Self::Vector) -> Self::Vector;

    /// Adds to each `i32` of `sums` the products of its four bytes in each of `codes` and of `inputs`,
    /// which are from -127 to 127. A code has `bits` bits, and is signed if those are 8 and it may be.
    fn dot(
        self,
        sums: Self::Vector,
        codes: &[Self::Vector],
        inputs: &[Self::Vector],
        bits: usize,
    ) -> Self::Vector;

    /// Asks for the cache line at `place`, which may be anywhere.
    #[inline(always)]
    fn prefetch(self, _place: *const u8) {}
}

/// The place that [`Vectors::shuffle`] finds 0 at.
pub(super) const NOTHING: u8 = 0x80;

/// A loop over blocks of the format `BlockFormat::ALL[FORMAT]`.
pub(super) trait Work {
    /// This and all that it calls must be `#[inline(always)]`, to be compiled for the instruction set.
    fn run<V: Vectors, const FORMAT: usize>(self, v: V, blocks: &[u8]);
}

/// An instruction set that this CPU has.
#[derive(Clone, Copy, Debug)]
pub struct Kernel(Set);

#[derive(Clone, Copy, Debug)]
enum Set {
    Portable,
    #[cfg(target_arch = "x86_64")]
    X86(x86::Set),
    #[cfg(target_arch = "aarch64")]
    Neon(neon::Set),
    #[cfg(target_feature = "simd128")]
    Simd128,
}

impl Kernel {
    /// All that this CPU can run, with the fastest last.
    pub fn all() -> impl Iterator<Item = Self> {
        let sets = [Set::Portable].into_iter();
        #[cfg(target_arch = "x86_64")]
        let sets = sets.chain(x86::Set::all().map(Set::X86));
        #[cfg(target_arch = "aarch64")]
        let sets = sets.chain(neon::Set::all().map(Set::Neon));
        #[cfg(target_feature = "simd128")]
        let sets = sets.chain([Set::Simd128]);
        sets.map(Self)
    }

    /// The fastest.
    pub fn best() -> Self {
        static BEST: LazyLock<Kernel> =
            LazyLock::new(|| Kernel::all().last().unwrap_or(Kernel(Set::Portable)));
        *BEST
    }

    /// Its [`Vectors::TAKES_SIGNED`].
    pub(super) fn takes_signed(self) -> bool {
        struct Ask<'a>(&'a mut bool);

        impl Work for Ask<'_> {
            #[inline(always)]
            fn run<V: Vectors, const FORMAT: usize>(self, _: V, _: &[u8]) {
                *self.0 = V::TAKES_SIGNED;
            }
        }

        let mut answer = false;
        self.run::<0>(&[], Ask(&mut answer));
        answer
    }

    pub(super) fn run<const FORMAT: usize>(self, blocks: &[u8], work: impl Work) {
        match self.0 {
            Set::Portable => portable::run::<FORMAT>(blocks, work),
            #[cfg(target_arch = "x86_64")]
            Set::X86(set) => set.run::<FORMAT>(blocks, work),
            #[cfg(target_arch = "aarch64")]
            Set::Neon(set) => set.run::<FORMAT>(blocks, work),
            #[cfg(target_feature = "simd128")]
            Set::Simd128 => simd128::run::<FORMAT>(blocks, work),
        }
    }
}

/// Writes methods of [`Vectors`] whose bodies are intrinsics that touch no memory.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! intrinsics {
    ($($name:ident($($argument:ident: $Type:ty),+) -> $Output:ty = $body:expr;)+) => {$(
        #[inline(always)]
        fn $name(self, $($argument: $Type),+) -> $Output {
            // SAFETY: a value of this type is made only on a CPU that has these instructions.
            unsafe { $body }
        }
    )+};
}

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
use intrinsics;
