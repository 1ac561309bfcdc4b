//! Pooling: the greatest value or the mean of each sliding window.

use sconce_cpu::neural::Pooling;

use super::conv::{Windows, with_plane};
use crate::autodiff::{Backward, Replay};
use crate::backend::{Op, ScatterOp};
use crate::domain::Domain;
use crate::error::{ensure, error, op};
use crate::structured::{self, Definition, HostCall, Kernel, Needs, Spec};
use crate::{Backend, DType, Element, Result, Tensor, match_dtype};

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

    /// Checks the options against an input of `shape`.
    fn over(self, shape: &[usize]) -> Result<Pooling> {
        let input = match *shape {
            [_, height, width] | [_, _, height, width] if height > 0 && width > 0 => {
                [height, width]
            }
            _ => {
                return Err(error!(
                    Shape,
                    "needs [batch, channels, height, width] with pixels, got {shape:?}"
                ));
            }
        };
        let Self { size, padding, .. } = self;
        let valid = (0..2).all(|axis| size[axis] > 0 && padding[axis] <= size[axis] / 2);
        ensure!(
            valid,
            InvalidArgument,
            "the size {size:?} must be at least 1, and twice the padding {padding:?}"
        );
        let stride = self.stride.unwrap_or(size);
        let output = Windows { size, stride, padding, dilation: [1, 1] }.count(shape)?;
        Ok(Pooling { size, stride, padding, input, output })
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
            let [y] = structured::apply(MaxPool(options.over(self.shape())?), [self])?;
            Ok(y)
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
            let pooling = options.over(self.shape())?;
            // One window over all of a plane is a plain reduction, which is quicker.
            if (pooling.size, pooling.padding) == (pooling.input, [0, 0]) {
                return self.mean_keepdim([-2, -1]);
            }
            let [y] = structured::apply(AvgPool(pooling), [self])?;
            Ok(y)
        })
    }
}

/// `[.., height, width]` as `[.., rows, columns, window height, window width]`, padded with `fill`.
fn windows<B: Backend>(x: Tensor<B>, pooling: Pooling, fill: f64) -> Result<Tensor<B>> {
    let Pooling { size, stride, padding, .. } = pooling;
    let fill = match_dtype!(x.dtype, T => Ok(T::from_scalar(fill.into()).into()))?;
    x.windows(&Windows { size, stride, padding, dilation: [1, 1] }, fill)
}

/// One result of `dtype`, which is like `x` but for its last two lengths.
fn planes(x: &Spec, dtype: DType, plane: [usize; 2]) -> Result<Vec<Spec>> {
    Ok(vec![Spec::new(dtype, &with_plane(x.shape(), plane))?])
}

struct MaxPool(Pooling);

impl Kernel for MaxPool {
    fn name(&self) -> &'static str {
        "max_pool2d"
    }

    fn outputs(&self, inputs: &[Spec]) -> Result<Vec<Spec>> {
        planes(&inputs[0], inputs[0].dtype, self.0.output)
    }

    fn run(&self, call: HostCall<'_>) -> Result<()> {
        let (x, [out]) = (call.input(0)?, call.outputs()?);
        self.0.max(x, out)
    }

    fn for_backends(&self) -> Option<Op> {
        let Pooling { size, stride, padding, .. } = self.0;
        Some(Op::MaxPool2d { size, stride, padding })
    }
}

impl<B: Backend> Definition<B> for MaxPool {
    fn needs(&self, _: usize) -> &'static [Needs] {
        &[Needs::Input(0)]
    }

    /// The first of a window's greatest values gets all of its gradient.
    fn gradient(&self, g: Tensor<B>, backward: &mut Backward<'_, '_, B>) -> Result<()> {
        let x = backward.input(0)?.detach();
        let mut total = x.zeros_like()?.flatten(-2, -1)?;
        let [places] = structured::apply(ArgMaxPool(self.0), [x])?;
        let (places, g) = (places.flatten(-2, -1)?, g.flatten(-2, -1)?);
        total.scatter_unchecked("max_pool2d", ScatterOp::Add, g.last_axis()?, &places, g)?;
        let total = total.reshape(backward.shape(0));
        backward.give(0, || total)
    }

    /// A small window is quicker as element-wise maxima of its places than as a reduction of very
    /// short axes.
    fn compose(&self, inputs: &mut [Tensor<B>]) -> Result<Option<Vec<Tensor<B>>>> {
        const SMALL: usize = 4;
        let windows = windows(inputs[0].take(), self.0, f64::NEG_INFINITY)?;
        let [height @ ..=SMALL, width @ ..=SMALL] = self.0.size else {
            return Ok(Some(vec![windows.max([-2, -1])?]));
        };
        let place = |at: usize| windows.clone().select(-2, at / width)?.select(-1, at % width);
        let first = place(0)?.copy_row_major()?;
        Ok(Some(vec![(1..height * width).try_fold(first, |most, at| most.maximum(place(at)))?]))
    }
}

