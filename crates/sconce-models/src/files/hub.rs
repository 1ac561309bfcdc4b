//! Downloads from the Hugging Face Hub.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use indicatif::{HumanBytes, ProgressBar, ProgressFinish, ProgressStyle};
use sconce::io::shard_files;
use sconce::{Error, ErrorKind, Result};

use super::model_files::stays_inside;
use super::server::Server;
use super::{cache, variables};

/// What weights are called on the Hub, best first. Each may have an index of shards in its place.
pub(super) const WEIGHTS: [&str; 2] = ["model.safetensors", "pytorch_model.bin"];

/// The seconds to wait before each new try of a download that broke off.
const PAUSES: [u64; 3] = [0, 1, 4];

/// What the Hub says of a file.
pub(super) struct Listing {
    pub(super) commit: Option<String>,
    /// None if the commit has no such file.
    pub(super) version: Option<Version>,
}

pub(super) struct Version {
    /// Its name in the cache, which is usually its hash.
    pub(super) tag: String,
    pub(super) len: Option<u64>,
}

/// Why a file could not be had.
#[cfg_attr(target_family = "wasm", expect(dead_code))]
pub(super) enum Fault {
    /// It is not cached, and the Hub was not asked.
    Offline,
    Unreachable(String),
    /// The repository does not exist, or needs another token.
    NoAccess,
    /// Another try may succeed.
    Temporary(String),
    Cache(io::Error),
    Other(String),
}

impl From<io::Error> for Fault {
    fn from(cause: io::Error) -> Self {
        Self::Cache(cause)
    }
}

pub(crate) struct Repository {
    name: String,
    server: Server,
    /// The repository's own folder in the cache.
    folder: PathBuf,
    revision: String,
    /// The commit of the first file, from which the others come too.
    commit: OnceLock<String>,
    is_offline: AtomicBool,
}

