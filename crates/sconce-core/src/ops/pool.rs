//! Pooling, as a reduction of sliding windows.

use super::conv::Windows;
use crate::autodiff::{Call, recorder};
use crate::dtype::Domain;
use crate::error::{ensure, op};
use crate::{Backend, Element, Result, Scalar, Tensor, match_dtype};

/// The options of [`Tensor::max_pool2d`] and [`Tensor::avg_pool2d`]. A pair is `[height, width]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pool2dOptions {
    size: [usize; 2],
    stride: Option<[usize; 2]>,
    padding: [usize; 2],
}

impl Default for Pool2dOptions {
    fn default() -> Self {
        Self { size: [2, 2], stride: None, padding: [0, 0] }
    }
}

impl Pool2dOptions {
    /// The size of a window. The default is `[2, 2]`.
    #[must_use]
    pub fn size(self, size: [usize; 2]) -> Self {
        Self { size, ..self }
    }

    /// How far apart the windows are. The default is their size.
    #[must_use]
    pub fn stride(self, stride: [usize; 2]) -> Self {
        Self { stride: Some(stride), ..self }
    }

    /// How much is added at both ends: at most half a window. The default is 0.
    #[must_use]
    pub fn padding(self, padding: [usize; 2]) -> Self {
        Self { padding, ..self }
    }
}

impl<B: Backend> Tensor<B> {
    /// The greatest value in each window of `[batch, channels, height, width]`. The batch axis
    /// may be left out. Padding is never chosen.
    #[doc = example!(
        x = [[[1, 2], [4, 3]]] => x.max_pool2d(Default::default())?.to_vec::<i32>()?, [4]
    )]
    pub fn max_pool2d(self, options: Pool2dOptions) -> Result<Self> {
        op("max_pool2d", || {
            Domain::Numbers.check(self.dtype)?;
            if let Some(record) = recorder([&self]) {
                return record(Call::MaxPool(self, options));
            }
            let lowest =
                match_dtype!(self.dtype, T => Ok(T::from_scalar(f64::NEG_INFINITY.into()).into()))?;
            self.pooling_windows(options, lowest)?.greatest_in_windows()
        })
    }

    /// The mean of each window of `[batch, channels, height, width]`. The batch axis may be left
    /// out. Padding counts as zeros.
    #[doc = example!(
        x = [[[1.0, 2.0], [4.0, 3.0]]] => x.avg_pool2d(Default::default())?.to_vec::<f64>()?, [2.5]
    )]
    pub fn avg_pool2d(self, options: Pool2dOptions) -> Result<Self> {
        op("avg_pool2d", || {
            Domain::Floats.check(self.dtype)?;
            self.pooling_windows(options, 0.into())?.mean([-2, -1])
        })
    }

    /// Reduces `[.., window height, window width]`. A small window is quicker as element-wise
    /// maxima of its places than as a reduction of very short axes.
    fn greatest_in_windows(self) -> Result<Self> {
        const SMALL: usize = 4;
        let &[.., height @ ..=SMALL, width @ ..=SMALL] = self.shape() else {
            return self.max([-2, -1]);
        };
        let place = |at: usize| self.clone().select(-2, at / width)?.select(-1, at % width);
        let first = place(0)?.copy_row_major()?;
        (1..height * width).try_fold(first, |greatest, at| greatest.maximum(place(at)))
    }

    pub(crate) fn pooling_windows(self, options: Pool2dOptions, fill: Scalar) -> Result<Self> {
        let Pool2dOptions { size, stride, padding } = options;
        let shape = self.shape();
        let is_image =
            matches!(*shape, [_, height, width] | [_, _, height, width] if height > 0 && width > 0);
        ensure!(
            is_image,
            Shape,
            "needs [batch, channels, height, width] with pixels, got {shape:?}"
        );
        let valid = (0..2).all(|axis| size[axis] > 0 && padding[axis] <= size[axis] / 2);
        ensure!(
            valid,
            InvalidArgument,
            "the size {size:?} must be at least 1, and twice the padding {padding:?}"
        );
        self.windows(
            &Windows { size, stride: stride.unwrap_or(size), padding, dilation: [1, 1] },
            fill,
        )
    }
}
