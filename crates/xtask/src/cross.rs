//! Compiling for other targets.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::cargo::{Cargo, output, run};
use crate::install;

pub(crate) const AARCH64: &str = "aarch64-unknown-linux-gnu";
pub(crate) const WASM: &str = "wasm32-unknown-unknown";
const TARGETS: [&str; 4] = [AARCH64, WASM, "aarch64-apple-darwin", "x86_64-pc-windows-msvc"];

/// The release of Rust for which conda-forge has the standard library of every target.
const CONDA_RUST: &str = "1.94.0";

/// Type-checks the library for each target.
pub(crate) fn check(cargo: &Cargo) -> Result<()> {
    TARGETS.into_iter().try_for_each(|target| {
        run(command(cargo, "check", target)?.args([
            "--package",
            "sconce",
            "--features",
            "dlpack,nn,serde",
        ]))
    })
}

/// A cargo command for `target`, whose results go to [`folder`].
pub(crate) fn command(cargo: &Cargo, subcommand: &str, target: &str) -> Result<Command> {
    let mut command = cargo.command(subcommand);
    if let Some(rustc) = other_compiler(target)? {
        command.env("RUSTC", rustc).arg("--ignore-rust-version");
    }
    command
        .args(["--target", target])
        .env("CARGO_TARGET_DIR", cargo.target.join("cross"))
        .env("CARGO_TARGET_WASM32_UNKNOWN_UNKNOWN_RUSTFLAGS", "-C target-feature=+simd128");
    Ok(command)
}

pub(crate) fn folder(cargo: &Cargo, target: &str) -> PathBuf {
    cargo.target.join("cross").join(target)
}

/// A compiler from conda-forge, unless the usual one has the target or rustup can add it.
fn other_compiler(target: &str) -> Result<Option<PathBuf>> {
    let library =
        output(Command::new("rustc").args(["--print", "target-libdir", "--target", target]))?;
    let folder = install::folder(&format!("rust-{CONDA_RUST}"))?;
    let is_whole =
        folder.join("lib/rustlib").join(target).exists() && folder.join("bin/rustc").exists();
    if Path::new(library.trim()).exists()
        || (!is_whole && run(Command::new("rustup").args(["target", "add", target])).is_ok())
    {
        return Ok(None);
    }
    if !is_whole {
        let host = output(Command::new("rustc").args(["--print", "host-tuple"]))?;
        let libraries = TARGETS
            .into_iter()
            .chain([host.trim()])
            .map(|it| format!("rust-std-{it}={CONDA_RUST}"));
        let packages =
            Vec::from_iter(libraries.chain([format!("rust={CONDA_RUST}"), "--no-deps".to_owned()]));
        install::from_conda_forge(&folder, &Vec::from_iter(packages.iter().map(String::as_str)))
            .with_context(|| format!("run `rustup target add {target}`, or install micromamba"))?;
    }
    Ok(Some(folder.join("bin/rustc")))
}
