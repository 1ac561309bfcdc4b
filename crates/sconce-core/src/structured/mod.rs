//! Ops that are defined in one place, and the one function that runs them all.
//!
//! `docs/adding-an-op.md` walks through one.

pub(crate) mod elementwise;
mod host;
mod ladder;
pub(crate) mod shortcut;

use std::sync::Arc;

pub(crate) use host::HostCall;
pub(crate) use ladder::run;

use crate::autodiff::{Backward, Call, recorder};
use crate::backend::{Layout, Op};
use crate::error::error;
use crate::{Backend, DType, Result, Tensor};

/// The dtype and shape of an op's input or result.
#[derive(Clone)]
pub(crate) struct Spec {
    pub(crate) dtype: DType,
    /// Row-major.
    layout: Layout,
}

impl Spec {
    pub(crate) fn new(dtype: DType, shape: &[usize]) -> Result<Self> {
        Ok(Self { dtype, layout: Layout::row_major(shape)? })
    }

    pub(crate) fn of<B: Backend>(x: &Tensor<B>) -> Self {
        Self { dtype: x.dtype, layout: x.layout.packed_row_major() }
    }

    /// One result like this one, but for its last `count` axes, which become `lengths`.
    pub(crate) fn ending_in(&self, count: usize, lengths: &[usize]) -> Result<Vec<Self>> {
        let kept = &self.shape()[..self.shape().len() - count];
        Ok(vec![Self::new(self.dtype, &[kept, lengths].concat())?])
    }

    pub(crate) fn shape(&self) -> &[usize] {
        self.layout.shape()
    }
}

/// The part of an op's definition that knows no backend, and so compiles once.
///
/// Each input has an axis. Either all results are empty, and nothing is run, or no tensor is.
pub(crate) trait Kernel: Send + Sync + 'static {
    /// The op's name in messages and in the memory log.
    fn name(&self) -> &'static str;

    /// The shape rule: checks the inputs, and describes each result.
    fn outputs(&self, inputs: &[Spec]) -> Result<Vec<Spec>>;

    /// Fills the results on the host.
    fn run(&self, call: HostCall<'_>) -> Result<()>;

    /// Whether [`run`](Self::run) takes a first input of `dtype`. If not, the op must compose.
    fn runs_on(&self, _dtype: DType) -> bool {
        true
    }

    /// Whether the one result is like the first input, and [`run`](Self::run) can write it there.
    fn works_in_place(&self) -> bool {
        false
    }

    /// What [`Backend::invoke`] is asked, if an engine may have a kernel of its own.
    fn for_backends(&self) -> Option<Op> {
        None
    }
}

/// A tensor that a gradient reads, by its position.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Needs {
    Input(usize),
    Output(usize),
}

/// The rest of an op's definition. Only its first result has a gradient.
pub(crate) trait Definition<B: Backend>: Kernel {
    /// What the gradient of `input` reads. Nothing else is saved.
    fn needs(&self, _input: usize) -> &'static [Needs] {
        &[]
    }

    /// Gives each input its gradient, from the first result's. It is written in tensor ops, which
    /// are recorded for a second derivative.
    fn gradient(&self, g: Tensor<B>, backward: &mut Backward<'_, '_, B>) -> Result<()>;

    /// The results from other ops, which keeps the data on a device. It may take the inputs, unless
    /// it declines.
    fn compose(&self, _inputs: &mut [Tensor<B>]) -> Result<Option<Vec<Tensor<B>>>> {
        Ok(None)
    }

    /// The results from a [`Backend`] method that serves this op alone.
    fn by_method(&self, _inputs: &[Tensor<B>]) -> Result<Option<Vec<Tensor<B>>>> {
        Ok(None)
    }
}

/// Runs an op that has `N` results, and records it if an input is tracked.
pub(crate) fn apply<B: Backend, const N: usize>(
    op: impl Definition<B>,
    inputs: impl Into<Vec<Tensor<B>>>,
) -> Result<[Tensor<B>; N]> {
    let (inputs, mut results) = (inputs.into(), Vec::new());
    match recorder(&inputs) {
        Some(record) => {
            let first = record(Call::Structured(Arc::new(op), inputs, &mut results))?;
            results.insert(0, first);
        }
        None => results = run(&op, inputs)?,
    }
    results.try_into().map_err(|_| error!(Backend, "an op did not give its {N} results"))
}

/// [`apply`], for an op that has one result.
pub(crate) fn single<B: Backend>(
    op: impl Definition<B>,
    inputs: impl Into<Vec<Tensor<B>>>,
) -> Result<Tensor<B>> {
    apply(op, inputs).map(|[result]| result)
}

/// Defines a [`Kernel`] whose results are positions or flags, which have no gradient.
macro_rules! no_gradient {
    ($Op:ty) => {
        impl<B: Backend> $crate::structured::Definition<B> for $Op {
            fn gradient(
                &self,
                _: Tensor<B>,
                _: &mut $crate::autodiff::Backward<'_, '_, B>,
            ) -> Result<()> {
                Ok(())
            }
        }
    };
}

pub(crate) use no_gradient;
