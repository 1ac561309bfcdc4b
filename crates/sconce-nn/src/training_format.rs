//! The format of a training checkpoint.
//!
//! Version 1 is a module's [checkpoint](crate::checkpoint), with more in it. For each parameter
//! that has been updated, `sconce.optimizer.NAME.step` is an `I64` scalar, and the algorithm's
//! moments stand beside it under PyTorch's names. The metadata holds the version, the algorithm,
//! the step, the learning rate and the generator's state, as text.
//!
//! Version 2 may also have `NAME.master`, a later group's algorithm and rate under their keys and its
//! number, or the state of L-BFGS. A file with none of those is written as version 1. In either, the
//! metadata may have a batcher, a loss scaler, and the user's own keys.

use sconce_io::Weights;

pub(crate) const PREFIX: &str = "sconce.optimizer.";
pub(crate) const VERSION_KEY: &str = "sconce.training.version";
pub(crate) const VERSIONS: [&str; 2] = ["1", "2"];
pub(crate) const ALGORITHM: &str = "sconce.training.algorithm";
pub(crate) const STEP: &str = "sconce.training.step";
pub(crate) const RATE: &str = "sconce.training.learning_rate";
pub(crate) const GENERATOR: &str = "sconce.training.generator";
pub(crate) const BATCHER: &str = "sconce.training.batcher";
pub(crate) const LOSS_SCALER: &str = "sconce.training.loss_scaler";
pub(crate) const USER_PREFIX: &str = "sconce.user.";

/// Whether the tensor `name` is an optimiser's, and so no concern of a module that loads the file.
pub(crate) fn is_state(weights: &Weights, name: &str) -> bool {
    name.starts_with(PREFIX) && weights.metadata(VERSION_KEY).is_some()
}
