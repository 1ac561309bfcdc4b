//! Text as input, for any family of models.

mod codec;
mod pairs;
mod table;
mod tokenizer;

pub(crate) use codec::Codec;
pub use pairs::read_pairs;
pub(crate) use tokenizer::{TokenizerSettings, untokenizable};
