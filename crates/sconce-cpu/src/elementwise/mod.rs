//! Functions of the elements at one position.

mod binary;
mod compare;
mod select;
pub(crate) mod unary;

pub use binary::binary;
pub use compare::compare;
pub use select::select;
pub use unary::unary;
