//! A product in blocks that fit the caches. Only the right side is packed, a block at a time.

use rten_simd::SimdOp;
use sconce_base::Result;

use super::tile::{self, Base, ROWS, Tiles};
use super::{Factor, work};
use crate::memory::matrix::{Matrix, MatrixMut, cuts};
use crate::memory::scratch::{LINE, with_floats};
use crate::parallel;

/// The most terms in a block: a strip of that many fits the L1 cache with room to spare.
const DEPTH: usize = 512;

/// The most floats that are packed at once, for each vector in a tile's row: under half of the L2 cache of a
/// small CPU with such tiles.
const PACKED: usize = 3 << 13;

/// How many rows of a left side are copied at once, if it cannot be read in place.
const COPIED: usize = 8 * ROWS;

/// Packing is done again for each band of rows, so a band should be at least this tall.
const BAND: usize = 256;

/// Sets `out` to `base` plus `a` times `b`.
pub(crate) fn multiply(
    a: &dyn Factor,
    b: &dyn Factor,
    base: Base<'_>,
    out: MatrixMut<'_>,
) -> Result<()> {
    let ([rows, depth], [_, columns]) = (a.shape(), b.shape());
    let threads = parallel::threads_for(work(rows * columns, depth));
    if threads == 1 {
        return alone(a, b, [0, 0], base, out);
    }
    let blocks = columns.div_ceil(block_shape(depth)[1]);
    let counts = if blocks < threads && rows > columns {
        [(rows / BAND).clamp(1, 4 * threads).next_multiple_of(threads), blocks]
    } else {
        let across = blocks.next_multiple_of(threads).min(columns.div_ceil(tile::width()));
        let bands = (4 * threads).div_ceil(across).min(rows / BAND);
        [bands.max(threads.div_ceil(across)), across]
    };
    parallel::each(threads, out.into_grid(counts, [ROWS, tile::width()]), |(corner, out)| {
        alone(a, b, corner, base.skip(corner[1]), out)
    })
}

/// On this thread, sets `out` to `base` plus the part of `a` times `b` from `corner` on.
pub(super) fn alone(
    a: &dyn Factor,
    b: &dyn Factor,
    corner: [usize; 2],
    base: Base<'_>,
    mut out: MatrixMut<'_>,
) -> Result<()> {
    let ([rows, columns], depth, width) = (out.shape(), a.shape()[1], tile::width());
    let [most_terms, most_columns] = block_shape(depth);
    let packed = most_terms * most_columns.min(columns.next_multiple_of(width));
    let copied = if a.in_place().is_some() { 0 } else { most_terms * COPIED.min(rows) };
    with_floats(packed + copied, |space| {
        let (panels, copy) = space.split_at_mut(packed);
        for block in cuts(columns, width, columns.div_ceil(most_columns)) {
            for first in (0..depth).step_by(most_terms) {
                let terms = most_terms.min(depth - first);
                pack(b, [first, corner[1] + block.start], [terms, block.len()], width, panels);
                let base = if first == 0 { base.skip(block.start) } else { Base::Held };
                let mut run = |top, a: Matrix<'_, f32>| {
                    let out = out.part([top, block.start], [a.shape()[0], block.len()]);
                    Tiles { a, panels, base, out }.dispatch();
                };
                if let Some(a) = a.in_place() {
                    run(0, a.part([corner[0], first], [rows, terms]));
                    continue;
                }
                for top in (0..rows).step_by(COPIED) {
                    let copy = &mut copy[..COPIED.min(rows - top) * terms];
                    a.read([corner[0] + top, first], &mut MatrixMut::row_major(copy, terms));
                    run(top, Matrix::row_major(copy, terms));
                }
            }
        }
        Ok(())
    })
}

/// The most terms and columns in a packed block. The terms fall into blocks of nearly one size.
fn block_shape(depth: usize) -> [usize; 2] {
    let terms = depth.div_ceil(depth.div_ceil(DEPTH)).next_multiple_of(LINE);
    let (packed, width) = (PACKED * tile::vectors(tile::lanes()), tile::width());
    [terms, packed / terms / width * width]
}

fn pack(b: &dyn Factor, corner: [usize; 2], shape: [usize; 2], width: usize, panels: &mut [f32]) {
    let ([terms, columns], lanes) = (shape, tile::lanes());
    for (left, panel) in (0..columns).step_by(width).zip(panels.chunks_mut(terms * width)) {
        let len = width.min(columns - left);
        let padded = len.next_multiple_of(lanes);
        if len < padded {
            // Sums of these are never stored, but a stale subnormal would slow them down.
            panel[..terms * padded].fill(0.0);
        }
        b.read([corner[0], corner[1] + left], &mut MatrixMut::new(panel, [terms, len], padded));
    }
}
