//! The BERT family: the encoder, and the embedder and reranker that are built on it.

mod batch;
mod config;
mod embed;
mod model;
mod pipeline;
mod rerank;

pub use embed::Embedder;
pub use model::Bert;
pub use rerank::Reranker;
