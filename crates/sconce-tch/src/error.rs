//! LibTorch's exceptions as Sconce's errors.

use sconce_core::{Error, ErrorKind, Result};
use tch::TchError;

pub(crate) trait OrError<T> {
    fn or_error(self) -> Result<T>;
}

impl<T> OrError<T> for Result<T, TchError> {
    fn or_error(self) -> Result<T> {
        self.map_err(convert)
    }
}

/// An exception reaches Rust only as its text, followed by a C++ backtrace.
#[cold]
fn convert(error: TchError) -> Error {
    let text = match error {
        TchError::Torch(text) => text,
        other => other.to_string(),
    };
    let message = text.lines().next().unwrap_or_default();
    let mentions = |phrases: &[&str]| phrases.iter().any(|phrase| message.contains(phrase));
    let kind = if mentions(&[
        "allocate memory",
        "not enough memory",
        "out of memory",
        "bad_alloc",
        "calculation overflowed",
    ]) {
        ErrorKind::OutOfMemory
    } else if mentions(&["not implemented for", "doesn't support", "not currently implemented"]) {
        ErrorKind::Unsupported
    } else {
        ErrorKind::Backend
    };
    Error::new(kind, format_args!("LibTorch: {message}"))
}
