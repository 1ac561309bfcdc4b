//! Reading evenly spaced cells. A small width or stride that is known lets a loop run on vectors.

use std::array::from_fn;

/// Finding where a row starts takes longer than copying up to this many cells.
pub(super) const SHORT_ROW: usize = 32;

/// Fills `out` from every `stride`th of `cells`.
#[inline]
pub(crate) fn read_run<T: Copy>(cells: &[T], stride: usize, out: &mut [T]) {
    match stride {
        0 => out.fill(cells[0]),
        1 => out.copy_from_slice(&cells[..out.len()]),
        2 => read_every::<T, 2>(cells, out),
        3 => read_every::<T, 3>(cells, out),
        4 => read_every::<T, 4>(cells, out),
        _ => out.iter_mut().zip(cells.iter().step_by(stride)).for_each(|(out, &cell)| *out = cell),
    }
}

fn read_every<T: Copy, const STRIDE: usize>(cells: &[T], out: &mut [T]) {
    let Some((last, out)) = out.split_last_mut() else { return };
    *last = cells[STRIDE * out.len()];
    out.iter_mut().zip(cells.as_chunks::<STRIDE>().0).for_each(|(out, group)| *out = group[0]);
}

/// Fills `out` with rows of `width` elements of a matrix that has `strides`.
pub(super) fn read_rows<T: Copy>(cells: &[T], strides: [usize; 2], width: usize, out: &mut [T]) {
    match (strides, width) {
        ([0, across], _) => {
            read_run(cells, across, &mut out[..width]);
            let mut done = width;
            while done < out.len() {
                out.copy_within(..done.min(out.len() - done), done);
                done *= 2;
            }
        }
        (_, 2) => read_narrow::<T, 2>(cells, strides, out),
        (_, 3) => read_narrow::<T, 3>(cells, strides, out),
        (_, 4) => read_narrow::<T, 4>(cells, strides, out),
        ([down, across], _) => {
            for (row, out) in out.chunks_exact_mut(width).enumerate() {
                read_run(&cells[row * down..], across, out);
            }
        }
    }
}

fn read_narrow<T: Copy, const WIDTH: usize>(cells: &[T], strides: [usize; 2], out: &mut [T]) {
    let rows = out.as_chunks_mut::<WIDTH>().0;
    match strides {
        [1, 0] => rows.iter_mut().zip(cells).for_each(|(row, &cell)| *row = [cell; WIDTH]),
        [1, across] => {
            let columns: [_; WIDTH] = from_fn(|column| &cells[column * across..][..rows.len()]);
            for (at, row) in rows.iter_mut().enumerate() {
                *row = from_fn(|column| columns[column][at]);
            }
        }
        [down, across] => {
            for (at, row) in rows.iter_mut().enumerate() {
                *row = from_fn(|column| cells[at * down + column * across]);
            }
        }
    }
}
