//! Finding, downloading and reading a model's files.

mod cache;
mod hub;
mod model_files;

pub use model_files::ModelFiles;
pub(crate) use model_files::{damaged, read_json};
