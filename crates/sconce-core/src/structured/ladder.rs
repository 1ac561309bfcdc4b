//! Choosing how an op runs. The choice never depends on who else holds an input.

use smallvec::SmallVec;

use super::{Definition, HostCall, Kernel, Spec, host};
use crate::backend::{Invocation, View, checked_bytes};
use crate::error::ensure;
use crate::storage::Shared;
use crate::{Backend, Result, Tensor, memory, no_grad};

/// Tries in turn: the backend's own kernel, the host kernel where the inputs lie, the composition,
/// and the host kernel on a copy. Nothing is recorded.
#[inline(never)]
pub(crate) fn run<B: Backend>(
    op: &dyn Definition<B>,
    mut inputs: Vec<Tensor<B>>,
) -> Result<Vec<Tensor<B>>> {
    inputs.iter_mut().for_each(|input| input.node = None);
    inputs.iter().try_for_each(|input| inputs[0].check_same_device(input))?;
    let outputs = op.outputs(&inputs.iter().map(Spec::of).collect::<SmallVec<[_; 2]>>())?;
    let device = inputs[0].storage.device().clone();
    if outputs[0].layout.numel() == 0 {
        let empty = |Spec { dtype, layout }| Tensor::empty(layout, dtype, &device);
        return Ok(outputs.into_iter().map(empty).collect());
    }
    outputs.iter().try_for_each(|it| checked_bytes(it.dtype, it.layout.numel()).map(drop))?;

    if let Some(offered) = op.for_backends() {
        let call = Invocation::new(offered, &views(&inputs)?);
        if let Some(buffers) = memory::isolated(|| B::invoke(call))? {
            return admit(buffers, outputs, &inputs);
        }
    }
    if let Some(results) = op.by_method(&inputs)? {
        return Ok(results);
    }
    let is_away = views(&inputs)?.iter().any(|view| B::as_host(view.storage()).is_none());
    if is_away || !op.runs_on(inputs[0].dtype) {
        if let Some(results) = no_grad(|| op.compose(&mut inputs))? {
            return Ok(results);
        }
    } else if op.works_in_place()
        && let Some(result) = overwrite_first(op, &mut inputs, &outputs[0])?
    {
        return Ok(vec![result]);
    }
    let views = views(&inputs)?;
    let buffers =
        memory::isolated(|| host::run(op.name(), &device, &views, &outputs, &|it| op.run(it)))?;
    admit(buffers, outputs, &inputs)
}

fn views<B: Backend>(inputs: &[Tensor<B>]) -> Result<SmallVec<[View<'_, B>; 6]>> {
    inputs.iter().map(View::of).collect()
}

/// Runs the host kernel over the first input, if the write gate allows.
fn overwrite_first<B: Backend>(
    op: &dyn Kernel,
    inputs: &mut [Tensor<B>],
    output: &Spec,
) -> Result<Option<Tensor<B>>> {
    let [first, others @ ..] = inputs else { return Ok(None) };
    let (cells, others) = (first.layout.clone(), views(others)?);
    let kernel = |call: HostCall<'_>| op.run(call);
    match first.overwrite(&cells, |device, x| host::run_in_place(device, x, &others, &kernel))? {
        Ok(()) => Ok(Some(first.take().with_layout(output.layout.clone().at(cells.offset())))),
        Err(why) => {
            memory::record_refusal(op.name(), why);
            Ok(None)
        }
    }
}

/// Each buffer passes the freshness gate, against the inputs and the results before it.
fn admit<B: Backend>(
    buffers: Vec<B::Storage>,
    outputs: Vec<Spec>,
    inputs: &[Tensor<B>],
) -> Result<Vec<Tensor<B>>> {
    let (found, due) = (buffers.len(), outputs.len());
    ensure!(found == due, Backend, "the backend returned {found} buffers where {due} were due");
    let (device, mut results) = (inputs[0].storage.device(), Vec::with_capacity(due));
    for (buffer, Spec { dtype, layout }) in buffers.into_iter().zip(outputs) {
        let held = inputs.iter().chain(&results).map(|tensor: &Tensor<B>| &tensor.storage);
        let storage = Shared::admit(buffer, device, dtype, layout.numel(), held)?;
        results.push(Tensor::from_parts(storage, layout, dtype));
    }
    Ok(results)
}
