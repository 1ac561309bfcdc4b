//! Sorting rows, or selecting their first few elements.
//!
//! Each element becomes one integer: its rank above its position. No two are equal, so any way to
//! sort them gives the stable order, on any number of threads.

use sconce_base::{
    DType, Element, HostSliceMut, Order, Result, Scalar, match_dtype, with_capacity,
};

use crate::memory::element::{Numeric, zeros};
use crate::memory::strided::{Source, Strided};
use crate::parallel::{self, BLOCK};
use crate::reduction::fold::{Extreme, Fold};
use crate::simd::vectorized;

/// The work of sorting, for each element.
const COST: usize = 16;

/// How many elements are tested at once for whether any can still be selected.
const GROUP: usize = 32;

/// Fills `values` and `positions` with the first `count` elements of each row of `x`, once sorted.
pub fn sort(
    x: Source<'_>,
    order: Order,
    count: usize,
    values: HostSliceMut<'_>,
    positions: &mut [i64],
) -> Result<()> {
    if x.dtype() == DType::I64 && x.shape == [count] && x.strides == [1] {
        let row = &x.typed::<i64>()?.elements[..count];
        if let Some(bounds) = dense_bounds(row) {
            return by_counting(row, bounds, order, values.typed()?, positions);
        }
    }
    let fits_u64 = x.dtype().size() <= 4 && u32::try_from(x.shape[x.shape.len() - 1]).is_ok();
    match_dtype!(x.dtype(), T => {
        let sorting = Sorting { x: x.typed::<T>()?, order, count };
        let run = if fits_u64 { Sorting::run::<u64> } else { Sorting::run::<u128> };
        run(&sorting, values.typed()?, positions)
    })
}

/// The least and the greatest of a long row, if fewer values are between them than it has elements.
fn dense_bounds(row: &[i64]) -> Option<[i64; 2]> {
    let [least, most] = [Extreme::<false>::all(row, 0), Extreme::<true>::all(row, 0)];
    (row.len() >= BLOCK && most.abs_diff(least) < row.len() as u64).then_some([least, most])
}

/// Sorts labels, ids and the like in two passes.
fn by_counting(
    row: &[i64],
    [least, most]: [i64; 2],
    order: Order,
    values: &mut [i64],
    positions: &mut [i64],
) -> Result<()> {
    let first = if order == Order::Descending { most } else { least };
    let bin = |value: i64| value.abs_diff(first) as usize;
    let (mut next, mut total) = (zeros::<i64>(most.abs_diff(least) as usize + 1)?, 0);
    row.iter().for_each(|&value| next[bin(value)] += 1);
    next.iter_mut().for_each(|count| (*count, total) = (total, total + *count));
    for (&value, position) in row.iter().zip(0..) {
        let place = &mut next[bin(value)];
        (values[*place as usize], positions[*place as usize]) = (value, position);
        *place += 1;
    }
    Ok(())
}

struct Sorting<'a, T> {
    x: Strided<'a, T>,
    order: Order,
    count: usize,
}

impl<T: Numeric> Sorting<'_, T> {
    fn run<E: Entry>(&self, values: &mut [T], positions: &mut [i64]) -> Result<()> {
        let (outer, inner) = self.x.axes.split_at(self.x.axes.shape.len() - 1);
        let (rows, len, count) = (outer.numel(), inner.numel(), self.count);
        let work = rows.saturating_mul(len.saturating_add(count.saturating_mul(COST)));
        let threads = parallel::threads_for(work).min(rows);
        let rows_at_once = rows.div_ceil(4 * threads);
        let tasks =
            values.chunks_mut(rows_at_once * count).zip(positions.chunks_mut(rows_at_once * count));
        parallel::each(threads, tasks.enumerate(), |(task, (values, positions))| {
            let mut entries: Vec<E> = with_capacity(len.min(2 * count + BLOCK))?;
            let results = values.chunks_mut(count).zip(positions.chunks_mut(count));
            for (number, (values, positions)) in (task * rows_at_once..).zip(results) {
                let row = self.x.part(outer.element(number), inner);
                self.select(&row, &mut entries);
                sort_entries(&mut entries)?;
                for ((value, position), entry) in values.iter_mut().zip(positions).zip(&entries) {
                    *value = row.elements[entry.position() * inner.inner_stride()];
                    *position = entry.position() as i64;
                }
            }
            Ok(())
        })
    }

    /// Leaves the `count` least entries of `row` in `entries`, in any order.
    fn select<E: Entry>(&self, row: &Strided<'_, T>, entries: &mut Vec<E>) {
        let (len, count) = (row.axes.numel(), self.count);
        let flip = if self.order == Order::Descending { u64::MAX } else { 0 };
        let keep_least = |entries: &mut Vec<E>| {
            let last = *entries.select_nth_unstable(count - 1).1;
            entries.truncate(count);
            last
        };
        // The last of the best so far, which a later element has to beat.
        let mut bound = None;
        entries.clear();
        for start in (0..len).step_by(BLOCK) {
            row.with_wide(start, BLOCK.min(len - start), &mut |block| {
                vectorized(
                    #[inline(always)]
                    || collect(block, start, flip, bound, entries),
                );
            });
            if entries.len() >= 2 * count {
                bound = Some(keep_least(entries));
            }
        }
        if entries.len() > count {
            keep_least(entries);
        }
    }
}

