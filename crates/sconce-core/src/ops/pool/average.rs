//! The mean of each window.

use sconce_cpu::signal::Taps;

use super::options::{Axis, pooling};
use crate::autodiff::Backward;
use crate::backend::Op;
use crate::domain::Domain;
use crate::error::{ensure, op};
use crate::structured::{self, Definition, HostCall, Kernel, Spec};
use crate::{Backend, Result, Tensor};

impl<B: Backend> Tensor<B> {
    pub(super) fn mean_of_windows(
        self,
        name: &'static str,
        over: impl FnOnce(&[usize]) -> Result<Vec<Axis>>,
    ) -> Result<Self> {
        op(name, || {
            Domain::Floats.check(self.dtype)?;
            let axes = over(self.shape())?;
            ensure!(
                axes.iter().all(|axis| axis.dilation == 1),
                InvalidArgument,
                "a mean takes no dilation"
            );
            // One window over everything is a plain reduction, which is quicker.
            if axes.iter().all(|axis| (axis.size, axis.padding, axis.output) == (axis.input, 0, 1))
            {
                let pooled = Vec::from_iter(self.rank() - axes.len()..self.rank());
                return self.mean_keepdim(pooled);
            }
            let is_even =
                |axis: &Axis| axis.is_plain() && (axis.counts_padding || axis.padding == 0);
            if axes.len() == 3 || !axes.iter().all(is_even) {
                return self.resampled(name, axes.iter().map(taps).collect::<Result<_>>()?);
            }
            self.by_planes(
                axes,
                |len| Ok(Axis::whole(len)),
                |x, axes| structured::single(AvgPool { name, axes }, [x]),
            )
        })
    }
}

fn taps(axis: &Axis) -> Result<Taps> {
    let windows = pooling([*axis; 2]);
    Taps::new(axis.input, axis.output, |number, weights| {
        let window = windows.window(0, number);
        let count = match axis.counts_padding {
            true => axis.size.min(axis.input + 2 * axis.padding - number * axis.stride),
            false => window.len(),
        };
        weights.extend(window.clone().map(|_| (count as f64).recip()));
        window.start
    })
}

/// The mean of windows that all count as many elements.
#[derive(Clone, Copy)]
struct AvgPool {
    name: &'static str,
    axes: [Axis; 2],
}

impl Kernel for AvgPool {
    fn name(&self) -> &'static str {
        self.name
    }

    fn outputs(&self, inputs: &[Spec]) -> Result<Vec<Spec>> {
        inputs[0].ending_in(2, &self.axes.map(|axis| axis.output))
    }

    fn run(&self, call: HostCall<'_>) -> Result<()> {
        let (x, [out]) = (call.input(0)?, call.outputs()?);
        pooling(self.axes).mean(x, out)
    }

    fn for_backends(&self) -> Option<Op> {
        let windows = pooling(self.axes);
        Some(Op::AvgPool2d { size: windows.size, stride: windows.stride, padding: windows.padding })
    }
}

impl<B: Backend> Definition<B> for AvgPool {
    fn gradient(&self, g: Tensor<B>, backward: &mut Backward<'_, '_, B>) -> Result<()> {
        backward.give(0, || structured::single(Spread(*self), [g]))
    }

    fn compose(&self, inputs: &mut [Tensor<B>]) -> Result<Option<Vec<Tensor<B>>>> {
        let [down, across] = self.axes.each_ref().map(taps);
        Ok(Some(vec![inputs[0].take().resampled_by_ops(&[down?, across?])?]))
    }
}

/// Shares each element out evenly over its window. This and [`AvgPool`] are each other's gradient.
struct Spread(AvgPool);

impl Kernel for Spread {
    fn name(&self) -> &'static str {
        self.0.name
    }

    fn outputs(&self, inputs: &[Spec]) -> Result<Vec<Spec>> {
        inputs[0].ending_in(2, &self.0.axes.map(|axis| axis.input))
    }

    fn run(&self, call: HostCall<'_>) -> Result<()> {
        let (g, [out]) = (call.input(0)?, call.outputs()?);
        pooling(self.0.axes).spread(g, out)
    }
}

impl<B: Backend> Definition<B> for Spread {
    fn gradient(&self, g: Tensor<B>, backward: &mut Backward<'_, '_, B>) -> Result<()> {
        backward.give(0, || structured::single(self.0, [g]))
    }

    fn compose(&self, inputs: &mut [Tensor<B>]) -> Result<Option<Vec<Tensor<B>>>> {
        let [down, across] = self.0.axes.each_ref().map(|axis| taps(axis)?.transposed());
        Ok(Some(vec![inputs[0].take().resampled_by_ops(&[down?, across?])?]))
    }
}
