//! Downloads from the Hugging Face Hub.

use std::path::PathBuf;

use hf_hub::progress::{DownloadEvent, ProgressEvent, ProgressHandler};
use hf_hub::{HFClientSync, HFError, HFRepositorySync, RepoTypeModel};
use indicatif::{HumanBytes, ProgressBar, ProgressStyle};
use sconce::{Error, ErrorKind, Result};

pub(crate) struct Repository {
    name: String,
    remote: HFRepositorySync<RepoTypeModel>,
}

impl Repository {
    pub(crate) fn new(name: &str) -> Result<Self> {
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
        let client = HFClientSync::new().map_err(|cause| {
            Error::new(ErrorKind::Io, format!("cannot set up downloads: {cause}"))
        })?;
        let (owner, model) = hf_hub::split_id(name);
        Ok(Self { name: name.to_owned(), remote: client.model(owner, model) })
    }

    pub(crate) fn cached(&self, file: &str) -> Option<PathBuf> {
        self.remote.download_file().filename(file).local_files_only(true).send().ok()
    }

    /// The cached path of `file`, if the repository has it. What is cached needs no network.
    pub(crate) fn fetch(&self, file: &str) -> Result<Option<PathBuf>> {
        let request = || self.remote.download_file().filename(file);
        let fetched = match request().local_files_only(true).send() {
            Err(HFError::LocalEntryNotFound { .. }) => {
                request().progress(Download::new(file)).send()
            }
            cached => cached,
        };
        let why = match fetched {
            Ok(path) => return Ok(Some(path)),
            Err(HFError::EntryNotFound { .. }) => return Ok(None),
            Err(HFError::RepoNotFound { .. } | HFError::AuthRequired { .. } | HFError::Forbidden { .. }) => {
                "there is no such folder, and huggingface.co has no such public model; check the name, or set HF_TOKEN".to_owned()
            }
            Err(cause) => cause.to_string(),
        };
        Err(Error::new(
            ErrorKind::Io,
            format!("cannot get {file} of the model {}: {why}", self.name),
        ))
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
