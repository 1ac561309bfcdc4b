//! Moving elements, with or without a change of type.

mod cast;
mod fill;
mod strided;
pub(crate) mod transpose;

pub use cast::cast;
pub use fill::fill;
pub use strided::copy_into;
