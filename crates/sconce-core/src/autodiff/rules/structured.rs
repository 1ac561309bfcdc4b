//! Any op that has a [`Definition`].

use std::sync::Arc;

use crate::autodiff::graph::{Link, Saved};
use crate::autodiff::sink::Sink;
use crate::layout::{Dims, dims};
use crate::structured::{self, Definition, Needs};
use crate::{Backend, Result, Tensor};

/// What [`Definition::gradient`] reads, and where it puts what it finds.
pub(crate) struct Backward<'a, 'b, B: Backend> {
    kept: Kept<B>,
    sink: &'a mut Sink<'b, B>,
}

#[derive(Clone)]
struct Kept<B: Backend> {
    shapes: Vec<Dims>,
    inputs: Vec<Saved<B>>,
    outputs: Vec<Saved<B>>,
}

impl<B: Backend> Backward<'_, '_, B> {
    /// Takes an input that [`Definition::needs`] named, widened.
    pub(crate) fn input(&mut self, position: usize) -> Result<Tensor<B>> {
        std::mem::replace(&mut self.kept.inputs[position], Saved::NOTHING).into_wide()
    }

    /// Takes a result that [`Definition::needs`] named, widened.
    pub(crate) fn output(&mut self, position: usize) -> Result<Tensor<B>> {
        let saved = std::mem::replace(&mut self.kept.outputs[position], Saved::NOTHING);
        if position == 0 { self.sink.result(saved) } else { saved.into_wide() }
    }

    pub(crate) fn shape(&self, input: usize) -> &[usize] {
        &self.kept.shapes[input]
    }

    pub(crate) fn wants(&self, input: usize) -> bool {
        self.sink.wants(input)
    }

    /// Computes the gradient of `input`, if that is wanted. It may have any float dtype, and any
    /// shape that the input broadcasts to.
    pub(crate) fn give(
        &mut self,
        input: usize,
        gradient: impl FnOnce() -> Result<Tensor<B>>,
    ) -> Result<()> {
        self.sink.give(input, gradient)
    }
}

/// Gives the first result, and leaves the `others`.
pub(crate) fn record<B: Backend>(
    op: Arc<dyn Definition<B>>,
    inputs: Vec<Tensor<B>>,
    others: &mut Vec<Tensor<B>>,
) -> Result<Tensor<B>> {
    let link = Link::new(op.name(), &inputs);
    let wanted = (0..inputs.len()).filter(|&input| link.wants(input));
    let needs: Vec<Needs> = wanted.flat_map(|input| op.needs(input)).copied().collect();
    let save = |tensors: &[Tensor<B>], role: fn(usize) -> Needs| {
        let one = |(at, x)| if needs.contains(&role(at)) { Saved::of(x) } else { Saved::NOTHING };
        tensors.iter().enumerate().map(one).collect()
    };
    let (shapes, saved) =
        (inputs.iter().map(|x| dims(x.shape())).collect(), save(&inputs, Needs::Input));
    *others = structured::run(&*op, inputs)?;
    let kept = Kept { shapes, inputs: saved, outputs: save(others, Needs::Output) };
    let first = others.remove(0);
    if !first.dtype.is_float() {
        return Ok(first);
    }
    Ok(link.attach(first, move |g, sink| op.gradient(g, &mut Backward { kept, sink })))
}
