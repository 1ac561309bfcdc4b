//! Set-up, tests, lints and benchmarks for this workspace, one command each.

#![forbid(unsafe_code)]

mod cargo;
mod libtorch;
mod package;

use std::env;
use std::ffi::OsString;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use cargo::{Cargo, run};
use clap::{Parser, Subcommand};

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
struct Cli {
    /// Work on a copy of the workspace that uses this tch, such as 0.24, and its LibTorch
    #[arg(long, value_name = "VERSION")]
    tch: Option<String>,
    #[command(subcommand)]
    task: Task,
}

#[derive(Subcommand)]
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
    /// Package the crates, and build a new user's crates from those and from the last commit
    Package,
}

#[derive(clap::Args)]
struct Forwarded {
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    args: Vec<OsString>,
}

fn main() -> ExitCode {
    match perform(Cli::parse()) {
        Ok(code) => code,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn perform(Cli { tch, task }: Cli) -> Result<ExitCode> {
    let cargo = Cargo::open(tch.as_deref())?;
    match task {
        Task::Libtorch => println!("{}", cargo.libtorch.display()),
        Task::Test(extra) => run(cargo.command("test").args(EVERYTHING).args(extra.args))?,
        Task::Lint => lint(&cargo)?,
        Task::Package => package::check(&cargo)?,
        Task::Conformance(extra) => {
            run(cargo.command("build").args(EVERYTHING).args(["--bin", "sconce-conformance"]))?;
            let binary =
                cargo.target.join(format!("debug/sconce-conformance{}", env::consts::EXE_SUFFIX));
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
        .args(["--no-deps", "--lib", "--features", "sconce-tch/doc-only"])
        .env_remove("LIBTORCH")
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
