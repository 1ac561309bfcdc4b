//! The greatest value of each window.

use sconce_cpu::neural::Pooling;

use super::options::{Axis, pooling};
use crate::autodiff::Backward;
use crate::backend::{Op, ScatterOp};
use crate::domain::Domain;
use crate::error::op;
use crate::structured::{self, Definition, HostCall, Kernel, Needs, Spec, shortcut};
use crate::{Backend, DType, Result, Tensor};

impl<B: Backend> Tensor<B> {
    pub(super) fn greatest_of_windows(
        self,
        name: &'static str,
        over: impl FnOnce(&[usize]) -> Result<Vec<Axis>>,
    ) -> Result<Self> {
        op(name, || {
            Domain::Numbers.check(self.dtype)?;
            let axes = over(self.shape())?;
            self.by_planes(
                axes,
                |len| Ok(Axis::whole(len)),
                |x, axes| {
                    let is_plain = x.rank() <= 4 && axes.iter().all(Axis::is_plain);
                    structured::single(MaxPool { name, windows: pooling(axes), is_plain }, [x])
                },
            )
        })
    }

    /// The last axis as the `windows` on `axis`. A short one repeats its first element.
    fn pooled_windows(&self, windows: &Pooling, axis: usize) -> Result<Self> {
        let (count, step) = (windows.output[axis], windows.dilation[axis]);
        let widest = match windows.adaptive {
            true => windows.input[axis].div_ceil(count) + 1,
            false => windows.size[axis].min(windows.input[axis]),
        };
        self.picked_windows([count, widest], |number, place| {
            let window = windows.window(axis, number);
            window.clone().step_by(step).nth(place).unwrap_or(window.start)
        })
    }
}

struct MaxPool {
    name: &'static str,
    windows: Pooling,
    /// Whether it is all that [`Op::MaxPool2d`] says.
    is_plain: bool,
}

impl Kernel for MaxPool {
    fn name(&self) -> &'static str {
        self.name
    }

    fn outputs(&self, inputs: &[Spec]) -> Result<Vec<Spec>> {
        inputs[0].ending_in(2, &self.windows.output)
    }

    fn run(&self, call: HostCall<'_>) -> Result<()> {
        let (x, [out]) = (call.input(0)?, call.outputs()?);
        self.windows.max(x, out)
    }

    fn for_backends(&self) -> Option<Op> {
        let Pooling { size, stride, padding, .. } = self.windows;
        self.is_plain.then_some(Op::MaxPool2d { size, stride, padding })
    }
}

impl<B: Backend> Definition<B> for MaxPool {
    fn needs(&self, _: usize) -> &'static [Needs] {
        &[Needs::Input(0)]
    }

    /// The first of a window's greatest values gets all of its gradient.
    fn gradient(&self, g: Tensor<B>, backward: &mut Backward<'_, '_, B>) -> Result<()> {
        let x = backward.input(0)?.detach();
        if x.layout.is_contiguous() && shortcut::suits_singles(&[&x, &g]) {
            let [total] =
                shortcut::run(self.name, g.storage.device(), &[&x, &g], [Spec::of(&x)], &|call| {
                    self.windows.route(call.input(0)?, call.input(1)?, call.output()?.typed()?)
                })?;
            return backward.give(0, || Ok(total));
        }
        let mut total = x.zeros_like()?.flatten(-2, -1)?;
        let places =
            structured::single(ArgMaxPool { name: self.name, windows: self.windows }, [x])?;
        let (places, g) = (places.flatten(-2, -1)?, g.flatten(-2, -1)?);
        total.scatter_unchecked(self.name, ScatterOp::Add, g.last_axis()?, &places, g)?;
        let total = total.reshape(backward.shape(0));
        backward.give(0, || total)
    }

    fn compose(&self, inputs: &mut [Tensor<B>]) -> Result<Option<Vec<Tensor<B>>>> {
        let along =
            |x: Tensor<B>, axis| x.pooled_windows(&self.windows, axis)?.max(-1)?.transpose(-2, -1);
        Ok(Some(vec![along(along(inputs[0].take(), 1)?, 0)?]))
    }
}

/// Where in its plane each window of floats first has its greatest value.
struct ArgMaxPool {
    name: &'static str,
    windows: Pooling,
}

impl Kernel for ArgMaxPool {
    fn name(&self) -> &'static str {
        self.name
    }

    fn outputs(&self, inputs: &[Spec]) -> Result<Vec<Spec>> {
        Spec::new(DType::I64, inputs[0].shape())?.ending_in(2, &self.windows.output)
    }

    fn run(&self, call: HostCall<'_>) -> Result<()> {
        let (x, [out]) = (call.input(0)?, call.outputs()?);
        self.windows.argmax(x, out.typed()?)
    }
}

impl<B: Backend> Definition<B> for ArgMaxPool {
    /// Positions have none.
    fn gradient(&self, _: Tensor<B>, _: &mut Backward<'_, '_, B>) -> Result<()> {
        Ok(())
    }

    fn compose(&self, inputs: &mut [Tensor<B>]) -> Result<Option<Vec<Tensor<B>>>> {
        let (x, [height, width]) = (inputs[0].take(), self.windows.input);
        let places =
            x.positions(height * width)?.reshape([height, width])?.broadcast_to(x.shape())?;
        let along = |[x, places]: [Tensor<B>; 2], axis| {
            let values = x.pooled_windows(&self.windows, axis)?;
            let chosen = values.clone().argmax_keepdim(-1)?;
            let pick = |all: Tensor<B>| all.gather(-1, &chosen)?.select(-1, 0)?.transpose(-2, -1);
            Result::<_>::Ok([pick(values)?, pick(places.pooled_windows(&self.windows, axis)?)?])
        };
        let [_, places] = along(along([x, places], 1)?, 0)?;
        Ok(Some(vec![places]))
    }
}
