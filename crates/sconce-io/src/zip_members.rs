//! Listing the members of a zip archive, and where the bytes of each are.

use std::collections::BTreeMap;
use std::io::BufReader;
use std::sync::Arc;

use sconce_core::Result;
use zip::read::{ArchiveOffset, Config};
use zip::result::ZipError;
use zip::{CompressionMethod, ZipArchive};

use crate::entry::Region;
use crate::limits::DECOMPRESSED_BYTES;
use crate::source::Source;

/// Deflate cannot expand data by more than this.
const GREATEST_RATIO: u64 = 1032;

pub(crate) type Members = BTreeMap<String, Region>;

pub(crate) fn read(source: &Arc<Source>) -> Result<Members> {
    let failed = |cause| match cause {
        ZipError::Io(cause) => source.failed(cause),
        cause => source.damaged(format_args!("it is cut short or damaged: {cause}")),
    };
    // Left to guess where the archive starts, the reader can be misled by the length of a name.
    let config = Config { archive_offset: ArchiveOffset::Known(0) };
    let mut archive =
        ZipArchive::with_config(config, BufReader::with_capacity(512, source.reader(0)))
            .map_err(failed)?;
    let mut members = Members::new();
    for index in 0..archive.len() {
        let member = archive.by_index_raw(index).map_err(failed)?;
        let (name, len, packed) = (
            String::from_utf8_lossy(member.name_raw()).into_owned(),
            member.size(),
            member.compressed_size(),
        );
        let compressed_len = match member.compression() {
            _ if member.encrypted() => {
                return Err(source.refused("it is encrypted", "save it without a password"));
            }
            CompressionMethod::STORE if len == packed => None,
            CompressionMethod::DEFLATE
                if len <= packed.saturating_mul(GREATEST_RATIO).min(DECOMPRESSED_BYTES) =>
            {
                Some(packed)
            }
            CompressionMethod::STORE | CompressionMethod::DEFLATE => {
                let cause = format!(
                    "{name:?} claims {len} bytes from {packed}, and the limit is {DECOMPRESSED_BYTES} or what those can hold"
                );
                return Err(source.damaged(cause));
            }
            other => {
                return Err(source.refused(
                    format_args!("it is compressed with {other}"),
                    "save it with deflate, or with none",
                ));
            }
        };
        let start = member.data_start().unwrap_or(u64::MAX);
        // PyTorch can be told to leave its checksums at 0.
        let crc = Some(member.crc32()).filter(|&crc| crc != 0);
        members.insert(
            name,
            Region { len, compressed_len, crc, ..Region::plain(source, start, packed)? },
        );
    }
    Ok(members)
}
