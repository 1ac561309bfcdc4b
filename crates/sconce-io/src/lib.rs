//! Weight files, and a check that they fit in memory before they are loaded.
//!
//! [`Weights`] reads safetensors, GGUF, NumPy's `.npy` and `.npz`, and PyTorch's `.pt`, `.pth` and `.bin`.
//! [`save_safetensors`], [`save_gguf`] and [`save_npy`] write. This crate knows tensors, and nothing of
//! modules.

#![forbid(unsafe_code)]

mod archive;
mod budget;
mod decode;
mod entry;
mod float8;
mod folder;
mod gguf;
mod host_memory;
pub mod limits;
mod npy;
mod pytorch;
mod safetensors_file;
mod save;
mod sniff;
mod source;
mod weights;
mod zip_members;

pub use budget::Budget;
pub use folder::shard_files;
pub use gguf::{GgufValue, save_gguf};
#[doc(hidden)]
pub use safetensors_file::QUANTIZED_KEY_PREFIX;
pub use save::{save_npy, save_safetensors};
pub use weights::Weights;
