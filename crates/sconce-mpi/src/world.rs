//! The ranks of a run, and how they start and end together.

use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use mpi::Threading;
use mpi::collective::SystemOperation;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives};
use sconce::nn::{Batcher, SharedGenerator};
use sconce::{Error, ErrorKind, Result};

/// All the ranks of a run.
///
/// [`broadcast`](Self::broadcast), [`average_gradients`](Self::average_gradients), [`mean`](Self::mean) and
/// [`on_first`](Self::on_first) wait for the other ranks, which must make the same calls in the same order.
/// If they do not, each gets an `InvalidArgument` error.
pub struct World {
    pub(crate) ranks: SimpleCommunicator,
}

impl fmt::Debug for World {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rank {} of {}", self.rank(), self.size())
    }
}

impl World {
    /// Starts MPI, runs `work` as one rank, and ends MPI. A process can do so once. Without `mpiexec`, it is
    /// the only rank.
    ///
    /// If `work` fails or panics, this prints why and ends every rank with the exit code 1, so that none is
    /// left waiting.
    pub fn run<T, E: fmt::Display>(work: impl FnOnce(&Self) -> Result<T, E>) -> Result<T> {
        let Some((universe, _)) = mpi::initialize_with_threading(Threading::Funneled) else {
            return Err(Error::new(
                ErrorKind::InvalidArgument,
                "this process has started MPI before",
            ));
        };
        let world = Self { ranks: universe.world() };
        let failure = match catch_unwind(AssertUnwindSafe(|| work(&world))) {
            Ok(Ok(value)) => match world.agree("the end of the run", ()) {
                Ok(()) => return Ok(value),
                Err(error) => error.to_string(),
            },
            Ok(Err(error)) => format!("{error:#}"),
            Err(_) => "it panicked".to_owned(),
        };
        eprintln!("error in {world:?}: {failure}");
        // The launcher drops any output that it has not passed on when the abort reaches it.
        std::thread::sleep(Duration::from_millis(500));
        world.ranks.abort(1)
    }

    /// This process's number, from 0.
    pub fn rank(&self) -> usize {
        self.ranks.rank().unsigned_abs() as usize
    }

    /// How many ranks there are.
    pub fn size(&self) -> usize {
        self.ranks.size().unsigned_abs() as usize
    }

    /// Makes `batcher` give this rank's [part](Batcher::shard) of each batch.
    pub fn shard(&self, batcher: Batcher) -> Result<Batcher> {
        batcher.shard(self.rank(), self.size())
    }

    /// A generator for one step of this rank, drawn from one that all ranks hold alike. Train with it, so that
    /// their dropout differs and one saved generator resumes them all.
    pub fn fork(&self, generator: &SharedGenerator) -> SharedGenerator {
        let mut stream = generator.fork();
        (0..self.rank()).for_each(|_| _ = stream.fork());
        SharedGenerator::seed(stream.fork().state())
    }

    /// The mean of each rank's `value`, such as its loss.
    pub fn mean(&self, value: f64) -> Result<f64> {
        self.agree("mean", ())?;
        let mut sum = 0.0;
        self.ranks.all_reduce_into(&value, &mut sum, SystemOperation::sum());
        Ok(sum / self.size() as f64)
    }

    /// Runs `work`, such as saving, on the rank 0 alone. The others wait for it, and fail if it does.
    pub fn on_first(&self, work: impl FnOnce() -> Result<()>) -> Result<()> {
        self.agree("on_first", ())?;
        let result = if self.rank() == 0 { work() } else { Ok(()) };
        match self.greatest(&[result.is_err().into()])[..] {
            [1] if self.rank() > 0 => Err(Error::new(ErrorKind::Backend, "the rank 0 failed")),
            _ => result,
        }
    }

    /// Checks that all ranks are in `call`, with the same `description` of what they will exchange. Messages of
    /// different sizes would hang them, or mix up their values.
    pub(crate) fn agree(&self, call: &str, description: impl Hash) -> Result<()> {
        let mut hasher = DefaultHasher::new();
        (call, description).hash(&mut hasher);
        // Both are only the greatest if every rank has the same.
        let own = [hasher.finish(), !hasher.finish()].map(u64::cast_signed);
        if self.greatest(&own) == own {
            return Ok(());
        }
        let message = format!("{call}: another rank is in another call, or has another model");
        Err(Error::new(ErrorKind::InvalidArgument, message))
    }

    /// For each place, the greatest of the ranks' values there.
    pub(crate) fn greatest(&self, own: &[i64]) -> Vec<i64> {
        let mut greatest = own.to_vec();
        self.ranks.all_reduce_into(own, &mut greatest[..], SystemOperation::max());
        greatest
    }
}
