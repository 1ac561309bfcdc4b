//! Running cargo on a workspace.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use crate::libtorch;

/// Every feature that needs no GPU. Commands that use the same set share their build.
pub(crate) const EVERYTHING: [&str; 3] = [
    "--workspace",
    "--features",
    "sconce/candle,sconce/tch,sconce/serde,sconce/nn,sconce/linalg,sconce/dlpack,\
     sconce-models/candle,sconce-models/tch,\
     sconce-conformance/candle,sconce-conformance/tch",
];

/// A workspace, with the LibTorch that its lock file needs.
pub(crate) struct Cargo {
    pub(crate) root: PathBuf,
    pub(crate) target: PathBuf,
    pub(crate) libtorch: PathBuf,
}

impl Cargo {
    /// This workspace, or a copy of it under `target` that is locked to another `tch`.
    pub(crate) fn open(tch: Option<&str>) -> Result<Self> {
        let up = |path: &Path| {
            path.ancestors().nth(2).map(Path::to_owned).context("cannot find the workspace")
        };
        let (mut root, mut target) =
            (up(Path::new(env!("CARGO_MANIFEST_DIR")))?, up(&env::current_exe()?)?);
        if let Some(version) = tch {
            target.push(format!("tch-{version}"));
            root = with_tch(&root, &target.join("workspace"), version)?;
        }
        let lock = fs::read_to_string(root.join("Cargo.lock")).context("cannot read Cargo.lock")?;
        Ok(Self { libtorch: libtorch::find_or_install(&lock)?, root, target })
    }

    /// It runs in the caller's folder, so that relative paths keep their meaning.
    pub(crate) fn command(&self, subcommand: &str) -> Command {
        let mut command = on_manifest(subcommand, &self.root);
        command.env("LIBTORCH", &self.libtorch).env("CARGO_TARGET_DIR", &self.target);
        command
    }
}

pub(crate) fn cargo(subcommand: &str) -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    command.arg(subcommand);
    // Cargo set these for this program. Build scripts that watch them would run again.
    for (name, _) in env::vars_os() {
        if name.to_str().is_some_and(|name| {
            name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")
        }) {
            command.env_remove(name);
        }
    }
    command
}

pub(crate) fn on_manifest(subcommand: &str, folder: &Path) -> Command {
    let mut command = cargo(subcommand);
    command.arg("--manifest-path").arg(folder.join("Cargo.toml"));
    command
}

pub(crate) fn run(command: &mut Command) -> Result<()> {
    let status = command.status().with_context(|| format!("cannot start {}", describe(command)))?;
    ensure!(status.success(), "{} failed", describe(command));
    Ok(())
}

/// Runs `command`, and gives what it prints.
pub(crate) fn output(command: &mut Command) -> Result<String> {
    let output = command.stderr(std::process::Stdio::inherit()).output();
    let output = output.with_context(|| format!("cannot start {}", describe(command)))?;
    ensure!(output.status.success(), "{} failed", describe(command));
    Ok(String::from_utf8(output.stdout)?)
}

fn describe(command: &Command) -> String {
    let program = Path::new(command.get_program()).file_name().unwrap_or_default();
    format!("{} {}", program.display(), command.get_args().next().unwrap_or_default().display())
}

/// Copies the workspace to `copy`, and moves its lock file to `version` as a user would.
fn with_tch(root: &Path, copy: &Path, version: &str) -> Result<PathBuf> {
    if copy.exists() {
        fs::remove_dir_all(copy)?;
    }
    copy_sources(root, copy)
        .with_context(|| format!("cannot copy the workspace to {}", copy.display()))?;
    let version =
        if version.matches('.').count() == 1 { format!("{version}.0") } else { version.to_owned() };
    run(on_manifest("update", copy).args(["tch", "--precise", &version]))?;
    Ok(copy.to_owned())
}

/// Files keep their times, so that cargo builds again only what has changed.
fn copy_sources(from: &Path, to: &Path) -> std::io::Result<()> {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let (entry, is_built) =
            entry.map(|it| (it.path(), it.path().join("CACHEDIR.TAG").exists()))?;
        let copy = to.join(entry.file_name().unwrap_or_default());
        if entry.is_file() {
            fs::copy(&entry, &copy)?;
            fs::File::options()
                .write(true)
                .open(copy)?
                .set_modified(entry.metadata()?.modified()?)?;
        } else if !is_built && !to.starts_with(&entry) && !entry.ends_with(".git") {
            copy_sources(&entry, &copy)?;
        }
    }
    Ok(())
}