/// Where in its plane each window of floats first has its greatest value.
struct ArgMaxPool(Pooling);

impl Kernel for ArgMaxPool {
    fn name(&self) -> &'static str {
        "max_pool2d"
    }

    fn outputs(&self, inputs: &[Spec]) -> Result<Vec<Spec>> {
        planes(&inputs[0], DType::I64, self.0.output)
    }

    fn run(&self, call: HostCall<'_>) -> Result<()> {
        let (x, [out]) = (call.input(0)?, call.outputs()?);
        self.0.argmax(x, out.typed()?)
    }
}

impl<B: Backend> Definition<B> for ArgMaxPool {
    fn needs(&self, _: usize) -> &'static [Needs] {
        &[]
    }

    /// Positions have none.
    fn gradient(&self, _: Tensor<B>, _: &mut Backward<'_, '_, B>) -> Result<()> {
        Ok(())
    }

    fn compose(&self, inputs: &mut [Tensor<B>]) -> Result<Option<Vec<Tensor<B>>>> {
        let (x, [height, width]) = (inputs[0].take(), self.0.input);
        let places = x.positions(height * width)?.reshape([height, width])?;
        let listed = |x, fill| windows(x, self.0, fill)?.flatten(-2, -1);
        // Padding is never chosen, not even over `-inf`.
        let lowest = if x.dtype == DType::F64 { f64::MIN } else { f32::MIN.into() };
        let chosen = listed(x.maximum(lowest)?, f64::NEG_INFINITY)?.argmax_keepdim(-1)?;
        let mut shape = chosen.shape().to_vec();
        shape[chosen.last_axis()?] = self.0.size[0] * self.0.size[1];
        Ok(Some(vec![listed(places, 0.0)?.expand(shape)?.gather(-1, chosen)?.select(-1, 0)?]))
    }
}

struct AvgPool(Pooling);

impl Kernel for AvgPool {
    fn name(&self) -> &'static str {
        "avg_pool2d"
    }

    fn outputs(&self, inputs: &[Spec]) -> Result<Vec<Spec>> {
        planes(&inputs[0], inputs[0].dtype, self.0.output)
    }

    fn run(&self, call: HostCall<'_>) -> Result<()> {
        let (x, [out]) = (call.input(0)?, call.outputs()?);
        self.0.mean(x, out)
    }

    fn for_backends(&self) -> Option<Op> {
        let Pooling { size, stride, padding, .. } = self.0;
        Some(Op::AvgPool2d { size, stride, padding })
    }
}

impl<B: Backend> Definition<B> for AvgPool {
    fn needs(&self, _: usize) -> &'static [Needs] {
        &[]
    }

    fn gradient(&self, g: Tensor<B>, backward: &mut Backward<'_, '_, B>) -> Result<()> {
        let [spread] = structured::apply(Spread(self.0), [g])?;
        backward.give(0, || Ok(spread))
    }

    fn compose(&self, inputs: &mut [Tensor<B>]) -> Result<Option<Vec<Tensor<B>>>> {
        Ok(Some(vec![windows(inputs[0].take(), self.0, 0.0)?.mean([-2, -1])?]))
    }
}

/// Shares each element out evenly over its window. This and [`AvgPool`] are each other's gradient.
struct Spread(Pooling);

impl Kernel for Spread {
    fn name(&self) -> &'static str {
        "avg_pool2d"
    }

    fn outputs(&self, inputs: &[Spec]) -> Result<Vec<Spec>> {
        planes(&inputs[0], inputs[0].dtype, self.0.input)
    }

    fn run(&self, call: HostCall<'_>) -> Result<()> {
        let (g, [out]) = (call.input(0)?, call.outputs()?);
        self.0.spread(g, out)
    }
}

impl<B: Backend> Definition<B> for Spread {
    fn needs(&self, _: usize) -> &'static [Needs] {
        &[]
    }

    fn gradient(&self, g: Tensor<B>, backward: &mut Backward<'_, '_, B>) -> Result<()> {
        let [pooled] = structured::apply(AvgPool(self.0), [g])?;
        backward.give(0, || Ok(pooled))
    }

    /// Pooling is linear, so its gradient is the same at any input.
    fn compose(&self, inputs: &mut [Tensor<B>]) -> Result<Option<Vec<Tensor<B>>>> {
        let g = inputs[0].take();
        let zero = Tensor::zeros((), g.dtype, &g.device())?;
        let anywhere = zero.broadcast_to(&with_plane(g.shape(), self.0.input))?;
        let pooled = Replay::new(anywhere, |x| windows(x, self.0, 0.0)?.mean([-2, -1]))?;
        Ok(Some(vec![pooled.backward(g)?]))
    }
}
