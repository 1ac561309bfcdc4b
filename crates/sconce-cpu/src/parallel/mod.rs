//! Cutting work into tasks for threads.
//!
//! Work is counted in cheap operations on one element. Bodies are `dyn`, so that this is compiled
//! once for each element type and not once for each kernel.

mod team;

use std::sync::{Mutex, OnceLock, PoisonError};

use sconce_base::Result;
pub use team::{Threads, on_threads};

/// The work of one or two vector instructions.
pub(crate) const CHEAP: usize = 1;
/// The work of a vectorised polynomial.
pub(crate) const POLYNOMIAL: usize = 4;
/// The work of a call for each element.
pub(crate) const SCALAR: usize = 32;

/// How many elements an element-wise kernel handles at once. A few such blocks fit the L1 cache.
pub(crate) const BLOCK: usize = 1024;

/// Less work than this is done sooner than its data moves to another core.
pub(crate) const THRESHOLD: usize = 1 << 16;

/// The least work in one task.
const TASK: usize = THRESHOLD / 4;

/// Enough tasks that a thread which is held up leaves little for the others to wait on.
const TASKS_PER_THREAD: usize = 8;

type Body<'a, T, R> = &'a (dyn Fn(usize, &mut [T]) -> R + Sync);

/// How many threads are worth using for `work`.
pub(crate) fn threads_for(work: usize) -> usize {
    if work < THRESHOLD { 1 } else { team::threads().min(work / TASK) }
}

/// Calls `body` on each of `tasks`, on up to `threads` threads.
///
/// A thread starts with its own run of them, so one op after another finds the same part of a
/// tensor in the same core's cache. Then it takes from the far ends of the others' runs.
pub(crate) fn each<T: Send>(
    threads: usize,
    mut tasks: impl Iterator<Item = T>,
    body: impl Fn(T) -> Result<()> + Sync,
) -> Result<()> {
    if threads <= 1 {
        return tasks.try_for_each(body);
    }
    let tasks: Vec<_> = tasks.map(|task| Mutex::new(Some(task))).collect();
    each_number(threads, tasks.len(), &|number| {
        let task = tasks[number].lock().unwrap_or_else(PoisonError::into_inner).take();
        task.map_or(Ok(()), &body)
    })
}

/// [`each`] on the numbers below `count`.
fn each_number(
    threads: usize,
    count: usize,
    body: &(dyn Fn(usize) -> Result<()> + Sync),
) -> Result<()> {
    let len = count.div_ceil(threads).max(1);
    let runs: Vec<_> =
        (0..count).step_by(len).map(|first| Mutex::new(first..count.min(first + len))).collect();
    let failure = OnceLock::new();
    team::share(runs.len(), &|worker| {
        for turn in worker..worker + runs.len() {
            let next = || {
                let mut run =
                    runs[turn % runs.len()].lock().unwrap_or_else(PoisonError::into_inner);
                if turn == worker { run.next() } else { run.next_back() }
            };
            if let Err(error) = std::iter::from_fn(next).try_for_each(body) {
                failure.get_or_init(|| error);
            }
        }
    });
    failure.into_inner().map_or(Ok(()), Err)
}

/// Calls `body` on whole numbers of `unit` elements, each of which is `work`, with the position of the
/// first element. The last unit may be short.
pub(crate) fn chunks<T: Send>(
    elements: &mut [T],
    unit: usize,
    work: usize,
    body: Body<'_, T, Result<()>>,
) -> Result<()> {
    let units = elements.len().div_ceil(unit);
    let threads = threads_for(units.saturating_mul(work)).min(units);
    if threads <= 1 {
        return body(0, elements);
    }
    let len = unit * TASK.div_ceil(work).max(units.div_ceil(threads * TASKS_PER_THREAD));
    each(threads, elements.chunks_mut(len).enumerate(), |(task, chunk)| body(task * len, chunk))
}

/// As [`units`], for a `body` that can share a run among threads itself. It is left to, if the
/// runs are too few to keep them all busy.
pub(crate) fn divisible_units<T: Send>(
    elements: &mut [T],
    unit: usize,
    work: usize,
    body: Body<'_, T, Result<()>>,
) -> Result<()> {
    let (count, threads) = (elements.len() / unit, threads_for(work / 16));
    let is_uneven = count < 4 * threads && !count.is_multiple_of(threads);
    units(elements, unit, if is_uneven { 0 } else { work }, body)
}

/// Calls `body` on each run of `unit` elements, with the run's number. Each is `work`, in cheap operations.
pub fn units<T: Send>(
    elements: &mut [T],
    unit: usize,
    work: usize,
    body: Body<'_, T, Result<()>>,
) -> Result<()> {
    chunks(elements, unit, work, &|start, chunk| {
        (start / unit..).zip(chunk.chunks_mut(unit)).try_for_each(|(number, run)| body(number, run))
    })
}

/// Calls `body` on each [`BLOCK`] of elements, each of which is `cost`, with its first position.
#[inline]
pub(crate) fn blocks<T: Send>(
    elements: &mut [T],
    cost: usize,
    body: Body<'_, T, ()>,
) -> Result<()> {
    if elements.len() <= BLOCK {
        body(0, elements);
        return Ok(());
    }
    units(elements, BLOCK, cost.saturating_mul(BLOCK), &|number, block| {
        body(number * BLOCK, block);
        Ok(())
    })
}

/// Lends `len` elements of `value` on the stack. `len` is at most [`BLOCK`].
#[inline]
pub(crate) fn with_scratch<T: Copy, R>(
    len: usize,
    value: T,
    body: impl FnOnce(&mut [T]) -> R,
) -> R {
    // Filling a whole block would take longer than the op on a tiny tensor.
    const SMALL: usize = 64;
    let (mut small, mut large);
    let elements: &mut [T] = if len <= SMALL {
        small = [value; SMALL];
        &mut small
    } else {
        large = [value; BLOCK];
        &mut large
    };
    body(&mut elements[..len])
}
