//! Installing what a task needs, from Debian or conda-forge.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io};

use anyhow::{Context, Result};

use crate::cargo::run;

pub(crate) fn from_debian(packages: &[&str]) -> Result<()> {
    let apt = |args: &[&str]| run(Command::new("apt-get").args(args).stdout(io::stderr()));
    apt(&["update"])
        .and_then(|()| apt(&[&["install", "--yes"], packages].concat()))
        .with_context(|| format!("install {}", packages.join(", ")))
}

/// Installs `packages` from Debian, unless each of `programs` runs already.
pub(crate) fn unless_found(programs: &[&str], packages: &[&str]) -> Result<()> {
    let runs = |program: &&str| Command::new(program).arg("--version").output().is_ok();
    if programs.iter().all(runs) { Ok(()) } else { from_debian(packages) }
}

/// Where the installation called `name` is kept.
pub(crate) fn folder(name: &str) -> Result<PathBuf> {
    Ok(dirs::cache_dir().context("there is no cache folder")?.join("sconce").join(name))
}

/// Replaces `folder`. `args` are the packages, and any options for micromamba.
pub(crate) fn from_conda_forge(folder: &Path, args: &[&str]) -> Result<()> {
    _ = fs::remove_dir_all(folder);
    run(Command::new("micromamba")
        .args(["create", "--yes", "--quiet", "--channel", "conda-forge", "--prefix"])
        .arg(folder)
        .args(args))
}
