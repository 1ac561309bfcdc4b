//! L-BFGS in a training file.

use std::path::Path;

use sconce_core::{Backend, Result, Tensor};
use sconce_io::Weights;

use super::{Lbfgs, Pair, Trained};
use crate::optim::saved::{check_kind, damaged, members_of};
use crate::training_format::{ALGORITHM, PREFIX, VERSION_KEY, VERSIONS};
use crate::{LoadOptions, Module, checkpoint};

const NAME: &str = "lbfgs";

/// The last gradient and move are the pair 0, and the history follows.
fn key(pair: usize, which: usize) -> String {
    format!("{PREFIX}{NAME}.{pair}.{}", ["gradient", "move"][which])
}

impl<B: Backend> Lbfgs<B> {
    /// Writes `module` and what this optimiser remembers, as
    /// [`Optimizer::save_training`](crate::Optimizer::save_training) does.
    pub fn save_training(&self, path: impl AsRef<Path>, module: &impl Module<B>) -> Result<()> {
        let pairs = self
            .last
            .iter()
            .cloned()
            .chain(self.history.iter().map(|it| [it.change.clone(), it.moved.clone()]));
        let tensors = pairs.flatten().enumerate().map(|(at, x)| (key(at / 2, at % 2), x));
        let members =
            members_of(module, self.parameters.iter().map(|(name, param)| (name, param)))?;
        checkpoint::save(
            &members,
            tensors.collect(),
            &[(VERSION_KEY, VERSIONS[1]), (ALGORITHM, NAME)],
            path.as_ref(),
        )
    }

    /// Puts back what [`save_training`](Self::save_training) wrote. The same parameters must ask for
    /// gradients. After an error, both are as they were.
    pub fn load_training(&mut self, path: impl AsRef<Path>, module: &impl Module<B>) -> Result<()> {
        members_of(module, self.parameters.iter().map(|(name, param)| (name, param)))?;
        let (weights, like) = (Weights::open(path)?, Trained::of(&self.parameters)?.values()?);
        check_kind(&weights, ALGORITHM, NAME)?;
        let read = |pair, which| -> Result<Tensor<B>> {
            let name = key(pair, which);
            if weights.shape(&name).ok() != Some(like.shape()) {
                return Err(damaged(
                    &weights,
                    format_args!("has no {name:?} that fits the parameters"),
                ));
            }
            weights.get(&name, &like.device())?.cast(like.dtype())
        };
        let mut pairs = (0..)
            .take_while(|&pair| weights.contains(&key(pair, 0)))
            .map(|pair| Ok([read(pair, 0)?, read(pair, 1)?]));
        let last = pairs.next().transpose()?;
        let history = pairs
            .map(|pair: Result<_>| pair.and_then(|[change, moved]| Pair::new(change, moved)))
            .collect::<Result<_>>()?;
        module.load_weights(&weights, &LoadOptions::default().stored_dtypes())?;
        (self.last, self.history) = (last, history);
        Ok(())
    }
}
