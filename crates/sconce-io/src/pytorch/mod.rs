//! The two containers that `torch.save` has written: a zip archive, and before version 1.6 a run
//! of pickles followed by the storages.

mod arrays;
mod pickle;
mod search;
mod tensors;

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::sync::Arc;

use arrays::Array;
use pickle::Pickle;
use sconce_core::Result;
use search::Reach;
use tensors::{Found, Storage};

use crate::entry::{Contents, Data, Entry, Region};
use crate::limits::HEADER_BYTES;
use crate::source::{Source, invalid};
use crate::zip_members::Members;

pub(crate) const PICKLE_START: u8 = 0x80;

/// The number that the older format's first pickle holds, as its bytes.
const LEGACY_MAGIC: &[u8] = b"\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";

/// The same pickle in protocol 1, which has no mark at its start.
pub(crate) const PROTOCOL_1_START: &[u8] = b"L119547037146038801333356L\n.";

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
    for name in ["data.pkl", "byteorder"] {
        member(name).map_or(Ok(()), |region| region.verify(name))?;
    }
    let pickle = read("data.pkl", HEADER_BYTES + 1)
        .and_then(|bytes| read_pickle(&mut &bytes[..]))
        .map_err(failed)?;
    let big_endian = read("byteorder", 8).map_err(failed)? == b"big";
    contents(source, &pickle, big_endian, |key| member(&format!("data/{key}")))
}

pub(crate) fn read_legacy(source: &Arc<Source>) -> Result<Contents> {
    let start = source.read(0, 32)?;
    if !start.starts_with(PROTOCOL_1_START)
        && !start.windows(LEGACY_MAGIC.len()).any(|window| window == LEGACY_MAGIC)
    {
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
    let mut arrays = HashMap::new();
    let mut entry = |name: &str, found| match found {
        Found::Unsupported { kind, shape } => Ok(Entry { shape, data: Err(kind) }),
        Found::Tensor { key, stored, offset, shape, strides } => {
            let missing = || invalid(format_args!("the data of {name:?} is missing"));
            let region = storage(key).ok_or_else(missing)?.clone();
            let skip = (offset as u64).saturating_mul(stored.size());
            Entry::new(shape, Data { region, skip, stored, big_endian, strides: Some(strides) })
        }
        Found::Array(Array { bytes, stored, big_endian, shape, strides }) => {
            let held = || Region::whole(&Source::in_memory(bytes.read(pickle)));
            let region = arrays.entry(bytes).or_insert_with(held).clone();
            Entry::new(shape, Data { region, skip: 0, stored, big_endian, strides })
        }
    };
    let mut read = |reach| {
        let found = search::find(pickle, reach).map_err(|cause| source.failed(cause))?;
        Result::<Vec<_>>::Ok(
            found.into_iter().map(|(name, found)| (entry(&name, found), name)).collect(),
        )
    };
    let (mut main, mut others) = (read(Reach::Dictionaries)?, Vec::new());
    if main.is_empty() {
        main = read(Reach::Everything)?;
    } else {
        // What is beside the weights, such as a long history of losses, never stops them loading.
        others = read(Reach::Everything).unwrap_or_default();
    }

    let (mut contents, is_hopeless) = (Contents::default(), main.iter().all(|it| it.0.is_err()));
    for (entry, name) in main {
        let entry = match entry {
            Err(cause) if is_hopeless => return Err(source.failed(cause)),
            Err(cause) => Entry { shape: Vec::new(), data: Err(format!("incomplete ({cause})")) },
            Ok(entry) => entry,
        };
        contents.add(source, name, entry)?;
    }
    for (entry, name) in others {
        if let Some(entry) =
            entry.ok().filter(|it| it.data.is_ok() && !contents.entries.contains_key(&name))
        {
            contents.incidental.insert(name.clone());
            contents.entries.insert(name, entry);
        }
    }
    if contents.entries.is_empty() {
        return Err(source.refused("it holds no tensor", "save a model's state_dict()"));
    }
    Ok(contents)
}
