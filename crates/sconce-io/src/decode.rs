//! Reading a tensor's elements.
//!
//! They pass through a small buffer straight into their final dtype, so the file's alignment does
//! not matter, and the stored form is never held whole.

use std::io::Read;
use std::sync::Arc;

use flate2::Crc;
use sconce_core::backend::{BufferInfo, HostData, HostSlice, out_of_memory};
use sconce_core::{DType, Element, Error, ErrorKind, Result, match_dtype};

use crate::entry::{Data, Stored, span};

const BUFFER_BYTES: usize = 1 << 16;

/// The elements of the tensor `name` as `dtype`, in row-major order.
pub(crate) fn elements(name: &str, shape: &[usize], data: &Data, dtype: DType) -> Result<HostData> {
    let elements = match_dtype!(dtype, T => typed::<T>(name, shape, data).map(HostData::from));
    data.region.source.check_unchanged().and(elements)
}

/// Whether two tensors of one shape have the same values. A NaN equals a NaN.
pub(crate) fn are_equal(names: [&str; 2], shape: &[usize], [a, b]: [&Data; 2]) -> Result<bool> {
    let is_alike = (a.stored, a.big_endian, &a.strides) == (b.stored, b.big_endian, &b.strides);
    let is_one_place = Arc::ptr_eq(&a.region.source, &b.region.source)
        && (a.region.start, a.skip) == (b.region.start, b.skip);
    if shape.contains(&0) || (is_alike && is_one_place) {
        return Ok(true);
    }
    if !is_alike || a.strides.is_some() {
        let (a, b) = (typed::<f64>(names[0], shape, a)?, typed::<f64>(names[1], shape, b)?);
        return Ok(a.iter().zip(&b).all(|(a, b)| a == b || (a.is_nan() && b.is_nan())));
    }
    let compare = || {
        let (mut readers, mut left) = (
            [a.region.reader(a.skip)?, b.region.reader(b.skip)?],
            span(shape, None) * a.stored.size(),
        );
        let mut buffers = [Vec::new(), Vec::new()];
        while left > 0 && buffers[0] == buffers[1] {
            let len = left.min(BUFFER_BYTES as u64);
            for (reader, buffer) in readers.iter_mut().zip(&mut buffers) {
                buffer.resize(len as usize, 0);
                reader.read_exact(buffer)?;
            }
            left -= len;
        }
        Ok(buffers[0] == buffers[1])
    };
    compare().map_err(|cause| a.region.source.failed(cause))
}

fn typed<T: Element>(name: &str, shape: &[usize], data: &Data) -> Result<Vec<T>> {
    if shape.contains(&0) {
        return Ok(Vec::new());
    }
    let stored = read(name, data, span(shape, data.strides.as_deref()) as usize)?;
    match &data.strides {
        Some(strides) => gather(&stored, shape, strides),
        None => Ok(stored),
    }
}

