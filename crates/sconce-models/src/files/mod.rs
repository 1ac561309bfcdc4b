//! Finding, downloading and reading a model's files.

mod cache;
mod hub;
mod model_files;
#[cfg_attr(target_family = "wasm", path = "no_server.rs")]
mod server;
mod variables;

pub use model_files::ModelFiles;
pub(crate) use model_files::damaged;
