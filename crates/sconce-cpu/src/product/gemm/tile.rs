//! The innermost loop of a product, whose sums stay in registers.

use rten_simd::ops::{BitOps, NumOps};
use rten_simd::{Isa, SimdOp};

use crate::memory::matrix::{Matrix, MatrixMut};

/// V8 does all of a loop's loads before its arithmetic, and has 15 registers for them and the sums. So a
/// tile is shorter there, and its loop is not unrolled.
const IS_WASM: bool = cfg!(target_family = "wasm");

/// The rows of a tile.
pub(super) const ROWS: usize = if IS_WASM { 4 } else { 6 };

/// The vectors in a row of a tile, whose sums take three quarters of the registers. AVX-512 and NEON have 32 of those.
pub(super) const fn vectors(lanes: usize) -> usize {
    if lanes == 16 || cfg!(target_arch = "aarch64") { 4 } else { 2 }
}

/// What a product is added to.
#[derive(Clone, Copy)]
pub(crate) enum Base<'a> {
    Zero,
    /// The same numbers in each row.
    Row(&'a [f32]),
    /// What the result's elements hold.
    Held,
}

impl Base<'_> {
    #[inline(always)]
    pub(super) fn skip(self, columns: usize) -> Self {
        match self {
            Self::Row(row) => Self::Row(&row[columns..]),
            other => other,
        }
    }
}

/// The floats in a vector, on this CPU.
pub(super) fn lanes() -> usize {
    struct Lanes;

    impl SimdOp for Lanes {
        type Output = usize;

        fn eval<I: Isa>(self, isa: I) -> usize {
            isa.f32().len()
        }
    }

    Lanes.dispatch()
}

/// The columns of a tile, on this CPU.
pub(super) fn width() -> usize {
    let lanes = lanes();
    vectors(lanes) * lanes
}

/// Sets `out` to `base` plus `a` times a packed matrix.
pub(super) struct Tiles<'a> {
    /// Its rows are consecutive elements.
    pub(super) a: Matrix<'a, f32>,
    /// For each [`width`] of columns in turn, all rows of those columns. The last are padded to whole vectors.
    pub(super) panels: &'a [f32],
    pub(super) base: Base<'a>,
    pub(super) out: MatrixMut<'a>,
}

impl SimdOp for Tiles<'_> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(mut self, isa: I) {
        let ([rows, depth], columns) = (self.a.shape(), self.out.shape()[1]);
        let lanes = isa.f32().len();
        let width = vectors(lanes) * lanes;
        // The compiler drops the wide tiles where this is false.
        let is_wide = const { vectors(size_of::<I::F32>() / 4) > 2 };
        // A strip of `a` stays in the L1 cache while the panels come from L2.
        for top in (0..rows).step_by(ROWS) {
            let strip = self.a.part([top, 0], [ROWS.min(rows - top), depth]);
            for left in (0..columns).step_by(width) {
                let shape = [strip.shape()[0], width.min(columns - left)];
                let (panel, base) = (&self.panels[left * depth..], self.base.skip(left));
                let out = self.out.part([top, left], shape);
                macro_rules! by_shape {
                    ($($rows:literal)+) => {
                        match (shape[0], shape[1].div_ceil(lanes)) {
                            $(($rows, _) if $rows > ROWS => unreachable!("a tile has at most {ROWS} rows"),
                            ($rows, 1) => tile::<I, $rows, 1>(isa, strip, panel, base, out),
                            ($rows, 2) => tile::<I, $rows, 2>(isa, strip, panel, base, out),
                            ($rows, 3) if is_wide => tile::<I, $rows, 3>(isa, strip, panel, base, out),
                            ($rows, 4) if is_wide => tile::<I, $rows, 4>(isa, strip, panel, base, out),)+
                            _ => unreachable!("a tile is at most {ROWS} by {width}"),
                        }
                    };
                }
                by_shape!(6 5 4 3 2 1);
            }
        }
    }
}

#[inline(always)]
fn tile<I: Isa, const HEIGHT: usize, const VECTORS: usize>(
    isa: I,
    strip: Matrix<'_, f32>,
    panel: &[f32],
    base: Base<'_>,
    mut out: MatrixMut<'_>,
) {
    let (ops, lanes) = (isa.f32(), isa.f32().len());
    let ([height, depth], [stride, across]) = (strip.shape(), strip.strides());
    assert!(height == HEIGHT && across == 1 && panel.len() >= depth * VECTORS * lanes);
    let (mut rows, mut b) = ([strip.elements().as_ptr(); HEIGHT], panel.as_ptr());
    for (row, first) in rows.iter_mut().enumerate() {
        *first = first.wrapping_add(row * stride);
        let place = out.row(row).as_mut_ptr();
        (0..VECTORS).for_each(|vector| ops.prefetch_write(place.wrapping_add(vector * lanes)));
    }
    let mut sums = [[ops.zero(); VECTORS]; HEIGHT];
    // Unrolled by hand: the compiler would not, and then a third of the instructions only count.
    macro_rules! add_terms {
        ($count:expr; $($term:literal)+) => {
            $(let mut right = [ops.zero(); VECTORS];
            for (vector, right) in right.iter_mut().enumerate() {
                // SAFETY: `depth` terms are taken in all, and the panel has `VECTORS` for each.
                *right = unsafe { ops.load_ptr(b.add(($term * VECTORS + vector) * lanes)) };
            }
            for (sums, row) in sums.iter_mut().zip(rows) {
                // SAFETY: each row of the strip is `depth` consecutive elements.
                let left = ops.splat(unsafe { *row.add($term) });
                for (sum, right) in sums.iter_mut().zip(right) {
                    *sum = ops.mul_add(left, right, *sum);
                }
            })+
            b = b.wrapping_add($count * VECTORS * lanes);
            rows.iter_mut().for_each(|row| *row = row.wrapping_add($count));
        };
    }
    let steps = if IS_WASM { 0 } else { depth / 8 };
    for step in 0..steps {
        // The next strip arrives from memory while this one is multiplied.
        if step % 2 == 0 {
            rows.iter().for_each(|row| ops.prefetch(row.wrapping_add(HEIGHT * stride)));
        }
        add_terms!(8; 0 1 2 3 4 5 6 7);
    }
    for _ in 8 * steps..depth {
        add_terms!(1; 0);
    }
    for (row, sums) in sums.into_iter().enumerate() {
        let out = out.row(row);
        for (vector, sum) in sums.into_iter().enumerate() {
            store(isa, sum, base.skip(vector * lanes), &mut out[vector * lanes..]);
        }
    }
}

/// Writes `base` plus `sum` to the start of `out`, which may be shorter than a vector.
#[inline(always)]
pub(super) fn store<I: Isa>(isa: I, sum: I::F32, base: Base<'_>, out: &mut [f32]) {
    let ops = isa.f32();
    let held = match base {
        Base::Zero => None,
        Base::Row(row) => Some(&row[..out.len()]),
        Base::Held => Some(&*out),
    };
    if out.len() >= ops.len() {
        let total = match held {
            Some(held) => ops.add(sum, ops.load(held)),
            None => sum,
        };
        return ops.store(total, out);
    }
    let (held, mask) = (ops.load_pad(held.unwrap_or_default()).0, ops.first_n_mask(out.len()));
    // SAFETY: the mask has one lane for each element of `out`.
    unsafe { ops.store_ptr_mask(ops.add(sum, held), out.as_mut_ptr(), mask) };
}
