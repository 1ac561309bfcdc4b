//! The Python environment that the benchmarks and `cargo xtask opinfo` share.

#![forbid(unsafe_code)]

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io};

use anyhow::{Context, Result, ensure};

const REQUIREMENTS: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/../../benches/python/requirements.txt");

/// The interpreter of a virtual environment in the user's cache folder, which has PyTorch. An install
/// that was cut off goes on next time.
pub fn python() -> Result<PathBuf> {
    let home = dirs::cache_dir().context("there is no cache folder")?.join("sconce/peers");
    let python = home.join(if cfg!(windows) { "Scripts/python.exe" } else { "bin/python" });
    let installed = home.join("installed.txt");
    if fs::read(&installed).ok() != Some(fs::read(REQUIREMENTS)?) {
        let place = home.display();
        eprintln!("Installing PyTorch and ONNX Runtime in {place}. They take about 6 GB.");
        let system = Path::new(if cfg!(windows) { "python" } else { "python3" });
        run_module(system, &["venv"], &home)?;
        run_module(
            &python,
            &["pip", "install", "--quiet", "--requirement"],
            REQUIREMENTS.as_ref(),
        )?;
        fs::copy(REQUIREMENTS, installed)?;
    }
    Ok(python)
}

fn run_module(python: &Path, args: &[&str], path: &Path) -> Result<()> {
    let mut command = Command::new(python);
    let status = command.arg("-m").args(args).arg(path).stdout(io::stderr()).status();
    let status = status.with_context(|| format!("cannot start {}", python.display()))?;
    ensure!(status.success(), "{command:?} failed");
    Ok(())
}
