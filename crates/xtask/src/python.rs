//! Testing the example of a Python module, with NumPy and PyTorch.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::cargo::{Cargo, on_manifest, run};

pub(crate) fn folder(cargo: &Cargo) -> PathBuf {
    cargo.root.join("examples/python")
}

pub(crate) fn test(cargo: &Cargo) -> Result<()> {
    let (python, modules) = (xtask::python()?, cargo.target.join("python"));
    for (subcommand, args) in [("build", &[][..]), ("clippy", &["--", "--deny", "warnings"])] {
        let mut command = on_manifest(subcommand, &folder(cargo));
        run(command.args(args).env("PYO3_PYTHON", &python).env("CARGO_TARGET_DIR", &cargo.target))?;
    }
    fs::create_dir_all(&modules)?;
    fs::copy(
        cargo.target.join(format!("debug/{DLL_PREFIX}sconce_example{DLL_SUFFIX}")),
        modules.join(if cfg!(windows) { "sconce_example.pyd" } else { "sconce_example.so" }),
    )?;
    let mut tests = Command::new(python);
    run(tests.arg("-B").arg(folder(cargo).join("test_exchange.py")).env("PYTHONPATH", modules))
}
