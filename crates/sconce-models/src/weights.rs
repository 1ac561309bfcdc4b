//! A model's weights, from a safetensors file.

use std::path::PathBuf;

use safetensors::tensor::Metadata;
use safetensors::{Dtype, SafeTensors};
use sconce::prelude::*;
use sconce::{Element, bf16, f16};

use crate::files::{self, damaged};

pub(crate) struct Weights<B: Backend> {
    path: PathBuf,
    header: Metadata,
    bytes: Vec<u8>,
    /// Where the header's offsets count from.
    start: usize,
    device: Device<B>,
}

impl<B: Backend> Weights<B> {
    pub(crate) fn open(path: PathBuf, device: &Device<B>) -> Result<Self> {
        let bytes = files::read(&path)?;
        let (header_len, header) =
            SafeTensors::read_metadata(&bytes).map_err(|cause| damaged(&path, cause))?;
        Ok(Self {
            path,
            header,
            bytes,
            start: size_of::<u64>() + header_len,
            device: device.clone(),
        })
    }

    pub(crate) fn contains(&self, name: &str) -> bool {
        self.header.info(name).is_some()
    }

    /// The tensor `name` in `F32`. It must have `shape`.
    pub(crate) fn get(&self, name: &str, shape: &[usize]) -> Result<Tensor<B>> {
        let info = self
            .header
            .info(name)
            .ok_or_else(|| damaged(&self.path, format!("it has no tensor {name}")))?;
        if info.shape != shape {
            return Err(damaged(
                &self.path,
                format!("{name} is {:?}, but config.json makes it {shape:?}", info.shape),
            ));
        }
        let bytes = &self.bytes[self.start..][info.data_offsets.0..info.data_offsets.1];
        match info.dtype {
            Dtype::F16 => self.decode(bytes, shape, f16::from_le_bytes),
            Dtype::BF16 => self.decode(bytes, shape, bf16::from_le_bytes),
            Dtype::F32 => self.decode(bytes, shape, f32::from_le_bytes),
            Dtype::F64 => self.decode(bytes, shape, f64::from_le_bytes),
            other => Err(damaged(&self.path, format!("{name} is {other}, which is not a float"))),
        }
    }

    /// Goes through byte arrays, because real files do not align their tensors.
    fn decode<T: Element, const N: usize>(
        &self,
        bytes: &[u8],
        shape: &[usize],
        element: impl Fn([u8; N]) -> T,
    ) -> Result<Tensor<B>> {
        let elements = bytes.as_chunks().0.iter().copied().map(element).collect();
        Tensor::from_vec(elements, shape, &self.device)?.cast(DType::F32)
    }
}
