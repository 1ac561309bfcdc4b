//! The layers of neural networks, and their training.

mod adam;
mod attention;
mod attention_gradient;
mod attention_step;
mod batch_norm;
mod conv;
mod gradients;
mod group_norm;
mod pool;
mod pool_gradient;
mod recurrent;
mod rope;
mod rows;
mod short_softmax;

pub use adam::{Adam, adam};
pub use attention::Attention;
pub use batch_norm::BatchNorm;
pub use conv::{Sliding, conv2d};
pub use gradients::{NormGradient, through_relu, through_softmax};
pub use group_norm::GroupNorm;
pub use pool::Pooling;
pub use recurrent::{KEPT, Recurrence};
pub use rope::rope;
pub use rows::{RowFunction, map_rows, unit_rows};
pub use short_softmax::{LONGEST_COLUMN, softmax_of_columns};
