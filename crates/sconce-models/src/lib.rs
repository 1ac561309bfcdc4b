//! Real models, each written once over any Sconce [`Backend`](sconce::Backend).
//!
//! ```no_run
//! use sconce::{Device, NdArray};
//! use sconce_models::{Embedder, ModelFiles};
//!
//! let files = ModelFiles::open("sentence-transformers/all-MiniLM-L6-v2")?;
//! let embedder = Embedder::load(&files, &Device::<NdArray>::default())?;
//! assert_eq!(embedder.embed(&["some text", "more text"])?.shape(), [2, 384]);
//! # sconce::Result::<()>::Ok(())
//! ```

#![forbid(unsafe_code)]

mod bert;
mod bert_config;
mod config;
mod embed;
mod files;
mod generate;
mod hub;
mod llama;
mod llama_config;
mod pairs;
mod pipeline;
mod rerank;
mod resnet;
mod sample;
mod stream;
mod text;

pub use bert::Bert;
pub use embed::Embedder;
pub use files::ModelFiles;
pub use generate::{Piece, TextGenerator};
pub use llama::Llama;
pub use pairs::read_pairs;
pub use rerank::Reranker;
pub use resnet::ResNet18;
pub use sample::Sampler;
