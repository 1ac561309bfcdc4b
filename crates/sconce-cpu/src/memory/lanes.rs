//! Kernels that make each row of a result from one row of an input.

use sconce_base::Result;

use super::element::{Numeric, zeros};
use super::strided::Strided;
use crate::parallel;

/// Cuts `x` into rows of `lens[0]` elements and `out` into rows of `lens[1]`, and calls `body` on
/// each pair, which is `work`. `body` gets a copy of its input, and state that `start` made.
pub(crate) fn map_lanes<T: Numeric, U: Send, S>(
    x: Strided<'_, T>,
    out: &mut [U],
    [len, out_len]: [usize; 2],
    work: usize,
    start: impl Fn() -> Result<S> + Sync,
    body: impl Fn(&mut S, &mut [T], &mut [U]) -> Result<()> + Sync,
) -> Result<()> {
    parallel::chunks(out, out_len, work, &|first, chunk| {
        let (mut lane, mut state) = (zeros(len)?, start()?);
        (first / out_len..).zip(chunk.chunks_mut(out_len)).try_for_each(|(row, out)| {
            x.read_unmerged(row * len, &mut lane);
            body(&mut state, &mut lane, out)
        })
    })
}
