//! Finding LibTorch, or installing it from PyTorch's wheel.

use std::fs::{self, File};
use std::path::{self, Path, PathBuf};
use std::process::{self, Command};
use std::{env, io};

use anyhow::{Context, Result, ensure};

/// The one LibTorch that a tch works with.
#[derive(Clone, Copy)]
struct Release {
    tch: &'static str,
    torch: &'static str,
    /// On Linux the wheel's CPU library links to two NVIDIA ones, of this version.
    nvidia: &'static str,
}

const RELEASES: [Release; 3] = [
    Release { tch: "0.24", torch: "2.11.0", nvidia: "13.0.*" },
    Release { tch: "0.26", torch: "2.13.0", nvidia: "13.*" },
    Release { tch: "0.27", torch: "2.15.0", nvidia: "13.2.86" },
];

/// The folder of the LibTorch that the tch in the lock file `lock` needs.
pub(crate) fn find_or_install(lock: &str) -> Result<PathBuf> {
    let release = needed(lock)?;
    if let Some(given) = env::var_os("LIBTORCH").filter(|given| !given.is_empty()) {
        let given = path::absolute(given)?;
        match objection(&given, release) {
            None => return Ok(given),
            Some(line) => eprintln!("warning: {line}"),
        }
    }
    let cache = dirs::cache_dir()
        .context("there is no cache folder to install LibTorch in: set LIBTORCH")?;
    install(&cache.join("sconce"), release, pip)
}