/// Adds the entries of `block`, which starts at the position `start`, that are below `bound`.
#[inline(always)]
fn collect<W: Element, E: Entry>(
    block: &[W],
    start: usize,
    flip: u64,
    bound: Option<E>,
    entries: &mut Vec<E>,
) {
    let entry = |(&value, position): (&W, usize)| E::new(rank(value) ^ flip, position);
    let Some(bound) = bound else {
        return entries.extend(block.iter().zip(start..start + block.len()).map(entry));
    };
    for (start, group) in (start..).step_by(GROUP).zip(block.chunks(GROUP)) {
        if group.iter().fold(false, |any, value| any | (entry((value, 0)) < bound)) {
            entries.extend(group.iter().zip(start..).map(entry).filter(|&entry| entry < bound));
        }
    }
}

/// A long row is first partitioned, so that each thread has a part to sort.
fn sort_entries<E: Entry>(mut entries: &mut [E]) -> Result<()> {
    let threads = parallel::threads_for(entries.len().saturating_mul(COST));
    let mut left = threads;
    let parts = std::iter::from_fn(|| {
        let (rest, len) = (std::mem::take(&mut entries), left);
        left = left.checked_sub(1)?;
        if left > 0 {
            rest.select_nth_unstable(rest.len() / len);
        }
        let part;
        (part, entries) = rest.split_at_mut(rest.len() / len);
        Some(part)
    });
    parallel::each(threads, parts, |part| {
        part.sort_unstable();
        Ok(())
    })
}

/// A number that orders elements as a sort does: the two zeros are equal, and NaN is the greatest.
/// For a type of up to 32 bits, the upper half is enough.
#[inline(always)]
fn rank<W: Element>(value: W) -> u64 {
    const SIGN: u64 = 1 << 63;
    let is_narrow = size_of::<W>() <= 4;
    match value.into() {
        Scalar::Float(value) if value.is_nan() => u64::MAX,
        Scalar::Float(value) => {
            let bits = match is_narrow {
                true => u64::from((value as f32 + 0.0).to_bits()) << 32,
                false => (value + 0.0).to_bits(),
            };
            if bits & SIGN == 0 { bits | SIGN } else { !bits }
        }
        value => (i64::from_scalar(value) << if is_narrow { 32 } else { 0 }).cast_unsigned() ^ SIGN,
    }
}

/// A [`rank`] and a position, which compare in that order.
trait Entry: Copy + Ord + Send {
    fn new(rank: u64, position: usize) -> Self;
    fn position(self) -> usize;
}

impl Entry for u64 {
    #[inline(always)]
    fn new(rank: u64, position: usize) -> Self {
        rank >> 32 << 32 | position as u64
    }

    #[inline(always)]
    fn position(self) -> usize {
        self as u32 as usize
    }
}

impl Entry for u128 {
    #[inline(always)]
    fn new(rank: u64, position: usize) -> Self {
        u128::from(rank) << 64 | position as u128
    }

    #[inline(always)]
    fn position(self) -> usize {
        self as usize
    }
}
