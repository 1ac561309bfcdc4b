//! Data-parallel training on MPI. Start the same program several times with `mpiexec`. Each process, or rank,
//! trains on its own part of each batch.
//!
//! ```no_run
//! use sconce::nn::{Batcher, Linear, Module, Optimizer, Sgd};
//! use sconce::{NdArray, prelude::*};
//! # fn loss_of(model: &Linear<NdArray>, rows: Vec<usize>) -> Result<Tensor<NdArray>> {
//! #     Tensor::ones([rows.len(), 4], DType::F32, &Device::default())?.apply(model)?.square()?.mean(..)
//! # }
//!
//! sconce_mpi::World::run(|world| {
//!     let model = Linear::new(4, 2, &Device::<NdArray>::default())?;
//!     world.broadcast(&model)?;
//!     model.requires_grad(true)?;
//!     let mut optimizer = Optimizer::new(model.parameters(), Sgd::new(0.1))?;
//!     let mut batcher = world.shard(Batcher::new(1000, 64, 0)?)?;
//!     while batcher.epoch() < 10 {
//!         let mut gradients = loss_of(&model, batcher.next_batch())?.backward()?;
//!         world.average_gradients(&model, &mut gradients)?;
//!         optimizer.step(&mut gradients)?;
//!     }
//!     world.on_first(|| model.save_checkpoint("model.safetensors"))
//! })?;
//! # Result::<()>::Ok(())
//! ```

#![forbid(unsafe_code)]

mod average;
mod broadcast;
mod world;

pub use world::World;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/distributed.md")]
mod manual {}
