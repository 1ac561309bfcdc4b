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
mod chat;
mod config;
mod decoder;
mod files;
mod generation;
mod gguf;
mod gpt2;
mod llama;
mod speech;
mod text;
mod vision;

pub use bert::{Bert, Embedder, Reranker};
pub use chat::{Chat, ChatTemplate, Message};
pub use files::ModelFiles;
pub use generation::{Perplexity, Piece, Sampler, TextGenerator};
pub use gguf::quantize;
pub use gpt2::Gpt2;
pub use llama::Llama;
pub use speech::{Audio, Segment, Transcriber, Whisper, WhisperState};
pub use text::read_pairs;
pub use vision::{Dinov2, ImageProcessor, ResNet18, read_image};
