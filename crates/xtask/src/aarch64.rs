//! Running the conformance command for 64-bit ARM, under qemu.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};

use crate::cargo::{Cargo, output, run};
use crate::install;

const TARGET: &str = "aarch64-unknown-linux-gnu";
const LINKER: &str = "aarch64-linux-gnu-gcc";
const EMULATOR: &str = "qemu-aarch64-static";
const PACKAGES: [&str; 3] = ["qemu-user-static", "gcc-aarch64-linux-gnu", "libc6-dev-arm64-cross"];

/// The release of Rust whose standard library for the target conda-forge has.
const CONDA_RUST: &str = "1.94.0";

/// Builds the command, and gives what runs it. `QEMU_CPU` may name a lesser CPU than qemu's best.
pub(crate) fn conformance(cargo: &Cargo) -> Result<Command> {
    if ![LINKER, EMULATOR].into_iter().all(is_installed) {
        install::from_debian(&PACKAGES)?;
    }
    let (mut build, target) = (cargo.command("build"), cargo.target.join("aarch64"));
    if let Some(rustc) = other_compiler()? {
        build.env("RUSTC", rustc).arg("--ignore-rust-version");
    }
    run(build
        .args(["--package", "sconce-conformance", "--target", TARGET])
        .env("CARGO_TARGET_DIR", &target)
        .env("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER", LINKER))?;
    let mut emulator = Command::new(EMULATOR);
    emulator.env("QEMU_CPU", env::var_os("QEMU_CPU").unwrap_or(OsString::from("max")));
    emulator
        .args(["-L", "/usr/aarch64-linux-gnu"])
        .arg(target.join(TARGET).join("debug/sconce-conformance"));
    Ok(emulator)
}

fn is_installed(program: &str) -> bool {
    Command::new(program).arg("--version").stdout(Stdio::null()).status().is_ok()
}

/// A compiler from conda-forge, unless the usual one has the target or rustup can add it.
fn other_compiler() -> Result<Option<PathBuf>> {
    let library =
        output(Command::new("rustc").args(["--print", "target-libdir", "--target", TARGET]))?;
    let folder = install::folder(&format!("rust-{CONDA_RUST}-{TARGET}"))?;
    let is_whole =
        folder.join("lib/rustlib").join(TARGET).exists() && folder.join("bin/rustc").exists();
    if Path::new(library.trim()).exists()
        || (!is_whole && run(Command::new("rustup").args(["target", "add", TARGET])).is_ok())
    {
        return Ok(None);
    }
    if !is_whole {
        let host = output(Command::new("rustc").args(["--print", "host-tuple"]))?;
        let packages =
            ["rust".to_owned(), format!("rust-std-{}", host.trim()), format!("rust-std-{TARGET}")];
        let [rust, ours, theirs] = packages.map(|package| format!("{package}={CONDA_RUST}"));
        install::from_conda_forge(&folder, &["--no-deps", &rust, &ours, &theirs])
            .with_context(|| format!("run `rustup target add {TARGET}`, or install micromamba"))?;
    }
    Ok(Some(folder.join("bin/rustc")))
}
