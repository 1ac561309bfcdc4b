//! Joining views side by side.

use sconce_base::{HostSliceMut, Result, match_dtype};

use crate::memory::element::Numeric;
use crate::memory::runs::read_contiguous;
use crate::memory::strided::{Source, Strided};
use crate::parallel::{self, BLOCK};

/// Rows up to this length are filled a piece at a time, for many rows at once.
const SHORT: usize = 64;

/// Fills each of the `rows` rows of `out` with an equal part of each piece in turn.
pub fn join(pieces: &[Source<'_>], rows: usize, out: HostSliceMut<'_>) -> Result<()> {
    match_dtype!(out.dtype(), T => {
        let out = out.typed::<T>()?;
        if rows == 1 && out.len() <= BLOCK {
            return end_to_end(pieces, out);
        }
        let mut end = 0;
        let placed = pieces.iter().map(|piece| {
            let (view, start) = (piece.typed::<T>()?, end);
            end += view.axes.numel() / rows;
            Ok(Piece { view, start, len: end - start })
        });
        run(&placed.collect::<Result<Vec<_>>>()?, rows, out)
    })
}

fn end_to_end<T: Numeric>(pieces: &[Source<'_>], mut out: &mut [T]) -> Result<()> {
    for piece in pieces {
        let (view, part);
        view = piece.typed::<T>()?;
        (part, out) = out.split_at_mut(view.axes.numel());
        view.read(0, part);
    }
    Ok(())
}

/// A view, and its place in each row.
struct Piece<'a, T> {
    view: Strided<'a, T>,
    start: usize,
    len: usize,
}

fn run<T: Numeric>(pieces: &[Piece<'_, T>], rows: usize, out: &mut [T]) -> Result<()> {
    let width = out.len() / rows;
    if width <= SHORT && rows > 1 {
        let len = BLOCK / width * width;
        return parallel::units(out, len, 2 * len, &|number, out| {
            pieces.iter().for_each(|piece| fill_columns(piece, number * len / width, width, out));
            Ok(())
        });
    }
    parallel::chunks(out, BLOCK, BLOCK, &|start, mut out| {
        let (mut row, mut column) = (start / width, start % width);
        let mut at = pieces.partition_point(|piece| piece.start + piece.len <= column);
        while !out.is_empty() {
            let Piece { view, start, len } = pieces[at];
            let part;
            (part, out) = out.split_at_mut(out.len().min(start + len - column));
            view.read(row * len + column - start, part);
            (row, column, at) =
                if at + 1 == pieces.len() { (row + 1, 0, 0) } else { (row, start + len, at + 1) };
        }
        Ok(())
    })
}

/// `out` is whole rows, from the row `first` on.
fn fill_columns<T: Numeric>(piece: &Piece<'_, T>, first: usize, width: usize, out: &mut [T]) {
    let Piece { view, start, len } = *piece;
    view.with_block(first * len, out.len() / width * len, |elements| {
        let rows = out.chunks_exact_mut(width);
        match len {
            1 => rows.zip(elements).for_each(|(row, &element)| row[start] = element),
            _ => rows
                .zip(elements.chunks_exact(len))
                .for_each(|(row, elements)| read_contiguous(elements, &mut row[start..][..len])),
        }
    });
}
