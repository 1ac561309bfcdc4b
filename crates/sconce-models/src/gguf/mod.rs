//! A decoder as a GGUF file: its names, its settings and its tokenizer, in both directions.

pub(crate) mod config;
mod export;
mod export_vocabulary;
mod merging;
mod metadata;
pub(crate) mod names;
mod splitting;
mod vocabulary;

pub use export::quantize;
pub(crate) use metadata::Metadata;
pub(crate) use vocabulary::Vocabulary;
