//! Weight files. `tests/data/make.py` wrote the samples.

mod damaged;
mod gguf;
mod pickles;
mod reading;
mod writing;

use std::path::{Path, PathBuf};

fn sample(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data").join(name)
}
