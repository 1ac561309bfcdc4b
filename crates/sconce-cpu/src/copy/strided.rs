//! Copying between two strided views.

use sconce_base::{Element, HostSlice, HostSliceMut, Result, Scalar, match_dtype};

use crate::copy::transpose::transpose;
use crate::memory::element::Numeric;
use crate::memory::matrix::{Matrix, MatrixMut};
use crate::memory::runs::read_run;
use crate::memory::strided::{Axes, Source, Strided};
use crate::parallel::{self, BLOCK};

/// A transposition moves squares of this side, so that it uses all of each cache line it touches.
const TILE: usize = 32;

/// How many elements of a short row are copied at once.
const RUN: usize = 8;

/// Copies `source` to the elements of `target` that `strides` reach. These decrease and never overlap.
pub fn copy_into(target: HostSliceMut<'_>, strides: &[usize], source: Source<'_>) -> Result<()> {
    match_dtype!(target.dtype(), T => run::<T>(target.typed()?, strides, source.typed()?))
}

/// Copies `source` to the elements that `strides` reach from the offset `first`, which are a box inside
/// the row-major `target`, and sets all the others to `value`.
pub fn surround(
    target: HostSliceMut<'_>,
    (first, strides): (usize, &[usize]),
    source: Source<'_>,
    value: Scalar,
) -> Result<()> {
    let (stride, unit) = (strides[0], BLOCK.next_multiple_of(strides[0]));
    let (top, bottom) = (first / stride, first / stride + source.shape[0]);
    match_dtype!(target.dtype(), T => {
        let source = source.typed::<T>()?;
        parallel::units(target.typed::<T>()?, unit, unit, &|number, part| {
            part.fill(T::from_scalar(value));
            let start = number * unit / stride;
            let rows = start.max(top)..bottom.min(start + part.len() / stride);
            if !rows.is_empty() {
                let from = source.part((rows.start - top) * source.axes.strides[0], source.axes);
                copy_rows(&mut part[(rows.start - start) * stride + first % stride..], strides, from, rows.len());
            }
            Ok(())
        })
    })
}

fn run<T: Numeric>(target: &mut [T], strides: &[usize], source: Strided<'_, T>) -> Result<()> {
    let is_transposed = matches!((source.axes.shape, source.axes.strides),
        ([.., (5..), (5..)], [.., down, across @ (2..)]) if (1..*across).contains(down));
    if !is_transposed && (Axes { shape: source.axes.shape, strides }).is_contiguous() {
        return parallel::chunks(
            &mut target[..source.axes.numel()],
            BLOCK,
            BLOCK,
            &|start, chunk| {
                source.read(start, chunk);
                Ok(())
            },
        );
    }
    let (stride, row_len) = (strides[0], source.axes.numel() / source.axes.shape[0]);
    let rows_at_once = if source.axes.shape.len() == 2 { TILE } else { 1 };
    parallel::chunks(target, stride * rows_at_once, row_len * rows_at_once, &|start, chunk| {
        let part = source.part(start / stride * source.axes.strides[0], source.axes);
        copy_rows(chunk, strides, part, chunk.len().div_ceil(stride));
        Ok(())
    })
}

/// Copies the first `rows` positions of the outermost axis.
fn copy_rows<T: Numeric>(target: &mut [T], to: &[usize], source: Strided<'_, T>, rows: usize) {
    let (elements, inner) = (source.elements, source.axes.split_at(1).1);
    match (to, source.axes.strides) {
        (&[1], &[step]) => read_run(elements, step, &mut target[..rows]),
        (&[stride], &[step]) => {
            (0..rows).for_each(|row| target[row * stride] = elements[row * step])
        }
        (&[stride, 1], &[step, 1]) if (RUN..=8 * RUN).contains(&inner.shape[0]) => {
            let len = inner.shape[0];
            for row in 0..rows {
                copy_short(&elements[row * step..][..len], &mut target[row * stride..][..len]);
            }
        }
        (&[stride, 1], &[step, across]) if step < across && across > 1 => {
            let columns = inner.shape[0];
            if let (1, Ok(elements)) = (step, HostSlice::from(elements).typed())
                && let Ok(target) = HostSliceMut::from(&mut *target).typed()
            {
                let from = Matrix::new(elements, [columns, rows], [across, 1]);
                return transpose_floats(from, MatrixMut::new(target, [rows, columns], stride));
            }
            for top in (0..rows).step_by(TILE) {
                for left in (0..columns).step_by(TILE) {
                    for row in top..rows.min(top + TILE) {
                        let out = &mut target[row * stride..][left..columns.min(left + TILE)];
                        read_run(&elements[row * step + left * across..], across, out);
                    }
                }
            }
        }
        (_, from) => {
            for row in 0..rows {
                copy_rows(
                    &mut target[row * to[0]..],
                    &to[1..],
                    source.part(row * from[0], inner),
                    inner.shape[0],
                );
            }
        }
    }
}

/// Copies at least a [`RUN`], in less time than a call to `memcpy` takes. The last run overlaps.
#[inline(always)]
fn copy_short<T: Copy>(from: &[T], to: &mut [T]) {
    let mut start = 0;
    loop {
        let at = start.min(from.len() - RUN);
        to[at..at + RUN].copy_from_slice(&from[at..at + RUN]);
        start += RUN;
        if start >= from.len() {
            return;
        }
    }
}

/// Goes through a small buffer, so that both sides are walked in runs of several cache lines, even
/// where their strides are powers of two and all rows compete for one set of the cache.
fn transpose_floats(from: Matrix<'_, f32>, mut out: MatrixMut<'_>) {
    const SIDE: usize = 64;
    let [rows, columns] = out.shape();
    if rows * columns <= 4 * SIDE * SIDE {
        return transpose(from, &mut out);
    }
    let mut square = [0.0; SIDE * SIDE];
    for top in (0..rows).step_by(SIDE) {
        for left in (0..columns).step_by(SIDE) {
            let (height, width) = (SIDE.min(rows - top), SIDE.min(columns - left));
            let mut turned = MatrixMut::new(&mut square, [height, width], SIDE);
            transpose(from.part([left, top], [width, height]), &mut turned);
            for row in 0..height {
                out.row(top + row)[left..][..width].copy_from_slice(turned.row(row));
            }
        }
    }
}
