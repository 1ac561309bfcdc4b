//! Running the conformance command for 64-bit ARM, under qemu.

use std::env;
use std::ffi::OsString;
use std::process::Command;

use anyhow::Result;

use crate::cargo::{Cargo, run};
use crate::cross::{self, AARCH64};
use crate::install;

const LINKER: &str = "aarch64-linux-gnu-gcc";
const EMULATOR: &str = "qemu-aarch64-static";
const PACKAGES: [&str; 3] = ["qemu-user-static", "gcc-aarch64-linux-gnu", "libc6-dev-arm64-cross"];

/// Builds the command, and gives what runs it. `QEMU_CPU` may name a lesser CPU than qemu's best.
pub(crate) fn conformance(cargo: &Cargo) -> Result<Command> {
    install::unless_found(&[LINKER, EMULATOR], &PACKAGES)?;
    run(cross::command(cargo, "build", AARCH64)?
        .args(["--package", "sconce-conformance"])
        .env("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER", LINKER))?;
    let mut emulator = Command::new(EMULATOR);
    emulator.env("QEMU_CPU", env::var_os("QEMU_CPU").unwrap_or(OsString::from("max")));
    emulator
        .args(["-L", "/usr/aarch64-linux-gnu"])
        .arg(cross::folder(cargo, AARCH64).join("debug/sconce-conformance"));
    Ok(emulator)
}
