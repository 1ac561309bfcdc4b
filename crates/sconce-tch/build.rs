//! Lets `cargo run` and `cargo test` find LibTorch in any crate that depends on this one.
//!
//! Cargo puts a link-search folder on the loader's path only if it is inside the target folder. So
//! this makes a link there to LibTorch's libraries.

use std::path::PathBuf;
use std::{env, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    let (Some(libraries), Some(out)) =
        (env::var_os("DEP_TCH_LIBTORCH_LIB"), env::var_os("OUT_DIR"))
    else {
        return Ok(());
    };
    link(std::path::absolute(libraries)?, PathBuf::from(out).join("lib"))
}

#[cfg(unix)]
fn link(libraries: PathBuf, link: PathBuf) -> io::Result<()> {
    if link.is_symlink() {
        std::fs::remove_file(&link)?;
    }
    std::os::unix::fs::symlink(libraries, &link)?;
    println!("cargo::rustc-link-search=native={}", link.display());
    Ok(())
}

/// Windows finds libraries through `PATH`, which must hold LibTorch's `lib` folder.
#[cfg(not(unix))]
fn link(_: PathBuf, _: PathBuf) -> io::Result<()> {
    Ok(())
}
