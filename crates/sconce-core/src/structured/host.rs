//! Running a host kernel on the buffers of any backend.

use sconce_cpu::Source;
use smallvec::SmallVec;

use super::Spec;
use crate::backend::{HostData, HostSliceMut, Layout, View, ViewMut, report_host_fallback};
use crate::error::{ensure, error};
use crate::{Backend, DType, Result};

/// What a host kernel reads and writes.
pub(crate) struct HostCall<'a> {
    /// The first is missing if the result has taken its place.
    inputs: SmallVec<[Option<Source<'a>>; 6]>,
    outputs: SmallVec<[HostSliceMut<'a>; 2]>,
    shape: &'a [usize],
}

impl<'a> HostCall<'a> {
    pub(crate) fn input(&self, position: usize) -> Result<Source<'a>> {
        self.optional(position).ok_or_else(|| error!(Backend, "a kernel lacks input {position}"))
    }

    /// An input that the caller may have left out, or that the kernel is to overwrite.
    pub(crate) fn optional(&self, position: usize) -> Option<Source<'a>> {
        *self.inputs.get(position)?
    }

    /// The elements of each input, where all are contiguous `F32`.
    pub(crate) fn contiguous<const N: usize>(&self) -> Result<[&'a [f32]; N]> {
        let mut all = [&[][..]; N];
        for (position, elements) in all.iter_mut().enumerate() {
            *elements = self.input(position)?.elements()?;
        }
        Ok(all)
    }

    /// The shape of the first result.
    pub(crate) fn shape(&self) -> &'a [usize] {
        self.shape
    }

    /// The elements of each result, in row-major order. All of them must be written.
    pub(crate) fn outputs<const N: usize>(self) -> Result<[HostSliceMut<'a>; N]> {
        ensure!(self.outputs.len() == N, Backend, "a kernel does not have {N} results");
        let mut outputs = self.outputs.into_iter();
        Ok(std::array::from_fn(|_| outputs.next().unwrap_or(HostSliceMut::U8(&mut []))))
    }

    /// The elements of the one result.
    pub(crate) fn output(self) -> Result<HostSliceMut<'a>> {
        self.outputs().map(|[only]| only)
    }

    /// As [`outputs`](Self::outputs), where all are `F32`.
    pub(crate) fn singles<const N: usize>(self) -> Result<[&'a mut [f32]; N]> {
        let mut outputs = self.outputs::<N>()?.into_iter().map(HostSliceMut::typed);
        let mut singles = std::array::from_fn(|_| Default::default());
        singles.iter_mut().zip(&mut outputs).try_for_each(|(to, from)| from.map(|it| *to = it))?;
        Ok(singles)
    }
}

pub(crate) type HostKernel<'k> = &'k dyn Fn(HostCall<'_>) -> Result<()>;

/// Runs `kernel` into new buffers. An input that is not on the host is downloaded, which is reported
/// under `name`.
pub(super) fn run<B: Backend>(
    name: &str,
    device: &B::Device,
    inputs: &[View<'_, B>],
    outputs: &[Spec],
    kernel: HostKernel<'_>,
) -> Result<Vec<B::Storage>> {
    let mut buffers: Vec<_> = outputs
        .iter()
        .map(|it| Output::new(device, it.dtype, it.layout.numel()))
        .collect::<Result<_>>()?;
    let copies: SmallVec<[_; 2]> =
        inputs.iter().map(|&view| download(name, view)).collect::<Result<_>>()?;
    let sources = inputs.iter().zip(&copies).map(|(view, copy)| match copy {
        Some((data, layout)) => Ok(Some(layout.over(data.as_slice()))),
        None => view.on_host().map(Some),
    });
    let call = HostCall {
        inputs: sources.collect::<Result<_>>()?,
        outputs: buffers.iter_mut().map(Output::elements).collect::<Result<_>>()?,
        shape: outputs[0].shape(),
    };
    on_threads::<B, _>(device, call, kernel)?;
    buffers.into_iter().map(|buffer: Output<B>| buffer.into_storage(device)).collect()
}

/// A new buffer of `len` elements, which `kernel` fills.
pub(super) fn fill<B: Backend>(
    device: &B::Device,
    dtype: DType,
    len: usize,
    kernel: &dyn Fn(HostSliceMut<'_>) -> Result<()>,
) -> Result<B::Storage> {
    let mut buffer = Output::<B>::new(device, dtype, len)?;
    on_threads::<B, _>(device, buffer.elements()?, kernel)?;
    buffer.into_storage(device)
}

/// Runs `kernel` over `first`, which is contiguous. It declines unless everything is on the host.
pub(super) fn run_in_place<B: Backend>(
    device: &B::Device,
    first: ViewMut<'_, B>,
    others: &[View<'_, B>],
    kernel: HostKernel<'_>,
) -> Result<bool> {
    let shape = first.layout().shape();
    let inputs = [Ok(None)].into_iter().chain(others.iter().map(|view| view.on_host().map(Some)));
    let (Ok(inputs), Ok(output)) = (inputs.collect(), first.on_host()) else { return Ok(false) };
    let call = HostCall { inputs, outputs: SmallVec::from_iter([output]), shape };
    on_threads::<B, _>(device, call, kernel).map(|()| true)
}

fn on_threads<B: Backend, Call>(
    device: &B::Device,
    call: Call,
    kernel: &dyn Fn(Call) -> Result<()>,
) -> Result<()> {
    let (mut call, mut outcome) = (Some(call), None);
    B::with_host_threads(device, &mut || outcome = call.take().map(kernel).or(outcome.take()));
    outcome.unwrap_or_else(|| Err(error!(Backend, "the backend did not run a host kernel")))
}

/// A copy of a view that is not on the host, with its layout.
fn download<B: Backend>(name: &str, view: View<'_, B>) -> Result<Option<(HostData, Layout)>> {
    if B::as_host(view.storage()).is_some() {
        return Ok(None);
    }
    report_host_fallback(name);
    let (data, layout) = (B::download(view)?, view.layout().packed_row_major());
    data.as_slice().info().check(view.dtype(), layout.numel())?;
    Ok(Some((data, layout)))
}

/// A result while it is written: the backend's own buffer, or elements to upload.
enum Output<B: Backend> {
    Own(B::Storage),
    Staged(HostData),
}

impl<B: Backend> Output<B> {
    fn new(device: &B::Device, dtype: DType, len: usize) -> Result<Self> {
        match B::allocate_on_host(device, dtype, len)? {
            Some(storage) => B::describe(&storage).check(dtype, len).map(|()| Self::Own(storage)),
            None => HostData::zeros(dtype, len).map(Self::Staged),
        }
    }

    fn elements(&mut self) -> Result<HostSliceMut<'_>> {
        match self {
            Self::Own(storage) => B::as_host_mut(storage)
                .ok_or_else(|| error!(Backend, "a buffer for a host kernel is not on the host")),
            Self::Staged(data) => Ok(data.as_mut_slice()),
        }
    }

    fn into_storage(self, device: &B::Device) -> Result<B::Storage> {
        match self {
            Self::Own(storage) => Ok(storage),
            Self::Staged(data) => B::upload(device, data),
        }
    }
}
