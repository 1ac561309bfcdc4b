//! Transposing floats, with shuffles where the CPU has them.

use crate::memory::matrix::{Matrix, MatrixMut};

/// Fills `out` with the transpose of `from`, whose rows are consecutive elements.
pub(crate) fn transpose(from: Matrix<'_, f32>, out: &mut MatrixMut<'_>) {
    let [rows, columns] = from.shape();
    assert!(from.strides()[1] == 1 && out.shape() == [columns, rows]);
    let [done_rows, done_columns] = whole_squares(from, out);
    let first_column = if done_rows == rows { done_columns } else { 0 };
    for column in first_column..columns {
        let (out, first_row) = (out.row(column), if column < done_columns { done_rows } else { 0 });
        (first_row..rows)
            .for_each(|row| out[row] = from.elements()[row * from.strides()[0] + column]);
    }
}

/// Transposes a corner of `from`, and gives that corner's shape.
#[cfg(any(target_arch = "aarch64", target_feature = "simd128"))]
fn whole_squares(from: Matrix<'_, f32>, out: &mut MatrixMut<'_>) -> [usize; 2] {
    use std::array::from_fn;
    let ([rows, columns], stride) = (from.shape().map(|len| len / 4 * 4), from.strides()[0]);
    // Sixteen rows at a time fill whole cache lines of `out`.
    for band in (0..rows).step_by(16) {
        for left in (0..columns).step_by(4) {
            for top in (band..rows.min(band + 16)).step_by(4) {
                let square: [[f32; 4]; 4] = from_fn(|row| {
                    let row = &from.elements()[(top + row) * stride + left..][..4];
                    from_fn(|column| row[column])
                });
                for (row, values) in (left..).zip(crate::simd::transposed(square)) {
                    out.row(row)[top..top + 4].copy_from_slice(&values);
                }
            }
        }
    }
    [rows, columns]
}

/// Transposes a corner of `from`, and gives that corner's shape.
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64", target_feature = "simd128")))]
fn whole_squares(_: Matrix<'_, f32>, _: &mut MatrixMut<'_>) -> [usize; 2] {
    [0, 0]
}

/// Transposes a corner of `from`, and gives that corner's shape.
#[cfg(target_arch = "x86_64")]
fn whole_squares(from: Matrix<'_, f32>, out: &mut MatrixMut<'_>) -> [usize; 2] {
    // SAFETY: the CPU has AVX.
    if is_x86_feature_detected!("avx") { unsafe { avx::whole_squares(from, out) } } else { [0, 0] }
}

#[cfg(target_arch = "x86_64")]
mod avx {
    use std::arch::x86_64::*;
    use std::array::from_fn;

    use crate::memory::matrix::{Matrix, MatrixMut};

    #[target_feature(enable = "avx")]
    pub(super) fn whole_squares(from: Matrix<'_, f32>, out: &mut MatrixMut<'_>) -> [usize; 2] {
        let [rows, columns] = from.shape().map(|len| len / 8 * 8);
        // Sixteen rows at a time fill whole cache lines of `out`.
        for band in (0..rows).step_by(16) {
            for left in (0..columns).step_by(8) {
                for top in (band..rows.min(band + 16)).step_by(8) {
                    square(from.part([top, left], [8, 8]), out.part([left, top], [8, 8]));
                }
            }
        }
        [rows, columns]
    }

    #[inline]
    #[target_feature(enable = "avx")]
    fn square(from: Matrix<'_, f32>, mut out: MatrixMut<'_>) {
        let (first, stride) = (from.elements().as_ptr(), from.strides()[0]);
        for left in [0, 4] {
            // Four columns of a row, beside those of the row four below.
            // SAFETY: `from` holds eight rows of eight consecutive elements.
            let [a, b, c, d] = from_fn(|row| unsafe {
                let high = first.add((row + 4) * stride + left);
                _mm256_loadu2_m128(high, first.add(row * stride + left))
            });
            let (ab_low, ab_high) = (_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b));
            let (cd_low, cd_high) = (_mm256_unpacklo_ps(c, d), _mm256_unpackhi_ps(c, d));
            let columns = [
                _mm256_shuffle_ps::<0x44>(ab_low, cd_low),
                _mm256_shuffle_ps::<0xee>(ab_low, cd_low),
                _mm256_shuffle_ps::<0x44>(ab_high, cd_high),
                _mm256_shuffle_ps::<0xee>(ab_high, cd_high),
            ];
            for (row, column) in (left..).zip(columns) {
                // SAFETY: the slice is as long as the vector.
                unsafe { _mm256_storeu_ps(out.row(row)[..8].as_mut_ptr(), column) };
            }
        }
    }
}
