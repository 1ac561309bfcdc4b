//! Functions of the elements at one position.

mod activations;
mod binary;
mod blend;
mod compare;
mod one_pass;
mod select;
pub(crate) mod series;
mod special;
pub(crate) mod unary;
mod vectorized;

pub use binary::binary;
pub(crate) use binary::log_add_exp;
pub use blend::{clamp, lerp};
pub use compare::compare;
pub use select::select;
pub use special::polygamma;
pub use unary::unary;
