//! Writing tensors, so that a file is either the old one or the new one, and always whole.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use safetensors::tensor::TensorInfo;
use sconce_core::backend::{HostData, HostSlice, unsupported};
use sconce_core::{Backend, Error, ErrorKind, Result, Tensor, match_dtype};
use serde::Serialize;

use crate::limits::HEADER_BYTES;
use crate::{npy, safetensors_file};

const METADATA_KEY: &str = "__metadata__";
const BLOCK_ELEMENTS: usize = 1 << 18;
const MOST_LINKS: usize = 40;

#[derive(Serialize)]
struct Header<'a> {
    #[serde(rename = "__metadata__", skip_serializing_if = "BTreeMap::is_empty")]
    metadata: BTreeMap<&'a str, &'a str>,
    #[serde(flatten)]
    tensors: BTreeMap<&'a str, TensorInfo>,
}

/// Writes named tensors as a safetensors file, with `metadata` as its text pairs.
///
/// A view is written as its own values. If this fails or is killed, an earlier file is left whole.
pub fn save_safetensors<'a, B: Backend>(
    path: impl AsRef<Path>,
    tensors: impl IntoIterator<Item = (impl AsRef<str>, &'a Tensor<B>)>,
    metadata: &[(&str, &str)],
) -> Result<()> {
    let mut tensors: Vec<_> = tensors.into_iter().collect();
    // With the widest elements first, every tensor is aligned.
    tensors.sort_by_key(|(_, tensor)| std::cmp::Reverse(tensor.dtype().size()));
    let refused = |why: String| {
        Error::new(
            ErrorKind::InvalidArgument,
            format!("cannot write {}: {why}", path.as_ref().display()),
        )
    };

    let mut header =
        Header { metadata: metadata.iter().copied().collect(), tensors: BTreeMap::new() };
    let (mut taken, mut end) = (HashSet::from([METADATA_KEY]), 0usize);
    for (name, tensor) in &tensors {
        let (name, start) = (name.as_ref(), end);
        if !taken.insert(name) {
            return Err(refused(format!("the name {name:?} is taken")));
        }
        let dtype = safetensors_file::DTYPES.into_iter().find(|known| known.1 == tensor.dtype());
        let dtype = dtype.ok_or_else(|| unsupported(tensor.dtype()))?.0;
        end = end.saturating_add(tensor.numel().saturating_mul(tensor.dtype().size()));
        header.tensors.insert(
            name,
            TensorInfo { dtype, shape: tensor.shape().to_vec(), data_offsets: (start, end) },
        );
    }
    let mut header = serde_json::to_vec(&header).map_err(|cause| refused(cause.to_string()))?;
    header.resize(header.len().next_multiple_of(8), b' ');
    if header.len() as u64 > HEADER_BYTES {
        return Err(refused(format!("the names and metadata take more than {HEADER_BYTES} bytes")));
    }
    let start = [&(header.len() as u64).to_le_bytes()[..], &header].concat();
    replace(path.as_ref(), &start, tensors.iter().map(|(_, tensor)| *tensor))
}

/// Writes one tensor as a NumPy `.npy` file. NumPy has no `BF16`, so that is a `DType` error.
///
/// If this fails or is killed, an earlier file is left whole.
pub fn save_npy<B: Backend>(path: impl AsRef<Path>, tensor: &Tensor<B>) -> Result<()> {
    let dtype = tensor.dtype();
    let lacking = || {
        Error::new(
            ErrorKind::DType,
            format!("NumPy has no {dtype}: cast it to f32, or save it as safetensors"),
        )
    };
    let (code, _) = npy::DTYPES.into_iter().find(|known| known.1 == dtype).ok_or_else(lacking)?;
    let shape: String = tensor.shape().iter().map(|len| format!("{len},")).collect();
    let order = if dtype.size() == 1 { '|' } else { '<' };
    let header =
        format!("{{'descr': '{order}{code}', 'fortran_order': False, 'shape': ({shape})}}");
    // The data starts on a multiple of 64, after ten bytes, the header and a line break.
    let width = (10 + header.len() + 1).next_multiple_of(64) - 11;
    let header = format!("{header:width$}\n");
    let start =
        [npy::MAGIC, &[1, 0], &(header.len() as u16).to_le_bytes(), header.as_bytes()].concat();
    replace(path.as_ref(), &start, [tensor])
}

