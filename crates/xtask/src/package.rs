//! Depending on Sconce as a new user would: from its packages and from git, outside the checkout.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::cargo::{Cargo, cargo, on_manifest, output, run};
use crate::mpi;

/// The user's crates. `SOURCE = 0` stands for where Sconce comes from.
const FILES: [(&str, &str); 5] = [
    ("Cargo.toml", include_str!("../dependent/app.toml")),
    ("build.rs", include_str!("../dependent/build.rs")),
    ("src/main.rs", include_str!("../dependent/main.rs")),
    ("model/Cargo.toml", include_str!("../dependent/model.toml")),
    ("model/src/lib.rs", include_str!("../dependent/model.rs")),
];

/// The features that add no backend.
const EXTRAS: &str = "sconce/dlpack,sconce/linalg,sconce/nn,sconce/serde";

const MOST_CRATES: usize = 49;

pub(crate) fn check(workspace: &Cargo) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let user = User { workspace, home: scratch.path() };
    let packages = user.unpack()?;
    let version = format!("version = {:?}", env!("CARGO_PKG_VERSION"));
    user.default_dependent(&version, &packages)?;

    // A patch stands in for the registry, which has the same files.
    user.each_backend(&user.dependent("packaged", &version, &packages)?)?;
    mpi::check(workspace, &packages.folder("sconce-mpi"), &packages.config)?;
    let mut from_packages = cargo("install");
    from_packages
        .arg("--path")
        .arg(packages.folder("sconce-models"))
        .arg("--config")
        .arg(&packages.config);
    fs::remove_file(packages.folder("sconce-models").join("Cargo.lock"))?;
    user.install(&mut from_packages, "tch")?;

    let url = format!("file://{}", workspace.root.display());
    user.each_backend(&user.dependent("git", &format!("git = {url:?}"), &packages)?)?;
    user.install(cargo("install").args(["--git", &url, "sconce-models"]), "ndarray")?;
    println!("Every dependent built and ran, from the packages and from git.");
    Ok(())
}

struct User<'a> {
    workspace: &'a Cargo,
    home: &'a Path,
}

/// The unpacked `.crate` files, and a cargo configuration that offers them.
struct Packages {
    root: PathBuf,
    config: PathBuf,
}

impl Packages {
    fn folder(&self, name: &str) -> PathBuf {
        self.root.join(format!("{name}-{}", env!("CARGO_PKG_VERSION")))
    }
}