/// `count` consecutive stored elements.
fn read<T: Element>(name: &str, data: &Data, count: usize) -> Result<Vec<T>> {
    let (region, size) = (&data.region, data.stored.size() as usize);
    let failed = |cause| region.source.failed(cause);
    // A checksum covers a whole member. That of a tensor which is all of one, but for a header, is
    // worked out along the way.
    let is_whole =
        data.skip + (count * size) as u64 == region.len && data.skip <= 2 * BUFFER_BYTES as u64;
    if !is_whole {
        region.verify(name)?;
    }
    let crc = region.crc.filter(|_| is_whole);
    let mut header = vec![0; if crc.is_some() { data.skip as usize } else { 0 }];
    let mut reader = region.reader(data.skip - header.len() as u64).map_err(failed)?;
    reader.read_exact(&mut header).map_err(failed)?;
    let mut checksum = crc.map(|_| Crc::new());
    checksum.iter_mut().for_each(|checksum| checksum.update(&header));

    let (mut elements, mut buffer) = (Vec::new(), vec![0; BUFFER_BYTES.min(count * size)]);
    while elements.len() < count {
        let (left, next) =
            (count - elements.len(), (count - elements.len()).min(BUFFER_BYTES / size));
        let bytes = &mut buffer[..next * size];
        reader.read_exact(bytes).map_err(failed)?;
        checksum.iter_mut().for_each(|checksum| checksum.update(bytes));
        if elements.capacity() - elements.len() < next {
            // Compressed data gets room only as it proves to be there.
            let room = if region.compressed_len.is_some() {
                left.min(elements.len().max(next))
            } else {
                left
            };
            elements.try_reserve_exact(room).map_err(|_| out_of_memory(T::DTYPE, count))?;
            // They are filled sooner, and a product that streams them misses the TLB less.
            let filled = HostSlice::from(elements.as_slice()).info();
            sconce_cpu::advise_huge_pages(BufferInfo::new(
                filled.dtype,
                elements.capacity(),
                filled.address,
            ));
        }
        if data.big_endian {
            bytes.chunks_exact_mut(size).for_each(<[u8]>::reverse);
        }
        let too_large = |value| {
            Error::new(
                ErrorKind::DType,
                format!(
                    "{name:?} in {} holds the u64 {value}, which i64 cannot",
                    region.source.name
                ),
            )
        };
        append(&mut elements, data.stored, bytes, too_large)?;
    }
    checksum.map_or(Ok(()), |checksum| region.check_sum(name, checksum.sum()))?;
    Ok(elements)
}

fn append<T: Element>(
    elements: &mut Vec<T>,
    stored: Stored,
    bytes: &[u8],
    too_large: impl Fn(u64) -> Error,
) -> Result<()> {
    match stored {
        Stored::Native(dtype) => match_dtype!(dtype, S,
            bool => convert(elements, bytes, |[byte]| byte != 0),
            integer => convert(elements, bytes, S::from_le_bytes),
            float => convert(elements, bytes, S::from_le_bytes),
        ),
        Stored::Float8(kind) => {
            let table = kind.table();
            convert(elements, bytes, |[byte]| table[usize::from(byte)])
        }
        Stored::U16 => convert(elements, bytes, |bytes| i32::from(u16::from_le_bytes(bytes))),
        Stored::U32 => convert(elements, bytes, |bytes| i64::from(u32::from_le_bytes(bytes))),
        Stored::U64 => {
            let mut values = bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes);
            values
                .find(|&value| i64::try_from(value).is_err())
                .map_or(Ok(()), |value| Err(too_large(value)))?;
            convert(elements, bytes, i64::from_le_bytes)
        }
    }
}

fn convert<S: Element, T: Element, const N: usize>(
    elements: &mut Vec<T>,
    bytes: &[u8],
    element: impl Fn([u8; N]) -> S,
) -> Result<()> {
    let stored = bytes.as_chunks().0.iter().copied().map(element);
    if S::DTYPE == T::DTYPE {
        // Not through a cast, which would change the bits of a signalling NaN.
        elements.append(&mut HostData::from(stored.collect::<Vec<_>>()).into_vec()?);
    } else {
        elements.extend(stored.map(|value| T::from_scalar(value.into())));
    }
    Ok(())
}

fn gather<T: Element>(stored: &[T], shape: &[usize], strides: &[usize]) -> Result<Vec<T>> {
    fn walk<T: Copy>(stored: &[T], shape: &[usize], strides: &[usize], out: &mut Vec<T>) {
        match (shape, strides) {
            ([len], [stride]) => out.extend((0..*len).map(|at| stored[at * stride])),
            _ => (0..shape[0])
                .for_each(|at| walk(&stored[at * strides[0]..], &shape[1..], &strides[1..], out)),
        }
    }
    let (mut out, len) = (Vec::new(), shape.iter().product());
    out.try_reserve_exact(len).map_err(|_| out_of_memory(T::DTYPE, len))?;
    walk(stored, shape, strides, &mut out);
    Ok(out)
}