impl Repository {
    pub(crate) fn new(name: &str, revision: &str) -> Result<Self> {
        let is_word = |part: &str| {
            part.starts_with(|first: char| first.is_ascii_alphanumeric())
                && part
                    .chars()
                    .all(|symbol| symbol.is_ascii_alphanumeric() || "-_.".contains(symbol))
        };
        if !name.splitn(2, '/').all(is_word) {
            let message = format!(
                "the model {name:?} is neither a folder nor a name such as \"owner/model\""
            );
            return Err(Error::new(ErrorKind::Io, message));
        }
        if !revision.split('/').all(is_word) {
            let message = format!("the revision {revision:?} is not a branch, a tag or a commit");
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
        Ok(Self {
            name: name.to_owned(),
            server: Server::new(),
            folder: cache::root().join(format!("models--{}", name.replace('/', "--"))),
            revision: revision.to_owned(),
            commit: OnceLock::new(),
            is_offline: variables::is_on("HF_HUB_OFFLINE").into(),
        })
    }

    /// Whether the weights are in the cache, whole or as all of their shards.
    pub(crate) fn has_weights(&self) -> bool {
        let has = |file: &str| self.cached(file).flatten().is_some();
        let has_shards = |index: PathBuf| {
            shard_files(&index).is_ok_and(|all| all.iter().all(|shard| has(shard)))
        };
        WEIGHTS.iter().any(|file| {
            has(file)
                || self.cached(&format!("{file}.index.json")).flatten().is_some_and(has_shards)
        })
    }

    /// The cached path of `file`, if the repository has it. What is cached needs no network.
    pub(crate) fn fetch(&self, file: &str) -> Result<Option<PathBuf>> {
        let fetched = match self.cached(file) {
            _ if !stays_inside(file) => {
                Err(Fault::Other("it is outside the repository".to_owned()))
            }
            Some(known) => Ok(known),
            None if self.is_offline.load(Relaxed) => Err(Fault::Offline),
            None => PAUSES.into_iter().fold(self.download(file), |result, pause| match result {
                Err(Fault::Temporary(_)) => {
                    thread::sleep(Duration::from_secs(pause));
                    self.download(file)
                }
                result => result,
            }),
        };
        let folder = self.folder.display();
        let why = match fetched {
            Ok(path) => return Ok(path),
            // `hf download` keeps no record of the files that a repository lacks.
            Err(Fault::Offline | Fault::Unreachable(_)) if self.has_weights() => {
                self.is_offline.store(true, Relaxed);
                if !WEIGHTS.iter().any(|weights| file.starts_with(weights)) {
                    eprintln!("warning: offline, and {file:?} is not in the cache, so {} is taken to have none", self.name);
                }
                return Ok(None);
            }
            Err(Fault::Offline) => format!("it is not in {folder}, and HF_HUB_OFFLINE is set"),
            Err(Fault::NoAccess) => {
                "there is no such folder, and huggingface.co has no such public model; check the name, or set HF_TOKEN".to_owned()
            }
            Err(Fault::Cache(cause)) => format!("cannot write in {folder}: {cause}; HF_HUB_CACHE can name another cache"),
            Err(Fault::Unreachable(cause)) => format!("cannot reach the server: {cause}"),
            Err(Fault::Temporary(why) | Fault::Other(why)) => why,
        };
        Err(Error::new(
            ErrorKind::Io,
            format!("cannot get {file} of the model {}: {why}", self.label()),
        ))
    }

    /// Removes the cached files that do not match their hashes, and says whether there were any.
    pub(crate) fn discard_damaged(&self) -> bool {
        let blobs = self.folder.join("blobs").read_dir().into_iter().flatten().flatten();
        blobs.filter(|blob| cache::discard_if_damaged(&blob.path(), None).unwrap_or(false)).count()
            > 0
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    /// The name, with the revision if that is not the usual one.
    pub(crate) fn label(&self) -> String {
        match &*self.revision {
            "main" => self.name.clone(),
            revision => format!("{} at {revision}", self.name),
        }
    }

    /// What the cache knows of `file`: its path, or that the repository has none.
    fn cached(&self, file: &str) -> Option<Option<PathBuf>> {
        let commit = match self.commit.get() {
            Some(commit) => commit.clone(),
            None if is_commit(&self.revision) => self.revision.clone(),
            None => fs::read_to_string(self.folder.join("refs").join(&self.revision))
                .ok()?
                .trim()
                .to_owned(),
        };
        let [path, absence] =
            ["snapshots", ".no_exist"].map(|part| self.folder.join(part).join(&commit).join(file));
        if path.exists() {
            self.commit.get_or_init(|| commit);
            return Some(Some(path));
        }
        absence.exists().then_some(None)
    }

    fn download(&self, file: &str) -> Result<Option<PathBuf>, Fault> {
        let asked = self.commit.get().unwrap_or(&self.revision);
        let Listing { commit, version } = self.server.list([&self.name, asked, file])?;
        let inside = |parts: &[&str]| cache::prepared(self.folder.join(PathBuf::from_iter(parts)));
        // These two come from the network, and become paths.
        let commit = commit.filter(|commit| is_commit(commit));
        let is_plain = |tag: &str| {
            !tag.is_empty() && tag.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'-')
        };
        let (commit, version) = match (commit, version) {
            (Some(commit), Some(version)) if is_plain(&version.tag) => (commit, version),
            (_, Some(_)) => {
                return Err(Fault::Other(
                    "the server does not answer as the Hub does; check HF_ENDPOINT".to_owned(),
                ));
            }
            (commit, None) => {
                // The record only saves a request, so a cache that is read-only can do without.
                _ = commit
                    .map(|commit| inside(&[".no_exist", &commit, file]).and_then(File::create));
                return Ok(None);
            }
        };
        let (blob, path) =
            (inside(&["blobs", &version.tag])?, inside(&["snapshots", &commit, file])?);
        // Python takes the same lock.
        let locks =
            self.folder.with_file_name(".locks").join(self.folder.file_name().unwrap_or_default());
        let lock = File::create(cache::prepared(locks.join(format!("{}.lock", version.tag)))?)?;
        lock.lock()?;
        if !blob.exists() {
            let partial = blob.with_extension("incomplete");
            let source = self.server.open([&self.name, &commit, file])?;
            receive(source, &partial, &progress(file, version.len))
                .inspect_err(|_| _ = fs::remove_file(&partial))?;
            fs::rename(partial, &blob)?;
        }
        if cache::discard_if_damaged(&blob, version.len)? {
            return Err(Fault::Other(
                "the download has the wrong size or hash, and was removed; try again".to_owned(),
            ));
        }
        cache::link(
            &path,
            1 + Path::new(file).iter().filter(|part| *part != ".").count(),
            &version.tag,
        )?;
        if *asked != commit {
            fs::write(inside(&["refs", asked])?, &commit)?;
        }
        self.commit.get_or_init(|| commit);
        Ok(Some(path))
    }
}

fn is_commit(revision: &str) -> bool {
    revision.len() == 40 && revision.bytes().all(|digit| digit.is_ascii_hexdigit())
}

/// Copies by hand, to tell a fault of the network from one of the disk.
fn receive(mut source: impl Read, path: &Path, bar: &ProgressBar) -> Result<(), Fault> {
    let (mut file, mut block) = (bar.wrap_write(File::create(path)?), vec![0; 1 << 18]);
    loop {
        match source.read(&mut block) {
            Ok(0) => return Ok(()),
            Ok(len) => file.write_all(&block[..len])?,
            Err(cause) => return Err(Fault::Temporary(format!("the download broke off: {cause}"))),
        }
    }
}

fn progress(file: &str, len: Option<u64>) -> ProgressBar {
    let style =
        ProgressStyle::with_template("downloading {msg} {wide_bar} {bytes}/{total_bytes} {eta}");
    let bar = len.map_or_else(ProgressBar::no_length, ProgressBar::new);
    // A log gets one line in place of the bar.
    if bar.is_hidden() {
        eprintln!(
            "downloading {file}{}",
            len.map(|len| format!(" ({})", HumanBytes(len))).unwrap_or_default()
        );
    }
    bar.with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
        .with_message(file.to_owned())
        .with_finish(ProgressFinish::AndClear)
}
