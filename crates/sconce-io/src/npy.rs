//! The header of NumPy's `.npy`: a Python dictionary with three fixed keys.

use std::io::{self, Read};

use sconce_core::{DType, Result};

use crate::entry::{Data, Entry, Region, Stored};
use crate::limits::NPY_HEADER_BYTES;
use crate::source::invalid;

pub(crate) const MAGIC: &[u8] = b"\x93NUMPY";

/// NumPy's own limit.
const MOST_AXES: usize = 64;

/// NumPy's name for each dtype, without the byte order. It has no `BF16`.
pub(crate) const DTYPES: [(&str, DType); 9] = [
    ("b1", DType::Bool),
    ("u1", DType::U8),
    ("i1", DType::I8),
    ("i2", DType::I16),
    ("i4", DType::I32),
    ("i8", DType::I64),
    ("f2", DType::F16),
    ("f4", DType::F32),
    ("f8", DType::F64),
];

pub(crate) fn entry(region: Region) -> Result<Entry> {
    parse(&region).map_err(|cause| region.source.failed(cause))
}

fn parse(region: &Region) -> io::Result<Entry> {
    let (header, skip) = read_header(region)?;
    let malformed = || invalid(format_args!("the header {:.200} is not NumPy's", header.trim()));
    let tuple = field(&header, "shape")
        .and_then(|rest| rest.strip_prefix('(')?.split_once(')'))
        .ok_or_else(malformed)?
        .0;
    // Python 2 wrote some lengths as `3L`.
    let lengths =
        tuple.trim().split_terminator(',').map(|len| len.trim().trim_end_matches('L').parse().ok());
    let shape: Vec<usize> = lengths.collect::<Option<_>>().ok_or_else(malformed)?;

    if shape.len() > MOST_AXES {
        return Err(invalid(format_args!(
            "an array has {} axes, and the limit is {MOST_AXES}",
            shape.len()
        )));
    }

    let descr = field(&header, "descr").ok_or_else(malformed)?;
    let Some((descr, _)) =
        descr.strip_prefix(['\'', '"']).and_then(|rest| rest.split_once(['\'', '"']))
    else {
        return Ok(Entry { shape, data: Err("a structured dtype".to_owned()) });
    };
    let Some(stored) = stored(descr.strip_prefix(['<', '>', '|', '=']).unwrap_or(descr)) else {
        return Ok(Entry { shape, data: Err(format!("NumPy's {descr:?}")) });
    };
    let strides = match field(&header, "fortran_order") {
        Some(rest) if rest.starts_with("False") => None,
        Some(rest) if rest.starts_with("True") => Some(column_major(&shape)),
        _ => return Err(malformed()),
    };
    Entry::new(
        shape,
        Data { region: region.clone(), skip, stored, big_endian: descr.starts_with('>'), strides },
    )
}

/// The type that NumPy calls `code`, without its byte order.
pub(crate) fn stored(code: &str) -> Option<Stored> {
    match code {
        "u2" => Some(Stored::U16),
        "u4" => Some(Stored::U32),
        "u8" => Some(Stored::U64),
        _ => DTYPES.into_iter().find(|known| known.0 == code).map(|known| Stored::Native(known.1)),
    }
}

pub(crate) fn column_major(shape: &[usize]) -> Vec<usize> {
    let stride =
        |axis| shape[..axis].iter().fold(1usize, |stride, &len| stride.saturating_mul(len));
    (0..shape.len()).map(stride).collect()
}

/// The header's text, and where the data starts.
fn read_header(region: &Region) -> io::Result<(String, u64)> {
    let mut reader = region.reader(0)?;
    let (mut start, mut len) = ([0; 8], [0; 4]);
    reader.read_exact(&mut start)?;
    let len_bytes = match start.strip_prefix(MAGIC) {
        Some([1, _]) => 2,
        Some([2 | 3, _]) => 4,
        _ => return Err(invalid("an array is not in version 1, 2 or 3 of NumPy's format")),
    };
    reader.read_exact(&mut len[..len_bytes])?;
    let len = u64::from(u32::from_le_bytes(len));
    if len > NPY_HEADER_BYTES {
        return Err(invalid(format_args!(
            "a header claims {len} bytes, and the limit is {NPY_HEADER_BYTES}"
        )));
    }
    let mut header = Vec::new();
    if reader.take(len).read_to_end(&mut header)? as u64 != len {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok((String::from_utf8_lossy(&header).into_owned(), 8 + len_bytes as u64 + len))
}

/// What follows `'key':`.
fn field<'a>(header: &'a str, key: &str) -> Option<&'a str> {
    let after_key = |at: usize| {
        header[at + key.len()..].strip_prefix(['\'', '"'])?.trim_start().strip_prefix(':')
    };
    header.match_indices(key).find_map(|(at, _)| after_key(at)).map(str::trim_start)
}
