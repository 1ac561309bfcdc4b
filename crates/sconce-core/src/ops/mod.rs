//! The methods of `Tensor`, by family.

mod activation;
mod attention;
mod axes;
mod batch_norm;
mod binary;
mod blend;
mod cat;
mod complex;
mod conv;
mod copy;
mod count;
mod create;
mod detection;
mod distance;
mod einsum;
mod fourier;
mod grid_sample;
mod group_norm;
mod host;
mod index;
mod index_by;
mod index_check;
mod interpolate;
mod matmul;
mod norm;
mod operators;
mod pad;
mod polygamma;
mod pool;
mod products;
mod random;
mod ranks;
mod read;
mod rearrange;
mod reduce;
mod resample;
mod rope;
mod running;
mod scan;
mod scatter_reduce;
mod search;
mod select;
mod sort;
mod statistics;
mod stft;
mod triangular;
mod unary;
mod update;
mod view;
mod window;

pub use attention::AttentionOptions;
pub(crate) use attention::{Operands as AttentionOperands, Weights as AttentionWeights};
pub use conv::{
    Conv1dOptions, Conv2dOptions, Conv3dOptions, ConvTranspose1dOptions, ConvTranspose2dOptions,
    ConvTranspose3dOptions,
};
pub use detection::RoiAlignOptions;
pub use grid_sample::{GridSampleMode, GridSampleOptions, GridSamplePadding};
pub use interpolate::{InterpolateMode, InterpolateOptions};
pub(crate) use norm::Rows;
pub use pad::PadMode;
pub use pool::{Pool1dOptions, Pool2dOptions, Pool3dOptions};
pub(crate) use rope::Pairing;
pub use scatter_reduce::ScatterReduction;
pub use stft::StftOptions;
