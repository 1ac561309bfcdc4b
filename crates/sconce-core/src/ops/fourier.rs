//! Discrete Fourier transforms. A complex tensor has a last axis of 2, which `axis` does not count.

use sconce_cpu::signal::Fourier;

use super::create::generate;
use crate::args::{Integer, resolve_axis};
use crate::autodiff::Backward;
use crate::domain::Domain;
use crate::error::{ensure, op};
use crate::structured::{self, Definition, HostCall, Kernel, Spec};
use crate::{Backend, Result, Tensor};

/// # Fourier transforms
impl<B: Backend> Tensor<B> {
    /// The Fourier transform of complex numbers along `axis`. They are a last axis of 2, which `axis` does
    /// not count.
    #[doc = example!(x = [[1.0, 0.0], [3.0, 0.0]] => x.fft(0)?.to_vec::<f64>()?, [4.0, 0.0, -2.0, 0.0])]
    pub fn fft(self, axis: impl Integer) -> Result<Self> {
        op("fft", || self.complex_transform("fft", Fourier::Forward, axis))
    }

    /// The inverse of [`fft`](Self::fft).
    #[doc = example!(x = [[4.0, 0.0], [-2.0, 0.0]] => x.ifft(0)?.to_vec::<f64>()?, [1.0, 0.0, 3.0, 0.0])]
    pub fn ifft(self, axis: impl Integer) -> Result<Self> {
        op("ifft", || self.complex_transform("ifft", Fourier::Inverse, axis))
    }

    /// The Fourier transform of `n` real samples along `axis`: the first `n / 2 + 1` frequencies, as
    /// complex numbers in a new last axis of 2.
    #[doc = example!(x = [1.0, 3.0] => x.rfft(0)?.to_vec::<f64>()?, [4.0, 0.0, -2.0, 0.0])]
    pub fn rfft(self, axis: impl Integer) -> Result<Self> {
        op("rfft", || {
            Domain::Floats.check(self.dtype)?;
            let axis = resolve_axis(axis, self.rank())?;
            let transform =
                Transform { name: "rfft", kind: Fourier::FromReal, len: self.shape()[axis] };
            transform.apply(self.movedim(axis, -1)?)?.movedim(-2, axis)
        })
    }

    /// The inverse of [`rfft`](Self::rfft), as `n` samples. Frequencies are dropped, or zeros are added,
    /// until there are `n / 2 + 1`.
    #[doc = example!(x = [[4.0, 0.0], [-2.0, 0.0]] => x.irfft(2, 0)?.to_vec::<f64>()?, [1.0, 3.0])]
    pub fn irfft(self, n: usize, axis: impl Integer) -> Result<Self> {
        op("irfft", || {
            let axis = resolve_axis(axis, self.complex_rank()?)?;
            let (given, bins) = (self.shape()[axis], n / 2 + 1);
            let spectrum = self.narrow(axis, 0, given.min(bins))?.pad_axis(
                axis,
                (0, bins.saturating_sub(given)),
                0,
            )?;
            let transform = Transform { name: "irfft", kind: Fourier::ToReal, len: n };
            transform.apply(spectrum.movedim(axis, -2)?)?.movedim(-1, axis)
        })
    }

    fn complex_transform(
        self,
        name: &'static str,
        kind: Fourier,
        axis: impl Integer,
    ) -> Result<Self> {
        let axis = resolve_axis(axis, self.complex_rank()?)?;
        let transform = Transform { name, kind, len: self.shape()[axis] };
        transform.apply(self.movedim(axis, -2)?)?.movedim(-2, axis)
    }
}

/// Runs along the last axis that counts, for a signal of `len` samples.
#[derive(Clone, Copy)]
struct Transform {
    name: &'static str,
    kind: Fourier,
    len: usize,
}

impl Transform {
    fn apply<B: Backend>(self, x: Tensor<B>) -> Result<Tensor<B>> {
        ensure!(self.len > 0, InvalidArgument, "a signal needs at least one sample");
        let dtype = x.dtype;
        structured::single(self, [x.widen()?])?.cast(dtype)
    }

    /// How many frequencies each bin of a real signal stands for, over the length, as a column.
    fn shares<B: Backend>(self, like: &Tensor<B>) -> Result<Tensor<B>> {
        let share =
            |bin: usize| if bin == 0 || 2 * bin == self.len { 1.0 } else { 2.0 } / self.len as f64;
        Tensor::vector(generate(self.len / 2 + 1, like.dtype, share)?, &like.device())?.unsqueeze(1)
    }
}

impl Kernel for Transform {
    fn name(&self) -> &'static str {
        self.name
    }

    fn outputs(&self, inputs: &[Spec]) -> Result<Vec<Spec>> {
        match self.kind {
            Fourier::Forward | Fourier::Inverse => Ok(inputs.to_vec()),
            Fourier::FromReal => inputs[0].ending_in(1, &[self.len / 2 + 1, 2]),
            Fourier::ToReal => inputs[0].ending_in(2, &[self.len]),
        }
    }

    fn run(&self, call: HostCall<'_>) -> Result<()> {
        let (x, [out]) = (call.input(0)?, call.outputs()?);
        self.kind.apply(self.len, x, out)
    }
}

impl<B: Backend> Definition<B> for Transform {
    /// The transpose of each transform is its inverse, but for a scale.
    fn gradient(&self, g: Tensor<B>, backward: &mut Backward<'_, '_, B>) -> Result<()> {
        let by = |kind, x| Self { kind, ..*self }.apply(x);
        backward.give(0, || match self.kind {
            Fourier::Forward => by(Fourier::Inverse, g)? * self.len,
            Fourier::Inverse => by(Fourier::Forward, g)? / self.len,
            Fourier::FromReal => {
                self.shares(&g).and_then(|shares| by(Fourier::ToReal, (g / shares)?))
            }
            Fourier::ToReal => self.shares(&g)? * by(Fourier::FromReal, g),
        })
    }
}
