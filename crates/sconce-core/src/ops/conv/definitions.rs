//! A convolution relates three tensors: an input, a weight and a result. An op finds each of them from the
//! other two, and the gradients of one are the other two ops.

use sconce_cpu::neural::Sliding;
use smallvec::SmallVec;

use crate::autodiff::Backward;
use crate::backend::{self, Layout};
use crate::structured::{self, Definition, HostCall, Kernel, Needs, Spec};
use crate::{Backend, DType, Result, Tensor};

/// Windows over the two or three axes after `[batch, channels]`.
#[derive(Clone, Copy)]
pub(super) struct Convolution {
    pub(super) name: &'static str,
    pub(super) sliding: Sliding,
    pub(super) axes: usize,
}

impl Convolution {
    /// One axis is taken as two.
    pub(super) fn new(name: &'static str, sliding: Sliding, axes: usize) -> Self {
        Self { name, sliding, axes: axes.max(2) }
    }

    pub(super) fn own(self, numbers: &[usize; 3]) -> &[usize] {
        &numbers[3 - self.axes..]
    }

    pub(super) fn forward<B: Backend>(
        self,
        x: Tensor<B>,
        weight: Tensor<B>,
        bias: Option<&Tensor<B>>,
    ) -> Result<Tensor<B>> {
        Find(Unknown::Result, self).apply([x, weight].into_iter().chain(bias.cloned()).collect())
    }

    pub(super) fn transposed<B: Backend>(
        self,
        y: Tensor<B>,
        weight: Tensor<B>,
        bias: Option<&Tensor<B>>,
    ) -> Result<Tensor<B>> {
        Find(Unknown::Input, self)
            .apply([y.flatten(2, -1)?, weight].into_iter().chain(bias.cloned()).collect())
    }

    fn correlate<B: Backend>(self, x: Tensor<B>, y: Tensor<B>) -> Result<Tensor<B>> {
        Find(Unknown::Weight, self).apply(vec![x, y.flatten(2, -1)?])
    }

    /// Whether these are all the windows that fit an image, as [`Backend::conv2d`] takes them.
    fn is_whole_image(self) -> bool {
        let Sliding { input, size, stride, padding, dilation, output, .. } = self.sliding;
        let last = |axis: usize| {
            (input[axis] + 2 * padding[axis] - (size[axis] - 1) * dilation[axis] - 1) / stride[axis]
        };
        self.axes == 2 && (1..3).all(|axis| output[axis] == last(axis) + 1)
    }
}

/// Which tensor an op finds. As an operand, the result has its windows on one axis.
#[derive(Clone, Copy, PartialEq)]
enum Unknown {
    /// From the input, the weight and perhaps a bias.
    Result,
    /// From the result, the weight and perhaps a bias.
    Input,
    /// From the input and the result.
    Weight,
}

struct Find(Unknown, Convolution);

impl Find {
    fn apply<B: Backend>(self, inputs: Vec<Tensor<B>>) -> Result<Tensor<B>> {
        match inputs.iter().any(|input| input.numel() == 0) {
            true => self.composed(&inputs),
            false => structured::single(self, inputs),
        }
    }

    fn shape(&self, a: &[usize], b: &[usize]) -> Vec<usize> {
        let Sliding { input, size, output, groups, .. } = &self.1.sliding;
        let (channels, lengths) = match self.0 {
            Unknown::Result => ([a[0], b[0]], output),
            Unknown::Input => ([a[0], b[1] * groups], input),
            Unknown::Weight => ([b[1], a[1] / groups], size),
        };
        [&channels, self.1.own(lengths)].concat()
    }

