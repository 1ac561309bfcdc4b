//! Testing and timing `sconce-mpi`, with MPICH from conda-forge and ranks on this machine.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, bail};

use crate::cargo::{Cargo, on_manifest, output, run};
use crate::install;

const ROUNDS: usize = 3;

pub(crate) fn folder(cargo: &Cargo) -> PathBuf {
    cargo.root.join("crates/sconce-mpi")
}

/// Lints the crate, and runs its tests on all three backends.
pub(crate) fn test(cargo: &Cargo) -> Result<()> {
    let mpi = Mpi::install(cargo)?;
    run(mpi.cargo("test")?.arg("--all-features"))?;
    run(mpi.cargo("clippy")?.args(["--all-features", "--all-targets", "--", "--deny", "warnings"]))
}

/// Type-checks a copy of the crate, with a cargo configuration that offers its dependencies.
pub(crate) fn check(cargo: &Cargo, copy: &Path, config: &Path) -> Result<()> {
    run(Mpi::install(cargo)?.prepared(on_manifest("check", copy))?.arg("--config").arg(config))
}

/// Times one rank and two in turn, each on one thread.
pub(crate) fn bench(cargo: &Cargo) -> Result<()> {
    let mpi = Mpi::install(cargo)?;
    run(mpi.cargo("build")?.args(["--release", "--example", "throughput"]))?;
    let throughput = |ranks: &str| {
        let mut command = mpi.prepared(Command::new(mpi.home.join("bin/mpiexec")))?;
        command.args([
            "-launcher",
            "fork",
            "-localhost",
            "127.0.0.1",
            "-hosts",
            "127.0.0.1",
            "-n",
            ranks,
        ]);
        let line = output(
            command
                .arg(cargo.target.join("release/examples/throughput"))
                .env("RAYON_NUM_THREADS", "1"),
        )?;
        let [rate, step, averaging] = Vec::from_iter(line.split_whitespace())[..] else {
            bail!("the example printed {line:?}")
        };
        println!(
            "{ranks} x 1 thread: {rate} sequences a second, {step} ms a step, {averaging} ms averaging"
        );
        Ok(rate.parse::<f64>()?)
    };
    let ratios = (0..ROUNDS).map(|_| Ok(throughput("2")? / throughput("1")?));
    let mut ratios = ratios.collect::<Result<Vec<_>>>()?;
    ratios.sort_by(f64::total_cmp);
    println!(
        "In the median, two ranks reach {:.2} times the throughput of one.",
        ratios[ROUNDS / 2]
    );
    Ok(())
}

struct Mpi<'a> {
    workspace: &'a Cargo,
    home: PathBuf,
}

impl<'a> Mpi<'a> {
    fn install(workspace: &'a Cargo) -> Result<Self> {
        let home = install::folder("mpich")?;
        if !home.join("bin/mpiexec").exists() {
            install::from_conda_forge(&home, &["mpich"])
                .context("cannot install MPICH, which takes micromamba")?;
        }
        // The `mpi` crate generates its bindings with libclang.
        let is_llvm = |it: fs::DirEntry| {
            it.file_name().to_string_lossy().starts_with("llvm")
                && it.path().join("lib/libclang.so").exists()
        };
        if env::var_os("LIBCLANG_PATH").is_none()
            && !fs::read_dir("/usr/lib")?.flatten().any(is_llvm)
        {
            install::from_debian(&["libclang-dev"])?;
        }
        Ok(Self { workspace, home })
    }

    fn cargo(&self, subcommand: &str) -> Result<Command> {
        self.prepared(on_manifest(subcommand, &folder(self.workspace)))
    }

    fn prepared(&self, mut command: Command) -> Result<Command> {
        let before = |name: &str, first: &Path| {
            let others = env::var_os(name).unwrap_or_default();
            env::join_paths([first.to_owned()].into_iter().chain(env::split_paths(&others)))
        };
        command
            .env("PATH", before("PATH", &self.home.join("bin"))?)
            .env("LD_LIBRARY_PATH", before("LD_LIBRARY_PATH", &self.home.join("lib"))?)
            .env("MPICC", self.home.join("bin/mpicc"))
            .env("LIBTORCH", &self.workspace.libtorch)
            .env("CARGO_TARGET_DIR", &self.workspace.target)
            // The ranks talk through shared memory alone.
            .envs([("MPICH_CC", "gcc"), ("MPIR_CVAR_CH4_NETMOD", "ucx"), ("UCX_TLS", "self,sm")]);
        Ok(command)
    }
}
