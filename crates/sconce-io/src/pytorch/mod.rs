//! The two containers that `torch.save` has written: a zip archive, and before version 1.6 a run
//! of pickles followed by the storages.

mod pickle;
mod tensors;

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::sync::Arc;

use pickle::Pickle;
use sconce_core::Result;
use tensors::{Found, Storage};

use crate::entry::{Contents, Data, Entry, Region};
use crate::limits::HEADER_BYTES;
use crate::source::{Source, invalid};
use crate::zip_members::Members;

pub(crate) const PICKLE_START: u8 = 0x80;

/// The number that the older format's first pickle holds, as it lies there.
const LEGACY_MAGIC: &[u8] = b"\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";

pub(crate) fn read_archive(
    source: &Arc<Source>,
    members: &Members,
    folder: &str,
) -> Result<Contents> {
    let member = |name: &str| members.get(&format!("{folder}{name}"));
    let read = |name, most| {
        let mut bytes = Vec::new();
        member(name)
            .map_or(Ok(0), |region| region.reader(0)?.take(most).read_to_end(&mut bytes))?;
        Ok(bytes)
    };
    let failed = |cause| source.failed(cause);
    let pickle = read("data.pkl", HEADER_BYTES + 1)
        .and_then(|bytes| read_pickle(&mut &bytes[..]))
        .map_err(failed)?;
    let big_endian = read("byteorder", 8).map_err(failed)? == b"big";
    contents(source, &pickle, big_endian, |key| member(&format!("data/{key}")))
}

pub(crate) fn read_legacy(source: &Arc<Source>) -> Result<Contents> {
    if !source.read(0, 32)?.windows(LEGACY_MAGIC.len()).any(|window| window == LEGACY_MAGIC) {
        return Err(source.refused(
            "it is a pickle that torch.save did not write",
            "save the tensors with torch.save, or as safetensors",
        ));
    }
    let failed = |cause| source.failed(cause);
    let mut reader = BufReader::new(source.reader(0));
    let mut next = || read_pickle(&mut reader).map_err(failed);
    let (_magic, _version, _system, pickle, keys) = (next()?, next()?, next()?, next()?, next()?);
    let mut position = reader.stream_position().map_err(failed)?;

    // A storage is preceded by its number of elements, whose size only the references to it tell.
    let sizes: HashMap<_, _> = pickle
        .ids()
        .filter_map(|id| Storage::parse(&pickle, id))
        .map(|storage| (storage.key, storage.element_size))
        .collect();
    let mut regions = HashMap::new();
    for &key in keys.sequence(keys.root).unwrap_or_default() {
        let (key, size) = keys
            .text(key)
            .and_then(|key| sizes.get_key_value(key))
            .ok_or_else(|| source.damaged("it has a storage of no known type"))?;
        let start = source.check_holds(position, 8)?;
        let len = source
            .read(position, 8)?
            .try_into()
            .map_or(0, u64::from_le_bytes)
            .saturating_mul(*size);
        regions.insert(*key, Region::plain(source, start, len)?);
        position = start + len;
    }
    contents(source, &pickle, false, |key| regions.get(key))
}

fn read_pickle(reader: &mut dyn BufRead) -> io::Result<Pickle> {
    let mut limited = reader.take(HEADER_BYTES);
    match Pickle::read(&mut limited) {
        Err(_) if limited.limit() == 0 => {
            Err(invalid(format_args!("its pickle has more than {HEADER_BYTES} bytes")))
        }
        pickle => pickle,
    }
}

fn contents<'a>(
    source: &Source,
    pickle: &Pickle,
    big_endian: bool,
    storage: impl Fn(&str) -> Option<&'a Region>,
) -> Result<Contents> {
    let mut contents = Contents::default();
    for (name, found) in tensors::find(pickle).map_err(|cause| source.failed(cause))? {
        let entry = match found {
            Found::Unsupported { kind, shape } => Entry { shape, data: Err(kind) },
            Found::Tensor { key, stored, offset, shape, strides } => {
                let region = storage(key)
                    .ok_or_else(|| source.damaged(format_args!("the data of {name:?} is missing")))?
                    .clone();
                let skip = (offset as u64).saturating_mul(stored.size());
                let data = Data { region, skip, stored, big_endian, strides: Some(strides) };
                Entry::new(shape, data).map_err(|cause| source.failed(cause))?
            }
        };
        contents.add(source, name, entry)?;
    }
    if contents.entries.is_empty() {
        return Err(source.refused(
            "it holds no tensor, alone or in dictionaries",
            "if it is a whole model, save its state_dict() instead",
        ));
    }
    Ok(contents)
}
