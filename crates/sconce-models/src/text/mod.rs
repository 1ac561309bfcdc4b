//! Text as input, for any family of models.

mod pairs;
mod tokenizer;

pub use pairs::read_pairs;
pub(crate) use tokenizer::{length_limit, read_tokenizer, untokenizable};
