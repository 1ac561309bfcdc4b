//! Naming the op in an error.

pub(crate) use sconce_base::{Result, ensure, error};

/// Runs the body of the public op `name`, and puts that name on its error.
///
/// Operands that may be a `Result` are unwrapped before this, so their errors keep their own op.
#[inline]
pub(crate) fn op<T>(name: &'static str, body: impl FnOnce() -> Result<T>) -> Result<T> {
    body().map_err(|error| error.in_op(name))
}
