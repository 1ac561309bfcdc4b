//! A model's files, in a folder, in memory or on the Hugging Face Hub.

use std::collections::HashMap;
use std::fmt::{self, Display};
use std::fs;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, OnceLock};

use sconce::io::{Budget, Weights, shard_files};
use sconce::nn::{LoadOptions, LoadReport, Module};
use sconce::{Backend, Device, Error, ErrorKind, Result};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::hub::{Repository, WEIGHTS};
use crate::gguf::{self, Metadata};

/// Where a model's files are. Those on the Hub are downloaded when first needed, into the cache
/// that Python's `huggingface_hub` uses, with a progress bar if standard error is a terminal.
pub struct ModelFiles {
    name: String,
    place: Place,
    budget: Budget,
    /// The one file there that is the whole model, if it is GGUF.
    gguf: Option<String>,
    header: OnceLock<Weights>,
}

enum Place {
    Folder(PathBuf),
    Hub(Repository),
    Memory(HashMap<String, Arc<[u8]>>),
}

impl ModelFiles {
    /// `model` is a folder or a GGUF file, or else the name of a repository, such as
    /// `intfloat/e5-small-v2`. `owner/model:file.gguf` names a GGUF file in one.
    pub fn open(model: &str) -> Result<Self> {
        let (path, ends_in_gguf) = (Path::new(model), model.to_lowercase().ends_with(".gguf"));
        let refused = |why: &str| Err(Error::new(ErrorKind::Io, format!("{model} {why}")));
        let (place, gguf) = match model.split_once(':') {
            _ if path.is_dir() => (Place::Folder(path.to_owned()), None),
            _ if path.exists() => {
                if !ends_in_gguf
                    && !Weights::open(path).is_ok_and(|it| it.gguf_keys().next().is_some())
                {
                    return refused("is a file, and not GGUF: give the model's folder");
                }
                (Place::Folder(PathBuf::new()), Some(model))
            }
            Some((repository, file)) if ends_in_gguf && repository.len() > 1 => {
                if !stays_inside(file) {
                    return refused("names a file outside its repository");
                }
                (Place::Hub(Repository::new(repository, "main")?), Some(file))
            }
            _ if ends_in_gguf => {
                return refused("does not exist: check the path, or write REPOSITORY:FILE.gguf");
            }
            _ => (Place::Hub(Repository::new(model, "main")?), None),
        };
        let (name, gguf) = (model.to_owned(), gguf.map(str::to_owned));
        Ok(Self { name, place, budget: Budget::default(), gguf, header: OnceLock::new() })
    }

    /// A model whose files the caller has read or fetched, as a web page must. Each has its name in the
    /// repository, such as `config.json`. The weights are one file, which may be GGUF. `name` is for messages.
    pub fn from_memory(
        name: &str,
        files: impl IntoIterator<Item = (impl Into<String>, impl Into<Arc<[u8]>>)>,
    ) -> Self {
        let files: HashMap<String, _> =
            files.into_iter().map(|(file, bytes)| (file.into(), bytes.into())).collect();
        let gguf =
            files.keys().filter(|file| file.to_lowercase().ends_with(".gguf")).min().cloned();
        Self {
            name: name.to_owned(),
            place: Place::Memory(files),
            budget: Budget::default(),
            gguf,
            header: OnceLock::new(),
        }
    }

    /// Takes the files from a branch, a tag or a commit of the repository, in place of `main`.
    pub fn revision(self, revision: &str) -> Result<Self> {
        let Place::Hub(repository) = &self.place else {
            let kind = if self.gguf.is_some() { "file" } else { "folder" };
            let message = format!("{} is a {kind}, which has no revisions", self.name);
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        };
        let place = Place::Hub(Repository::new(repository.name(), revision)?);
        Ok(Self { place, header: OnceLock::new(), ..self })
    }

    /// Sets how much memory the weights may take. A model that needs more is refused before they
    /// are read or downloaded.
    #[must_use]
    pub fn budget(self, budget: Budget) -> Self {
        Self { budget, ..self }
    }

    /// Checks from its shapes that `module` will fit, if its weights are yet to be downloaded.
    /// Those that are on disk are judged from their headers, when they are loaded.
    pub(crate) fn check_room<B: Backend>(
        &self,
        module: &impl Module<B>,
        device: &Device<B>,
    ) -> Result<()> {
        match &self.place {
            Place::Hub(repository) if self.gguf.is_none() && !repository.has_weights() => {
                self.budget.check(&self.name, device, module.bytes_to_load())
            }
            _ => Ok(()),
        }
    }

