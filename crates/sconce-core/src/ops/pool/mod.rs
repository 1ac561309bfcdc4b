//! Pooling: the greatest value or the mean of each window.

mod average;
mod greatest;
mod options;

use options::{Axis, pooled_lengths};
pub use options::{Pool1dOptions, Pool2dOptions, Pool3dOptions};

use crate::args::{Shape, resolve_counts};
use crate::error::ensure;
use crate::layout::check_shape;
use crate::{Backend, Result, Tensor};

/// # Pooling
impl<B: Backend> Tensor<B> {
    /// [`max_pool2d`](Self::max_pool2d) for `[batch, channels, length]`.
    #[doc = example!(
        x = [[1, 2, 4, 3]] => x.max_pool1d(Default::default())?.to_vec::<i32>()?, [2, 4]
    )]
    pub fn max_pool1d(self, options: Pool1dOptions) -> Result<Self> {
        self.greatest_of_windows("max_pool1d", |shape| options.over(shape))
    }

    /// The greatest value in each window of `[batch, channels, height, width]`. The batch axis
    /// may be left out. Padding is never chosen.
    #[doc = example!(
        x = [[[1, 2], [4, 3]]] => x.max_pool2d(Default::default())?.to_vec::<i32>()?, [4]
    )]
    pub fn max_pool2d(self, options: Pool2dOptions) -> Result<Self> {
        self.greatest_of_windows("max_pool2d", |shape| options.over(shape))
    }

    /// [`max_pool2d`](Self::max_pool2d) for `[batch, channels, depth, height, width]`.
    #[doc = example!(
        x = [[[[1, 2], [4, 3]]; 2]] => x.max_pool3d(Default::default())?.to_vec::<i32>()?, [4]
    )]
    pub fn max_pool3d(self, options: Pool3dOptions) -> Result<Self> {
        self.greatest_of_windows("max_pool3d", |shape| options.over(shape))
    }

    /// [`avg_pool2d`](Self::avg_pool2d) for `[batch, channels, length]`.
    #[doc = example!(
        x = [[1.0, 2.0]] => x.avg_pool1d(Default::default())?.to_vec::<f64>()?, [1.5]
    )]
    pub fn avg_pool1d(self, options: Pool1dOptions) -> Result<Self> {
        self.mean_of_windows("avg_pool1d", |shape| options.over(shape))
    }

    /// The mean of each window of `[batch, channels, height, width]`. The batch axis may be left
    /// out. By default, padding counts as zeros.
    #[doc = example!(
        x = [[[1.0, 2.0], [4.0, 3.0]]] => x.avg_pool2d(Default::default())?.to_vec::<f64>()?, [2.5]
    )]
    pub fn avg_pool2d(self, options: Pool2dOptions) -> Result<Self> {
        self.mean_of_windows("avg_pool2d", |shape| options.over(shape))
    }

    /// [`avg_pool2d`](Self::avg_pool2d) for `[batch, channels, depth, height, width]`.
    #[doc = example!(
        x = [[[[1.0, 2.0]; 2]; 2]] => x.avg_pool3d(Default::default())?.to_vec::<f64>()?, [1.5]
    )]
    pub fn avg_pool3d(self, options: Pool3dOptions) -> Result<Self> {
        self.mean_of_windows("avg_pool3d", |shape| options.over(shape))
    }

    /// The mean of each of `sizes` windows, which are spread evenly over the last one to three axes. Before
    /// those come the channels, and perhaps a batch axis.
    #[doc = example!(x = [[1.0, 2.0, 6.0]] => x.adaptive_avg_pool([2])?.to_vec::<f64>()?, [1.5, 4.0])]
    #[doc(alias("adaptive_avg_pool1d", "adaptive_avg_pool2d", "adaptive_avg_pool3d"))]
    pub fn adaptive_avg_pool(self, sizes: impl Shape) -> Result<Self> {
        self.mean_of_windows("adaptive_avg_pool", |shape| adaptive(shape, sizes))
    }

    /// The greatest value in each window of [`adaptive_avg_pool`](Self::adaptive_avg_pool).
    #[doc = example!(x = [[1, 2, 6]] => x.adaptive_max_pool([2])?.to_vec::<i32>()?, [2, 6])]
    #[doc(alias("adaptive_max_pool1d", "adaptive_max_pool2d", "adaptive_max_pool3d"))]
    pub fn adaptive_max_pool(self, sizes: impl Shape) -> Result<Self> {
        self.greatest_of_windows("adaptive_max_pool", |shape| adaptive(shape, sizes))
    }
}

fn adaptive(shape: &[usize], sizes: impl Shape) -> Result<Vec<Axis>> {
    let sizes = resolve_counts(&sizes.lengths())?;
    ensure!((1..=3).contains(&sizes.len()), Shape, "needs 1 to 3 sizes, got {sizes:?}");
    let lengths = pooled_lengths(shape, sizes.len())?;
    check_shape(&[&shape[..shape.len() - sizes.len()], &sizes].concat())?;
    Ok(lengths.iter().zip(sizes).map(|(&input, output)| Axis::adaptive(input, output)).collect())
}
