//! The cache of downloads, which Python's `huggingface_hub` shares.

use std::env;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};

use sha1::Sha1;
use sha2::{Digest, Sha256};

use super::variables;

/// The folder of everything that Hugging Face's tools keep.
pub(super) fn home() -> PathBuf {
    let general =
        || variables::path("XDG_CACHE_HOME").or(env::home_dir().map(|home| home.join(".cache")));
    // Asking for this panics on WebAssembly.
    let temporary = || if cfg!(target_family = "wasm") { PathBuf::new() } else { env::temp_dir() };
    variables::path("HF_HOME")
        .unwrap_or_else(|| general().unwrap_or_else(temporary).join("huggingface"))
}

pub(super) fn root() -> PathBuf {
    variables::path("HF_HUB_CACHE")
        .or(variables::path("HUGGINGFACE_HUB_CACHE"))
        .unwrap_or_else(|| home().join("hub"))
}

/// Makes the folders that lead to `path`.
pub(super) fn prepared(path: PathBuf) -> io::Result<PathBuf> {
    path.parent().map_or(Ok(()), fs::create_dir_all).map(|()| path)
}

/// Has `path`, which is `depth` folders below its repository's, lead to the blob `tag`.
pub(super) fn link(path: &Path, depth: usize, tag: &str) -> io::Result<()> {
    let blob = Path::new(&"../".repeat(depth)).join("blobs").join(tag);
    _ = fs::remove_file(path);
    #[cfg(unix)]
    return std::os::unix::fs::symlink(blob, path);
    // Most users of Windows may not make symbolic links.
    #[cfg(not(unix))]
    return fs::hard_link(path.with_file_name(blob), path);
}

/// Removes the file that `path` leads to if it has not `len` bytes, or is named after a hash that
/// it does not have. Says whether it did.
///
/// The Hub names a large file after its SHA-256, and any other after its hash in Git.
pub(super) fn discard_if_damaged(path: &Path, len: Option<u64>) -> io::Result<bool> {
    let blob = path.canonicalize()?;
    let (name, found) =
        (blob.file_name().unwrap_or_default().to_string_lossy(), blob.metadata()?.len());
    let is_whole = match name.len() {
        _ if len.is_some_and(|len| len != found) => false,
        _ if !name.bytes().all(|digit| digit.is_ascii_hexdigit()) => true,
        64 => hash(Sha256::new(), &blob)? == name,
        40 => hash(Sha1::new_with_prefix(format!("blob {found}\0")), &blob)? == name,
        _ => true,
    };
    if !is_whole {
        fs::remove_file(&blob)?;
    }
    Ok(!is_whole)
}

fn hash(mut hasher: impl Digest, path: &Path) -> io::Result<String> {
    let mut reader = BufReader::with_capacity(1 << 20, File::open(path)?);
    while let block @ [_, ..] = reader.fill_buf()? {
        hasher.update(block);
        let len = block.len();
        reader.consume(len);
    }
    Ok(hasher.finalize().iter().map(|byte| format!("{byte:02x}")).collect())
}