    /// Loads the weights into `module`, with the options that suit their names.
    pub(crate) fn load<B: Backend>(
        &self,
        module: &impl Module<B>,
        device: &Device<B>,
        options: impl FnOnce(&Weights) -> LoadOptions,
    ) -> Result<LoadReport> {
        let weights = self.weights(module, device)?;
        self.load_from(&weights, module, options(&weights))
    }

    pub(crate) fn load_from<B: Backend>(
        &self,
        weights: &Weights,
        module: &impl Module<B>,
        options: LoadOptions,
    ) -> Result<LoadReport> {
        module.load_weights(weights, &options.budget(self.budget))
    }

    /// Opens the weights. They are downloaded only if there is room for `module`.
    pub(crate) fn weights<B: Backend>(
        &self,
        module: &impl Module<B>,
        device: &Device<B>,
    ) -> Result<Weights> {
        self.open_weights(match (&self.gguf, &self.place) {
            (Some(file), _) => self.download_parts(file)?,
            (None, Place::Folder(folder)) => folder.clone(),
            (None, Place::Memory(files)) => WEIGHTS
                .into_iter()
                .find(|file| files.contains_key(*file))
                .unwrap_or(WEIGHTS[0])
                .into(),
            (None, Place::Hub(_)) => {
                self.check_room(module, device).and_then(|()| self.download_weights())?
            }
        })
    }