    fn composed<B: Backend>(&self, inputs: &[Tensor<B>]) -> Result<Tensor<B>> {
        let (windows, shape) = (self.1, self.shape(inputs[0].shape(), inputs[1].shape()));
        let (a, b) = (inputs[0].clone().widen()?, inputs[1].clone().widen()?);
        let by_group = |x: Tensor<B>, axis: usize| {
            let (groups, len) = (windows.sliding.groups, x.shape()[axis]);
            x.unflatten(axis, [groups, len / groups])
        };
        let filters = |weight: Tensor<B>| by_group(weight.flatten(1, -1)?, 0);
        let found = match self.0 {
            Unknown::Result => filters(b)?.matmul(by_group(windows.columns(a)?, 1))?,
            Unknown::Input => {
                windows.fold(filters(b)?.transpose(1, 2)?.matmul(by_group(a, 1))?.flatten(1, 2)?)?
            }
            Unknown::Weight => {
                by_group(b, 1)?.matmul(by_group(windows.columns(a)?, 1)?.transpose(2, 3))?.sum(0)?
            }
        };
        let bias = inputs
            .get(2)
            .map(|bias| (0..windows.axes).try_fold(bias.clone(), |it, _| it.unsqueeze(-1)));
        found.reshape(shape)?.add_bias(bias.transpose()?)?.cast(inputs[0].dtype)
    }
}

impl Kernel for Find {
    fn name(&self) -> &'static str {
        self.1.name
    }

    fn outputs(&self, inputs: &[Spec]) -> Result<Vec<Spec>> {
        Ok(vec![Spec::new(inputs[0].dtype, &self.shape(inputs[0].shape(), inputs[1].shape()))?])
    }

    fn run(&self, call: HostCall<'_>) -> Result<()> {
        let (a, b, bias, [out]) =
            (call.input(0)?, call.input(1)?, call.optional(2), call.outputs()?);
        match self.0 {
            Unknown::Result => self.1.sliding.convolve(a, b, bias, out),
            Unknown::Input => self.1.sliding.convolve_transposed(a, b, bias, out),
            Unknown::Weight => self.1.sliding.correlate(a, b, out),
        }
    }

    fn runs_on(&self, dtype: DType) -> bool {
        dtype.widened() == DType::F32
    }
}

impl<B: Backend> Definition<B> for Find {
    fn needs(&self, input: usize) -> &'static [Needs] {
        [&[Needs::Input(1)][..], &[Needs::Input(0)], &[]][input]
    }

    fn gradient(&self, g: Tensor<B>, backward: &mut Backward<'_, '_, B>) -> Result<()> {
        let windows = self.1;
        backward.give(2, || g.clone().flatten(2, -1)?.sum([0, 2]))?;
        if backward.wants(1) {
            let (a, g) = (backward.input(0)?, g.clone());
            backward.give(1, || match self.0 {
                Unknown::Result => windows.correlate(a, g),
                Unknown::Input => windows.correlate(g, a),
                Unknown::Weight => windows.forward(a, g, None)?.flatten(2, -1),
            })?;
        }
        if backward.wants(0) {
            let b = backward.input(1)?;
            backward.give(0, || match self.0 {
                Unknown::Result => windows.transposed(g, b, None),
                Unknown::Input => windows.forward(g, b, None)?.flatten(2, -1),
                Unknown::Weight => windows.transposed(b, g, None),
            })?;
        }
        Ok(())
    }

    fn compose(&self, inputs: &mut [Tensor<B>]) -> Result<Option<Vec<Tensor<B>>>> {
        Ok(Some(vec![self.composed(inputs)?]))
    }

    fn by_method(&self, inputs: &[Tensor<B>]) -> Result<Option<Vec<Tensor<B>>>> {
        if self.0 != Unknown::Result || !self.1.is_whole_image() {
            return Ok(None);
        }
        let (Sliding { stride, padding, dilation, output, groups, .. }, x) =
            (self.1.sliding, &inputs[0]);
        let [stride, padding, dilation, output] =
            [stride, padding, dilation, output].map(|[_, y, x]| [y, x]);
        let sliding = backend::Convolution::new([stride, padding, dilation], groups, output);
        let layout = Layout::row_major(&self.shape(x.shape(), inputs[1].shape()))?;
        let view = |at: usize| inputs[at].view(&inputs[at].layout);
        let kernel = || {
            B::conv2d(view(0)?, view(1)?, (inputs.len() > 2).then(|| view(2)).transpose()?, sliding)
        };
        let held: SmallVec<[_; 3]> = inputs.iter().collect();
        Ok(Tensor::try_compute(x.storage.device(), &held, x.dtype, layout, kernel)?
            .map(|y| vec![y]))
    }
}
