//! Giving every rank the first one's weights.

use mpi::traits::{Communicator, Equivalence, Root};
use sconce::nn::Module;
use sconce::{Backend, DType, Element, Result, Tensor};

use crate::World;
use crate::average::BUCKET;

impl World {
    /// Gives the parameters and buffers of `module` the values that they have on the rank 0. Quantised weights
    /// are not sent, so each rank loads its own.
    pub fn broadcast<B: Backend>(&self, module: &impl Module<B>) -> Result<()> {
        let (mut parameters, buffers) = (module.parameters(), module.buffers());
        parameters.retain(|(_, param)| param.quantized().is_none());
        let of_parameters = parameters.iter().map(|(name, it)| (name, it.shape(), it.dtype()));
        let of_buffers = buffers.iter().map(|(name, it)| (name, it.shape(), it.dtype()));
        self.agree("broadcast", Vec::from_iter(of_parameters.chain(of_buffers)))?;
        parameters.iter().try_for_each(|(_, param)| param.set(self.of_first(param.get()?)?))?;
        buffers.iter().try_for_each(|(_, buffer)| buffer.set(self.of_first(buffer.get()?)?))
    }

    fn of_first<B: Backend>(&self, x: Tensor<B>) -> Result<Tensor<B>> {
        let dtype = x.dtype();
        match dtype.widened() {
            DType::F64 => self.sent_as::<B, f64>(x.detach()),
            DType::F32 => self.sent_as::<B, f32>(x.detach()),
            _ => self.sent_as::<B, i64>(x),
        }?
        .cast(dtype)
    }

    fn sent_as<B: Backend, T: Element + Equivalence>(&self, x: Tensor<B>) -> Result<Tensor<B>> {
        let mut values = x.clone().cast(T::DTYPE)?.into_vec::<T>()?;
        values
            .chunks_mut(BUCKET)
            .for_each(|part| self.ranks.process_at_rank(0).broadcast_into(part));
        Tensor::from_vec(values, x.shape(), &x.device())
    }
}
