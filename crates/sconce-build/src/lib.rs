//! One call for a build script, so that a binary built on Sconce's `tch` feature finds LibTorch.
//!
//! `cargo run` and `cargo test` need no help. A binary that is run on its own needs LibTorch's
//! folder as a run path, and only its own crate's build script can add that. In `build.rs`:
//!
//! ```no_run
//! sconce_build::link_libtorch();
//! ```

#![forbid(unsafe_code)]

use std::{env, path};

/// Adds `$LIBTORCH/lib` to the run path of this crate's binaries, tests and examples.
///
/// It does nothing if `LIBTORCH` is not set, or on Windows, which searches `PATH`.
pub fn link_libtorch() {
    println!("cargo::rerun-if-env-changed=LIBTORCH");
    let root = env::var_os("LIBTORCH").and_then(|root| path::absolute(root).ok());
    if let Some(root) = root.filter(|_| env::var_os("CARGO_CFG_UNIX").is_some()) {
        println!("cargo::rustc-link-arg=-Wl,-rpath,{}", root.join("lib").display());
    }
}
