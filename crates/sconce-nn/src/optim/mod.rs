//! Updating parameters from their gradients.

mod algorithm;
mod clip;
mod ema;
mod extras;
mod group;
mod lbfgs;
mod loss_scaler;
mod optimizer;
mod rule;
mod saved;
mod schedule;
mod state;

pub use algorithm::{Adam, AdamW, Algorithm, RmsProp, Sgd};
pub use clip::clip_grad_norm;
pub use ema::Ema;
pub use extras::TrainingExtras;
pub use lbfgs::{Lbfgs, LbfgsOptions};
pub use loss_scaler::LossScaler;
pub use optimizer::Optimizer;
pub use rule::{Update, UpdateRule};
pub use schedule::Schedule;
