//! Sharing work among threads.
//!
//! Work is counted in cheap operations on one cell. Bodies are `dyn`, so that rayon is
//! instantiated once for each element type and not once for each kernel.

use rayon::prelude::*;
use sconce_core::Result;

/// How many cells an element-wise kernel handles at once. A few such blocks fit the L1 cache.
pub(crate) const BLOCK: usize = 1024;

/// Less work than this is done sooner than a sleeping thread wakes.
pub(crate) const THRESHOLD: usize = 1 << 17;

/// The work in one task.
const TASK: usize = THRESHOLD / 4;

type Body<'a, T, R> = &'a (dyn Fn(usize, &mut [T]) -> R + Sync);

/// Calls `body` on whole numbers of `unit` cells, each of which is `work`, with the position of the
/// first cell. The last unit may be short.
pub(crate) fn chunks<T: Send>(
    cells: &mut [T],
    unit: usize,
    work: usize,
    body: Body<'_, T, Result<()>>,
) -> Result<()> {
    let units = cells.len().div_ceil(unit);
    if units == 1 || units.saturating_mul(work) < THRESHOLD {
        return body(0, cells);
    }
    let len = unit * TASK.div_ceil(work);
    cells.par_chunks_mut(len).enumerate().try_for_each(|(task, chunk)| body(task * len, chunk))
}

/// Calls `body` on each run of `unit` cells, with the run's number.
pub(crate) fn units<T: Send>(
    cells: &mut [T],
    unit: usize,
    work: usize,
    body: Body<'_, T, Result<()>>,
) -> Result<()> {
    chunks(cells, unit, work, &|start, chunk| {
        (start / unit..).zip(chunk.chunks_mut(unit)).try_for_each(|(number, run)| body(number, run))
    })
}

/// Calls `body` on each [`BLOCK`] of cells, each of which is `cost`, with its first position.
pub(crate) fn blocks<T: Send>(cells: &mut [T], cost: usize, body: Body<'_, T, ()>) -> Result<()> {
    if cells.len() <= BLOCK {
        body(0, cells);
        return Ok(());
    }
    units(cells, BLOCK, cost.saturating_mul(BLOCK), &|number, block| {
        body(number * BLOCK, block);
        Ok(())
    })
}

pub(crate) fn join<R: Send>(a: &(dyn Fn() -> R + Sync), b: &(dyn Fn() -> R + Sync)) -> (R, R) {
    rayon::join(a, b)
}

/// Lends `len` cells of `value` on the stack. `len` is at most [`BLOCK`].
#[inline]
pub(crate) fn with_scratch<T: Copy, R>(
    len: usize,
    value: T,
    body: impl FnOnce(&mut [T]) -> R,
) -> R {
    // Filling a whole block would take longer than the op on a tiny tensor.
    const SMALL: usize = 64;
    let (mut small, mut large);
    let cells: &mut [T] = if len <= SMALL {
        small = [value; SMALL];
        &mut small
    } else {
        large = [value; BLOCK];
        &mut large
    };
    body(&mut cells[..len])
}
