//! Downloads from the Hugging Face Hub.

use std::env;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use hf_hub::progress::{DownloadEvent, ProgressEvent, ProgressHandler};
use hf_hub::{HFClient, HFError, HFRepositorySync, RepoTypeModel};
use indicatif::{HumanBytes, ProgressBar, ProgressStyle};
use sconce::io::shard_files;
use sconce::{Error, ErrorKind, Result};

use super::cache;

/// What weights are called on the Hub, best first. Each may have an index of shards in its place.
pub(super) const WEIGHTS: [&str; 2] = ["model.safetensors", "pytorch_model.bin"];

pub(crate) struct Repository {
    name: String,
    remote: HFRepositorySync<RepoTypeModel>,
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
        let root = cache::root();
        let client = HFClient::builder().cache_dir(&root).build_sync().map_err(|cause| {
            Error::new(ErrorKind::Io, format!("cannot set up downloads: {cause}"))
        })?;
        let (owner, model) = hf_hub::split_id(name);
        let is_on = |value: String| ["1", "on", "yes", "true"].contains(&&*value.to_lowercase());
        Ok(Self {
            name: name.to_owned(),
            remote: client.model(owner, model),
            folder: root.join(format!("models--{}", name.replace('/', "--"))),
            revision: revision.to_owned(),
            commit: OnceLock::new(),
            is_offline: env::var("HF_HUB_OFFLINE").is_ok_and(is_on).into(),
        })
    }

    /// Whether the weights are in the cache, whole or as all of their shards.
    pub(crate) fn has_weights(&self) -> bool {
        let has = |file: &str| self.cached(file).is_ok();
        let has_shards = |index: PathBuf| {
            shard_files(&index).is_ok_and(|all| all.iter().all(|shard| has(shard)))
        };
        WEIGHTS.iter().any(|file| {
            has(file) || self.cached(&format!("{file}.index.json")).is_ok_and(has_shards)
        })
    }

    /// The cached path of `file`, if the repository has it. What is cached needs no network.
    pub(crate) fn fetch(&self, file: &str) -> Result<Option<PathBuf>> {
        let fetched = match self.cached(file) {
            Err(HFError::LocalEntryNotFound { .. }) if !self.is_offline.load(Relaxed) => {
                self.download(file)
            }
            cached => cached,
        };
        let why = match fetched {
            Ok(path) => return Ok(Some(path)),
            Err(HFError::EntryNotFound { .. }) => return Ok(None),
            // `hf download` keeps no record of the files that a repository lacks.
            Err(HFError::LocalEntryNotFound { .. } | HFError::Request { .. }) if self.has_weights() => {
                self.is_offline.store(true, Relaxed);
                if !WEIGHTS.iter().any(|weights| file.starts_with(weights)) {
                    eprintln!("warning: offline, and {file:?} is not in the cache, so {} is taken to have none", self.name);
                }
                return Ok(None);
            }
            Err(HFError::LocalEntryNotFound { .. }) if self.is_offline.load(Relaxed) => {
                format!("it is not in {}, and HF_HUB_OFFLINE is set", self.folder.display())
            }
            Err(HFError::RepoNotFound { .. } | HFError::AuthRequired { .. } | HFError::Forbidden { .. }) => {
                "there is no such folder, and huggingface.co has no such public model; check the name, or set HF_TOKEN".to_owned()
            }
            Err(HFError::Io(cause)) => {
                format!("cannot write in {}: {cause}; HF_HUB_CACHE can name another cache", self.folder.display())
            }
            Err(cause) => cause.to_string(),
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

    fn pinned(&self) -> &str {
        self.commit.get().unwrap_or(&self.revision)
    }

    fn pin(&self, path: &Path) {
        let inside = path.strip_prefix(self.folder.join("snapshots")).ok();
        if let Some(commit) = inside.and_then(|inside| inside.iter().next()?.to_str()) {
            self.commit.get_or_init(|| commit.to_owned());
        }
    }

    fn cached(&self, file: &str) -> Result<PathBuf, HFError> {
        let request = self.remote.download_file().filename(file).revision(self.pinned());
        request.local_files_only(true).send().inspect(|path| self.pin(path))
    }

    fn download(&self, file: &str) -> Result<PathBuf, HFError> {
        let progress = Download::new(file);
        let bar = progress.0.clone();
        let path = self
            .remote
            .download_file()
            .filename(file)
            .revision(self.pinned())
            .progress(progress)
            .send()?;
        if cache::discard_if_damaged(&path, bar.length().filter(|&len| len > 0))? {
            let why = "the download has the wrong size or hash, and was removed; try again";
            return Err(HFError::Other(why.to_owned()));
        }
        self.pin(&path);
        Ok(path)
    }
}

struct Download(ProgressBar);

impl Download {
    fn new(file: &str) -> Self {
        let style = ProgressStyle::with_template(
            "downloading {msg} {wide_bar} {bytes}/{total_bytes} {eta}",
        );
        let style = style.unwrap_or_else(|_| ProgressStyle::default_bar());
        Self(ProgressBar::no_length().with_style(style).with_message(file.to_owned()))
    }
}

impl ProgressHandler for Download {
    fn on_progress(&self, event: &ProgressEvent) {
        let (ProgressEvent::Download(event), bar) = (event, &self.0) else { return };
        match event {
            DownloadEvent::Start { total_bytes, .. } => {
                bar.set_length(*total_bytes);
                // A log gets one line in place of the bar.
                if bar.is_hidden() {
                    eprintln!("downloading {} ({})", bar.message(), HumanBytes(*total_bytes));
                }
            }
            DownloadEvent::Progress { files } => {
                files.iter().for_each(|file| bar.set_position(file.bytes_completed))
            }
            DownloadEvent::AggregateProgress { bytes_completed, .. } => {
                bar.set_position(*bytes_completed)
            }
            DownloadEvent::Complete => bar.finish_and_clear(),
        }
    }
}
