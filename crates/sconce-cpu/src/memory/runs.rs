//! Reading evenly spaced elements. A small width or stride that is known lets a loop run on vectors.

use std::array::from_fn;

/// Finding where a row starts takes longer than copying up to this many elements.
pub(super) const SHORT_ROW: usize = 32;

/// `memcpy` moves this many bytes with plain loads and stores, which are quick at any address.
const PIECE_BYTES: usize = 2048;

/// Fills `out` from the first of `elements`.
#[inline]
pub(crate) fn read_contiguous<T: Copy>(elements: &[T], out: &mut [T]) {
    let elements = &elements[..out.len()];
    match size_of_val(out) <= PIECE_BYTES {
        true => out.copy_from_slice(elements),
        false => read_long(elements, out),
    }
}

/// On AMD's Zen 3, a long `memcpy` of glibc 2.36 is 25 times slower if the target starts just after the
/// source, counted within a page. `malloc` puts neighbours there whenever their size is whole pages, as
/// that of most tensors is.
#[inline(never)]
fn read_long<T: Copy>(elements: &[T], out: &mut [T]) {
    let lead = out.as_ptr().addr().wrapping_sub(elements.as_ptr().addr()) % 4096;
    let piece = if (1..32).contains(&lead) { PIECE_BYTES / size_of::<T>() } else { out.len() };
    out.chunks_mut(piece)
        .zip(elements.chunks(piece))
        .for_each(|(to, from)| to.copy_from_slice(from));
}

/// Fills `out` from every `stride`th of `elements`.
#[inline]
pub(crate) fn read_run<T: Copy>(elements: &[T], stride: usize, out: &mut [T]) {
    match stride {
        0 => out.fill(elements[0]),
        1 => read_contiguous(elements, out),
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_is_whole_at_every_distance_within_a_page() {
        let len = 1500;
        for start in 2048..2048 + 10 {
            let mut buffer = Vec::from_iter(0..4096u32);
            let (elements, rest) = buffer.split_at_mut(start);
            read_contiguous(elements, &mut rest[..len]);
            assert_eq!(rest[..len], elements[..len]);
            assert_eq!(rest[len] as usize, start + len);
        }
    }
}
