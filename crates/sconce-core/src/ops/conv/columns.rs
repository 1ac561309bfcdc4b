//! The windows of an input as the columns of a matrix, and back.

use super::Conv2dOptions;
use super::definitions::Convolution;
use crate::autodiff::{Backward, Replay};
use crate::domain::Domain;
use crate::error::{ensure, error, op};
use crate::layout::{Dims, check_shape};
use crate::structured::{self, Definition, HostCall, Kernel, Spec};
use crate::{Backend, Result, Tensor};

/// # Patches
impl<B: Backend> Tensor<B> {
    /// The windows of `size` in `[batch, channels, height, width]`, as `[batch, channels * size[0] *
    /// size[1], windows]`. It is PyTorch's `F.unfold`. The batch axis may be left out.
    #[doc = example!(x = [[[1, 2, 3]]] => x.im2col([1, 2], Default::default())?.to_vec::<i32>()?, [1, 2, 2, 3])]
    #[doc(alias("unfold"))]
    pub fn im2col(self, size: [usize; 2], options: Conv2dOptions) -> Result<Self> {
        op("im2col", || {
            let (&[_, height, width] | &[_, _, height, width]) = self.shape() else {
                return Err(error!(
                    Shape,
                    "needs [batch, channels, height, width], got {:?}",
                    self.shape()
                ));
            };
            let (windows, [down, across]) = windows_of("im2col", [height, width], size, options)?;
            let is_batch = self.rank() == 4;
            let columns = windows
                .columns(self.with_rank(4)?.pad([(0, 0), (0, 0), (0, down), (0, across)], 0)?)?;
            if is_batch { Ok(columns) } else { columns.select(0, 0) }
        })
    }

    /// The transpose of [`im2col`](Self::im2col), for floats: it adds each window to its place in images
    /// of `output_size`. It is PyTorch's `F.fold`.
    #[doc = example!(
        x = [[1.0, 2.0], [2.0, 3.0]] => x.col2im([1, 3], [1, 2], Default::default())?.to_vec::<f64>()?, [1.0, 4.0, 3.0]
    )]
    #[doc(alias("fold"))]
    pub fn col2im(
        self,
        output_size: [usize; 2],
        size: [usize; 2],
        options: Conv2dOptions,
    ) -> Result<Self> {
        op("col2im", || {
            let (dtype, shape) = (self.dtype, self.shape());
            Domain::Floats.check(dtype)?;
            check_shape(&output_size)?;
            let (windows, _) = windows_of("col2im", output_size, size, options)?;
            let (places, count) = (windows.sliding.places(), windows.sliding.count());
            let fits = matches!(*shape, [rows, columns] | [_, rows, columns] if rows.is_multiple_of(places) && columns == count);
            ensure!(fits, Shape, "needs [batch, channels * {places}, {count}], got {shape:?}");
            let is_batch = shape.len() == 3;
            let images = windows
                .fold(self.widen()?.with_rank(3)?)?
                .narrow(2, 0, output_size[0])?
                .narrow(3, 0, output_size[1])?;
            if is_batch { images } else { images.select(0, 0)? }.cast(dtype)
        })
    }
}

/// The windows, and how many more zeros each axis needs at its end.
fn windows_of(
    name: &'static str,
    lengths: [usize; 2],
    size: [usize; 2],
    options: Conv2dOptions,
) -> Result<(Convolution, [usize; 2])> {
    let groups = options.group_count();
    ensure!(groups == 1, InvalidArgument, "takes no groups, got {groups}");
    let (sliding, [_, down, across]) = options.of_volume().over(&lengths, &size)?;
    Ok((Convolution::new(name, sliding, 2), [down, across]))
}

impl Convolution {
    /// `[batch, channels, ..]` as `[batch, channels * places, windows]`.
    pub(super) fn columns<B: Backend>(self, x: Tensor<B>) -> Result<Tensor<B>> {
        let (sliding, skipped) = (self.sliding, 3 - self.axes);
        let shape = [x.shape()[0], x.shape()[1].saturating_mul(sliding.places()), sliding.count()];
        let padding = self.own(&sliding.padding).iter().map(|&width| (width, width));
        let order: Dims =
            (0..2).chain(2 + self.axes..2 + 2 * self.axes).chain(2..2 + self.axes).collect();
        let windows = x
            .pad(Vec::from_iter([(0, 0); 2].into_iter().chain(padding)), 0)?
            .map_layout(|layout| {
                (0..self.axes).try_fold(layout, |layout, axis| {
                    let [size, stride, dilation, count] =
                        [sliding.size, sliding.stride, sliding.dilation, sliding.output]
                            .map(|each| each[skipped + axis]);
                    let unfolded = layout
                        .unfolded(2 + axis, (size - 1) * dilation + 1, stride)?
                        .narrowed(2 + axis, 0, count);
                    Ok(unfolded.stepped(2 + self.axes + axis, 0, size, dilation))
                })
            })?;
        windows.permute(order.as_slice())?.reshape(shape)
    }

    /// The transpose of [`columns`](Self::columns), for `F32` and `F64`.
    pub(super) fn fold<B: Backend>(self, columns: Tensor<B>) -> Result<Tensor<B>> {
        structured::single(Fold(self), [columns])
    }
}

struct Fold(Convolution);

impl Fold {
    fn shape(&self, columns: &[usize]) -> Vec<usize> {
        [&[columns[0], columns[1] / self.0.sliding.places()], self.0.own(&self.0.sliding.input)]
            .concat()
    }
}

impl Kernel for Fold {
    fn name(&self) -> &'static str {
        self.0.name
    }

    fn outputs(&self, inputs: &[Spec]) -> Result<Vec<Spec>> {
        inputs[0].ending_in(3, &self.shape(inputs[0].shape()))
    }

    fn run(&self, call: HostCall<'_>) -> Result<()> {
        let (columns, [out]) = (call.input(0)?, call.outputs()?);
        self.0.sliding.fold(columns, out)
    }
}

impl<B: Backend> Definition<B> for Fold {
    fn gradient(&self, g: Tensor<B>, backward: &mut Backward<'_, '_, B>) -> Result<()> {
        backward.give(0, || self.0.columns(g))
    }

    /// Taking columns is linear, so its gradient is the same at any input.
    fn compose(&self, inputs: &mut [Tensor<B>]) -> Result<Option<Vec<Tensor<B>>>> {
        let columns = inputs[0].take();
        let anywhere = Tensor::zeros((), columns.dtype, &columns.device())?
            .broadcast_to(&self.shape(columns.shape()))?;
        Ok(Some(vec![Replay::new(anywhere, |x| self.0.columns(x))?.backward(columns)?]))
    }
}
