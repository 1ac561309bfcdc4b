//! Threads that join a kernel within a microsecond.
//!
//! A small model runs hundreds of kernels of some tens of microseconds each. Handing one to rayon
//! puts the caller to sleep and wakes a worker, which takes as long as the kernel. So here the
//! caller works too, and its helpers stay awake for a moment after each kernel.
//!
//! Rayon still says how many threads there are. If the caller is one of its own, the helpers are that
//! pool's threads, so that a user's pool is respected. A caller that finds the helpers taken works
//! alone. An engine whose own threads spin lends them instead, or the two sets would fight for the
//! cores.
//!
//! A caller never waits through rayon, which would run the user's other tasks on it meanwhile. One
//! of those may want a lock that the caller holds.

use std::any::Any;
use std::cell::Cell;
use std::error::Error;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use std::sync::{Arc, LazyLock, Mutex, PoisonError};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};
use std::{hint, process, ptr};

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
    fn run(&self, worker: usize) {
        let was_in_job = IN_JOB.replace(true);
        if let Err(payload) = panic::catch_unwind(AssertUnwindSafe(|| (self.work)(worker))) {
            *self.panic.lock().unwrap_or_else(PoisonError::into_inner) = Some(payload);
        }
        IN_JOB.set(was_in_job);
    }

    fn finish(self) {
        if let Some(payload) = self.panic.into_inner().unwrap_or_else(PoisonError::into_inner) {
            panic::resume_unwind(payload);
        }
    }
}

/// Where one caller at a time offers a job to other threads.
struct Board {
    /// The job, on its caller's stack, or null.
    job: AtomicPtr<Job<'static>>,
    /// How many threads may have read `job`, and are not done with it.
    visitors: AtomicUsize,
}

impl Board {
    const fn new() -> Self {
        Self { job: AtomicPtr::new(ptr::null_mut()), visitors: AtomicUsize::new(0) }
    }

    /// Offers `work` to the threads that `invite` calls on, does it too, and waits for them to leave.
    fn share(&self, work: &(dyn Fn(usize) + Sync), invite: impl FnOnce()) {
        let job = Job::new(work);
        self.job.store(ptr::from_ref(&job).cast_mut().cast(), SeqCst);
        let posting = Posting(self);
        invite();
        job.run(0);
        drop(posting);
        job.finish();
    }

    /// Joins the job that is on offer, if there is one.
    fn visit(&self, worker: usize) {
        self.visitors.fetch_add(1, SeqCst);
        // SAFETY: a `Posting` is dropped before its job. It clears `job` and then waits for
        // `visitors` to be 0. This thread counted itself first, so it reads null or a job that waits
        // for it.
        if let Some(job) = unsafe { self.job.load(SeqCst).as_ref() } {
            job.run(worker);
        }
        self.visitors.fetch_sub(1, SeqCst);
    }
}

/// Takes a job off its board when it is dropped, and waits for the visitors to leave.
struct Posting<'a>(&'a Board);

impl Drop for Posting<'_> {
    fn drop(&mut self) {
        self.0.job.store(ptr::null_mut(), SeqCst);
        while !briefly(|| self.0.visitors.load(SeqCst) == 0) {
            thread::yield_now();
        }
    }
}

/// The board that this crate's helpers watch.
static BOARD: Board = Board::new();
/// Whether a caller has that board.
static TAKEN: AtomicBool = AtomicBool::new(false);
/// How many jobs there have been on it.
static POSTED: AtomicUsize = AtomicUsize::new(0);
/// How many threads the latest job wants.
static WORKERS: AtomicUsize = AtomicUsize::new(0);

/// The helpers, and the process that has them. A thread that cannot be started is done without.
static HELPERS: LazyLock<(Vec<Thread>, u32)> = LazyLock::new(|| {
    let start = |number| {
        thread::Builder::new().name(format!("sconce-{number}")).spawn(move || help(number)).ok()
    };
    let threads = (1..*GLOBAL_THREADS).map_while(start).map(|it| it.thread().clone());
    (threads.collect(), process::id())
});

/// The size of rayon's global pool, or 1 if its threads cannot be started. Rayon panics at that,
/// unless it is asked to start them in so many words.
static GLOBAL_THREADS: LazyLock<usize> = LazyLock::new(|| {
    // WebAssembly cannot start threads. Asking would spoil the fallback that rayon has for that.
    if cfg!(target_family = "wasm") {
        return 1;
    }
    // The only error with no cause is that the pool has been started already.
    match rayon::ThreadPoolBuilder::new().build_global() {
        Err(error) if error.source().is_some() => 1,
        _ => rayon::current_num_threads(),
    }
});

