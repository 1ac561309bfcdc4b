//! What a header says of one tensor.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read};
use std::sync::{Arc, OnceLock};

use flate2::CrcReader;
use flate2::read::DeflateDecoder;
use sconce_core::{BlockFormat, DType, MAX_RANK, Result};

use crate::float8::Float8;
use crate::gguf;
use crate::source::{Source, invalid};

/// A file's tensors by name, and its metadata.
#[derive(Default)]
pub(crate) struct Contents {
    pub(crate) entries: BTreeMap<String, Entry>,
    /// The names of the entries that are beside the weights, in lists, arrays and objects.
    pub(crate) incidental: BTreeSet<String>,
    pub(crate) metadata: BTreeMap<String, String>,
    /// The entries whose bytes are blocks, each with its format and the shape of its weights.
    pub(crate) quantized: BTreeMap<String, (BlockFormat, Vec<usize>)>,
    pub(crate) gguf: Option<gguf::Keys>,
}

impl Contents {
    /// Notes that the entry `name`, whose bytes have `shape`, is blocks of `format`.
    pub(crate) fn quantize(
        &mut self,
        name: &str,
        shape: &[usize],
        format: BlockFormat,
    ) -> io::Result<()> {
        let (mut weights, bytes) = (shape.to_vec(), format.block_bytes());
        let Some(last) = weights.last_mut().filter(|last| last.is_multiple_of(bytes)) else {
            return Err(invalid(format_args!("the bytes {shape:?} are not rows of {format}")));
        };
        *last = (*last / bytes).saturating_mul(format.block_len());
        self.quantized.insert(name.to_owned(), (format, weights));
        Ok(())
    }

    pub(crate) fn add(&mut self, source: &Source, name: String, entry: Entry) -> Result<()> {
        if self.entries.contains_key(&name) {
            return Err(
                source.refused(format_args!("two tensors are called {name:?}"), "rename one")
            );
        }
        self.entries.insert(name, entry);
        Ok(())
    }
}

pub(crate) struct Entry {
    pub(crate) shape: Vec<usize>,
    /// The elements, or what keeps Sconce from reading them. The file's other tensors still load.
    pub(crate) data: Result<Data, String>,
}

pub(crate) struct Data {
    pub(crate) region: Region,
    /// How many bytes of the region come before the first element.
    pub(crate) skip: u64,
    pub(crate) stored: Stored,
    pub(crate) big_endian: bool,
    /// In elements. `None` is row-major.
    pub(crate) strides: Option<Vec<usize>>,
}

impl Entry {
    /// Checks that every element is inside the region, so that later arithmetic cannot overflow.
    pub(crate) fn new(shape: Vec<usize>, mut data: Data) -> io::Result<Self> {
        if shape.len() > MAX_RANK {
            let kind = format!("a tensor of {} axes (the limit is {MAX_RANK})", shape.len());
            return Ok(Self { shape, data: Err(kind) });
        }
        let numel = shape.iter().try_fold(1usize, |numel, &len| numel.checked_mul(len.max(1)));
        if numel.is_none_or(|numel| isize::try_from(numel).is_err()) {
            return Err(invalid(format_args!("the shape {shape:?} has too many elements")));
        }
        data.strides.take_if(|strides| shape.contains(&0) || is_row_major(&shape, strides));
        let end = span(&shape, data.strides.as_deref())
            .saturating_mul(data.stored.size())
            .saturating_add(data.skip);
        if end > data.region.len && !shape.contains(&0) {
            let found = data.region.len;
            return Err(invalid(format_args!(
                "it is cut short: a tensor of {shape:?} needs {end} bytes, and has {found}"
            )));
        }
        Ok(Self { shape, data: Ok(data) })
    }

    pub(crate) fn numel(&self) -> u64 {
        span(&self.shape, None)
    }
}

fn is_row_major(shape: &[usize], strides: &[usize]) -> bool {
    (0..shape.len()).all(|axis| {
        shape[axis] == 1 || strides[axis] == shape[axis + 1..].iter().product::<usize>()
    })
}

/// The stored elements from the first to the last.
pub(crate) fn span(shape: &[usize], strides: Option<&[usize]>) -> u64 {
    let reach = |(&len, &stride): (&usize, &usize)| (len as u64 - 1).saturating_mul(stride as u64);
    match strides {
        Some(strides) => shape.iter().zip(strides).map(reach).fold(1, u64::saturating_add),
        None => shape.iter().fold(1, |numel: u64, &len| numel.saturating_mul(len as u64)),
    }
}

/// An element type as files have it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Stored {
    Native(DType),
    Float8(Float8),
    U16,
    U32,
    U64,
}

impl Stored {
    pub(crate) fn size(self) -> u64 {
        match self {
            Self::Native(dtype) => dtype.size() as u64,
            Self::Float8(_) => 1,
            Self::U16 => 2,
            Self::U32 => 4,
            Self::U64 => 8,
        }
    }

    /// The dtype that it loads as.
    pub(crate) fn dtype(self) -> DType {
        match self {
            Self::Native(dtype) => dtype,
            Self::Float8(_) => DType::BF16,
            Self::U16 => DType::I32,
            Self::U32 | Self::U64 => DType::I64,
        }
    }
}

/// Some bytes of a file, which is known to have them. They may be compressed.
#[derive(Clone)]
pub(crate) struct Region {
    pub(crate) source: Arc<Source>,
    pub(crate) start: u64,
    /// For a compressed region, this is only a claim.
    pub(crate) len: u64,
    pub(crate) compressed_len: Option<u64>,
    pub(crate) crc: Option<u32>,
    /// Set once [`verify`](Self::verify) has passed, so that each view of a storage need not read it all.
    pub(crate) verified: Arc<OnceLock<()>>,
}

impl Region {
    pub(crate) fn plain(source: &Arc<Source>, start: u64, len: u64) -> Result<Self> {
        source.check_holds(start, len)?;
        Ok(Self { start, len, ..Self::whole(source) })
    }

    pub(crate) fn whole(source: &Arc<Source>) -> Self {
        let (len, source) = (source.len, Arc::clone(source));
        Self { source, start: 0, len, compressed_len: None, crc: None, verified: Arc::default() }
    }

    /// Reads all of the region to check its checksum, if it has one. An error calls it `name`.
    pub(crate) fn verify(&self, name: &str) -> Result<()> {
        if self.crc.is_some() && self.verified.get().is_none() {
            let failed = |cause| self.source.failed(cause);
            let mut reader = CrcReader::new(self.reader(0).map_err(failed)?);
            io::copy(&mut reader, &mut io::sink()).map_err(failed)?;
            self.check_sum(name, reader.crc().sum())?;
        }
        Ok(())
    }

    /// Checks the checksum that reading all of the region gave.
    pub(crate) fn check_sum(&self, name: &str, sum: u32) -> Result<()> {
        if self.crc.is_some_and(|crc| crc != sum) {
            return Err(self.source.damaged(format_args!("the checksum of {name:?} is wrong")));
        }
        _ = self.verified.set(());
        Ok(())
    }

    /// Reads the region from its byte `skip` on.
    pub(crate) fn reader(&self, skip: u64) -> io::Result<Box<dyn Read + '_>> {
        let Some(compressed_len) = self.compressed_len else {
            return Ok(Box::new(self.source.reader(self.start + skip).take(self.len - skip)));
        };
        let mut reader =
            DeflateDecoder::new(self.source.reader(self.start).take(compressed_len)).take(self.len);
        io::copy(&mut reader.by_ref().take(skip), &mut io::sink())?;
        Ok(Box::new(reader))
    }
}
