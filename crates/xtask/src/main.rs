//! Set-up, tests, lints and benchmarks for this workspace, one command each.

#![forbid(unsafe_code)]

mod aarch64;
mod cargo;
mod cross;
mod install;
mod libtorch;
mod mpi;
mod package;
mod python;
mod semver;
mod wasm;

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, bail};
use cargo::{Cargo, EVERYTHING, output, run};
use clap::{Parser, Subcommand};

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
    /// Check formatting, clippy's lints, the docs, each backend's feature alone, and the types on other targets
    Lint,
    /// Run the conformance suite or case files. `--target` takes aarch64 or wasm32. Try `--help`
    #[command(disable_help_flag = true)]
    Conformance(Forwarded),
    /// As `conformance`, under AddressSanitizer
    #[command(disable_help_flag = true)]
    Sanitize(Forwarded),
    /// Check the ops against PyTorch's own operator samples. Try `--help`
    #[command(disable_help_flag = true)]
    Opinfo(Forwarded),
    /// Time Sconce beside its peers. Try `--help`
    #[command(disable_help_flag = true)]
    Bench(Forwarded),
    /// Install MPI, and test `sconce-mpi` with several ranks on this machine
    Mpi {
        /// Time two ranks beside one instead
        #[arg(long)]
        bench: bool,
    },
    /// Time MiniLM as WebAssembly in node, beside candle
    BenchWasm,
    /// Build the browser example
    Browser {
        /// Then test it in headless Chromium
        #[arg(long)]
        test: bool,
    },
    /// Build the example of a Python module, and test it with NumPy and PyTorch
    Python,
    /// Check the public API against the released commit's, with cargo-semver-checks
    Semver,
    /// Run `semver`, package the crates, and build a new user's crates from those and from git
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
        Task::Mpi { bench: false } => mpi::test(&cargo)?,
        Task::Mpi { bench: true } => mpi::bench(&cargo)?,
        Task::BenchWasm => wasm::bench(&cargo)?,
        Task::Browser { test } => wasm::browser(&cargo, test)?,
        Task::Python => python::test(&cargo)?,
        Task::Semver => semver::check(&cargo)?,
        Task::Package => semver::check(&cargo).and_then(|()| package::check(&cargo))?,
        Task::Conformance(Forwarded { mut args }) => {
            let mut command = match take_target(&mut args).as_deref() {
                None => build_conformance(&cargo)
                    .map(|()| Command::new(conformance_binary(&cargo.target)))?,
                Some("aarch64") => aarch64::conformance(&cargo)?,
                Some("wasm32") => wasm::conformance(&cargo)?,
                Some(other) => bail!("unknown target {other:?}: expected aarch64 or wasm32"),
            };
            return ending_of(command.args(args));
        }
        Task::Opinfo(extra) => {
            build_conformance(&cargo)?;
            run(Command::new(xtask::python()?)
                .args(["-B", concat!(env!("CARGO_MANIFEST_DIR"), "/opinfo/main.py"), "--runner"])
                .arg(conformance_binary(&cargo.target))
                .arg("--folder")
                .arg(cargo.target.join("opinfo"))
                .args(extra.args))?;
        }
        Task::Sanitize(extra) => return sanitize(&cargo, &extra.args),
        Task::Bench(extra) => run(cargo
            .command("run")
            .args(["--release", "--package", "sconce-benches", "--"])
            .args(extra.args))?,
    }
    Ok(ExitCode::SUCCESS)
}

fn build_conformance(cargo: &Cargo) -> Result<()> {
    run(cargo.command("build").args(EVERYTHING).args(["--bin", "sconce-conformance"]))
}

fn conformance_binary(target: &Path) -> PathBuf {
    target.join(format!("debug/sconce-conformance{}", env::consts::EXE_SUFFIX))
}

/// Takes `--target NAME` or `--target=NAME` out of the suite's own arguments.
fn take_target(args: &mut Vec<OsString>) -> Option<String> {
    let at =
        args.iter().position(|arg| arg.to_string_lossy().split('=').next() == Some("--target"))?;
    match args.remove(at).to_string_lossy().split_once('=') {
        Some((_, name)) => Some(name.to_owned()),
        None if at < args.len() => Some(args.remove(at).to_string_lossy().into_owned()),
        None => Some(String::new()),
    }
}

/// Runs the suite's command. Its own summary stays the last line.
fn ending_of(command: &mut Command) -> Result<ExitCode> {
    let status = command
        .status()
        .with_context(|| format!("cannot start {}", command.get_program().display()))?;
    Ok(if status.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// All Rust code is instrumented. LibTorch is not, but its buffers come from the watched heap.
fn sanitize(cargo: &Cargo, args: &[OsString]) -> Result<ExitCode> {
    let host = output(Command::new("rustc").args(["--print", "host-tuple"]))?;
    let (host, target) = (host.trim(), cargo.target.join("sanitize"));
    // Naming the target keeps the flag away from build scripts and macros.
    run(cargo
        .command("build")
        .args(["--package", "sconce-conformance", "--features", "candle,tch", "--target", host])
        .env("CARGO_TARGET_DIR", &target)
        .env("RUSTC_BOOTSTRAP", "1")
        .env("RUSTFLAGS", "-Zsanitizer=address"))?;
    // The suite asks for impossible allocations, and expects errors.
    let mut command = Command::new(conformance_binary(&target.join(host)));
    ending_of(command.args(args).env("ASAN_OPTIONS", "allocator_may_return_null=1"))
}

fn lint(cargo: &Cargo) -> Result<()> {
    run(cargo.command("fmt").args(["--all", "--check"]))?;
    for folder in [mpi::folder(cargo), python::folder(cargo)] {
        run(cargo::on_manifest("fmt", &folder).arg("--check"))?;
    }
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
    for features in ["", "nn,linalg", "ndarray", "candle", "tch"] {
        run(cargo.command("check").args([
            "--package",
            "sconce",
            "--no-default-features",
            "--features",
            features,
        ]))?;
    }
    cross::check(cargo)
}
