//! The bytes of one file, on disk or in memory.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, SystemTime};

use sconce_core::{Error, ErrorKind, Result};

/// The clock that stamps files moves at least this often.
const CLOCK_TICK: Duration = Duration::from_millis(16);

/// A file stays open, so what is read later belongs to the headers that were read at first, even
/// if another file has taken its name since.
pub(crate) struct Source {
    pub(crate) name: String,
    pub(crate) len: u64,
    bytes: Bytes,
}

enum Bytes {
    /// With the time of its last change, as it was opened.
    File(Mutex<File>, Option<SystemTime>),
    Memory(Box<dyn AsRef<[u8]> + Send + Sync>),
}

impl Source {
    pub(crate) fn open(path: &Path) -> Result<Arc<Self>> {
        let name = path.display().to_string();
        let opened = path.metadata().and_then(|metadata| match metadata.is_file() {
            true => File::open(path).and_then(|file| Ok((file.metadata()?, file))),
            false => Err(io::Error::other("it is not a regular file")),
        });
        let (metadata, file) = opened.map_err(|cause| unreadable(&name, cause))?;
        let modified = metadata.modified().ok();
        // A second write in the same tick would leave the stamp as it is.
        if let Some(age) = modified.and_then(|time| time.elapsed().ok()) {
            thread::sleep(CLOCK_TICK.saturating_sub(age));
        }
        Ok(Arc::new(Self {
            name,
            len: metadata.len(),
            bytes: Bytes::File(Mutex::new(file), modified),
        }))
    }

    /// Checks that the file has not been written to since it was opened.
    pub(crate) fn check_unchanged(&self) -> Result<()> {
        let Bytes::File(file, modified) = &self.bytes else { return Ok(()) };
        let now = file.lock().unwrap_or_else(PoisonError::into_inner).metadata();
        let now = now.map_err(|cause| self.failed(cause))?;
        if (now.len(), now.modified().ok()) == (self.len, *modified) {
            return Ok(());
        }
        Err(self.refused("it was changed while it was open", "open it again"))
    }

    pub(crate) fn in_memory(bytes: impl AsRef<[u8]> + Send + Sync + 'static) -> Arc<Self> {
        let len = bytes.as_ref().len() as u64;
        Arc::new(Self {
            name: "the file in memory".to_owned(),
            len,
            bytes: Bytes::Memory(Box::new(bytes)),
        })
    }

    pub(crate) fn reader(&self, position: u64) -> Reader<'_> {
        Reader { source: self, position }
    }

    /// Up to `most` bytes from `start` on: only as many as there are.
    pub(crate) fn read(&self, start: u64, most: u64) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.reader(start)
            .take(most)
            .read_to_end(&mut bytes)
            .map_err(|cause| self.failed(cause))?;
        Ok(bytes)
    }

    /// Checks that the file has `len` bytes from `start` on, and gives where they end.
    pub(crate) fn check_holds(&self, start: u64, len: u64) -> Result<u64> {
        let end = start.saturating_add(len);
        if end <= self.len {
            return Ok(end);
        }
        Err(self
            .damaged(format_args!("it is cut short: it has {} bytes, and needs {end}", self.len)))
    }

    pub(crate) fn damaged(&self, cause: impl Display) -> Error {
        self.refused(cause, "download or save it again")
    }

    pub(crate) fn refused(&self, cause: impl Display, remedy: &str) -> Error {
        Error::new(ErrorKind::Format, format_args!("cannot read {}: {cause}; {remedy}", self.name))
    }

    /// A failure of the system is `Io`. Any other came from the content.
    pub(crate) fn failed(&self, cause: io::Error) -> Error {
        match cause.kind() {
            _ if cause.raw_os_error().is_some() => unreadable(&self.name, cause),
            io::ErrorKind::UnexpectedEof => self.damaged("it is cut short"),
            _ => self.damaged(cause),
        }
    }
}

pub(crate) fn unreadable(name: impl Display, cause: impl Display) -> Error {
    Error::new(ErrorKind::Io, format_args!("cannot read {name}: {cause}; check the path"))
}

/// An error in the content, for code that reads through `io::Read`.
pub(crate) fn invalid(cause: impl Display) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause.to_string())
}

/// A position of its own in a source, so that several threads can read at once.
pub(crate) struct Reader<'a> {
    source: &'a Source,
    position: u64,
}

impl Read for Reader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = match &self.source.bytes {
            _ if self.position >= self.source.len => 0,
            Bytes::Memory(bytes) => (&(**bytes).as_ref()[self.position as usize..]).read(buffer)?,
            Bytes::File(file, _) => {
                let mut file = file.lock().unwrap_or_else(PoisonError::into_inner);
                file.seek(SeekFrom::Start(self.position))?;
                file.read(buffer)?
            }
        };
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for Reader<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(step) => self.source.len.checked_add_signed(step),
            SeekFrom::Current(step) => self.position.checked_add_signed(step),
        };
        self.position = position.ok_or_else(|| invalid("it points outside itself"))?;
        Ok(self.position)
    }
}
