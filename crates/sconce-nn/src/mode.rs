//! Whether a layer is training, and the random numbers that it then draws.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use sconce_core::Generator;

use crate::deep_copy::Shared;
use crate::recompute::{Answer, answer};

/// One stream of random numbers for a whole training run. Clones draw from the same stream.
#[derive(Clone, Debug)]
pub struct SharedGenerator(Arc<Mutex<Generator>>);

impl SharedGenerator {
    /// The stream that belongs to `seed`.
    pub fn seed(seed: u64) -> Self {
        Self(Arc::new(Mutex::new(Generator::seed(seed))))
    }

    /// A generator of its own for one use, such as a dropout mask or a shuffle. This stream moves
    /// on, so no two are alike.
    pub fn fork(&self) -> Generator {
        match answer(|| Answer::Fork(self.lock().fork())) {
            Answer::Fork(generator) => generator,
            Answer::Mode(_) => self.lock().fork(),
        }
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, Generator> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A field that tells a layer whether its module is training. It starts as not.
///
/// [`Module::train`](crate::Module::train) and [`Module::eval`](crate::Module::eval) set it, and
/// clones share it.
#[derive(Clone, Debug, Default)]
pub struct Mode(pub(crate) Shared<Mutex<Option<SharedGenerator>>>);

impl Mode {
    /// The run's generator while the module is training, and else nothing.
    pub fn training(&self) -> Option<SharedGenerator> {
        match answer(|| Answer::Mode(self.now())) {
            Answer::Mode(generator) => generator,
            Answer::Fork(_) => self.now(),
        }
    }

    fn now(&self) -> Option<SharedGenerator> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(crate) fn duplicate(&self) -> Mutex<Option<SharedGenerator>> {
        Mutex::new(self.now())
    }

    pub(crate) fn set(&self, generator: Option<&SharedGenerator>) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = generator.cloned();
    }
}
