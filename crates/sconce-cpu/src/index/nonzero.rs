//! Where a mask is true.

use sconce_base::{MAX_RANK, Result};

use crate::parallel::{self, BLOCK, POLYNOMIAL};
use crate::simd::vectorized;

/// How many flags are true.
pub fn count_true(flags: &[bool]) -> usize {
    // Bytes are added many at a time, as long as their sum fits one.
    let count = |part: &[bool]| part.iter().fold(0u8, |sum, &flag| sum.wrapping_add(flag.into()));
    vectorized(
        #[inline(always)]
        || flags.chunks(128).map(|part| usize::from(count(part))).sum(),
    )
}

/// Fills `out` with the position in `shape` of each true flag, in order. `shape` has an axis.
pub fn true_positions(flags: &[bool], shape: &[usize], mut out: &mut [i64]) -> Result<()> {
    const TASK: usize = 16 * BLOCK;
    let tasks = flags.chunks(TASK).enumerate().map(|(number, flags)| {
        let own;
        (own, out) = std::mem::take(&mut out).split_at_mut(count_true(flags) * shape.len());
        (number * TASK, flags, own)
    });
    let threads = parallel::threads_for(flags.len().saturating_mul(POLYNOMIAL));
    parallel::each(threads, tasks, |(start, flags, out)| {
        let (mut out, mut row) = (out.chunks_exact_mut(shape.len()), Row::of(start, shape));
        for (first, flags) in (start..).step_by(BLOCK).zip(flags.chunks(BLOCK)) {
            let (mut places, mut count) = ([0u16; BLOCK], 0);
            // Every place is written, and kept only if it is true, so that nothing branches.
            for (place, &flag) in flags.iter().enumerate() {
                places[count % BLOCK] = place as u16;
                count += usize::from(flag);
            }
            for (&place, out) in places[..count].iter().zip(&mut out) {
                row.write(first + usize::from(place), shape, out);
            }
        }
        Ok(())
    })
}

/// One run along the last axis.
struct Row {
    start: usize,
    index: [i64; MAX_RANK],
}

impl Row {
    fn of(position: usize, shape: &[usize]) -> Self {
        let (mut index, mut rest) = ([0; MAX_RANK], position);
        for (axis, len) in shape.iter().enumerate().rev() {
            (index[axis], rest) = ((rest % len) as i64, rest / len);
        }
        Self { start: position - index[shape.len() - 1] as usize, index }
    }

    /// Divides only when `position` is in a later row.
    #[inline(always)]
    fn write(&mut self, position: usize, shape: &[usize], out: &mut [i64]) {
        if position - self.start >= shape[shape.len() - 1] {
            *self = Self::of(position, shape);
        }
        let column = (position - self.start) as i64;
        match out {
            [only] => *only = column,
            [row, last] => (*row, *last) = (self.index[0], column),
            [outer @ .., last] => {
                outer.copy_from_slice(&self.index[..outer.len()]);
                *last = column;
            }
            [] => {}
        }
    }
}