/// Writes `start` and the tensors' elements to a new file beside `path`, which takes that name
/// only once it is on the disk.
pub(crate) fn replace<'a, B: Backend>(
    path: &Path,
    start: &[u8],
    tensors: impl IntoIterator<Item = &'a Tensor<B>>,
) -> Result<()> {
    let failed = |cause: io::Error| {
        let message =
            format!("cannot write {}: {cause}; any earlier file is unchanged", path.display());
        Error::new(ErrorKind::Io, message)
    };
    let path = &link_target(path).map_err(failed)?;
    let folder =
        path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    // Made as any other file is, since a temporary file's own permissions are private.
    let scratch = tempfile::Builder::new()
        .prefix(".sconce-")
        .suffix(".partial")
        .make_in(folder, |path| File::create_new(path))
        .map_err(failed)?;
    if let Ok(earlier) = fs::metadata(path) {
        scratch.as_file().set_permissions(earlier.permissions()).map_err(failed)?;
    }
    let mut out = BufWriter::with_capacity(1 << 16, scratch.as_file());
    out.write_all(start).map_err(failed)?;
    for tensor in tensors {
        // A broadcast that memory cannot hold is refused here, before it fills the disk.
        let is_broadcast = tensor.numel() > tensor.storage_bytes() / tensor.dtype().size();
        let tensor = tensor.clone().detach();
        in_blocks(if is_broadcast { tensor.contiguous()? } else { tensor }, &mut |block| {
            write_elements(&mut out, block.as_slice())?.map_err(failed)
        })?;
    }
    out.into_inner().map_err(io::Error::from).and_then(File::sync_all).map_err(failed)?;
    scratch.persist(path).map_err(|error| failed(error.error))?;
    // The new name outlasts a power cut only once the folder is written too. Not every system can
    // do that, and the save itself has succeeded.
    let _ = File::open(folder).and_then(|folder| folder.sync_all());
    Ok(())
}

/// Where `path` leads, if it is a symbolic link. That file need not exist yet.
fn link_target(path: &Path) -> io::Result<PathBuf> {
    let mut path = path.to_owned();
    for _ in 0..MOST_LINKS {
        let Ok(target) = path.read_link() else { return Ok(path) };
        path.pop();
        path.push(target);
    }
    Err(io::Error::other(format!("it leads through more than {MOST_LINKS} symbolic links")))
}

/// Hands over the elements in row-major order, a few at a time, so that no whole copy is made.
fn in_blocks<B: Backend>(
    tensor: Tensor<B>,
    take: &mut dyn FnMut(HostData) -> Result<()>,
) -> Result<()> {
    if tensor.numel() <= BLOCK_ELEMENTS {
        return take(match_dtype!(tensor.dtype(), T => tensor.to_vec::<T>().map(HostData::from))?);
    }
    let rows = tensor.shape()[0];
    match BLOCK_ELEMENTS / (tensor.numel() / rows) {
        0 => (0..rows).try_for_each(|row| in_blocks(tensor.clone().select(0, row)?, take)),
        step => (0..rows).step_by(step).try_for_each(|row| {
            in_blocks(tensor.clone().narrow(0, row, step.min(rows - row))?, take)
        }),
    }
}

fn write_elements(out: &mut dyn Write, elements: HostSlice<'_>) -> Result<io::Result<()>> {
    match_dtype!(elements.info().dtype, T,
        bool => Ok(write_all(out, elements.typed()?, |flag: T| [u8::from(flag)])),
        integer => Ok(write_all(out, elements.typed()?, T::to_le_bytes)),
        float => Ok(write_all(out, elements.typed()?, T::to_le_bytes)),
    )
}

fn write_all<T: Copy, const N: usize>(
    out: &mut dyn Write,
    elements: &[T],
    bytes: impl Fn(T) -> [u8; N],
) -> io::Result<()> {
    elements.chunks(1 << 14).try_for_each(|chunk| {
        out.write_all(
            chunk.iter().map(|&element| bytes(element)).collect::<Vec<_>>().as_flattened(),
        )
    })
}