fn needed(lock: &str) -> Result<Release> {
    let line = lock.lines().skip_while(|line| *line != r#"name = "tch""#).nth(1);
    let version = line.and_then(|line| line.split('"').nth(1)).context("Cargo.lock has no tch")?;
    let release =
        RELEASES.into_iter().find(|release| version.starts_with(&format!("{}.", release.tch)));
    release.with_context(|| format!("no LibTorch is known for tch {version}"))
}

/// Why `LIBTORCH=folder` will not do, if it will not.
fn objection(folder: &Path, Release { tch, torch, .. }: Release) -> Option<String> {
    let found = match version(folder) {
        Some(found) if found == torch => return None,
        Some(found) => format!("LibTorch {found}"),
        None => "no LibTorch".to_owned(),
    };
    let folder = folder.display();
    Some(format!(
        "LIBTORCH={folder} holds {found}, but tch {tch} needs {torch}: unset it, or set it to the folder that `cargo xtask libtorch` prints, which is used instead"
    ))
}

/// The version in a wheel's `torch` folder, or in a LibTorch archive's.
fn version(folder: &Path) -> Option<String> {
    let read = |file| fs::read_to_string(folder.join(file)).ok();
    let from_wheel = || {
        let text = read("version.py")?;
        let line = text.lines().find(|line| line.starts_with("__version__"))?;
        line.split(['\'', '"']).nth(1).map(str::to_owned)
    };
    let full = read("build-version").or_else(from_wheel)?;
    full.trim().split('+').next().map(str::to_owned)
}

fn is_installed(torch: &Path, release: Release) -> bool {
    let library = format!("{}torch_cpu{}", env::consts::DLL_PREFIX, env::consts::DLL_SUFFIX);
    version(torch).is_some_and(|found| found == release.torch)
        && torch.join("lib").join(library).is_file()
}

/// Lets `fetch` fill a scratch folder, and renames that only when it is whole. So an install that
/// was cut off is never taken for a good one, and the next run clears it away.
fn install(
    cache: &Path,
    release: Release,
    fetch: impl FnOnce(&Path, Release) -> Result<()>,
) -> Result<PathBuf> {
    let home = cache.join(format!("libtorch-{}", release.torch));
    let torch = home.join("torch");
    if is_installed(&torch, release) {
        return Ok(torch);
    }
    let failed = || format!("cannot install LibTorch in {}", cache.display());
    fs::create_dir_all(cache).with_context(failed)?;
    let lock = File::create(cache.join("libtorch.lock")).with_context(failed)?;
    lock.lock().with_context(failed)?;
    // Another run may have finished while this one waited.
    if !is_installed(&torch, release) {
        clear(cache, &home).with_context(failed)?;
        let scratch = cache.join(format!("partial-{}", process::id()));
        fetch(&scratch, release)?;
        ensure!(
            is_installed(&scratch.join("torch"), release),
            "the wheel did not hold LibTorch {}",
            release.torch
        );
        fs::rename(&scratch, &home).with_context(failed)?;
    }
    Ok(torch)
}

fn clear(cache: &Path, home: &Path) -> io::Result<()> {
    for entry in fs::read_dir(cache)? {
        let entry = entry?;
        if entry.path() == home || entry.file_name().to_string_lossy().starts_with("partial-") {
            fs::remove_dir_all(entry.path())?;
        }
    }
    Ok(())
}

fn pip(target: &Path, Release { torch, nvidia, .. }: Release) -> Result<()> {
    eprintln!("Installing LibTorch {torch} from PyTorch's wheel. It takes about 1.2 GB.");
    let mut pip = Command::new(if cfg!(windows) { "python" } else { "python3" });
    pip.args(["-m", "pip", "install", "--no-deps", "--no-compile", "--target"])
        .arg(target)
        .arg(format!("torch=={torch}"));
    if cfg!(target_os = "linux") {
        pip.args(["runtime", "cupti"].map(|part| format!("nvidia-cuda-{part}=={nvidia}")));
    }
    // Standard output is for the folder alone.
    let remedy =
        format!("install Python 3 with pip and try again, or set LIBTORCH to a LibTorch {torch}");
    let status = pip
        .stdout(io::stderr())
        .status()
        .with_context(|| format!("cannot start Python: {remedy}"))?;
    ensure!(status.success(), "pip could not install PyTorch {torch}: check its message, {remedy}");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const RELEASE: Release = RELEASES[2];

    fn fake_wheel(target: &Path, release: Release) -> Result<()> {
        let library =
            format!("torch/lib/{}torch_cpu{}", env::consts::DLL_PREFIX, env::consts::DLL_SUFFIX);
        fs::create_dir_all(target.join("torch/lib"))?;
        fs::write(target.join(library), "")?;
        Ok(fs::write(
            target.join("torch/version.py"),
            format!("__version__ = '{}+cu132'\n", release.torch),
        )?)
    }

    #[test]
    fn the_lock_file_decides_the_version() {
        let lock = |version| format!("[[package]]\nname = \"tch\"\nversion = \"{version}\"\n");
        assert_eq!(needed(&lock("0.24.1")).unwrap().torch, "2.11.0");
        assert_eq!(needed(&lock("0.27.0")).unwrap().torch, "2.15.0");
        assert!(needed(&lock("0.270.0")).is_err());
    }

    #[test]
    fn a_wrong_version_gets_one_line() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("build-version"), "2.4.1+cpu\n").unwrap();
        let line = objection(folder.path(), RELEASE).unwrap();
        assert!(["2.4.1", "2.15.0", "unset it"].iter().all(|part| line.contains(part)), "{line}");
        assert_eq!(line.lines().count(), 1);

        fs::write(folder.path().join("build-version"), "2.15.0+cpu\n").unwrap();
        assert_eq!(objection(folder.path(), RELEASE), None);
    }

    #[test]
    fn an_interrupted_install_recovers() {
        let cache = tempfile::tempdir().unwrap();
        let cut_off = |target: &Path, release| {
            fake_wheel(target, release).and(Err(anyhow::anyhow!("killed")))
        };
        assert!(install(cache.path(), RELEASE, cut_off).is_err());
        assert!(!cache.path().join("libtorch-2.15.0").exists());

        let torch = install(cache.path(), RELEASE, fake_wheel).unwrap();
        assert!(is_installed(&torch, RELEASE));
        assert_eq!(fs::read_dir(cache.path()).unwrap().count(), 2, "only the install and the lock");
        assert_eq!(
            install(cache.path(), RELEASE, |_, _| panic!("installed twice")).unwrap(),
            torch
        );

        fs::remove_dir_all(torch.join("lib")).unwrap();
        assert!(is_installed(&install(cache.path(), RELEASE, fake_wheel).unwrap(), RELEASE));
    }
}
