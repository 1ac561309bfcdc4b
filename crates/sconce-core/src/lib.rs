//! The tensor type of Sconce, and the trait that an engine implements to run it.
//!
//! Programs depend on the `sconce` crate, which re-exports all of this beside the backends.
//! Depend on this crate directly only to [write a backend](backend).

#![forbid(unsafe_code)]

#[macro_use]
mod example;

pub mod args;
pub mod backend;
pub mod memory;

mod autodiff;
mod device;
mod display;
mod domain;
mod error;
mod forward;
mod generator;
mod layout;
#[cfg(feature = "linalg")]
mod linalg;
mod ops;
mod quantized;
mod recurrent;
#[cfg(feature = "serde")]
mod serialize;
mod storage;
mod structured;
mod tensor;

pub use half::{bf16, f16};
pub use sconce_base::{
    BlockFormat, DType, Element, Error, ErrorKind, MAX_RANK, Order, Result, Scalar, match_dtype,
};

pub use args::Slice;
pub use autodiff::{GradOptions, Gradients, enable_grad, no_grad};
pub use backend::Backend;
pub use device::Device;
pub use forward::Forward;
pub use generator::Generator;
pub use ops::{
    AttentionOptions, Conv1dOptions, Conv2dOptions, Conv3dOptions, ConvTranspose1dOptions,
    ConvTranspose2dOptions, ConvTranspose3dOptions, GridSampleMode, GridSampleOptions,
    GridSamplePadding, InterpolateMode, InterpolateOptions, PadMode, Pool1dOptions, Pool2dOptions,
    Pool3dOptions, RoiAlignOptions, ScatterReduction, StftOptions,
};
pub use quantized::{QuantizedLinearOptions, QuantizedTensor};
pub use storage::StorageId;
pub use tensor::Tensor;

/// The names that nearly every program needs.
pub mod prelude {
    pub use crate::{Backend, DType, Device, Order, Result, Tensor, s};
}
