//! Moving elements, with or without a change of type.

mod cast;
mod fill;
mod join;
mod rearrange;
mod strided;
pub(crate) mod transpose;

pub use cast::cast;
pub use fill::fill;
pub use join::join;
pub use rearrange::{flip, keep_columns};
pub use strided::{copy_into, surround};