    /// The metadata, if the model is a GGUF file.
    pub(crate) fn gguf(&self) -> Result<Option<Metadata<'_>>> {
        if let Some(file) = self.gguf.as_ref().filter(|_| self.header.get().is_none()) {
            _ = self.header.set(self.open_weights(self.download_parts(file)?)?);
        }
        Ok(self.header.get().map(Metadata))
    }

    fn open_weights(&self, path: PathBuf) -> Result<Weights> {
        let weights = match &self.place {
            Place::Memory(files) => {
                let file = path.to_string_lossy();
                Weights::from_bytes(files.get(&*file).ok_or_else(|| self.lacks(&file))?.clone())
            }
            _ => Weights::open(path),
        };
        Ok(weights.map_err(|error| self.recover(error))?.with_origin(&self.name))
    }

    /// The path of a GGUF file, once any other parts of it are there too.
    fn download_parts(&self, file: &str) -> Result<PathBuf> {
        let Place::Hub(repository) = &self.place else { return Ok(file.into()) };
        let fetch = |file: &str| repository.fetch(file)?.ok_or_else(|| self.lacks(file));
        let (path, folder) = (fetch(file)?, &file[..file.rfind('/').map_or(0, |at| at + 1)]);
        let parts = shard_files(&path).map_err(|error| self.recover(error))?;
        parts.iter().try_for_each(|part| fetch(&format!("{folder}{part}")).map(drop)).map(|()| path)
    }

    /// If a file could not be read because its download is damaged, removes that and says so.
    pub(crate) fn recover(&self, error: Error) -> Error {
        match &self.place {
            Place::Hub(repository)
                if error.kind() == ErrorKind::Format && repository.discard_damaged() =>
            {
                Error::new(
                    error.kind(),
                    format!("{error}. The damaged download was removed: try again"),
                )
            }
            _ => error,
        }
    }

    /// The path of the weights, or of their index once each shard is there too.
    fn download_weights(&self) -> Result<PathBuf> {
        for file in WEIGHTS {
            if let Some(path) = self.find(file)? {
                return Ok(path);
            }
            if let Some(index) = self.find(&format!("{file}.index.json"))? {
                shard_files(&index)?.iter().try_for_each(|shard| self.path(shard).map(drop))?;
                return Ok(index);
            }
        }
        self.path("model.safetensors")
    }

    /// The path of `file`, if the model has it.
    pub(crate) fn find(&self, file: &str) -> Result<Option<PathBuf>> {
        match &self.place {
            _ if self.gguf.is_some() => Ok(None),
            Place::Folder(folder) => Ok(Some(folder.join(file)).filter(|path| path.exists())),
            Place::Hub(repository) => repository.fetch(file),
            Place::Memory(files) => Ok(files.contains_key(file).then(|| file.into())),
        }
    }

    /// The path and the bytes of a text file, if the model has it, without the byte-order mark that some editors add.
    pub(crate) fn text(&self, file: &str) -> Result<Option<(PathBuf, Vec<u8>)>> {
        const MARK: &[u8] = "\u{feff}".as_bytes();
        let Some(path) = self.find(file)? else { return Ok(None) };
        let mut bytes = self.read(file, &path)?;
        bytes.drain(..if bytes.starts_with(MARK) { MARK.len() } else { 0 });
        Ok(Some((path, bytes)))
    }

    /// `path` is what [`find`](Self::find) gave for `file`.
    fn read(&self, file: &str, path: &Path) -> Result<Vec<u8>> {
        match &self.place {
            Place::Memory(files) => Ok(files[file].to_vec()),
            _ => fs::read(path).map_err(|cause| {
                Error::new(ErrorKind::Io, format!("cannot read {}: {cause}", path.display()))
            }),
        }
    }

    /// The path of `file`, such as `config.json`, downloaded first if need be. Files in memory have none.
    pub fn path(&self, file: &str) -> Result<PathBuf> {
        if let Place::Memory(_) = self.place {
            return Err(self.unsupported(format!("is in memory, so {file} has no path")));
        }
        self.find(file)?.ok_or_else(|| self.lacks(file))
    }

    pub(crate) fn lacks(&self, file: &str) -> Error {
        let name = match &self.place {
            Place::Hub(repository) => repository.label(),
            Place::Folder(_) | Place::Memory(_) => self.name.clone(),
        };
        Error::new(ErrorKind::Io, format!("the model {name} has no {file}"))
    }

    /// Writes `file` into `folder` too, if the model has it.
    pub(crate) fn copy(&self, file: &str, folder: &Path) -> Result<()> {
        if !stays_inside(file) {
            return Err(self.unsupported(format!("names {file:?}, which is outside its folder")));
        }
        let (Some(source), target) = (self.find(file)?, folder.join(file)) else { return Ok(()) };
        let bytes = self.read(file, &source)?;
        let copy =
            || fs::create_dir_all(target.parent().unwrap_or(folder)).and(fs::write(&target, bytes));
        copy().map_err(|cause| {
            Error::new(ErrorKind::Io, format!("cannot write {}: {cause}", target.display()))
        })
    }

    /// A GGUF file's metadata stands in for `config.json`.
    pub(crate) fn json<T: DeserializeOwned>(&self, file: &str) -> Result<T> {
        if let Some(metadata) = self.gguf()?.filter(|_| file == "config.json") {
            let config = gguf::config::as_json(self, metadata)?;
            return serde_json::from_value(config)
                .map_err(|cause| metadata.damaged(cause.to_string()));
        }
        self.optional_json(file)?.ok_or_else(|| self.lacks(file))
    }

    pub(crate) fn optional_json<T: DeserializeOwned>(&self, file: &str) -> Result<Option<T>> {
        let Some((path, text)) = self.text(file)? else { return Ok(None) };
        serde_json::from_slice(&text).map(Some).map_err(|cause| self.recover(damaged(&path, cause)))
    }

    /// Refuses another kind of model, before the rest of its `config.json` is found not to fit.
    pub(crate) fn check_type(&self, supported: &str) -> Result<()> {
        self.model_type(&[(supported, ())])
    }

    /// What `supported` has for the model's type. A config that names none is of the first.
    pub(crate) fn model_type<T: Copy>(&self, supported: &[(&str, T)]) -> Result<T> {
        #[derive(Deserialize)]
        struct Config {
            model_type: Option<String>,
        }
        let Some(name) = self.json::<Config>("config.json")?.model_type else {
            return Ok(supported[0].1);
        };
        supported.iter().find(|it| it.0 == name).map(|it| it.1).ok_or_else(|| {
            let names: Vec<_> = supported.iter().map(|it| format!("{:?}", it.0)).collect();
            let names = names.join(" or ");
            self.unsupported(format!("is of the type {name:?}, and only {names} is supported"))
        })
    }

    /// The error for a model that is whole, but needs something that this crate lacks.
    pub(crate) fn unsupported(&self, what: impl Display) -> Error {
        Error::new(ErrorKind::Unsupported, format!("the model {} {what}", self.name))
    }
}

impl fmt::Debug for ModelFiles {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ModelFiles").field(&self.name).finish()
    }
}

pub(super) fn stays_inside(file: &str) -> bool {
    Path::new(file)
        .components()
        .all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
}

pub(crate) fn damaged(path: &Path, cause: impl Display) -> Error {
    Error::new(ErrorKind::Format, format!("{} is not valid: {cause}", path.display()))
}
