//! Compiling a loop for each instruction set, and choosing one at run time.

use rten_simd::{Isa, SimdOp};

/// Runs `body` with the widest vectors that this CPU has.
///
/// The closure must be `#[inline(always)]`: only code that is inlined into the dispatched function
/// is compiled with its instruction set.
#[inline(always)]
pub(crate) fn vectorized<R>(body: impl FnOnce() -> R) -> R {
    struct Body<F>(F);

    impl<R, F: FnOnce() -> R> SimdOp for Body<F> {
        type Output = R;

        #[inline(always)]
        fn eval<I: Isa>(self, _: I) -> R {
            self.0()
        }
    }

    Body(body).dispatch()
}

/// Replaces each element with `function` of it.
#[inline(always)]
pub(crate) fn map<T: Copy>(elements: &mut [T], function: impl Fn(T) -> T) {
    vectorized(
        #[inline(always)]
        || {
            for element in elements {
                *element = function(*element);
            }
        },
    );
}

/// Replaces each element with `function` of it and its partner in `other`.
#[inline(always)]
pub(crate) fn zip<T: Copy, U: Copy>(elements: &mut [T], other: &[U], function: impl Fn(T, U) -> T) {
    vectorized(
        #[inline(always)]
        || {
            for (element, &other) in elements.iter_mut().zip(other) {
                *element = function(*element, other);
            }
        },
    );
}

/// Replaces each element with `function` of it and its partners in `a` and `b`.
#[inline(always)]
pub(crate) fn zip2<T: Copy, A: Copy, B: Copy>(
    elements: &mut [T],
    a: &[A],
    b: &[B],
    function: impl Fn(T, A, B) -> T,
) {
    vectorized(
        #[inline(always)]
        || {
            for ((element, &a), &b) in elements.iter_mut().zip(a).zip(b) {
                *element = function(*element, a, b);
            }
        },
    );
}

/// Transposes four rows of four 32-bit words.
#[cfg(target_arch = "aarch64")]
#[inline(always)]
pub(crate) fn transposed<Row: bytemuck::Pod>(rows: [Row; 4]) -> [Row; 4] {
    use std::arch::aarch64::vzipq_u32;
    let [a, b, c, d] = bytemuck::cast(rows);
    // SAFETY: every aarch64 target with a standard library has NEON.
    unsafe {
        let (ac, bd) = (vzipq_u32(a, c), vzipq_u32(b, d));
        let (low, high) = (vzipq_u32(ac.0, bd.0), vzipq_u32(ac.1, bd.1));
        bytemuck::cast([low.0, low.1, high.0, high.1])
    }
}

/// Transposes four rows of four 32-bit words.
#[cfg(target_feature = "simd128")]
#[inline(always)]
pub(crate) fn transposed<Row: bytemuck::Pod>(rows: [Row; 4]) -> [Row; 4] {
    use std::arch::wasm32::u32x4_shuffle;
    let zip = |x, y| (u32x4_shuffle::<0, 4, 1, 5>(x, y), u32x4_shuffle::<2, 6, 3, 7>(x, y));
    let [a, b, c, d] = bytemuck::cast(rows);
    let (ac, bd) = (zip(a, c), zip(b, d));
    let (low, high) = (zip(ac.0, bd.0), zip(ac.1, bd.1));
    bytemuck::cast([low.0, low.1, high.0, high.1])
}
