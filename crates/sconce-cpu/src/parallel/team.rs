//! Threads that join a kernel within a microsecond.
//!
//! A small model runs hundreds of kernels of some tens of microseconds each. Handing one to rayon
//! puts the caller to sleep and wakes a worker, which takes as long as the kernel. So here the
//! caller works too, and its helpers stay awake for a moment after each kernel.
//!
//! Rayon still says how many threads there are. It also does the work when the caller is one of
//! its own, so that a user's pool is respected. A caller that finds the helpers taken works alone.
//! An engine whose own threads spin lends them instead, or the two sets would fight for the cores.

use std::any::Any;
use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use std::sync::{LazyLock, Mutex, PoisonError};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};
use std::{hint, ptr};

/// How long a helper waits for the next kernel before it sleeps.
const AWAKE: Duration = Duration::from_micros(500);

struct Job<'a> {
    work: &'a (dyn Fn(usize) + Sync),
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

impl<'a> Job<'a> {
    fn new(work: &'a (dyn Fn(usize) + Sync)) -> Self {
        Self { work, panic: Mutex::new(None) }
    }

    /// Does a thread's part, and keeps a panic for [`finish`](Self::finish) to pass on.
    fn run(&self, seat: usize) {
        if let Err(payload) = panic::catch_unwind(AssertUnwindSafe(|| (self.work)(seat))) {
            *self.panic.lock().unwrap_or_else(PoisonError::into_inner) = Some(payload);
        }
    }

    fn finish(self) {
        if let Some(payload) = self.panic.into_inner().unwrap_or_else(PoisonError::into_inner) {
            panic::resume_unwind(payload);
        }
    }
}

/// Whether a caller has the helpers.
static TAKEN: AtomicBool = AtomicBool::new(false);
/// That caller's job, on its stack, or null.
static JOB: AtomicPtr<Job<'static>> = AtomicPtr::new(ptr::null_mut());
/// How many jobs there have been.
static POSTED: AtomicUsize = AtomicUsize::new(0);
/// How many threads the latest job wants.
static SEATS: AtomicUsize = AtomicUsize::new(0);
/// How many helpers may have read [`JOB`], and are not done with it.
static VISITORS: AtomicUsize = AtomicUsize::new(0);

/// A thread that cannot be started is done without.
static HELPERS: LazyLock<Vec<Thread>> = LazyLock::new(|| {
    let start = |number| {
        thread::Builder::new().name(format!("sconce-{number}")).spawn(move || help(number)).ok()
    };
    (1..rayon::current_num_threads()).map_while(start).map(|it| it.thread().clone()).collect()
});

thread_local! {
    static IN_JOB: Cell<bool> = const { Cell::new(false) };
    static LENT: Cell<Option<&'static dyn Threads>> = const { Cell::new(None) };
}

/// An engine's own threads, for [`on_threads`].
pub trait Threads {
    /// How many there are, with the caller.
    fn count(&self) -> usize;

    /// Calls `work` on the caller and on any of the others, each with its own number below
    /// [`count`](Self::count), and waits for them. `work` does not unwind.
    fn run(&self, work: &(dyn Fn(usize) + Sync));
}

