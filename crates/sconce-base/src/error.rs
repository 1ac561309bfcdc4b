//! The one error type.

use std::backtrace::{Backtrace, BacktraceStatus};
use std::fmt;
use std::sync::Arc;

use crate::Shortfall;

/// The result of anything in Sconce that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Which rule an [`Error`] is about. Every backend gives the same kind for the same mistake.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Shapes do not fit together, or a shape is not valid.
    Shape,
    /// An axis is out of range or repeated.
    Axis,
    /// An index or a slice's bound is out of range.
    Index,
    /// Dtypes differ, the op does not apply to the dtype, or a number does not fit it.
    DType,
    /// A device is unknown or absent, or operands are on different devices.
    Device,
    /// An integer was divided by zero.
    DivideByZero,
    /// Another argument is outside its range.
    InvalidArgument,
    /// Memory could not be allocated.
    OutOfMemory,
    /// The device cannot do what was asked.
    Unsupported,
    /// A file's content is damaged.
    Format,
    /// A file could not be read or written.
    Io,
    /// The engine failed, or the backend broke its contract.
    Backend,
}

/// What went wrong: the op, the rule and the values, as in
/// `matmul: inner sizes differ: [2, 3] and [4, 5]`.
///
/// With `RUST_BACKTRACE=1`, its `Debug` form, which `unwrap` and a failing `main` print, also lists
/// the calls that led to it.
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    op: Option<&'static str>,
    message: String,
    shortfall: Option<Shortfall>,
    backtrace: Option<Arc<Backtrace>>,
}

impl Error {
    /// Makes an error. The message should give the rule and the values that broke it.
    #[cold]
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        let mut error = Self::untraced(kind, message);
        let backtrace = Backtrace::capture();
        error.0.backtrace =
            (backtrace.status() == BacktraceStatus::Captured).then(|| Arc::new(backtrace));
        error
    }

    fn untraced(kind: ErrorKind, message: impl fmt::Display) -> Self {
        let message = message.to_string();
        Self(Box::new(Details { kind, op: None, message, shortfall: None, backtrace: None }))
    }

    /// The calls that led to the error, if `RUST_BACKTRACE` asks for those.
    pub fn backtrace(&self) -> Option<&Backtrace> {
        self.0.backtrace.as_deref()
    }

    /// Names the op that the caller asked for, in place of any op that it was composed from.
    #[must_use]
    pub fn in_op(mut self, op: &'static str) -> Self {
        self.0.op = Some(op);
        self
    }

    /// Which rule was broken.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The figures behind an `OutOfMemory` error that came from the check before a load.
    pub fn shortfall(&self) -> Option<&Shortfall> {
        self.0.shortfall.as_ref()
    }
}

impl From<Shortfall> for Error {
    fn from(shortfall: Shortfall) -> Self {
        let mut error = Self::new(ErrorKind::OutOfMemory, &shortfall);
        error.0.shortfall = Some(shortfall);
        error
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(op) = self.0.op {
            write!(f, "{op}: ")?;
        }
        f.write_str(&self.0.message)
    }
}

// `unwrap` and a failing `main` print this form, so it has to be as readable as `Display`.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} error: {self}", self.kind())?;
        self.backtrace().map_or(Ok(()), |calls| write!(f, "\n\nStack backtrace:\n{calls}"))
    }
}

impl std::error::Error for Error {}

/// Makes an [`Error`] from a kind and a format string.
#[macro_export]
macro_rules! error {
    ($kind:ident, $($message:tt)+) => {
        $crate::Error::new($crate::ErrorKind::$kind, format_args!($($message)+))
    };
}

/// Returns an [`Error`] unless the condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $kind:ident, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::error!($kind, $($message)+));
        }
    };
}

/// The error for an op or a dtype that a backend does not know.
pub fn unsupported(what: impl fmt::Debug) -> Error {
    // The core mostly answers this by running the op itself, so it has to be cheap.
    Error::untraced(ErrorKind::Unsupported, format_args!("this backend does not support {what:?}"))
}
