//! Generating text with a decoder, a token at a time.

mod family;
mod generator;
mod sample;
mod settings;
mod stream;

pub use generator::{Piece, TextGenerator};
pub use sample::Sampler;
