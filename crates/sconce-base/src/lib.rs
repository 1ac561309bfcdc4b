//! The dtypes, host buffers and errors that Sconce's crates share.
//!
//! This crate is internal, and may change in any release. Use its types through `sconce` or
//! `sconce-core`, which re-export the stable ones.

#![forbid(unsafe_code)]

pub mod blocks;

mod dtype;
mod element;
mod error;
mod host;
mod nested;
mod ops;
mod pool;
mod scalar;
mod shortfall;

pub use half::{bf16, f16};

pub use blocks::BlockFormat;
pub use dtype::DType;
pub use element::Element;
pub use error::{Error, ErrorKind, Result, unsupported};
pub use host::{
    BufferInfo, HostData, HostSlice, HostSliceMut, checked_bytes, out_of_memory, with_capacity,
    wrong_type,
};
pub use nested::NestedArray;
pub use ops::{
    BinaryOp, CompareOp, Convolution, Order, ReduceOp, ScanOp, ScatterOp, Side, UnaryOp, exhaustive,
};
pub use pool::{pool_bytes, release_pool, set_pool_limit};
pub use scalar::Scalar;
pub use shortfall::Shortfall;

/// The most axes that a tensor can have.
pub const MAX_RANK: usize = 16;
