//! The methods of `Tensor`, by family.

mod attention;
mod batch_norm;
mod binary;
mod cat;
mod conv;
mod copy;
mod create;
mod einsum;
mod host;
mod index;
mod index_check;
mod matmul;
mod norm;
mod operators;
mod pool;
mod random;
mod read;
mod rearrange;
mod reduce;
mod rope;
mod scan;
mod select;
mod sort;
mod statistics;
mod unary;
mod update;
mod view;

pub use attention::AttentionOptions;
pub(crate) use attention::Operands as AttentionOperands;
pub use conv::{Conv1dOptions, Conv2dOptions};
pub(crate) use norm::Rows;
pub use pool::Pool2dOptions;
pub(crate) use rope::Pairing;
