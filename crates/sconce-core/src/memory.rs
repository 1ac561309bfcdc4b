//! Seeing what tensor ops allocate and reuse.
//!
//! [`measure`] gives totals. To see which op was refused its reuse, or went through the host,
//! enable the `debug` level of the [`log`] target `sconce::memory`.

use std::cell::Cell;

pub use sconce_base::{Shortfall, pool_bytes, release_pool, set_pool_limit};

const LOG_TARGET: &str = "sconce::memory";

/// What the tensor ops of one thread did during [`measure`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// The most tensor memory held at once, above the level at the start.
    pub peak_bytes: usize,
    /// Buffers created.
    pub allocations: usize,
    /// Ops that wrote their result over an operand.
    pub reuses: usize,
    /// Ops that could have done so, but allocated, by the reason.
    pub refusals: Refusals,
    /// Ops that moved their data to the host, because the device has no kernel for them.
    pub host_fallbacks: usize,
}

/// How many reuses were refused, by the reason.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Refusals {
    /// Another tensor holds the buffer: a clone, a parent, a view, or the caller of a borrow.
    pub shared: usize,
    /// The operand is broadcast, has gaps or overlaps, or is not in the result's order.
    pub layout: usize,
    /// The buffer is more than twice the size of the result, which would keep all of it alive.
    pub oversized: usize,
    /// The backend cannot run the op in place.
    pub declined: usize,
}

impl Refusals {
    /// The count for all reasons together.
    pub fn total(&self) -> usize {
        self.shared + self.layout + self.oversized + self.declined
    }
}

/// Runs `work` and reports on the tensor ops that this thread ran in it. Calls may nest.
///
/// Only tensors' buffers count, not an engine's scratch space. A buffer that another thread
/// creates or frees is not seen.
///
/// ```
/// use sconce::{NdArray, memory, prelude::*};
///
/// let x = Tensor::<NdArray>::ones([1000], DType::F32, &Device::default())?;
/// let (y, report) = memory::measure(|| &x * 2.0);
/// assert_eq!((report.peak_bytes, report.refusals.shared), (4000, 1));
///
/// let (_, report) = memory::measure(|| y?.exp());
/// assert_eq!((report.allocations, report.reuses), (0, 1));
/// # Result::<()>::Ok(())
/// ```
pub fn measure<R>(work: impl FnOnce() -> R) -> (R, Report) {
    /// Gives an enclosing `measure` its peak back, after a panic too.
    struct Outer(Ledger);

    impl Drop for Outer {
        fn drop(&mut self) {
            record(|ledger| ledger.peak = ledger.peak.max(self.0.peak));
        }
    }

    let outer = Outer(LEDGER.get());
    record(|ledger| ledger.peak = ledger.level);
    let result = work();
    (result, LEDGER.get().since(&outer.0))
}

/// Why an op did not write over an operand. See [`Refusals`].
#[derive(Clone, Copy, Debug)]
pub(crate) enum Refusal {
    Shared,
    Layout,
    Oversized,
    Declined,
}

impl Refusal {
    /// The more telling of two operands' reasons. A broadcast bias was never a candidate.
    pub(crate) fn or(self, other: Self) -> Self {
        if matches!(self, Self::Layout) { other } else { self }
    }
}

/// A thread's running totals. The level falls below zero on a thread that frees others' buffers.
#[derive(Clone, Copy)]
struct Ledger {
    level: i64,
    peak: i64,
    allocations: u64,
    reuses: u64,
    /// Indexed by [`Refusal`].
    refusals: [u64; 4],
    host_fallbacks: u64,
}

impl Ledger {
    const EMPTY: Self =
        Self { level: 0, peak: 0, allocations: 0, reuses: 0, refusals: [0; 4], host_fallbacks: 0 };

    fn since(&self, start: &Self) -> Report {
        let refused =
            |why: Refusal| (self.refusals[why as usize] - start.refusals[why as usize]) as usize;
        Report {
            peak_bytes: (self.peak - start.level) as usize,
            allocations: (self.allocations - start.allocations) as usize,
            reuses: (self.reuses - start.reuses) as usize,
            refusals: Refusals {
                shared: refused(Refusal::Shared),
                layout: refused(Refusal::Layout),
                oversized: refused(Refusal::Oversized),
                declined: refused(Refusal::Declined),
            },
            host_fallbacks: (self.host_fallbacks - start.host_fallbacks) as usize,
        }
    }
}

thread_local! {
    static LEDGER: Cell<Ledger> = const { Cell::new(Ledger::EMPTY) };
    /// Whether the backend call in progress has gone through the host.
    static WENT_THROUGH_HOST: Cell<bool> = const { Cell::new(false) };
}

#[inline]
fn record(change: impl FnOnce(&mut Ledger)) {
    LEDGER.with(|element| {
        let mut ledger = element.get();
        change(&mut ledger);
        element.set(ledger);
    });
}

/// Runs a call into a backend, and keeps whatever else runs on this thread meanwhile off its books.
///
/// If the backend waits through rayon, the thread picks up unrelated tasks, with tensor ops of their
/// own. Those are outside this thread's `no_grad` too.
#[inline]
pub(crate) fn isolated<R>(call: impl FnOnce() -> R) -> R {
    let mut before = LEDGER.get();
    let outer = WENT_THROUGH_HOST.replace(false);
    let result = crate::autodiff::recording(true, call);
    before.host_fallbacks += u64::from(WENT_THROUGH_HOST.replace(outer));
    record(|ledger| *ledger = before);
    result
}

/// Reports, from within a [`Backend`](crate::Backend) method, that `op` had to move its data from
/// a device to the host.
pub fn report_host_fallback(op: &str) {
    log::debug!(target: LOG_TARGET, "{op}: went through the host");
    WENT_THROUGH_HOST.set(true);
}

#[inline]
pub(crate) fn record_allocation(bytes: usize) {
    record(|ledger| {
        ledger.allocations += 1;
        ledger.level += bytes as i64;
        ledger.peak = ledger.peak.max(ledger.level);
    });
}

#[inline]
pub(crate) fn record_free(bytes: usize) {
    record(|ledger| ledger.level -= bytes as i64);
}

#[inline]
pub(crate) fn record_reuse() {
    record(|ledger| ledger.reuses += 1);
}

#[inline]
pub(crate) fn record_refusal(op: &str, why: Refusal) {
    log::debug!(target: LOG_TARGET, "{op}: reuse refused: {why:?}");
    record(|ledger| ledger.refusals[why as usize] += 1);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_inner_measure_leaves_the_outer_peak_whole() {
        let (inner, outer) = measure(|| {
            record_allocation(100);
            record_free(100);
            measure(|| record_allocation(30)).1
        });
        assert_eq!((inner.peak_bytes, inner.allocations), (30, 1));
        assert_eq!((outer.peak_bytes, outer.allocations), (100, 2));
    }

    #[test]
    fn tasks_run_during_a_backend_call_are_not_counted() {
        let other_task = || {
            record_allocation(100);
            isolated(|| report_host_fallback("sort"));
        };
        assert_eq!(measure(|| isolated(other_task)).1, Report::default());
        assert_eq!(measure(other_task).1.host_fallbacks, 1);
    }
}
