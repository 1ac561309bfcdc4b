//! Writing a GGUF file.

use std::collections::HashSet;
use std::path::Path;

use sconce_core::{Backend, DType, Error, ErrorKind, QuantizedTensor, Result, Tensor};

use super::value::write_text;
use super::{ALIGNMENT, ALIGNMENT_KEY, GgufValue, MAGIC, TYPES, Type};
use crate::limits::HEADER_BYTES;
use crate::save::replace;

const VERSION: u32 = 3;

/// Writes metadata, plain tensors and quantised ones as a GGUF file. GGUF has no `Bool` or `U8`, and the
/// key `general.alignment` cannot be set.
///
/// If this fails or is killed, an earlier file is left whole.
pub fn save_gguf<B: Backend>(
    path: impl AsRef<Path>,
    metadata: &[(impl AsRef<str>, GgufValue)],
    plain: &[(String, Tensor<B>)],
    quantized: &[(String, QuantizedTensor<B>)],
) -> Result<()> {
    let refused = |kind, why: String| {
        Error::new(kind, format!("cannot write {}: {why}", path.as_ref().display()))
    };
    let counts =
        [plain.len() + quantized.len(), metadata.len()].map(|it| (it as u64).to_le_bytes());
    let mut header = [MAGIC, &VERSION.to_le_bytes(), counts.as_flattened()].concat();
    let mut taken = HashSet::from([ALIGNMENT_KEY]);
    for (key, value) in metadata {
        write_text(key.as_ref(), &mut header);
        header.extend(value.code().to_le_bytes());
        let written =
            if taken.insert(key.as_ref()) { value.write(0, &mut header) } else { Err("is taken") };
        written.map_err(|why| {
            refused(ErrorKind::InvalidArgument, format!("the key {:?} {why}", key.as_ref()))
        })?;
    }

    let plain = plain.iter().map(|(name, x)| (name, x.shape(), Type::Plain(x.dtype()), x));
    let quantized = quantized
        .iter()
        .map(|(name, x)| (name, x.shape(), Type::Quantized(x.format()), x.blocks()));
    let (mut taken, mut offset, mut data) = (HashSet::new(), 0u64, Vec::new());
    for (name, shape, kind, tensor) in plain.chain(quantized) {
        if !taken.insert(name) {
            return Err(refused(ErrorKind::InvalidArgument, format!("the name {name:?} is taken")));
        }
        let Some((id, _)) = TYPES.into_iter().find(|known| known.1 == kind) else {
            return Err(refused(
                ErrorKind::DType,
                format!("{name:?} is {}, which GGUF lacks", tensor.dtype()),
            ));
        };
        write_text(name, &mut header);
        header.extend((shape.len() as u32).to_le_bytes());
        header.extend(shape.iter().rev().flat_map(|&len| (len as u64).to_le_bytes()));
        header.extend(id.to_le_bytes());
        header.extend(offset.to_le_bytes());
        let bytes = (tensor.numel() as u64).saturating_mul(tensor.dtype().size() as u64);
        let padding = bytes.wrapping_neg() % ALIGNMENT;
        offset = offset.saturating_add(bytes).saturating_add(padding);
        data.extend([
            tensor.clone(),
            Tensor::zeros([padding as usize], DType::U8, &tensor.device())?,
        ]);
    }
    if header.len() as u64 > HEADER_BYTES {
        let why = format!("the names and metadata take more than {HEADER_BYTES} bytes");
        return Err(refused(ErrorKind::InvalidArgument, why));
    }
    header.resize(header.len().next_multiple_of(ALIGNMENT as usize), 0);
    replace(path.as_ref(), &header, &data)
}
