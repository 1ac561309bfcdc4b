//! The header of a safetensors file.

use std::sync::Arc;

use safetensors::Dtype;
use safetensors::tensor::Metadata;
use sconce_core::{DType, Result};

use crate::entry::{Contents, Data, Entry, Region, Stored};
use crate::float8::Float8;
use crate::limits::HEADER_BYTES;
use crate::source::Source;

/// Before a `U8` tensor's name, this is the key in the metadata that names the format of its blocks.
pub const QUANTIZED_KEY_PREFIX: &str = "sconce.quantized.";

pub(crate) const DTYPES: [(Dtype, DType); 10] = [
    (Dtype::BOOL, DType::Bool),
    (Dtype::U8, DType::U8),
    (Dtype::I8, DType::I8),
    (Dtype::I16, DType::I16),
    (Dtype::I32, DType::I32),
    (Dtype::I64, DType::I64),
    (Dtype::F16, DType::F16),
    (Dtype::BF16, DType::BF16),
    (Dtype::F32, DType::F32),
    (Dtype::F64, DType::F64),
];

pub(crate) fn read(source: &Arc<Source>) -> Result<Contents> {
    let len = source.read(0, 8)?.try_into().map_or(0, u64::from_le_bytes);
    if len > HEADER_BYTES {
        return Err(source.damaged(format_args!(
            "its header claims {len} bytes, and the limit is {HEADER_BYTES}"
        )));
    }
    let start = source.check_holds(8, len)?;
    let header: Metadata = serde_json::from_slice(&source.read(8, len)?)
        .map_err(|cause| source.damaged(format_args!("its header is not valid: {cause}")))?;
    let end = source.check_holds(start, header.data_len() as u64)?;
    if end < source.len {
        return Err(
            source.damaged(format_args!("it has {} bytes after its last tensor", source.len - end))
        );
    }

    let mut contents = Contents {
        metadata: header.metadata().clone().into_iter().flatten().collect(),
        ..Contents::default()
    };
    for (name, info) in header.tensors() {
        let (first, last) = info.data_offsets;
        let region = Region::plain(source, start + first as u64, (last - first) as u64)?;
        let format = contents.metadata.get(&format!("{QUANTIZED_KEY_PREFIX}{name}")).cloned();
        let mut kind = stored(info.dtype).ok_or_else(|| info.dtype.to_string());
        if let Some(format) = format.filter(|_| info.dtype == Dtype::U8) {
            match format.parse() {
                Ok(format) => contents
                    .quantize(&name, &info.shape, format)
                    .map_err(|cause| source.failed(cause))?,
                Err(_) => kind = Err(format!("quantised as {format:?}")),
            }
        }
        let entry = match kind {
            Ok(stored) => Entry::new(
                info.shape.clone(),
                Data { region, skip: 0, stored, big_endian: false, strides: None },
            ),
            Err(kind) => Ok(Entry { shape: info.shape.clone(), data: Err(kind) }),
        };
        contents.add(source, name, entry.map_err(|cause| source.failed(cause))?)?;
    }
    Ok(contents)
}

fn stored(dtype: Dtype) -> Option<Stored> {
    match dtype {
        Dtype::U16 => Some(Stored::U16),
        Dtype::U32 => Some(Stored::U32),
        Dtype::U64 => Some(Stored::U64),
        _ => DTYPES
            .into_iter()
            .find(|&(theirs, _)| theirs == dtype)
            .map(|(_, ours)| Stored::Native(ours))
            .or_else(|| Float8::named(&dtype.to_string()).map(Stored::Float8)),
    }
}
