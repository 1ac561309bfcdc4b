//! The tensors of a file or a folder, known from its headers and read on demand.

use std::fmt;
use std::path::Path;

use sconce_core::{
    Backend, BlockFormat, DType, Device, Error, ErrorKind, QuantizedTensor, Result, Tensor,
    match_dtype,
};

use crate::entry::{Contents, Data, Entry, span};
use crate::gguf::{Keys, split};
use crate::sniff::{self, Kind};
use crate::source::Source;
use crate::{Budget, GgufValue, decode, folder};

/// Asking the system what is free takes longer than reading a tensor that needs this much.
const UNCHECKED_BYTES: u64 = 1 << 18;

/// A tensor's name, and its dtype unless it is wanted as it is stored.
type Wanted<'a> = (&'a str, Option<DType>);

/// Named tensors in safetensors, GGUF, NumPy or PyTorch files. The content tells the format.
///
/// Opening reads only headers, and runs nothing that a file holds. A file with one tensor and no
/// names, such as a `.npy`, calls it `""`.
pub struct Weights {
    origin: String,
    contents: Contents,
}

impl Weights {
    /// Opens a file, an index of shards, any part of a split GGUF file, or a model's folder.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Ok(Self { origin: path.display().to_string(), contents: folder::open(path)? })
    }

    /// Opens one file that is already in memory.
    pub fn from_bytes(bytes: impl AsRef<[u8]> + Send + Sync + 'static) -> Result<Self> {
        let source = Source::in_memory(bytes);
        match sniff::read(&source)? {
            Kind::Tensors(contents) if split::place(&contents)?.is_some() => {
                Err(source.refused("it is one part of a split GGUF file", "open that by its path"))
            }
            Kind::Tensors(contents) => Ok(Self { origin: source.name.clone(), contents }),
            Kind::Json => {
                Err(source
                    .refused("it is JSON, not weights", "open an index of shards by its path"))
            }
        }
    }

    /// What errors call these weights. At first it is the path.
    pub fn origin(&self) -> &str {
        &self.origin
    }

    /// Sets [`origin`](Self::origin), for example to the model's name.
    #[must_use]
    pub fn with_origin(self, origin: impl Into<String>) -> Self {
        Self { origin: origin.into(), ..self }
    }

    /// The tensors' names, sorted. Nested keys, positions and attributes are joined with dots.
    pub fn names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.contents.entries.keys().map(String::as_str)
    }

    /// Whether there is a tensor `name`.
    pub fn contains(&self, name: &str) -> bool {
        self.contents.entries.contains_key(name)
    }

    /// The shape of the tensor `name`.
    pub fn shape(&self, name: &str) -> Result<&[usize]> {
        Ok(self.contents.quantized.get(name).map_or(&self.entry(name)?.shape, |it| &it.1))
    }

    /// How `name` is quantised, if there is such a tensor and it is.
    pub fn block_format(&self, name: &str) -> Option<BlockFormat> {
        self.contents.quantized.get(name).map(|it| it.0)
    }

    /// The dtype that `name` loads as: `u16` as `I32`, `u32` and `u64` as `I64`, 8-bit floats as
    /// `BF16`, and what is quantised as `F32`. One that Sconce lacks is an `Unsupported` error.
    pub fn dtype(&self, name: &str) -> Result<DType> {
        let stored = self.data(name)?.1.stored.dtype();
        Ok(if self.block_format(name).is_some() { DType::F32 } else { stored })
    }

    /// Whether `name` is in a list, an array or an object beside the dictionaries of weights, as a
    /// random generator's state is. A module that has no use for it loads without complaint.
    #[doc(hidden)]
    pub fn is_incidental(&self, name: &str) -> bool {
        self.contents.incidental.contains(name)
    }

    /// Whether two tensors have the same shape and values.
    #[doc(hidden)]
    pub fn are_equal(&self, first: &str, second: &str) -> Result<bool> {
        let ((a, a_data), (b, b_data)) = (self.data(first)?, self.data(second)?);
        let is_alike = a.shape == b.shape && self.block_format(first) == self.block_format(second);
        Ok(is_alike && decode::are_equal([first, second], &a.shape, [a_data, b_data])?)
    }

    /// The keys of a safetensors file's metadata, sorted.
    pub fn metadata_keys(&self) -> impl Iterator<Item = &str> {
        self.contents.metadata.keys().map(String::as_str)
    }

    /// A value from the metadata of a safetensors file.
    pub fn metadata(&self, key: &str) -> Option<&str> {
        self.contents.metadata.get(key).map(String::as_str)
    }

    /// The keys of a GGUF file's metadata, sorted. Other files have none.
    pub fn gguf_keys(&self) -> impl Iterator<Item = &str> {
        self.contents.gguf.iter().flat_map(Keys::names)
    }

    /// Reads a value from the metadata of a GGUF file.
    pub fn gguf_value(&self, key: &str) -> Result<Option<GgufValue>> {
        self.contents.gguf.as_ref().map_or(Ok(None), |keys| keys.value(key))
    }

    /// Loads the tensor `name`, if it fits the default [`Budget`] or needs at most 256 KiB. One that is
    /// quantised gives its values.
    pub fn get<B: Backend>(&self, name: &str, device: &Device<B>) -> Result<Tensor<B>> {
        self.get_one((name, Some(self.dtype(name)?)), device)
    }

    /// As [`get`](Self::get), for a tensor that is quantised and stays so. Any other is a `DType` error.
    pub fn get_quantized<B: Backend>(
        &self,
        name: &str,
        device: &Device<B>,
    ) -> Result<QuantizedTensor<B>> {
        let dtype = self.dtype(name)?;
        let Some(format) = self.block_format(name) else {
            let message = format!("{name:?} in {} is {dtype}, and not quantised", self.origin);
            return Err(Error::new(ErrorKind::DType, message));
        };
        QuantizedTensor::from_blocks(self.get_one((name, None), device), format)
    }

    /// Loads each named tensor, as the dtype and on the device beside its name.
    ///
    /// If those of one device need more than `budget`, it is an `OutOfMemory` error, and nothing
    /// is read.
    pub fn get_all<B: Backend>(
        &self,
        wanted: &[(&str, DType, Device<B>)],
        budget: Budget,
    ) -> Result<Vec<Tensor<B>>> {
        let wanted =
            wanted.iter().map(|(name, dtype, device)| (*name, Some(*dtype), device.clone()));
        self.get_all_or_blocks(&Vec::from_iter(wanted), budget)
    }

    /// As [`get_all`](Self::get_all). With no dtype, a quantised tensor gives its blocks.
    #[doc(hidden)]
    pub fn get_all_or_blocks<B: Backend>(
        &self,
        wanted: &[(&str, Option<DType>, Device<B>)],
        budget: Budget,
    ) -> Result<Vec<Tensor<B>>> {
        let mut checked = Vec::new();
        for (_, _, device) in wanted {
            if !checked.contains(&device) {
                let there = wanted
                    .iter()
                    .filter(|other| other.2 == *device)
                    .map(|&(name, dtype, _)| (name, dtype));
                budget.check(&self.origin, device, self.need(there)?)?;
                checked.push(device);
            }
        }
        wanted.iter().map(|(name, dtype, device)| self.read((name, *dtype), device)).collect()
    }

    /// The memory that loading these tensors, as these dtypes, takes: their sizes, plus the largest
    /// transient. That is one more copy of a tensor, and of its stored span if that is strided. For a
    /// quantised one, it is its blocks and its values as `F32`.
    pub fn bytes_needed<'a>(
        &self,
        wanted: impl IntoIterator<Item = (&'a str, DType)>,
    ) -> Result<u64> {
        self.need(wanted.into_iter().map(|(name, dtype)| (name, Some(dtype))))
    }

    fn need<'a>(&self, wanted: impl IntoIterator<Item = Wanted<'a>>) -> Result<u64> {
        let (mut resident, mut transient) = (0u64, 0u64);
        for (name, dtype) in wanted {
            let (entry, data) = self.data(name)?;
            let size = dtype.map_or(data.stored.size(), |dtype| dtype.size() as u64);
            let (numel, copy) = if dtype.is_some() && self.block_format(name).is_some() {
                let numel = span(self.shape(name)?, None);
                (
                    numel,
                    numel.saturating_mul(DType::F32.size() as u64).saturating_add(entry.numel()),
                )
            } else {
                let strided =
                    data.strides.as_deref().map_or(0, |strides| span(&entry.shape, Some(strides)));
                (entry.numel(), entry.numel().saturating_add(strided).saturating_mul(size))
            };
            resident = resident.saturating_add(numel.saturating_mul(size));
            transient = transient.max(copy);
        }
        Ok(resident.saturating_add(transient))
    }

    fn get_one<B: Backend>(&self, wanted: Wanted<'_>, device: &Device<B>) -> Result<Tensor<B>> {
        let needed = self.need([wanted])?;
        if needed > UNCHECKED_BYTES {
            Budget::default().check(&self.origin, device, needed)?;
        }
        self.read(wanted, device)
    }

    fn read<B: Backend>(&self, (name, dtype): Wanted<'_>, device: &Device<B>) -> Result<Tensor<B>> {
        if let Some((format, dtype)) = self.block_format(name).zip(dtype) {
            let blocks = self.read((name, None), device);
            return QuantizedTensor::from_blocks(blocks, format)?.dequantize()?.cast(dtype);
        }
        let (Entry { shape, .. }, data) = self.data(name)?;
        let dtype = dtype.unwrap_or(data.stored.dtype());
        let elements = decode::elements(name, shape, data, dtype)?;
        match_dtype!(dtype, T => Tensor::from_vec(elements.into_vec::<T>()?, shape, device))
    }

    fn entry(&self, name: &str) -> Result<&Entry> {
        self.contents.entries.get(name).ok_or_else(|| {
            let (count, some) = (self.names().len(), self.names().take(5).collect::<Vec<_>>());
            let message =
                format!("{} has no tensor {name:?}: its {count} start with {some:?}", self.origin);
            Error::new(ErrorKind::InvalidArgument, message)
        })
    }

    fn data(&self, name: &str) -> Result<(&Entry, &Data)> {
        let entry = self.entry(name)?;
        let lacking = |kind| {
            Error::new(
                ErrorKind::Unsupported,
                format!(
                    "{name:?} in {} is {kind}, which Sconce cannot load; convert it",
                    self.origin
                ),
            )
        };
        Ok((entry, entry.data.as_ref().map_err(lacking)?))
    }
}

impl fmt::Debug for Weights {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Weights({:?}, {} tensors)", self.origin, self.names().len())
    }
}
