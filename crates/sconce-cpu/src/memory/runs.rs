//! Reading evenly spaced elements. A small width or stride that is known lets a loop run on vectors.

use std::array::from_fn;

/// Finding where a row starts takes longer than copying up to this many elements.
pub(super) const SHORT_ROW: usize = 32;

/// Fills `out` from every `stride`th of `elements`.
#[inline]
pub(crate) fn read_run<T: Copy>(elements: &[T], stride: usize, out: &mut [T]) {
    match stride {
        0 => out.fill(elements[0]),
        1 => out.copy_from_slice(&elements[..out.len()]),
        2 => read_every::<T, 2>(elements, out),
        3 => read_every::<T, 3>(elements, out),
        4 => read_every::<T, 4>(elements, out),
        _ => out
            .iter_mut()
            .zip(elements.iter().step_by(stride))
            .for_each(|(out, &element)| *out = element),
    }
}

fn read_every<T: Copy, const STRIDE: usize>(elements: &[T], out: &mut [T]) {
    let Some((last, out)) = out.split_last_mut() else { return };
    *last = elements[STRIDE * out.len()];
    out.iter_mut().zip(elements.as_chunks::<STRIDE>().0).for_each(|(out, group)| *out = group[0]);
}

/// Fills `out` with rows of `width` elements of a matrix that has `strides`.
pub(super) fn read_rows<T: Copy>(elements: &[T], strides: [usize; 2], width: usize, out: &mut [T]) {
    match (strides, width) {
        ([0, across], _) => {
            read_run(elements, across, &mut out[..width]);
            let mut done = width;
            while done < out.len() {
                out.copy_within(..done.min(out.len() - done), done);
                done *= 2;
            }
        }
        (_, 2) => read_narrow::<T, 2>(elements, strides, out),
        (_, 3) => read_narrow::<T, 3>(elements, strides, out),
        (_, 4) => read_narrow::<T, 4>(elements, strides, out),
        ([down, across], _) => {
            for (row, out) in out.chunks_exact_mut(width).enumerate() {
                read_run(&elements[row * down..], across, out);
            }
        }
    }
}

fn read_narrow<T: Copy, const WIDTH: usize>(elements: &[T], strides: [usize; 2], out: &mut [T]) {
    let rows = out.as_chunks_mut::<WIDTH>().0;
    match strides {
        [1, 0] => rows.iter_mut().zip(elements).for_each(|(row, &element)| *row = [element; WIDTH]),
        [1, across] => {
            let columns: [_; WIDTH] = from_fn(|column| &elements[column * across..][..rows.len()]);
            for (at, row) in rows.iter_mut().enumerate() {
                *row = from_fn(|column| columns[column][at]);
            }
        }
        [down, across] => {
            for (at, row) in rows.iter_mut().enumerate() {
                *row = from_fn(|column| elements[at * down + column * across]);
            }
        }
    }
}
