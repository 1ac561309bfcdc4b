//! Convolution, as a matrix product of sliding windows.

use smallvec::SmallVec;

use crate::args::IntoTensor;
use crate::autodiff::{Call, recorder};
use crate::backend::{Convolution, Layout};
use crate::domain::Domain;
use crate::error::{ensure, error, op};
use crate::layout::{Dims, check_shape};
use crate::{Backend, Result, Scalar, Tensor};

macro_rules! conv_options {
    ($(#[$doc:meta])+ $Options:ident, $PerAxis:ty, $zero:expr, $one:expr) => {
        $(#[$doc])+
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub struct $Options {
            stride: $PerAxis,
            padding: $PerAxis,
            dilation: $PerAxis,
            groups: usize,
        }

        impl Default for $Options {
            fn default() -> Self {
                Self { stride: $one, padding: $zero, dilation: $one, groups: 1 }
            }
        }

        impl $Options {
            /// How far apart the windows are. The default is 1.
            #[must_use]
            pub fn stride(self, stride: $PerAxis) -> Self {
                Self { stride, ..self }
            }

            /// How many zeros are added at both ends. The default is 0.
            #[must_use]
            pub fn padding(self, padding: $PerAxis) -> Self {
                Self { padding, ..self }
            }

            /// How far apart the elements of a window are. The default is 1.
            #[must_use]
            pub fn dilation(self, dilation: $PerAxis) -> Self {
                Self { dilation, ..self }
            }

            /// Into how many separate groups the channels fall. The default is 1.
            #[must_use]
            pub fn groups(self, groups: usize) -> Self {
                Self { groups, ..self }
            }

            /// The number that [`groups`](Self::groups) set.
            #[must_use]
            pub fn group_count(&self) -> usize {
                self.groups
            }
        }
    };
}

conv_options! {
    /// The options of [`Tensor::conv1d`].
    Conv1dOptions, usize, 0, 1
}

conv_options! {
    /// The options of [`Tensor::conv2d`]. A pair is `[height, width]`.
    Conv2dOptions, [usize; 2], [0; 2], [1; 2]
}

/// How a window slides over the last two axes.
pub(super) struct Windows {
    pub(super) size: [usize; 2],
    pub(super) stride: [usize; 2],
    pub(super) padding: [usize; 2],
    pub(super) dilation: [usize; 2],
}

impl Conv2dOptions {
    fn windows(self, size: [usize; 2]) -> Windows {
        Windows { size, stride: self.stride, padding: self.padding, dilation: self.dilation }
    }
}

impl Windows {
    /// How far a window stretches, if it fits an input of `shape`.
    fn reach(&self, shape: &[usize]) -> Result<[usize; 2]> {
        let Self { size, stride, padding, dilation } = *self;
        let valid = !stride.contains(&0) && !dilation.contains(&0);
        ensure!(
            valid,
            InvalidArgument,
            "the stride {stride:?} and the dilation {dilation:?} must be at least 1"
        );
        let reach =
            [0, 1].map(|axis| (size[axis] - 1).saturating_mul(dilation[axis]).saturating_add(1));
        let padded = self.padded(shape);
        ensure!(
            reach[0] <= padded[0] && reach[1] <= padded[1],
            Shape,
            "a window of {reach:?} exceeds an input of {shape:?} padded by {padding:?}"
        );
        Ok(reach)
    }

    /// How many windows there are down and across an input of `shape`.
    pub(super) fn count(&self, shape: &[usize]) -> Result<[usize; 2]> {
        let (reach, padded) = (self.reach(shape)?, self.padded(shape));
        check_shape(&with_plane(shape, padded))?;
        Ok([0, 1].map(|axis| (padded[axis] - reach[axis]) / self.stride[axis] + 1))
    }

    /// The last two lengths of `shape`, padded.
    fn padded(&self, shape: &[usize]) -> [usize; 2] {
        let pixels = &shape[shape.len() - 2..];
        [0, 1].map(|axis| pixels[axis].saturating_add(self.padding[axis].saturating_mul(2)))
    }
}

/// `shape` with its last two lengths replaced.
pub(super) fn with_plane(shape: &[usize], plane: [usize; 2]) -> Dims {
    shape[..shape.len() - 2].iter().copied().chain(plane).collect()
}

impl<B: Backend> Tensor<B> {
    /// Slides `weight`, `[out, in / groups, size]`, over `[batch, in, length]`, and adds `bias`,
    /// `[out]`. The batch axis may be left out.
    #[doc = example!(
        x = [[1, 2, 4]], w = [[[-1, 1]]] =>
        x.conv1d(w, None, Default::default())?.to_vec::<i32>()?, [1, 2]
    )]
    pub fn conv1d(
        self,
        weight: impl IntoTensor<B>,
        bias: Option<&Self>,
        options: Conv1dOptions,
    ) -> Result<Self> {
        let weight = weight.into_tensor()?;
        op("conv1d", || {
            let Conv1dOptions { stride, padding, dilation, groups } = options;
            let options = Conv2dOptions {
                stride: [1, stride],
                padding: [0, padding],
                dilation: [1, dilation],
                groups,
            };
            self.check_convolution(&weight, bias, 1, groups)?;
            self.unsqueeze(-2)?.convolve(weight.unsqueeze(-2)?, bias, options)?.select(-2, 0)
        })
    }

    /// Slides `weight`, `[out, in / groups, height, width]`, over `[batch, in, height, width]`, and
    /// adds `bias`, `[out]`. The batch axis may be left out.
    ///
    /// ```
    /// # use sconce::{Conv2dOptions, NdArray, prelude::*};
    /// let device = Device::<NdArray>::default();
    /// let image = Tensor::ones([1, 3, 8, 8], DType::F32, &device)?;
    /// let weight = Tensor::ones([16, 3, 3, 3], DType::F32, &device)?;
    /// let options = Conv2dOptions::default().stride([2, 2]).padding([1, 1]);
    /// assert_eq!(image.conv2d(&weight, None, options)?.shape(), [1, 16, 4, 4]);
    /// # Result::<()>::Ok(())
    /// ```
    pub fn conv2d(
        self,
        weight: impl IntoTensor<B>,
        bias: Option<&Self>,
        options: Conv2dOptions,
    ) -> Result<Self> {
        let weight = weight.into_tensor()?;
        op("conv2d", || {
            self.check_convolution(&weight, bias, 2, options.groups)?;
            self.convolve(weight, bias, options)
        })
    }

    /// `[.., height, width]` as `[.., rows, columns, window height, window width]`.
    pub(super) fn windows(self, windows: &Windows, fill: Scalar) -> Result<Self> {
        let Windows { size, stride, padding, dilation } = *windows;
        let (first, reach) = (self.rank() - 2, windows.reach(self.shape())?);
        let mut widths = vec![(0, 0); first];
        widths.extend(padding.map(|width| (width, width)));
        let padded = self.pad(widths, fill)?;
        padded.map_layout(|layout| {
            (0..2).try_fold(layout, |layout, axis| {
                let unfolded = layout.unfolded(first + axis, reach[axis], stride[axis])?;
                Ok(unfolded.stepped(first + 2 + axis, 0, size[axis], dilation[axis]))
            })
        })
    }

    fn check_convolution(
        &self,
        weight: &Self,
        bias: Option<&Self>,
        spatial: usize,
        groups: usize,
    ) -> Result<()> {
        self.check_same_kind(weight)?;
        Domain::Numbers.check(self.dtype)?;
        ensure!(groups > 0, InvalidArgument, "the number of groups is 0");
        let (input, kernel) = (self.shape(), weight.shape());
        let mismatch = |rule| {
            error!(
                Shape,
                "{rule}: the input {input:?} and the weight {kernel:?}, in {groups} groups"
            )
        };
        if kernel.len() != spatial + 2 || !(spatial + 1..=spatial + 2).contains(&input.len()) {
            return Err(mismatch("the ranks are wrong"));
        }
        let channels = input[input.len() - spatial - 1];
        if kernel[1].checked_mul(groups) != Some(channels) || !kernel[0].is_multiple_of(groups) {
            return Err(mismatch("the channels do not fit"));
        }
        if kernel[2..].contains(&0) {
            return Err(mismatch("the window is empty"));
        }
        bias.map_or(Ok(()), |bias| self.check_parameter("bias", bias, &kernel[..1]))
    }

    fn convolve(self, weight: Self, bias: Option<&Self>, options: Conv2dOptions) -> Result<Self> {
        if self.rank() == 3 {
            return self.unsqueeze(0)?.convolve(weight, bias, options)?.select(0, 0);
        }
        if let Some(record) = recorder([&self, &weight].into_iter().chain(bias)) {
            return record(Call::Conv(self, weight, bias, options));
        }
        let (dtype, [outputs, inputs, height, width]) = (self.dtype, weight.dims()?);
        let (batch, groups, inner) = (self.shape()[0], options.groups, inputs * height * width);
        let windows = options.windows([height, width]);
        if let Some(result) = self.fused_convolution(&weight, bias, &windows, groups)? {
            return Ok(result);
        }
        let (patches, [rows, columns]) = self.widen()?.patches([height, width], options)?;
        let filters = weight.widen()?.reshape([groups, outputs / groups, inner])?;
        let bias = bias.map(|bias| bias.clone().reshape([outputs, 1, 1])).transpose()?;
        filters
            .matmul(patches)?
            .reshape([batch, outputs, rows, columns])?
            .add_bias(bias)?
            .cast(dtype)
    }

    /// The windows of `size` as `[batch, groups, places in a window, windows]`, and the rows and
    /// columns that they form.
    pub(crate) fn patches(
        self,
        size: [usize; 2],
        options: Conv2dOptions,
    ) -> Result<(Self, [usize; 2])> {
        let windows = self.windows(&options.windows(size), 0.into())?;
        let [batch, channels, rows, columns, _, _] = windows.dims()?;
        let shape =
            [batch, options.groups, channels / options.groups * size[0] * size[1], rows * columns];
        Ok((windows.permute([0, 1, 4, 5, 2, 3])?.reshape(shape)?, [rows, columns]))
    }

    fn fused_convolution(
        &self,
        weight: &Self,
        bias: Option<&Self>,
        windows: &Windows,
        groups: usize,
    ) -> Result<Option<Self>> {
        let (&Windows { stride, padding, dilation, .. }, shape) = (windows, self.shape());
        let output = windows.count(shape)?;
        if self.numel() == 0 {
            return Ok(None);
        }
        let sliding = Convolution::new([stride, padding, dilation], groups, output);
        let layout = Layout::row_major(&[shape[0], weight.shape()[0], output[0], output[1]])?;
        let inputs: SmallVec<[&Self; 3]> = [self, weight].into_iter().chain(bias).collect();
        Self::try_compute(self.storage.device(), &inputs, self.dtype, layout, || {
            let bias = bias.map(|bias| bias.view(&bias.layout)).transpose()?;
            B::conv2d(self.view(&self.layout)?, weight.view(&weight.layout)?, bias, sliding)
        })
    }
}
