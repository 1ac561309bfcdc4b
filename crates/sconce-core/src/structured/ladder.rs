//! Choosing how an op runs. The choice never depends on who else holds an input.

use smallvec::SmallVec;

use super::host::{self, HostKernel};
use super::{Definition, Spec};
use crate::backend::{Invocation, View, checked_bytes};
use crate::error::ensure;
use crate::storage::Shared;
use crate::{Backend, Result, Tensor, memory, no_grad};

/// Tries in turn: the backend's own kernel, the host kernel if the inputs are on the host, the composition,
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
    if let Some(empty) = without_elements(&device, &outputs)? {
        return Ok(empty);
    }

    if let Some(offered) = op.for_backends() {
        let held = borrowed(&inputs);
        let views = views(&held)?;
        if let Some(buffers) = memory::isolated(|| B::invoke(Invocation::new(offered, &views)))? {
            return admit(buffers, outputs, &device, &held);
        }
    }
    if let Some(results) = op.by_method(&inputs)? {
        return Ok(results);
    }
    let kernel: HostKernel<'_> = &|call| op.run(call);
    let is_away = views(&borrowed(&inputs))?.iter().any(|it| B::as_host(it.storage()).is_none());
    if is_away || !op.runs_on(inputs[0].dtype) {
        if let Some(results) = no_grad(|| op.compose(&mut inputs))? {
            return Ok(results);
        }
    } else if op.works_in_place()
        && let [first, others @ ..] = inputs.as_mut_slice()
        && let Some(result) = overwrite(op.name(), first, &borrowed(others), kernel)?
    {
        return Ok(vec![result]);
    }
    on_host(op.name(), &device, &borrowed(&inputs), outputs, kernel)
}

fn borrowed<B: Backend>(inputs: &[Tensor<B>]) -> SmallVec<[&Tensor<B>; 6]> {
    inputs.iter().collect()
}

fn views<'a, B: Backend>(inputs: &[&'a Tensor<B>]) -> Result<SmallVec<[View<'a, B>; 6]>> {
    inputs.iter().copied().map(View::of).collect()
}

/// The results, if they are empty. If not, it checks that they can be counted in bytes.
pub(super) fn without_elements<B: Backend>(
    device: &B::Device,
    outputs: &[Spec],
) -> Result<Option<Vec<Tensor<B>>>> {
    if outputs[0].layout.numel() == 0 {
        let empty = |it: &Spec| Tensor::empty(it.layout.clone(), it.dtype, device);
        return Ok(Some(outputs.iter().map(empty).collect()));
    }
    outputs.iter().try_for_each(|it| checked_bytes(it.dtype, it.layout.numel()).map(drop))?;
    Ok(None)
}

/// Runs `kernel` into new buffers.
#[inline(never)]
pub(super) fn on_host<B: Backend>(
    name: &str,
    device: &B::Device,
    inputs: &[&Tensor<B>],
    outputs: Vec<Spec>,
    kernel: HostKernel<'_>,
) -> Result<Vec<Tensor<B>>> {
    let views = views(inputs)?;
    let buffers = memory::isolated(|| host::run(name, device, &views, &outputs, kernel))?;
    admit(buffers, outputs, device, inputs)
}

/// Runs `kernel` over `first`, if the write gate allows.
pub(super) fn overwrite<B: Backend>(
    name: &str,
    first: &mut Tensor<B>,
    others: &[&Tensor<B>],
    kernel: HostKernel<'_>,
) -> Result<Option<Tensor<B>>> {
    let (elements, others) = (first.layout.clone(), views(others)?);
    match first.overwrite(&elements, |device, x| host::run_in_place(device, x, &others, kernel))? {
        Ok(()) => {
            Ok(Some(first.take().with_layout(elements.packed_row_major().at(elements.offset()))))
        }
        Err(why) => {
            memory::record_refusal(name, why);
            Ok(None)
        }
    }
}

/// Each buffer passes the freshness gate, against the inputs and the results before it.
fn admit<B: Backend>(
    buffers: Vec<B::Storage>,
    outputs: Vec<Spec>,
    device: &B::Device,
    inputs: &[&Tensor<B>],
) -> Result<Vec<Tensor<B>>> {
    let (found, due) = (buffers.len(), outputs.len());
    ensure!(found == due, Backend, "the backend returned {found} buffers where {due} were due");
    let mut results = Vec::with_capacity(due);
    for (buffer, Spec { dtype, layout }) in buffers.into_iter().zip(outputs) {
        let held = inputs.iter().copied().chain(&results).map(|tensor| &tensor.storage);
        let storage = Shared::admit(buffer, device, dtype, layout.numel(), held)?;
        results.push(Tensor::from_parts(storage, layout, dtype));
    }
    Ok(results)
}
