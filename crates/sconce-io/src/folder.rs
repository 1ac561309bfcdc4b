//! A model's folder, and shards that an index lists.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Component, Path, PathBuf};

use sconce_core::{Error, ErrorKind, Result};
use serde::Deserialize;

use crate::entry::Contents;
use crate::gguf::{self, split};
use crate::limits::HEADER_BYTES;
use crate::sniff::{self, Kind};
use crate::source::{Source, unreadable};

/// What a folder's weights are called, best first. Failing these, they are the only file with one
/// of the [`ENDINGS`] of the first group that has any.
const NAMES: [&str; 4] = [
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
];
const ENDINGS: [&[&str]; 5] = [
    &[".safetensors.index.json"],
    &[".safetensors"],
    &[".bin.index.json"],
    &[".pt", ".pth", ".bin", ".npz", ".npy"],
    &[".gguf"],
];

#[derive(Deserialize)]
struct Index {
    /// The file of each tensor.
    weight_map: BTreeMap<String, String>,
}

/// The files that the shard index at `path` lists, or all the parts of the GGUF file there, relative to
/// its folder: what to download.
pub fn shard_files(path: impl AsRef<Path>) -> Result<Vec<String>> {
    let source = Source::open(path.as_ref())?;
    if source.read(0, gguf::MAGIC.len() as u64)? == gguf::MAGIC {
        return split::names(&source, path.as_ref(), &gguf::read(&source)?);
    }
    let files: BTreeSet<_> = read_index(&source)?.weight_map.into_values().collect();
    Ok(files.into_iter().collect())
}

pub(crate) fn open(path: &Path) -> Result<Contents> {
    let path = if path.is_dir() { weights_in(path)? } else { path.to_owned() };
    let source = Source::open(&path)?;
    match sniff::read(&source)? {
        Kind::Tensors(contents) => split::join(&source, &path, contents),
        Kind::Json => shards(&source, path.parent().unwrap_or(Path::new(""))),
    }
}

fn weights_in(folder: &Path) -> Result<PathBuf> {
    let listing = fs::read_dir(folder).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let listing = listing.map_err(|cause| unreadable(folder.display(), cause))?;
    let files: BTreeMap<_, _> = listing
        .iter()
        .map(|file| (file.file_name().to_string_lossy().to_lowercase(), file.path()))
        .collect();
    if let Some(path) = NAMES.iter().find_map(|&name| files.get(name)) {
        return Ok(path.clone());
    }
    let with_ending = |endings: &[&str]| {
        files
            .keys()
            .filter(|name| endings.iter().any(|end| name.ends_with(end)))
            // The first part of a GGUF file leads to the others.
            .filter(|name| {
                !(is_gguf(name) && is_one_of_several(name)) || name.contains("-00001-of-")
            })
            .collect::<Vec<_>>()
    };
    let problem = match ENDINGS.into_iter().map(with_ending).find(|names| !names.is_empty()) {
        Some(names) if names.len() == 1 && (is_gguf(names[0]) || !is_one_of_several(names[0])) => {
            return Ok(files[names[0]].clone());
        }
        Some(names) => format!(
            "it has no index for {names:?}; download the index, or give the path of one file"
        ),
        None => {
            "it has no weights; download model.safetensors, or give the file's own path".to_owned()
        }
    };
    Err(Error::new(
        ErrorKind::Io,
        format!("cannot read the folder {}: {problem}", folder.display()),
    ))
}

fn is_gguf(name: &str) -> bool {
    name.ends_with(".gguf")
}

/// Whether `name` is a shard's, such as `model-00001-of-00002.safetensors`.
fn is_one_of_several(name: &str) -> bool {
    let total =
        name.rsplit_once("-of-").and_then(|(_, rest)| rest.split('.').next()?.parse::<u64>().ok());
    total.is_some_and(|total| total > 1)
}

fn read_index(source: &Source) -> Result<Index> {
    if source.len > HEADER_BYTES {
        return Err(source.damaged(format_args!("an index has at most {HEADER_BYTES} bytes")));
    }
    let bytes = source.read(0, source.len)?;
    let index: Index =
        serde_json::from_slice(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes))
            .map_err(|cause| {
                source.damaged(format_args!("it is JSON, but not an index of shards: {cause}"))
            })?;
    let stays_inside = |file: &&String| {
        Path::new(file)
            .components()
            .all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
    };
    match index.weight_map.values().find(|file| !stays_inside(file)) {
        Some(file) => Err(source.refused(
            format_args!("the shard {file:?} is outside its folder"),
            "put the shards beside the index",
        )),
        None => Ok(index),
    }
}

fn shards(index: &Source, folder: &Path) -> Result<Contents> {
    let mut names_by_file = BTreeMap::<_, Vec<_>>::new();
    for (name, file) in read_index(index)?.weight_map {
        names_by_file.entry(file).or_default().push(name);
    }
    let mut all = Contents::default();
    for (file, names) in names_by_file {
        let path = folder.join(file);
        if !path.exists() {
            let message = format!(
                "the shard {} is missing, though {} lists it; download it",
                path.display(),
                index.name
            );
            return Err(Error::new(ErrorKind::Io, message));
        }
        let source = Source::open(&path)?;
        let Kind::Tensors(mut shard) = sniff::read(&source)? else {
            return Err(source.damaged("it is JSON, where a shard should be"));
        };
        for name in names {
            let lacking = || {
                source.damaged(format_args!("it lacks {name:?}, which {} puts there", index.name))
            };
            let entry = shard.entries.remove(&name).ok_or_else(lacking)?;
            all.quantized.extend(shard.quantized.remove_entry(&name));
            all.entries.insert(name, entry);
        }
        all.metadata.append(&mut shard.metadata);
    }
    Ok(all)
}
