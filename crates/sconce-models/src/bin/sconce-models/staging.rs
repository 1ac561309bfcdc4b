//! The hidden folders in which `finetune` works, so that its output is whole or absent.

use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

const PREFIX: &str = ".finetune-";
/// A file in the staging folder, which its run keeps locked until the trained model is there.
const RUNNING: &str = ".running";
/// The training file, in a folder of progress.
const PROGRESS: &str = "progress.safetensors";

/// A folder to write the model in. It is removed if the run fails.
pub(crate) struct Staging {
    running: fs::File,
    folder: TempDir,
    output: PathBuf,
}

impl Staging {
    /// Making it shows that `output` can be made.
    pub(crate) fn beside(output: &Path) -> Result<Self> {
        let is_free = !output.exists()
            || fs::read_dir(output).is_ok_and(|files| files.flatten().all(|file| is_ours(&file)));
        ensure!(
            is_free,
            "{} exists already: give --output a new or empty folder",
            output.display()
        );
        let stage = || {
            let whole = std::path::absolute(output)?;
            let parent = if whole.is_dir() { &whole } else { whole.parent().unwrap_or(&whole) };
            fs::create_dir_all(parent)?;
            remove_abandoned(parent);
            remove_abandoned(whole.parent().unwrap_or(&whole));
            let folder = tempfile::Builder::new().prefix(PREFIX).tempdir_in(parent)?;
            let running = fs::File::create(folder.path().join(RUNNING))?;
            // Where files cannot be locked, no other run can take this one for dead either.
            _ = running.lock();
            io::Result::Ok(Self { running, folder, output: output.to_owned() })
        };
        stage().with_context(|| format!("cannot write in {}", output.display()))
    }

    pub(crate) fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Where the run with this fingerprint saves its progress. That outlives a failure.
    pub(crate) fn progress(&self, fingerprint: &str) -> PathBuf {
        self.output.join(format!("{PREFIX}{fingerprint}")).join(PROGRESS)
    }

    pub(crate) fn make_room_for(&self, progress: &Path) -> Result<()> {
        fs::create_dir_all(progress.parent().unwrap_or(progress))
            .with_context(|| format!("cannot write in {}", self.output.display()))
    }

    /// Moves the files in, the weights last. If that fails, the trained model is kept where it is.
    pub(crate) fn publish(self) -> Result<()> {
        let Self { running, folder, output } = self;
        fs::remove_file(folder.path().join(RUNNING))?;
        drop(running);
        let staging = folder.keep();
        let move_in = || {
            fs::create_dir_all(&output)?;
            let mut names = fs::read_dir(&staging)?
                .map(|it| Ok(it?.file_name()))
                .collect::<io::Result<Vec<_>>>()?;
            names.sort_by_key(|name| name == "model.safetensors");
            names.iter().try_for_each(|name| fs::rename(staging.join(name), output.join(name)))?;
            fs::remove_dir(&staging)
        };
        move_in().with_context(|| {
            format!("cannot move the model from {} to {}", staging.display(), output.display())
        })?;
        // No run can go on in a folder that has a model.
        ours_in(&output)
            .filter(|it| it.join(PROGRESS).exists())
            .for_each(|it| _ = fs::remove_dir_all(it));
        Ok(())
    }
}

fn is_ours(file: &fs::DirEntry) -> bool {
    file.file_name().to_string_lossy().starts_with(PREFIX)
}

fn ours_in(folder: &Path) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().filter(is_ours).map(|it| it.path())
}

/// A run that was killed leaves its staging folder behind.
fn remove_abandoned(parent: &Path) {
    let is_abandoned = |folder: &PathBuf| {
        fs::File::open(folder.join(RUNNING)).is_ok_and(|file| file.try_lock().is_ok())
    };
    ours_in(parent).filter(is_abandoned).for_each(|folder| _ = fs::remove_dir_all(folder));
}
