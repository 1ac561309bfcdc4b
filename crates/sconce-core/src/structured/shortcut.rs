//! Host kernels that stand in for a composition where they can.
//!
//! The composition defines the op. It serves a GPU, and is what gets recorded for a gradient, so a
//! shortcut needs neither a rule nor a backend's arm.

use smallvec::SmallVec;

use super::host::HostKernel;
use super::{Spec, ladder};
use crate::autodiff::recorder;
use crate::error::error;
use crate::{Backend, DType, Result, Tensor};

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