/// Has the kernels that `body` calls share their work among `threads`, in place of this crate's.
pub fn on_threads<R>(threads: &'static dyn Threads, body: impl FnOnce() -> R) -> R {
    struct Restore(Option<&'static dyn Threads>);

    impl Drop for Restore {
        fn drop(&mut self) {
            LENT.set(self.0);
        }
    }

    let _restore = Restore(LENT.replace(Some(threads)));
    body()
}

/// How many threads [`share`] can use from here. Inside a job, the others are busy.
pub(crate) fn threads() -> usize {
    if IN_JOB.get() {
        1
    } else {
        LENT.get().map_or_else(rayon::current_num_threads, Threads::count)
    }
}

/// Calls `work` on this thread, and on others that are free, to have about `wanted` in all.
///
/// Each call gets its thread's seat, which is 0 for this one, and should take tasks until none is
/// left: a helper may come late, or not at all.
pub(crate) fn share(wanted: usize, work: &(dyn Fn(usize) + Sync)) {
    let others = wanted.min(threads()).saturating_sub(1);
    if others == 0 {
        return work(0);
    }
    if let Some(threads) = LENT.get() {
        let job = Job::new(work);
        threads.run(&|seat| {
            if seat <= others {
                let was_in_job = IN_JOB.replace(true);
                job.run(seat);
                IN_JOB.set(was_in_job);
            }
        });
        return job.finish();
    }
    if rayon::current_thread_index().is_some() {
        return rayon::in_place_scope(|scope| {
            (1..=others).for_each(|seat| scope.spawn(move |_| work(seat)));
            work(0);
        });
    }
    // Waiting for rayon's workers could be for ever: they may be waiting for this thread.
    if TAKEN.swap(true, Acquire) {
        return work(0);
    }
    SEATS.store(others + 1, Relaxed);
    let job = Job::new(work);
    let posting = Posting::new(&job);
    HELPERS.iter().take(others).for_each(Thread::unpark);
    work(0);
    drop(posting);
    job.finish();
}

/// Offers a job to the helpers until it is dropped, and then waits for them to leave it.
struct Posting;

impl Posting {
    fn new(job: &Job<'_>) -> Self {
        IN_JOB.set(true);
        JOB.store(ptr::from_ref(job).cast_mut().cast(), SeqCst);
        POSTED.fetch_add(1, Release);
        Self
    }
}

impl Drop for Posting {
    fn drop(&mut self) {
        JOB.store(ptr::null_mut(), SeqCst);
        while !briefly(|| VISITORS.load(SeqCst) == 0) {
            thread::yield_now();
        }
        IN_JOB.set(false);
        TAKEN.store(false, Release);
    }
}

fn help(seat: usize) {
    IN_JOB.set(true);
    loop {
        let seen = POSTED.load(Acquire);
        visit(seat);
        let idle_since = Instant::now();
        while !briefly(|| POSTED.load(Acquire) != seen && seat < SEATS.load(Relaxed)) {
            if idle_since.elapsed() < AWAKE { thread::yield_now() } else { thread::park() }
        }
    }
}

fn visit(seat: usize) {
    VISITORS.fetch_add(1, SeqCst);
    // SAFETY: a `Posting` is dropped before its job. It clears `JOB` and then waits for `VISITORS`
    // to be 0. This thread counted itself first, so it reads null or a job that waits for it.
    if let Some(job) = unsafe { JOB.load(SeqCst).as_ref() } {
        job.run(seat);
    }
    VISITORS.fetch_sub(1, SeqCst);
}

/// Spins for some microseconds, and says whether `condition` came true.
fn briefly(condition: impl Fn() -> bool) -> bool {
    (0..256).any(|_| {
        hint::spin_loop();
        condition()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Adds up `0..count` through a queue.
    fn total(count: usize) -> usize {
        let (next, total) = (AtomicUsize::new(0), AtomicUsize::new(0));
        share(count, &|_| {
            let tasks = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
            total.fetch_add(tasks.take_while(|&task| task < count).sum(), Relaxed);
        });
        total.into_inner()
    }

    #[test]
    fn every_task_runs_once_whoever_calls() {
        let many = || (0..2000).for_each(|count| assert_eq!(total(count), (0..count).sum()));
        thread::scope(|scope| (0..3).for_each(|_| drop(scope.spawn(many))));
        rayon::join(many, many);
        share(2, &|_| assert_eq!(total(100), 4950));
    }

    #[test]
    fn lent_threads_do_the_work_and_pass_a_panic_on() {
        struct Three;

        impl Threads for Three {
            fn count(&self) -> usize {
                3
            }

            fn run(&self, work: &(dyn Fn(usize) + Sync)) {
                thread::scope(|scope| {
                    (1..3).for_each(|seat| drop(scope.spawn(move || work(seat))));
                    work(0);
                });
            }
        }

        for (wanted, expected) in [(2, 0b011), (9, 0b111)] {
            let seats = AtomicUsize::new(0);
            let sit = |seat| _ = seats.fetch_or(threads() << seat, Relaxed);
            on_threads(&Three, || share(wanted, &sit));
            assert_eq!(seats.into_inner(), expected);
        }
        let fail = || on_threads(&Three, || share(3, &|_| panic::resume_unwind(Box::new(()))));
        assert!(panic::catch_unwind(fail).is_err());
        assert!(LENT.get().is_none() && !IN_JOB.get());
    }

    #[test]
    fn a_panic_reaches_the_caller_and_leaves_the_team_whole() {
        for _ in 0..20 {
            assert!(
                panic::catch_unwind(|| share(2, &|_| panic::resume_unwind(Box::new(())))).is_err()
            );
            assert!(!IN_JOB.get());
            assert_eq!(total(100), 4950);
        }
    }
}
