//! Text as input, for any family of models.

mod pairs;
mod table;
mod tokenizer;

pub use pairs::read_pairs;
pub(crate) use tokenizer::{TokenizerSettings, untokenizable};
