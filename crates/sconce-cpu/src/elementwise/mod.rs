//! Functions of the elements at one position.

mod activations;
mod binary;
mod compare;
mod select;
mod special;
pub(crate) mod unary;

pub use binary::binary;
pub(crate) use binary::log_add_exp;
pub use compare::compare;
pub use select::select;
pub use special::polygamma;
pub use unary::unary;
