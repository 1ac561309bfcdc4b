//! The operands of an `f32` product.

use half::{bf16, f16};
use rten_simd::ops::{BitOps, Extend, IntOps};
use rten_simd::{Isa, Simd};

use crate::copy::transpose::transpose;
use crate::memory::element::{Numeric, convert};
use crate::memory::matrix::{Matrix, MatrixMut};
use crate::memory::runs::read_run;
use crate::simd::vectorized;

/// A matrix that a product reads block by block, as `f32`.
pub(crate) trait Factor: Sync {
    fn shape(&self) -> [usize; 2];

    /// Fills `out` with the elements from `corner` on.
    fn read(&self, corner: [usize; 2], out: &mut MatrixMut<'_>);

    /// As [`read`](Self::read), of the transpose.
    fn read_transposed(&self, corner: [usize; 2], out: &mut MatrixMut<'_>) {
        for row in 0..out.shape()[0] {
            let len = out.shape()[1];
            self.read([corner[1], corner[0] + row], &mut MatrixMut::new(out.row(row), [len, 1], 1));
        }
    }

    /// The matrix itself, if its rows are consecutive elements of `f32`, and so need no copy.
    fn in_place(&self) -> Option<Matrix<'_, f32>> {
        None
    }
}

impl<T: Single> Factor for Matrix<'_, T> {
    fn shape(&self) -> [usize; 2] {
        Matrix::shape(self)
    }

    fn read(&self, corner: [usize; 2], out: &mut MatrixMut<'_>) {
        let part = self.part(corner, out.shape());
        let (rows, [down, across]) = (out.shape()[0], part.strides());
        match T::as_wide(part.elements()) {
            Some(elements) if across == 1 => {
                copy_rows(Matrix::new(elements, out.shape(), [down, 1]), out)
            }
            Some(elements) if down == 1 => {
                transpose(Matrix::new(elements, out.shape(), [1, across]).transposed(), out);
            }
            Some(elements) => {
                (0..rows).for_each(|row| read_run(&elements[row * down..], across, out.row(row)))
            }
            None if across == 1 => (0..rows).for_each(|row| T::widen(part.row(row), out.row(row))),
            None if down == 1 => widen_transposed(part.transposed(), out),
            None => {
                for row in 0..rows {
                    for (column, out) in out.row(row).iter_mut().enumerate() {
                        *out = convert(part.elements()[row * down + column * across]);
                    }
                }
            }
        }
    }

    fn read_transposed(&self, corner: [usize; 2], out: &mut MatrixMut<'_>) {
        self.transposed().read(corner, out);
    }

    fn in_place(&self) -> Option<Matrix<'_, f32>> {
        let elements = T::as_wide(self.elements()).filter(|_| self.strides()[1] == 1)?;
        Some(Matrix::new(elements, Matrix::shape(self), self.strides()))
    }
}

pub(super) struct Transposed<'a>(pub(super) &'a dyn Factor);

impl Factor for Transposed<'_> {
    fn shape(&self) -> [usize; 2] {
        let [rows, columns] = self.0.shape();
        [columns, rows]
    }

    fn read(&self, corner: [usize; 2], out: &mut MatrixMut<'_>) {
        self.0.read_transposed(corner, out);
    }
}

/// A panel's rows are so short that a call to `memcpy` for each would take most of the time.
fn copy_rows(from: Matrix<'_, f32>, out: &mut MatrixMut<'_>) {
    vectorized(
        #[inline(always)]
        || {
            for row in 0..from.shape()[0] {
                let (from, to) = (from.row(row), out.row(row));
                match (<&[f32; 16]>::try_from(from), <&mut [f32; 16]>::try_from(&mut *to)) {
                    (Ok(from), Ok(to)) => *to = *from,
                    _ => to.copy_from_slice(from),
                }
            }
        },
    );
}

fn widen_transposed<T: Single>(from: Matrix<'_, T>, out: &mut MatrixMut<'_>) {
    const SHAPE: [usize; 2] = [16, 128];
    let ([rows, columns], mut wide) = (from.shape(), [0.0; SHAPE[0] * SHAPE[1]]);
    for top in (0..rows).step_by(SHAPE[0]) {
        for left in (0..columns).step_by(SHAPE[1]) {
            let (height, width) = (SHAPE[0].min(rows - top), SHAPE[1].min(columns - left));
            let wide = &mut wide[..height * width];
            from.read([top, left], &mut MatrixMut::row_major(wide, width));
            transpose(Matrix::row_major(wide, width), &mut out.part([left, top], [width, height]));
        }
    }
}

/// An element type whose products run in `f32`.
pub(crate) trait Single: Numeric<Wide = f32> {
    /// The first two vectors' worth of `elements`, widened.
    fn load_pair<I: Isa>(isa: I, elements: &[Self]) -> [I::F32; 2];
}

impl Single for f32 {
    #[inline(always)]
    fn load_pair<I: Isa>(isa: I, elements: &[Self]) -> [I::F32; 2] {
        isa.f32().load_many(elements)
    }
}

impl Single for bf16 {
    #[inline(always)]
    fn load_pair<I: Isa>(isa: I, elements: &[Self]) -> [I::F32; 2] {
        let (narrow, wide) = (isa.i16(), isa.i32());
        let bits = narrow.load(bytemuck::cast_slice(elements));
        let (low, high) = (narrow.extend_low(bits), narrow.extend_high(bits));
        [
            wide.shift_left::<16>(low).reinterpret_cast(),
            wide.shift_left::<16>(high).reinterpret_cast(),
        ]
    }
}

impl Single for f16 {
    #[inline(always)]
    fn load_pair<I: Isa>(isa: I, elements: &[Self]) -> [I::F32; 2] {
        let halves = isa.i16().load(bytemuck::cast_slice(elements)).reinterpret_cast();
        [isa.f16().extend_low(halves), isa.f16().extend_high(halves)]
    }
}