thread_local! {
    static IN_JOB: Cell<bool> = const { Cell::new(false) };
    static LENT: Cell<Option<&'static dyn Threads>> = const { Cell::new(None) };
    /// The board of a rayon worker. Each other handle to it is a visit that waits in the pool.
    static OWN_BOARD: Arc<Board> = Arc::new(Board::new());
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
    match LENT.get() {
        _ if IN_JOB.get() => 1,
        Some(threads) => threads.count(),
        None if rayon::current_thread_index().is_some() => rayon::current_num_threads(),
        None => *GLOBAL_THREADS,
    }
}

/// Calls `work` on this thread, and on others that are free, to have about `wanted` in all.
///
/// Each call gets its thread's number, which is 0 for this one, and should take tasks until none is
/// left: a helper may come late, or not at all.
pub(crate) fn share(wanted: usize, work: &(dyn Fn(usize) + Sync)) {
    let others = wanted.min(threads()).saturating_sub(1);
    if others == 0 {
        return work(0);
    }
    if let Some(threads) = LENT.get() {
        let job = Job::new(work);
        threads.run(&|worker| {
            if worker <= others {
                job.run(worker);
            }
        });
        return job.finish();
    }
    if rayon::current_thread_index().is_some() {
        return share_in_pool(others, work);
    }
    // After a `fork`, the helpers are gone, and one may be counted as a visitor for ever.
    let (helpers, owner) = &*HELPERS;
    if *owner != process::id() || TAKEN.swap(true, Acquire) {
        return work(0);
    }
    let _taken = Taken;
    WORKERS.store(others + 1, Relaxed);
    BOARD.share(work, || {
        POSTED.fetch_add(1, Release);
        helpers.iter().take(others).for_each(Thread::unpark);
    });
}

/// Gives [`BOARD`] up when it is dropped.
struct Taken;

impl Drop for Taken {
    fn drop(&mut self) {
        TAKEN.store(false, Release);
    }
}

/// A visit that no thread was free for stays in the pool, and serves this thread's next job.
fn share_in_pool(others: usize, work: &(dyn Fn(usize) + Sync)) {
    // The board is gone if this runs in the destructor of another thread-local.
    let shared = OWN_BOARD.try_with(|board| {
        board.share(work, || {
            for worker in Arc::strong_count(board)..=others {
                let board = Arc::clone(board);
                rayon::spawn(move || board.visit(worker));
            }
        });
    });
    shared.unwrap_or_else(|_| work(0));
}

fn help(worker: usize) {
    loop {
        let seen = POSTED.load(Acquire);
        BOARD.visit(worker);
        let idle_since = Instant::now();
        while !briefly(|| POSTED.load(Acquire) != seen && worker < WORKERS.load(Relaxed)) {
            if idle_since.elapsed() < AWAKE { thread::yield_now() } else { thread::park() }
        }
    }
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
    fn a_pool_helps_and_its_other_tasks_stay_off_the_caller() {
        thread_local!(static IS_SHARING: Cell<bool> = const { Cell::new(false) });
        let (pool, helped) =
            (rayon::ThreadPoolBuilder::new().num_threads(3).build().unwrap(), AtomicUsize::new(0));
        let request = || {
            assert!(!IS_SHARING.replace(true), "a task began inside another's kernel");
            share(3, &|worker| {
                helped.fetch_add(usize::from(worker > 0), Relaxed);
                thread::sleep(Duration::from_micros(if worker > 0 { 2000 } else { 500 }));
            });
            IS_SHARING.set(false);
        };
        pool.in_place_scope(|scope| {
            for number in 0..200 {
                scope.spawn(|_| request());
                thread::sleep(Duration::from_micros(number * 7919 % 3000));
            }
        });
        assert!(helped.into_inner() > 0);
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
                    (1..3).for_each(|worker| drop(scope.spawn(move || work(worker))));
                    work(0);
                });
            }
        }

        for (wanted, expected) in [(2, 0b011), (9, 0b111)] {
            let workers = AtomicUsize::new(0);
            let sit = |worker| _ = workers.fetch_or(threads() << worker, Relaxed);
            on_threads(&Three, || share(wanted, &sit));
            assert_eq!(workers.into_inner(), expected);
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
