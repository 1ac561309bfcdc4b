//! Reading the header of one GGUF file.

use std::collections::BTreeMap;
use std::io::{self, BufReader, Read};
use std::sync::Arc;

use sconce_core::{DType, MAX_RANK, Result};

use super::value::Cursor;
use super::{ALIGNMENT, ALIGNMENT_KEY, GgufValue, MAGIC, TYPES, Type, name_of_other};
use crate::entry::{Contents, Data, Entry, Region, Stored};
use crate::limits::GGUF_ENTRIES;
use crate::source::{Source, invalid};

/// Where each key's value is. A vocabulary takes megabytes, so a value is read when it is asked for.
pub(crate) struct Keys {
    source: Arc<Source>,
    places: BTreeMap<String, u64>,
}

impl Keys {
    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.places.keys().map(String::as_str)
    }

    pub(crate) fn value(&self, key: &str) -> Result<Option<GgufValue>> {
        let read = |&place: &u64| {
            let value = Cursor::new(BufReader::new(self.source.reader(place)), place).value(true);
            self.source.check_unchanged().and(value.map_err(|cause| self.source.failed(cause)))
        };
        self.places.get(key).map(read).transpose()
    }

    /// The value of `key`, which must be a count if it is there.
    pub(super) fn count(&self, key: &str) -> Result<Option<u64>> {
        let count = |value: GgufValue| {
            let count = value.as_i64().and_then(|count| u64::try_from(count).ok());
            count.ok_or_else(|| self.source.damaged(format_args!("its {key} is not a count")))
        };
        self.value(key)?.map(count).transpose()
    }
}

struct Listed {
    name: String,
    shape: Vec<usize>,
    id: u32,
    offset: u64,
}

pub(crate) fn read(source: &Arc<Source>) -> Result<Contents> {
    let start = MAGIC.len() as u64;
    let mut cursor = Cursor::new(BufReader::new(source.reader(start)), start);
    match cursor.u32().map_err(|cause| source.failed(cause))? {
        2 | 3 => {}
        other if (1..=3).contains(&other.swap_bytes()) => {
            return Err(
                source.refused("it is a big-endian GGUF file", "convert it to little-endian")
            );
        }
        other => {
            let cause = format_args!("it is GGUF of version {other}, and Sconce reads 2 and 3");
            return Err(source.refused(cause, "convert the model again"));
        }
    }
    let (places, tensors) = lists(&mut cursor).map_err(|cause| source.failed(cause))?;
    let keys = Keys { source: Arc::clone(source), places };
    let alignment = keys.count(ALIGNMENT_KEY)?.unwrap_or(ALIGNMENT);
    if !alignment.is_power_of_two() {
        return Err(source.damaged(format_args!("its alignment of {alignment} is no power of two")));
    }
    let (start, mut contents) = (cursor.position.next_multiple_of(alignment), Contents::default());
    for Listed { name, mut shape, id, offset } in tensors {
        let damaged =
            |cause: &dyn std::fmt::Display| source.damaged(format_args!("in {name:?}, {cause}"));
        if !offset.is_multiple_of(alignment) {
            return Err(damaged(&format_args!(
                "the offset {offset} is no multiple of {alignment}"
            )));
        }
        let dtype = match TYPES.iter().find(|known| known.0 == id).map(|known| known.1) {
            None => {
                contents.add(source, name, Entry { shape, data: Err(name_of_other(id)) })?;
                continue;
            }
            Some(Type::Plain(dtype)) => dtype,
            Some(Type::Quantized(format)) => {
                let len = format.block_len();
                let Some(last) = shape.last_mut().filter(|last| last.is_multiple_of(len)) else {
                    return Err(damaged(&format_args!(
                        "{format} needs rows of a multiple of {len}"
                    )));
                };
                *last = (*last / len).saturating_mul(format.block_bytes());
                contents.quantize(&name, &shape, format).map_err(|cause| damaged(&cause))?;
                DType::U8
            }
        };
        let first = start.saturating_add(offset).min(source.len);
        let region = Region::plain(source, first, source.len - first)?;
        let data = Data {
            region,
            skip: 0,
            stored: Stored::Native(dtype),
            big_endian: false,
            strides: None,
        };
        let entry = Entry::new(shape, data).map_err(|cause| damaged(&cause))?;
        contents.add(source, name, entry)?;
    }
    Ok(Contents { gguf: Some(keys), ..contents })
}

/// The place of each key's value, and the tensors.
fn lists(cursor: &mut Cursor<impl Read>) -> io::Result<(BTreeMap<String, u64>, Vec<Listed>)> {
    let (tensors, keys) = (cursor.u64()?, cursor.u64()?);
    if tensors.max(keys) > GGUF_ENTRIES {
        let claim = format_args!("{tensors} tensors and {keys} keys");
        return Err(invalid(format_args!("it claims {claim}, and the limit is {GGUF_ENTRIES}")));
    }
    let mut places = BTreeMap::new();
    for _ in 0..keys {
        let (key, place) = (cursor.text()?, cursor.position);
        cursor.value(false).map_err(|cause| match cause.kind() {
            io::ErrorKind::InvalidData => invalid(format_args!("in the key {key:?}, {cause}")),
            _ => cause,
        })?;
        if places.contains_key(&key) {
            return Err(invalid(format_args!("it has the key {key:?} twice")));
        }
        places.insert(key, place);
    }
    let listed = (0..tensors).map(|_| {
        let (name, rank) = (cursor.text()?, cursor.u32()? as usize);
        if rank > MAX_RANK {
            return Err(invalid(format_args!(
                "{name:?} claims {rank} axes, and the limit is {MAX_RANK}"
            )));
        }
        let lengths = (0..rank).map(|_| Ok(usize::try_from(cursor.u64()?).unwrap_or(usize::MAX)));
        let mut shape = lengths.collect::<io::Result<Vec<_>>>()?;
        shape.reverse();
        Ok(Listed { name, shape, id: cursor.u32()?, offset: cursor.u64()? })
    });
    Ok((places, listed.collect::<io::Result<_>>()?))
}
