//! The layers of neural networks, and their training.

mod adam;
mod attention;
mod batch_norm;
mod conv;
mod group_norm;
mod pool;
mod rows;

pub use adam::{Adam, adam};
pub use attention::Attention;
pub use batch_norm::BatchNorm;
pub use conv::{Sliding, conv2d};
pub use group_norm::GroupNorm;
pub use pool::Pooling;
pub use rows::{RowFunction, map_rows};
