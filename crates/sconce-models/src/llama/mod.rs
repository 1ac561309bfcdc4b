//! The Llama family of decoders.

mod config;
mod model;

pub use model::Llama;
