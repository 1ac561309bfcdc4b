//! Generating text with a decoder, a token at a time.

mod family;
mod generator;
mod perplexity;
mod sample;
mod settings;
mod stream;

pub(crate) use generator::Context;
pub use generator::{Piece, TextGenerator};
pub use perplexity::Perplexity;
pub use sample::Sampler;
pub(crate) use settings::Settings;
