//! Convolutions, and their transposes.

mod columns;
mod definitions;
mod options;

use definitions::Convolution;
use options::Options;
pub use options::{
    Conv1dOptions, Conv2dOptions, Conv3dOptions, ConvTranspose1dOptions, ConvTranspose2dOptions,
    ConvTranspose3dOptions,
};

use crate::args::IntoTensor;
use crate::domain::Domain;
use crate::error::{ensure, op};
use crate::{Backend, Result, Tensor};

/// # Convolution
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
        op("conv1d", || self.convolve("conv1d", weight, bias, options.of_volume()))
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
        op("conv2d", || self.convolve("conv2d", weight, bias, options.of_volume()))
    }

    /// [`conv2d`](Self::conv2d) for `[batch, in, depth, height, width]`.
    #[doc = example!(
        x = [[[[1]], [[2]], [[4]]]], w = [[[[[-1]], [[1]]]]] =>
        x.conv3d(w, None, Default::default())?.to_vec::<i32>()?, [1, 2]
    )]
    pub fn conv3d(
        self,
        weight: impl IntoTensor<B>,
        bias: Option<&Self>,
        options: Conv3dOptions,
    ) -> Result<Self> {
        let weight = weight.into_tensor()?;
        op("conv3d", || self.convolve("conv3d", weight, bias, options.of_volume()))
    }

    /// [`conv_transpose2d`](Self::conv_transpose2d) for `[batch, in, length]`.
    #[doc = example!(
        x = [[1.0, 10.0]], w = [[[1.0, 2.0]]] =>
        x.conv_transpose1d(w, None, Default::default())?.to_vec::<f64>()?, [1.0, 12.0, 20.0]
    )]
    pub fn conv_transpose1d(
        self,
        weight: impl IntoTensor<B>,
        bias: Option<&Self>,
        options: ConvTranspose1dOptions,
    ) -> Result<Self> {
        let weight = weight.into_tensor()?;
        op("conv_transpose1d", || {
            self.convolve_transposed("conv_transpose1d", weight, bias, options.of_volume())
        })
    }

    /// The transpose of [`conv2d`](Self::conv2d), for floats: each pixel of `[batch, in, height, width]`
    /// adds a copy of `weight`, `[in, out / groups, height, width]`, to its window of the result. Then
    /// `bias`, `[out]`, is added. The batch axis may be left out.
    #[doc = example!(
        x = [[[1.0, 2.0]]], w = [[[[1.0; 2]; 2]]] =>
        x.conv_transpose2d(w, None, ConvTranspose2dOptions::default().stride([2, 2]))?.shape(), [1, 2, 4]
    )]
    pub fn conv_transpose2d(
        self,
        weight: impl IntoTensor<B>,
        bias: Option<&Self>,
        options: ConvTranspose2dOptions,
    ) -> Result<Self> {
        let weight = weight.into_tensor()?;
        op("conv_transpose2d", || {
            self.convolve_transposed("conv_transpose2d", weight, bias, options.of_volume())
        })
    }

    /// [`conv_transpose2d`](Self::conv_transpose2d) for `[batch, in, depth, height, width]`.
    #[doc = example!(
        x = [[[[1.0]]]], w = [[[[[1.0; 2]; 2]; 2]]] =>
        x.conv_transpose3d(w, None, Default::default())?.shape(), [1, 2, 2, 2]
    )]
    pub fn conv_transpose3d(
        self,
        weight: impl IntoTensor<B>,
        bias: Option<&Self>,
        options: ConvTranspose3dOptions,
    ) -> Result<Self> {
        let weight = weight.into_tensor()?;
        op("conv_transpose3d", || {
            self.convolve_transposed("conv_transpose3d", weight, bias, options.of_volume())
        })
    }

    fn convolve(
        self,
        name: &'static str,
        weight: Self,
        bias: Option<&Self>,
        options: Options,
    ) -> Result<Self> {
        Domain::Numbers.check(self.dtype)?;
        let first = self.check_convolution(
            &weight,
            options,
            |kernel| [kernel[1].checked_mul(options.groups), Some(kernel[0])],
            bias,
        )?;
        let (sliding, odd) = options.over(&self.shape()[first..], &weight.shape()[2..])?;
        let x = (first..).zip(options.own(&odd)).try_fold(self, |x, (axis, &odd)| match odd {
            0 => Ok(x),
            _ => x.pad_axis(axis, (0, odd), 0),
        })?;
        let convolution = Convolution::new(name, sliding, options.axes);
        x.on_batch_of_images(weight, options.axes, |x, weight| convolution.forward(x, weight, bias))
    }

    fn convolve_transposed(
        self,
        name: &'static str,
        weight: Self,
        bias: Option<&Self>,
        options: Options,
    ) -> Result<Self> {
        Domain::Floats.check(self.dtype)?;
        let first = self.check_convolution(
            &weight,
            options,
            |kernel| [Some(kernel[0]), kernel[1].checked_mul(options.groups)],
            bias,
        )?;
        let sliding = options.under(&self.shape()[first..], &weight.shape()[2..])?;
        let convolution = Convolution::new(name, sliding, options.axes);
        self.on_batch_of_images(weight, options.axes, |x, weight| {
            convolution.transposed(x, weight, bias)
        })
    }

    /// Gives the first axis that windows slide along. `channels` finds, from the weight's shape, how many
    /// go in and come out.
    fn check_convolution(
        &self,
        weight: &Self,
        Options { axes, groups, .. }: Options,
        channels: impl FnOnce(&[usize]) -> [Option<usize>; 2],
        bias: Option<&Self>,
    ) -> Result<usize> {
        self.check_same_kind(weight)?;
        ensure!(groups > 0, InvalidArgument, "the number of groups is 0");
        let (input, kernel) = (self.shape(), weight.shape());
        let shapes =
            format_args!("the input {input:?} and the weight {kernel:?}, in {groups} groups");
        let has_ranks = kernel.len() == axes + 2 && (axes + 1..=axes + 2).contains(&input.len());
        ensure!(has_ranks, Shape, "the ranks are wrong: {shapes}");
        let (first, [inputs, outputs]) = (input.len() - axes, channels(kernel));
        let fits = inputs == Some(input[first - 1])
            && outputs.is_some()
            && kernel[0].is_multiple_of(groups);
        ensure!(fits, Shape, "the channels do not fit: {shapes}");
        bias.map_or(Ok(()), |bias| self.check_parameter("bias", bias, outputs.as_slice()))?;
        Ok(first)
    }

    /// Runs `apply` with a batch axis, and with a signal as an image of one row.
    fn on_batch_of_images(
        self,
        weight: Self,
        axes: usize,
        apply: impl FnOnce(Self, Self) -> Result<Self>,
    ) -> Result<Self> {
        let is_batch = self.rank() == axes + 2;
        let x = self.with_rank(axes + 2)?;
        let y = match axes {
            1 => apply(x.unsqueeze(2)?, weight.unsqueeze(2)?)?.select(2, 0)?,
            _ => apply(x, weight)?,
        };
        if is_batch { Ok(y) } else { y.select(0, 0) }
    }
}
