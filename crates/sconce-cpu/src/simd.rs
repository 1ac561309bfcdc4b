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

/// Replaces each cell with `function` of it.
#[inline(always)]
pub(crate) fn map<T: Copy>(cells: &mut [T], function: impl Fn(T) -> T) {
    vectorized(
        #[inline(always)]
        || {
            for cell in cells {
                *cell = function(*cell);
            }
        },
    );
}

/// Replaces each cell with `function` of it and its partner in `other`.
#[inline(always)]
pub(crate) fn zip<T: Copy, U: Copy>(cells: &mut [T], other: &[U], function: impl Fn(T, U) -> T) {
    vectorized(
        #[inline(always)]
        || {
            for (cell, &other) in cells.iter_mut().zip(other) {
                *cell = function(*cell, other);
            }
        },
    );
}

/// Replaces each cell with `function` of it and its partners in `a` and `b`.
#[inline(always)]
pub(crate) fn zip2<T: Copy, A: Copy, B: Copy>(
    cells: &mut [T],
    a: &[A],
    b: &[B],
    function: impl Fn(T, A, B) -> T,
) {
    vectorized(
        #[inline(always)]
        || {
            for ((cell, &a), &b) in cells.iter_mut().zip(a).zip(b) {
                *cell = function(*cell, a, b);
            }
        },
    );
}
