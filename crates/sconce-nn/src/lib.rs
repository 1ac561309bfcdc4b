//! The state of a model, and its training: parameters, layers, optimisers and checkpoints.
//!
//! ```
//! use sconce::nn::{LayerNorm, Linear, Module};
//! use sconce::{NdArray, prelude::*};
//!
//! #[derive(Module)]
//! struct Block<B: Backend> {
//!     dense: Linear<B>,
//!     norm: LayerNorm<B>,
//! }
//!
//! let device = Device::<NdArray>::default();
//! let block = Block { dense: Linear::new(4, 8, &device)?, norm: LayerNorm::new(8, 1e-5, &device)? };
//! let names: Vec<_> = block.parameters().into_iter().map(|(name, _)| name).collect();
//! assert_eq!(names, ["dense.weight", "dense.bias", "norm.weight", "norm.bias"]);
//! # Result::<()>::Ok(())
//! ```

#![forbid(unsafe_code)]

pub mod distributions;
pub mod loss;

mod batcher;
mod check;
mod checkpoint;
mod containers;
mod deep_copy;
mod init;
mod kv_cache;
mod layers;
mod load;
mod member;
mod mistakes;
mod mode;
mod module;
mod operand;
mod optim;
mod options;
mod prefix_hint;
mod recompute;
mod shared_model;
mod slot;
mod state;
mod training_format;
mod warning;

pub use batcher::Batcher;
pub use init::Init;
pub use kv_cache::KvCache;
pub use layers::{
    Activation, BatchNorm, Conv1d, Conv2d, Conv3d, ConvTranspose1d, ConvTranspose2d,
    ConvTranspose3d, Dropout, Dropout2d, Embedding, GroupNorm, Gru, GruOptions, InstanceNorm,
    Lambda, LayerNorm, Linear, Lora, LoraAdapter, Lstm, LstmOptions, LstmState, MultiheadAttention,
    RmsNorm, Sequential, StochasticDepth,
};
pub use load::LoadReport;
pub use mistakes::{MistakeKind, TrainingMistake};
pub use mode::{Mode, SharedGenerator};
pub use module::{Module, Visitor};
pub use optim::{
    Adam, AdamW, Algorithm, Ema, Lbfgs, LbfgsOptions, LossScaler, Optimizer, RmsProp, Schedule,
    Sgd, TrainingExtras, Update, UpdateRule, clip_grad_norm,
};
pub use options::LoadOptions;
pub use recompute::{Checkpointed, checkpoint_activations, is_recomputing};
#[doc(hidden)]
pub use sconce_core::Backend as __Backend;
pub use sconce_core::Forward;
pub use sconce_derive::Module;
pub use shared_model::SharedModel;
pub use slot::StateId;
pub use state::{Buffer, Param};
