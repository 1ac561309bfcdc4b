//! The forms that arguments can take.
//!
//! These traits are sealed. Name one only to pass an argument on from a function of your own.

mod axes;
mod integer;
mod operand;
mod other;
mod shape;
mod slice;

pub use axes::Axes;
pub use integer::Integer;
#[doc(hidden)]
pub use operand::TensorHolder;
pub use operand::{IntoOperand, IntoTensor, OptionalTensor};
pub use sconce_base::NestedArray;
pub use shape::Shape;
pub use slice::Slice;

pub(crate) use axes::{AxisSet, resolve_axes, resolve_axis};
pub(crate) use operand::{Arg, ToArg};
pub(crate) use other::Other;
pub(crate) use shape::{Lengths, resolve_counts, resolve_expand, resolve_reshape, resolve_shape};
pub(crate) use slice::{Selection, resolve_bound, resolve_index};
