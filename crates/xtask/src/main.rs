//! Set-up, tests, lints and benchmarks for this workspace, one command each.

#![forbid(unsafe_code)]

mod libtorch;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use clap::Parser;

/// Every feature that needs no GPU. Commands that use the same set share their build.
const EVERYTHING: [&str; 3] = [
    "--workspace",
    "--features",
    "sconce/candle,sconce/tch,sconce/serde,sconce/nn,sconce-models/candle,sconce-models/tch,\
     sconce-conformance/candle,sconce-conformance/tch",
];

/// Set-up, tests, lints and benchmarks for this workspace.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Find or install LibTorch, and print the folder for LIBTORCH
    Libtorch,
    /// Run every test on all three backends. Other arguments go to `cargo test`
    Test(Forwarded),
    /// Check formatting, clippy's lints, the docs, and each backend's feature alone
    Lint,
    /// Run the conformance suite or case files. Try `--help`
    #[command(disable_help_flag = true)]
    Conformance(Forwarded),
    /// Time Sconce beside its peers. Try `--help`
    #[command(disable_help_flag = true)]
    Bench(Forwarded),
}

#[derive(clap::Args)]
struct Forwarded {
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    args: Vec<OsString>,
}

fn main() -> ExitCode {
    match perform(Task::parse()) {
        Ok(code) => code,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn perform(task: Task) -> Result<ExitCode> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let lock = fs::read_to_string(root.join("Cargo.lock")).context("cannot read Cargo.lock")?;
    let cargo = Cargo { libtorch: libtorch::find_or_install(&lock)?, root };
    match task {
        Task::Libtorch => println!("{}", cargo.libtorch.display()),
        Task::Test(extra) => run(cargo.command("test").args(EVERYTHING).args(extra.args))?,
        Task::Lint => lint(&cargo)?,
        Task::Conformance(extra) => {
            run(cargo.command("build").args(EVERYTHING).args(["--bin", "sconce-conformance"]))?;
            // This binary was built into the same folder.
            let binary = env::current_exe()?
                .with_file_name(format!("sconce-conformance{}", env::consts::EXE_SUFFIX));
            let status = Command::new(&binary).args(extra.args).status();
            // Its own summary stays the last line.
            if !status.with_context(|| format!("cannot start {}", binary.display()))?.success() {
                return Ok(ExitCode::FAILURE);
            }
        }
        Task::Bench(extra) => run(cargo
            .command("run")
            .args(["--release", "--package", "sconce-benches", "--"])
            .args(extra.args))?,
    }
    Ok(ExitCode::SUCCESS)
}

fn lint(cargo: &Cargo) -> Result<()> {
    run(cargo.command("fmt").args(["--all", "--check"]))?;
    run(cargo.command("clippy").args(EVERYTHING).args([
        "--all-targets",
        "--",
        "--deny",
        "warnings",
    ]))?;
    run(cargo
        .command("doc")
        .args(EVERYTHING)
        .args(["--no-deps", "--lib"])
        .env("RUSTDOCFLAGS", "--deny warnings"))?;
    for features in ["", "nn", "ndarray", "candle", "tch"] {
        run(cargo.command("check").args([
            "--package",
            "sconce",
            "--no-default-features",
            "--features",
            features,
        ]))?;
    }
    Ok(())
}

struct Cargo {
    root: PathBuf,
    libtorch: PathBuf,
}

impl Cargo {
    /// It runs in the caller's folder, so that relative paths keep their meaning.
    fn command(&self, subcommand: &str) -> Command {
        let mut command = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
        command.arg(subcommand).arg("--manifest-path").arg(self.root.join("Cargo.toml"));
        command.env("LIBTORCH", &self.libtorch);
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
}

fn run(command: &mut Command) -> Result<()> {
    let first = command.get_args().next().unwrap_or_default().to_string_lossy().into_owned();
    let status = command.status().context("cannot start cargo")?;
    ensure!(status.success(), "cargo {first} failed");
    Ok(())
}
