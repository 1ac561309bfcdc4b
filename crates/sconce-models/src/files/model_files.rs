//! A model's files, in a folder or on the Hugging Face Hub.

use std::fmt::{self, Display};
use std::fs;
use std::path::{Component, Path, PathBuf};

use sconce::io::{Budget, Weights, shard_files};
use sconce::nn::{LoadOptions, LoadReport, Module};
use sconce::{Backend, Device, Error, ErrorKind, Result};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::hub::{Repository, WEIGHTS};

/// Where a model's files are. Those on the Hub are downloaded when first needed, into the cache
/// that Python's `huggingface_hub` uses, with a progress bar if standard error is a terminal.
pub struct ModelFiles {
    name: String,
    place: Place,
    budget: Budget,
}

enum Place {
    Folder(PathBuf),
    Hub(Repository),
}

impl ModelFiles {
    /// `model` is a folder, or else the name of a repository, such as `intfloat/e5-small-v2`.
    pub fn open(model: &str) -> Result<Self> {
        let path = Path::new(model);
        let place = if path.is_dir() {
            Place::Folder(path.to_owned())
        } else if path.exists() {
            return Err(Error::new(
                ErrorKind::Io,
                format!("{model} is a file: give the model's folder"),
            ));
        } else {
            Place::Hub(Repository::new(model, "main")?)
        };
        Ok(Self { name: model.to_owned(), place, budget: Budget::default() })
    }

    /// Takes the files from a branch, a tag or a commit of the repository, in place of `main`.
    pub fn revision(self, revision: &str) -> Result<Self> {
        let Place::Hub(_) = self.place else {
            let message = format!("{} is a folder, which has no revisions", self.name);
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        };
        Ok(Self { place: Place::Hub(Repository::new(&self.name, revision)?), ..self })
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
            Place::Hub(repository) if !repository.has_weights() => {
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
        let path = match &self.place {
            Place::Folder(folder) => folder.clone(),
            Place::Hub(_) => {
                self.check_room(module, device).and_then(|()| self.download_weights())?
            }
        };
        Ok(Weights::open(path).map_err(|error| self.recover(error))?.with_origin(&self.name))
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
            Place::Folder(folder) => Ok(Some(folder.join(file)).filter(|path| path.exists())),
            Place::Hub(repository) => repository.fetch(file),
        }
    }

    /// The path of `file`, such as `config.json`, downloaded first if need be.
    pub fn path(&self, file: &str) -> Result<PathBuf> {
        self.find(file)?.ok_or_else(|| {
            let name = if let Place::Hub(repository) = &self.place {
                repository.label()
            } else {
                self.name.clone()
            };
            Error::new(ErrorKind::Io, format!("the model {name} has no {file}"))
        })
    }

    /// Writes `file` into `folder` too, if the model has it.
    pub(crate) fn copy(&self, file: &str, folder: &Path) -> Result<()> {
        if !Path::new(file)
            .components()
            .all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
        {
            return Err(self.unsupported(format!("names {file:?}, which is outside its folder")));
        }
        let (Some(source), target) = (self.find(file)?, folder.join(file)) else { return Ok(()) };
        let copy = || {
            fs::create_dir_all(target.parent().unwrap_or(folder))
                .and(fs::write(&target, fs::read(source)?))
        };
        copy().map_err(|cause| {
            Error::new(ErrorKind::Io, format!("cannot write {}: {cause}", target.display()))
        })
    }

    pub(crate) fn json<T: DeserializeOwned>(&self, file: &str) -> Result<T> {
        parse(&self.path(file)?).map_err(|error| self.recover(error))
    }

    pub(crate) fn optional_json<T: DeserializeOwned>(&self, file: &str) -> Result<Option<T>> {
        self.find(file)?.map(|path| parse(&path)).transpose().map_err(|error| self.recover(error))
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

/// A JSON file's bytes, without the byte-order mark that some editors add.
pub(crate) fn read_json(path: &Path) -> Result<Vec<u8>> {
    const MARK: &[u8] = "\u{feff}".as_bytes();
    let unreadable =
        |cause| Error::new(ErrorKind::Io, format!("cannot read {}: {cause}", path.display()));
    let mut bytes = fs::read(path).map_err(unreadable)?;
    bytes.drain(..if bytes.starts_with(MARK) { MARK.len() } else { 0 });
    Ok(bytes)
}

pub(crate) fn damaged(path: &Path, cause: impl Display) -> Error {
    Error::new(ErrorKind::Format, format!("{} is not valid: {cause}", path.display()))
}

fn parse<T: DeserializeOwned>(path: &Path) -> Result<T> {
    serde_json::from_slice(&read_json(path)?).map_err(|cause| damaged(path, cause))
}
