//! The derivatives of `digamma`, each of which is the gradient of the one before.

use crate::autodiff::Backward;
use crate::layout::dims;
use crate::structured::{self, Definition, HostCall, Kernel, Needs, Spec};
use crate::{Backend, Result, Tensor};

impl<B: Backend> Tensor<B> {
    /// These are `F32` or `F64`.
    pub(crate) fn polygamma(self, order: u8) -> Result<Self> {
        let shape = dims(self.shape());
        structured::single(Polygamma(order), [self.flatten(0, -1)?])?.reshape(shape.as_slice())
    }
}

struct Polygamma(u8);

impl Kernel for Polygamma {
    fn name(&self) -> &'static str {
        "digamma"
    }

    fn outputs(&self, inputs: &[Spec]) -> Result<Vec<Spec>> {
        Ok(inputs.to_vec())
    }

    fn run(&self, call: HostCall<'_>) -> Result<()> {
        let (x, [out]) = (call.input(0)?, call.outputs()?);
        sconce_cpu::elementwise::polygamma(self.0, x, out)
    }
}

impl<B: Backend> Definition<B> for Polygamma {
    fn needs(&self, _: usize) -> &'static [Needs] {
        &[Needs::Input(0)]
    }

    fn gradient(&self, g: Tensor<B>, backward: &mut Backward<'_, '_, B>) -> Result<()> {
        let x = backward.input(0)?;
        backward.give(0, || g * x.polygamma(self.0.saturating_add(1)))
    }
}