impl User<'_> {
    fn unpack(&self) -> Result<Packages> {
        // Building the dependents below is the verification.
        let unverified = ["--no-verify", "--allow-dirty"];
        run(self.workspace.command("package").args(self.published()?).args(unverified))?;
        run(on_manifest("package", &mpi::folder(self.workspace))
            .args(unverified)
            .arg("--exclude-lockfile")
            .env("CARGO_TARGET_DIR", &self.workspace.target))?;
        let packages =
            Packages { root: self.home.join("packages"), config: self.home.join("packages.toml") };
        let (mut config, ending) =
            ("[patch.crates-io]\n".to_owned(), format!("-{}.crate", env!("CARGO_PKG_VERSION")));
        fs::create_dir(&packages.root)?;
        for file in fs::read_dir(self.workspace.target.join("package"))? {
            let file = file?;
            if let Some(name) = file.file_name().to_string_lossy().strip_suffix(&ending) {
                run(Command::new("tar")
                    .arg("-xmzf")
                    .arg(file.path())
                    .arg("-C")
                    .arg(&packages.root))?;
                config += &format!("{name} = {{ path = {:?} }}\n", packages.folder(name));
            }
        }
        fs::write(&packages.config, config)?;
        Ok(packages)
    }

    /// An option for each crate of the workspace that is published.
    fn published(&self) -> Result<Vec<String>> {
        let mut metadata = self.workspace.command("metadata");
        let metadata: Value =
            serde_json::from_str(&output(metadata.args(["--no-deps", "--format-version", "1"]))?)?;
        let crates = metadata["packages"].as_array().into_iter().flatten();
        let names =
            crates.filter(|it| it["publish"].is_null()).filter_map(|it| it["name"].as_str());
        Ok(names.map(|name| format!("--package={name}")).collect())
    }

    /// Writes the user's crates, with Sconce from `source`.
    fn dependent(&self, name: &str, source: &str, packages: &Packages) -> Result<PathBuf> {
        let folder = self.home.join(name);
        for (file, text) in FILES {
            let (path, patch) =
                (folder.join(file), file == "Cargo.toml" && source.starts_with("version"));
            let patch = if patch { fs::read_to_string(&packages.config)? } else { String::new() };
            fs::create_dir_all(path.parent().unwrap_or(&folder))?;
            fs::write(path, text.replace("SOURCE = 0", source) + &patch)?;
        }
        Ok(folder)
    }

    /// Only `LIBTORCH` is set. Builds share a folder that outlives this run, for the engines' sake.
    fn prepared<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command.env("LIBTORCH", &self.workspace.libtorch).env_remove("LD_LIBRARY_PATH");
        command
            .env("CARGO_TARGET_DIR", self.workspace.target.join("dependents"))
            .env("CARGO_PROFILE_DEV_DEBUG", "false")
    }

    fn each_backend(&self, app: &Path) -> Result<()> {
        run(self.prepared(&mut on_manifest("check", app)).args(["--package", "model"]))?;
        run(self.prepared(&mut on_manifest("check", app)).args(["--features", EXTRAS]))?;
        for backend in ["ndarray", "candle", "tch"] {
            let with = |subcommand| {
                let mut command = on_manifest(subcommand, app);
                self.prepared(&mut command).args(["--no-default-features", "--features", backend]);
                command
            };
            let expected = format!("{backend}: [0.5, 0.5]\n");
            ensure!(output(&mut with("run"))? == expected, "the dependent is wrong on {backend}");
            run(&mut with("test"))?;
            // With its line in `build.rs`, it also starts on its own.
            run(with("build").args(["--features", "rpath"]))?;
            let alone = self.home.join(executable("alone"));
            fs::copy(
                self.workspace.target.join("dependents/debug").join(executable("app")),
                &alone,
            )?;
            ensure!(
                output(Command::new(alone).env_clear())? == expected,
                "it is wrong alone on {backend}"
            );
        }
        Ok(())
    }

    /// Installs `sconce-models` with what `device` needs, and runs it there.
    fn install(&self, command: &mut Command, device: &str) -> Result<()> {
        let root = self.home.join("installed");
        if device != "ndarray" {
            command.args(["--features", device]);
        }
        run(self.prepared(command).args(["--debug", "--force", "--root"]).arg(&root))?;
        let mut embed = Command::new(root.join("bin").join(executable("sconce-models")));
        embed
            .args(["embed", "--device", device, "some text"])
            .env_remove("LD_LIBRARY_PATH")
            .env_remove("LIBTORCH");
        ensure!(output(&mut embed)?.contains("384 values"), "the installed `embed` is wrong");
        Ok(())
    }

    /// Checks what a crate with the default features pulls in, and shows how long it takes to build.
    fn default_dependent(&self, source: &str, packages: &Packages) -> Result<()> {
        let app = self.dependent("default", source, packages)?;
        // A feature that only could enable an engine already puts it in the lock file.
        let manifest = fs::read_to_string(app.join("Cargo.toml"))?;
        let plain: String = manifest
            .lines()
            .filter(|it| !it.contains("[\"sconce/candle\"]") && !it.contains("[\"sconce/tch\"]"))
            .map(|it| format!("{it}\n"))
            .collect();
        fs::write(app.join("Cargo.toml"), plain)?;
        let tree = output(
            on_manifest("tree", &app)
                .args(["--prefix", "none", "--edges", "no-dev", "--format", "{p}"]),
        )?;
        let crates: BTreeSet<_> = tree.lines().map(|line| line.trim_end_matches(" (*)")).collect();
        ensure!(crates.len() <= MOST_CRATES, "a default dependent builds {} crates", crates.len());
        let lock = fs::read_to_string(app.join("Cargo.lock"))?;
        let mut used =
            lock.split("[[patch.unused]]").next().context("the lock file is empty")?.lines();
        let engine = used.find(|line| {
            ["\"candle", "\"tch\"", "\"torch-sys\""].iter().any(|name| line.contains(name))
        });
        ensure!(engine.is_none(), "a default dependent's lock file has {engine:?}");

        let build = || {
            let start = Instant::now();
            run(on_manifest("build", &app)
                .arg("--release")
                .env("CARGO_TARGET_DIR", app.join("target")))?;
            anyhow::Ok(start.elapsed().as_secs_f64())
        };
        let (cold, model) = (build()?, app.join("model/src/lib.rs"));
        fs::write(&model, fs::read_to_string(&model)?.replace(".gelu()", ".silu()"))?;
        let (count, again) = (crates.len(), build()?);
        println!(
            "A default dependent has {count} crates. In release it built in {cold:.0} s, and after an edit in {again:.1} s."
        );
        Ok(())
    }
}

fn executable(name: &str) -> String {
    format!("{name}{}", env::consts::EXE_SUFFIX)
}
