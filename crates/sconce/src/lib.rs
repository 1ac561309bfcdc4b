//! One tensor type over ndarray, candle and LibTorch.
//!
//! Write code once against [`Tensor<B>`], and let its users pick the engine with a cargo feature.
//! Tensors are values: an op overwrites its operand's buffer when nothing else holds it, and never
//! changes what another tensor reads.
//!
//! ```
//! use sconce::prelude::*;
//!
//! fn normalize<B: Backend>(x: Tensor<B>) -> Result<Tensor<B>> {
//!     let norm = x.clone().square()?.sum_keepdim(-1)?.sqrt()?;
//!     x / norm // x has one owner again, so the quotient overwrites it
//! }
//!
//! let device = Device::<sconce::NdArray>::default();
//! let unit = normalize(Tensor::from_array([3.0f32, 4.0], &device)?)?;
//! assert_eq!(unit.to_vec::<f32>()?, [0.6, 0.8]);
//! # Result::<()>::Ok(())
//! ```
//!
//! # Arithmetic on `Result`s
//!
//! Every op and operator gives a `Result`. An operator takes a `Result` on one side, but Rust allows
//! none between two. If the compiler says "cannot add `Result<Tensor<B>, Error>` to
//! `Result<Tensor<B>, Error>`", or cannot multiply a `Result` by a number, put `?` after the left
//! operand:
//!
//! ```
//! # use sconce::prelude::*;
//! fn wave<B: Backend>(x: Tensor<B>) -> Result<Tensor<B>> {
//!     (&x * 2.0)? + x.sin() // not `&x * 2.0 + x.sin()`
//! }
//! ```
//!
//! With `RUST_BACKTRACE=1`, an error that leaves `main` or is unwrapped shows the line that made it.
//!
//! # Features
//!
//! | Feature | Adds |
//! |---|---|
//! | `ndarray` (default) | `NdArray`, and `AnyBackend`, which picks among the enabled backends at run time |
//! | `candle` | `Candle` |
//! | `candle-cuda`, `candle-metal` | `Candle`'s GPUs, which need the CUDA toolkit or a Mac to build |
//! | `tch` | `LibTorch`, which needs LibTorch to build |
//! | `dlpack` | `sconce::dlpack`: tensors to and from NumPy, PyTorch and others |
//! | `io` | `sconce::io`: weight files, and the memory check |
//! | `linalg` | `solve`, `cholesky`, `svd` and the other factorisations, on faer |
//! | `nn` | `sconce::nn`: parameters, modules, layers, optimisers and checkpoints. It turns on `io` |
//! | `serde` | `Serialize` and `Deserialize` for [`Tensor`], [`DType`] and [`Generator`] |
//!
//! A library that is generic over the backend needs none of them.

#![forbid(unsafe_code)]

#[cfg(feature = "ndarray")]
mod any;

#[cfg(feature = "ndarray")]
pub use any::AnyBackend;
#[cfg(all(test, feature = "ndarray"))]
use sconce_backend_tests::spy::Spy;
#[cfg(feature = "candle")]
pub use sconce_candle::{Candle, candle_core};
pub use sconce_core::*;
#[cfg(feature = "dlpack")]
pub use sconce_dlpack as dlpack;
#[cfg(feature = "io")]
pub use sconce_io as io;
#[cfg(feature = "ndarray")]
pub use sconce_ndarray::{NdArray, ndarray};
#[cfg(feature = "nn")]
pub use sconce_nn as nn;
#[cfg(feature = "tch")]
pub use sconce_tch::{LibTorch, tch};
