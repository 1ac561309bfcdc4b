//! Element types, and the types that their arithmetic runs in.

use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};
use num_traits::{CheckedRem, Float, PrimInt, WrappingAdd, WrappingMul, WrappingNeg, WrappingSub};
use rten_simd::ops::BitOps;
use rten_simd::{Isa, SimdOp};
use sconce_base::{Element, HostData, HostSlice, Result};

use crate::memory::runs::read_contiguous;
use crate::parallel::with_scratch;
use crate::product::gemm::Single;
use crate::simd;

/// An element type as it is stored. Half precision computes in `f32`, and the others as they are.
pub(crate) trait Numeric: Element {
    type Wide: Numeric<Wide = Self::Wide>;

    /// The same elements, if they need no conversion.
    fn as_wide(elements: &[Self]) -> Option<&[Self::Wide]>;
    fn as_wide_mut(elements: &mut [Self]) -> Option<&mut [Self::Wide]>;
    fn widen(from: &[Self], to: &mut [Self::Wide]);
    fn narrow(from: &[Self::Wide], to: &mut [Self]);

    /// Lends a block of elements, widened.
    #[inline]
    fn read_wide<R>(block: &[Self], body: impl FnOnce(&[Self::Wide]) -> R) -> R {
        match Self::as_wide(block) {
            Some(wide) => body(wide),
            None => with_scratch(block.len(), Self::Wide::default(), |wide| {
                Self::widen(block, wide);
                body(wide)
            }),
        }
    }

    /// Lends a block of elements, widened, and rounds what `body` leaves there back into it.
    #[inline]
    fn update_wide(block: &mut [Self], body: impl FnOnce(&mut [Self::Wide])) {
        match Self::as_wide_mut(block) {
            Some(wide) => body(wide),
            None => with_scratch(block.len(), Self::Wide::default(), |wide| {
                Self::widen(block, wide);
                body(wide);
                Self::narrow(wide, block);
            }),
        }
    }
}

macro_rules! native_elements {
    ($($native:ty),+) => {$(
        impl Numeric for $native {
            type Wide = Self;

            #[inline]
            fn as_wide(elements: &[Self]) -> Option<&[Self]> {
                Some(elements)
            }

            #[inline]
            fn as_wide_mut(elements: &mut [Self]) -> Option<&mut [Self]> {
                Some(elements)
            }

            fn widen(from: &[Self], to: &mut [Self]) {
                read_contiguous(from, to);
            }

            fn narrow(from: &[Self], to: &mut [Self]) {
                read_contiguous(from, to);
            }
        }
    )+};
}

native_elements!(bool, u8, i8, i16, i32, i64, f32, f64);

macro_rules! half_element {
    ($half:ty, |$from:ident, $to:ident| $widen:expr, $narrow:expr) => {
        impl Numeric for $half {
            type Wide = f32;

            #[inline]
            fn as_wide(_: &[Self]) -> Option<&[f32]> {
                None
            }

            #[inline]
            fn as_wide_mut(_: &mut [Self]) -> Option<&mut [f32]> {
                None
            }

            fn widen($from: &[Self], $to: &mut [f32]) {
                $widen
            }

            fn narrow($from: &[f32], $to: &mut [Self]) {
                $narrow
            }
        }
    };
}

half_element!(f16, |from, to| Widen(from, to).dispatch(), to.convert_from_f32_slice(from));
half_element!(
    bf16,
    |from, to| simd::zip(to, from, |_, element| widened_bf16(element)),
    simd::zip(to, from, |_, wide| nearest_bf16(wide))
);

/// `half` would make a call for each eight.
struct Widen<'a>(&'a [f16], &'a mut [f32]);

impl SimdOp for Widen<'_> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        let (ops, lanes) = (isa.f32(), isa.f32().len());
        let (from, mut to) = (self.0.chunks_exact(2 * lanes), self.1.chunks_exact_mut(2 * lanes));
        let rest = from.remainder();
        for (from, to) in from.zip(&mut to) {
            let [low, high] = f16::load_pair(isa, from);
            ops.store(low, to);
            ops.store(high, &mut to[lanes..]);
        }
        rest.convert_to_f32_slice(to.into_remainder());
    }
}

#[inline(always)]
pub(crate) fn widened_bf16(element: bf16) -> f32 {
    f32::from_bits(u32::from(element.to_bits()) << 16)
}

/// As `bf16::from_f32`, whose branches keep a loop off vectors.
#[inline(always)]
pub(crate) fn nearest_bf16(wide: f32) -> bf16 {
    let bits = wide.to_bits();
    let rounded =
        if wide.is_nan() { bits | 1 << 22 } else { bits.wrapping_add(0x7fff + (bits >> 16 & 1)) };
    bf16::from_bits((rounded >> 16) as u16)
}

/// One of the integer types.
pub(crate) trait Int:
    Numeric<Wide = Self> + PrimInt + CheckedRem + WrappingAdd + WrappingSub + WrappingMul + WrappingNeg
{
}

impl<T> Int for T where
    T: Numeric<Wide = T>
        + PrimInt
        + CheckedRem
        + WrappingAdd
        + WrappingSub
        + WrappingMul
        + WrappingNeg
{
}

/// `f32` or `f64`.
pub(crate) trait Real: Numeric<Wide = Self> + Float {
    fn round_even(self) -> Self;
}

impl Real for f32 {
    #[inline]
    fn round_even(self) -> Self {
        self.round_ties_even()
    }
}

impl Real for f64 {
    #[inline]
    fn round_even(self) -> Self {
        self.round_ties_even()
    }
}

/// Runs `body` with a type name bound to the [`Real`] type of a dtype, which must have one.
macro_rules! match_real {
    ($dtype:expr, $T:ident => $body:expr) => {
        $crate::product::matmul::match_single!($dtype, $T => $body, F32 f32, F64 f64)
    };
}

pub(crate) use match_real;

/// Converts between element types as a cast does. Inlined, it is a plain `as`.
#[inline(always)]
pub(crate) fn convert<T: Element, U: Element>(value: T) -> U {
    U::from_scalar(value.into())
}

/// The same elements, if they are `f32`.
#[inline(always)]
pub(crate) fn as_singles<T: Element>(elements: &[T]) -> Option<&[f32]> {
    if let HostSlice::F32(singles) = elements.into() { Some(singles) } else { None }
}

/// Allocates `len` zeros, or gives an `OutOfMemory` error.
pub(crate) fn zeros<T: Element>(len: usize) -> Result<Vec<T>> {
    HostData::zeros(T::DTYPE, len)?.into_vec()
}
