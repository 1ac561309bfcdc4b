//! Averaging gradients over the ranks.

use mpi::collective::SystemOperation;
use mpi::traits::{CommunicatorCollectives, Equivalence};
use sconce::nn::{Module, Param};
use sconce::{Backend, DType, Element, Gradients, Result, Tensor};

use crate::World;

/// The most elements in one message. Small gradients share one, since each message waits on the network.
pub(crate) const BUCKET: usize = 1 << 20;

impl World {
    /// Replaces the gradient of each parameter of `module` with its mean over the ranks, in at least `F32`.
    ///
    /// One that only some ranks have counts as zeros on the others. One that none has stays absent.
    pub fn average_gradients<B: Backend>(
        &self,
        module: &impl Module<B>,
        gradients: &mut Gradients<B>,
    ) -> Result<()> {
        let parameters = module.parameters();
        let described =
            parameters.iter().map(|(name, it)| (name, it.shape(), it.dtype(), it.is_tracked()));
        self.agree("average_gradients", Vec::from_iter(described))?;
        let own = Vec::from_iter(
            parameters.iter().map(|(_, it)| i64::from(it.gradient(gradients).is_some())),
        );
        let used =
            parameters.into_iter().zip(self.greatest(&own)).filter(|(_, is_used)| *is_used == 1);
        let (doubles, singles): (Vec<_>, Vec<_>) =
            used.map(|((_, param), _)| param).partition(|it| it.dtype() == DType::F64);
        self.average_as::<B, f32>(&singles, gradients)?;
        self.average_as::<B, f64>(&doubles, gradients)
    }

    fn average_as<B: Backend, T: Element + Equivalence + Default>(
        &self,
        mut params: &[Param<B>],
        gradients: &mut Gradients<B>,
    ) -> Result<()> {
        let numel = |param: &Param<B>| param.shape().iter().product::<usize>();
        let (mut own, mut means) = (Vec::<T>::new(), Vec::<T>::new());
        while !params.is_empty() {
            own.clear();
            // A bucket takes one parameter, however large, and then those that fit.
            let mut taken = 0;
            while let Some(param) =
                params.get(taken).filter(|it| taken == 0 || own.len() + numel(it) <= BUCKET)
            {
                match param.take_gradient(gradients) {
                    Some(gradient) => own
                        .extend((gradient.cast(T::DTYPE)? / self.size() as f64)?.into_vec::<T>()?),
                    None => own.resize(own.len() + numel(param), T::default()),
                }
                taken += 1;
            }
            means.resize(own.len(), T::default());
            for (own, means) in own.chunks(BUCKET).zip(means.chunks_mut(BUCKET)) {
                self.ranks.all_reduce_into(own, means, SystemOperation::sum());
            }
            let mut rest = &means[..];
            for param in &params[..taken] {
                let mean;
                (mean, rest) = rest.split_at(numel(param));
                param.set_gradient(
                    gradients,
                    Tensor::from_slice(mean, param.shape(), &param.device()),
                )?;
            }
            params = &params[taken..];
        }
        Ok(())
    }
}
