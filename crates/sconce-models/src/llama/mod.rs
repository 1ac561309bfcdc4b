//! The Llama family of decoders.

mod config;
mod model;

pub(crate) use config::{Config, FAMILIES, Family};
pub use model::Llama;
