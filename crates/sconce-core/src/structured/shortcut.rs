//! Host kernels that stand in for a composition where they can.
//!
//! The composition defines the op. It serves a GPU, and is what gets recorded for a gradient, so a
//! shortcut needs neither a rule nor a backend's arm.

use sconce_cpu::Source;
use smallvec::SmallVec;

use super::host::{self, HostKernel};
use super::{Spec, ladder};
use crate::autodiff::recorder;
use crate::backend::{HostSliceMut, Layout, checked_bytes};
use crate::error::error;
use crate::storage::Shared;
use crate::{Backend, DType, Result, Tensor, memory};

/// Whether each of `inputs` has an axis and is on the host, and nothing is to be recorded.
pub(crate) fn suits<B: Backend>(inputs: &[&Tensor<B>]) -> bool {
    let is_on_host = |x: &&Tensor<B>| x.rank() > 0 && x.storage.on_host();
    inputs.iter().all(is_on_host) && recorder(inputs.iter().copied()).is_none()
}

/// As [`suits`], for a kernel of `F32` alone.
pub(crate) fn suits_singles<B: Backend>(inputs: &[&Tensor<B>]) -> bool {
    inputs.iter().all(|x| x.dtype == DType::F32) && suits(inputs)
}

/// Runs `kernel` into new tensors on `device`, which may be a GPU if there are no inputs.
pub(crate) fn run<B: Backend, const N: usize>(
    name: &'static str,
    device: &B::Device,
    inputs: &[&Tensor<B>],
    outputs: [Spec; N],
    kernel: HostKernel<'_>,
) -> Result<[Tensor<B>; N]> {
    let results = match ladder::without_elements(device, &outputs)? {
        Some(empty) => empty,
        None => ladder::on_host(name, device, inputs, outputs.into(), kernel)?,
    };
    results.try_into().map_err(|_| error!(Backend, "a kernel did not give its {N} results"))
}

/// As [`over`], for a kernel that sees `x` under the layout `elements`. Its result is laid out as `output`.
pub(crate) fn over_elements<B: Backend>(
    name: &'static str,
    x: Tensor<B>,
    [elements, output]: [Layout; 2],
    kernel: HostKernel<'_>,
) -> Result<Tensor<B>> {
    let y = over(name, x.with_layout(elements), &[], kernel)?;
    let offset = y.layout.offset();
    Ok(y.with_layout(output.at(offset)))
}

/// As [`run`], for one result that has elements, from inputs that are all on the host. It makes no
/// list on the heap for a few inputs.
pub(crate) fn from_all<B: Backend>(
    inputs: &[Tensor<B>],
    Spec { dtype, layout }: Spec,
    kernel: &dyn Fn(&[Source<'_>], HostSliceMut<'_>) -> Result<()>,
) -> Result<Tensor<B>> {
    let (device, len) = (inputs[0].storage.device(), layout.numel());
    checked_bytes(dtype, len)?;
    let mut sources = SmallVec::<[_; 4]>::new();
    for input in inputs {
        sources.push(input.view(&input.layout)?.on_host()?);
    }
    let buffer =
        memory::isolated(|| host::fill::<B>(device, dtype, len, &|out| kernel(&sources, out)))?;
    let storage = Shared::admit(buffer, device, dtype, len, inputs.iter().map(|it| &it.storage))?;
    Ok(Tensor { storage, layout, dtype, node: None })
}

/// Runs `kernel` for a row-major result that is like `first`, and in its place if the write gate allows.
pub(crate) fn over<B: Backend>(
    name: &'static str,
    mut first: Tensor<B>,
    others: &[&Tensor<B>],
    kernel: HostKernel<'_>,
) -> Result<Tensor<B>> {
    first.node = None;
    if let Some(result) = ladder::overwrite(name, &mut first, others, kernel)? {
        return Ok(result);
    }
    let inputs: SmallVec<[_; 3]> = [&first].into_iter().chain(others.iter().copied()).collect();
    run(name, first.storage.device(), &inputs, [Spec::of(&first)], kernel).map(|[result]| result)
}
