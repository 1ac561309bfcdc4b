//! Running `sconce-kernels` on LibTorch's threads.
//!
//! OpenMP's threads spin for some milliseconds after each of LibTorch's kernels. Threads of ours
//! that started then would share the cores with them, and run at half speed.

use std::ffi::{c_int, c_uint, c_void};
use std::ptr;
use std::sync::LazyLock;

use sconce_kernels::Threads;

type Task = unsafe extern "C" fn(*mut c_void);

/// The entry points that GCC compiles a parallel region to. LLVM's and Intel's runtimes have them too.
struct OpenMp {
    parallel: unsafe extern "C" fn(Task, data: *mut c_void, threads: c_uint, flags: c_uint),
    thread_number: extern "C" fn() -> c_int,
}

static OPEN_MP: LazyLock<Option<OpenMp>> = LazyLock::new(OpenMp::loaded);

/// Calls `kernel` with LibTorch's threads lent to it, if they are OpenMP's.
pub(crate) fn lent<R>(kernel: impl FnOnce() -> R) -> R {
    match &*OPEN_MP {
        Some(threads) => sconce_kernels::on_threads(threads, kernel),
        None => kernel(),
    }
}

impl OpenMp {
    #[cfg(unix)]
    fn loaded() -> Option<Self> {
        let process = libloading::os::unix::Library::this();
        // SAFETY: these are the types that the runtimes give the two names. What the process was
        // linked with is never unloaded.
        unsafe {
            let (parallel, thread_number) =
                (process.get(b"GOMP_parallel\0").ok()?, process.get(b"omp_get_thread_num\0").ok()?);
            tch::utils::has_openmp()
                .then(|| Self { parallel: *parallel, thread_number: *thread_number })
        }
    }

    #[cfg(not(unix))]
    fn loaded() -> Option<Self> {
        None
    }
}

impl Threads for OpenMp {
    fn count(&self) -> usize {
        usize::try_from(tch::get_num_threads()).unwrap_or(1).max(1)
    }

    fn run(&self, work: &(dyn Fn(usize) + Sync)) {
        unsafe extern "C" fn enter(data: *mut c_void) {
            // SAFETY: `data` is the `task` below, which outlives the region.
            unsafe { (*data.cast::<&(dyn Fn() + Sync)>())() }
        }
        let task: &(dyn Fn() + Sync) = &|| work((self.thread_number)() as usize);
        // Always all of them: for a smaller team, GNU's runtime ends the threads that it leaves out.
        let threads = self.count() as c_uint;
        // SAFETY: the call returns once every thread has left `enter`, which does not unwind.
        unsafe { (self.parallel)(enter, ptr::from_ref(&task).cast_mut().cast(), threads, 0) }
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::sync::Mutex;

    use super::*;

    #[test]
    fn each_of_libtorchs_threads_comes_once() {
        let (threads, indices) = (OPEN_MP.as_ref().unwrap(), Mutex::new(Vec::new()));
        threads.run(&|index| indices.lock().unwrap().push(index));
        let mut indices = indices.into_inner().unwrap();
        indices.sort_unstable();
        assert_eq!(indices, Vec::from_iter(0..threads.count()));
    }
}
