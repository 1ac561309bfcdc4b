//! Updating parameters from their gradients.

mod algorithm;
mod clip;
mod optimizer;
mod saved;
mod schedule;
mod state;

pub use algorithm::{Adam, AdamW, Algorithm, Sgd};
pub use clip::clip_grad_norm;
pub use optimizer::Optimizer;
pub use schedule::Schedule;
