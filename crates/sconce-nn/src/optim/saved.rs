//! Saving a training run, and putting it back.

use std::collections::HashSet;
use std::path::Path;
use std::str::FromStr;

use sconce_core::{Backend, Error, ErrorKind, Generator, Result, Tensor};
use sconce_io::{Budget, Weights};

use super::algorithm::checked_rate;
use super::optimizer::{Optimizer, Slot, invalid};
use super::state::State;
use crate::member::Member;
use crate::module::saved_members;
use crate::training_format::{
    ALGORITHM, GENERATOR, PREFIX, RATE, STEP, VERSION, VERSION_KEY, is_state,
};
use crate::{LoadOptions, Module, SharedGenerator, checkpoint};

impl<B: Backend> Optimizer<B> {
    /// Writes all that a run needs to go on with the same bits: the parameters and buffers of
    /// `module`, this optimiser's state, step and learning rate, and the state of `generator`.
    ///
    /// It is one safetensors file, from which [`Module::load_checkpoint`] takes the module alone.
    /// If this fails or is killed, an earlier file is left whole.
    pub fn save_training(
        &self,
        path: impl AsRef<Path>,
        module: &impl Module<B>,
        generator: &SharedGenerator,
    ) -> Result<()> {
        let ((algorithm, moments), mut tensors) = (self.algorithm.names(), Vec::new());
        for slot in self.slots.iter().filter(|slot| slot.state.updates > 0) {
            let updates = Tensor::scalar(slot.state.updates.cast_signed(), &slot.param.device())?;
            tensors.push((slot.key("step"), updates));
            tensors
                .extend(moments.iter().map(|name| slot.key(name)).zip(slot.state.moments.clone()));
        }
        let (step, rate) = (self.steps.to_string(), self.algorithm.rate.to_string());
        let state = generator.lock().state().to_string();
        let metadata = [
            (VERSION_KEY, VERSION),
            (ALGORITHM, algorithm),
            (STEP, &step),
            (RATE, &rate),
            (GENERATOR, &state),
        ];
        checkpoint::save(&self.members_of(module)?, tensors, &metadata, path.as_ref())
    }

    /// Puts back what [`save_training`](Self::save_training) wrote. The algorithm and the names of
    /// the parameters must be the same. Settings other than the rate stay as they are now.
    /// After an error, all three are as they were.
    pub fn load_training(
        &mut self,
        path: impl AsRef<Path>,
        module: &impl Module<B>,
        generator: &SharedGenerator,
    ) -> Result<()> {
        self.members_of(module)?;
        let weights = Weights::open(path)?;
        self.check_kind(&weights)?;
        let (steps, stream) = (number::<i64>(&weights, STEP)?, number(&weights, GENERATOR)?);
        let steps = steps.try_into().map_err(|_| damaged(&weights, "has a negative step"))?;
        let rate = checked_rate(number(&weights, RATE)?)
            .map_err(|cause| damaged(&weights, format_args!("is damaged: {cause}")))?;
        let states = self.read_states(&weights)?;
        module.load_weights(&weights, &LoadOptions::default().stored_dtypes())?;
        self.slots.iter_mut().zip(states).for_each(|(slot, state)| slot.state = state);
        (self.steps, self.algorithm.rate, *generator.lock()) =
            (steps, rate, Generator::seed(stream));
        Ok(())
    }

    /// What is saved of `module`, which must have every parameter that this updates.
    fn members_of(&self, module: &impl Module<B>) -> Result<Vec<Member<B>>> {
        let members = saved_members(module);
        let ids: HashSet<_> = members.iter().map(|member| member.cell().id).collect();
        match self.slots.iter().find(|slot| !ids.contains(&slot.param.id())) {
            Some(slot) => Err(invalid(format!(
                "the optimiser updates {:?}, which is not in the module",
                slot.name
            ))),
            None => Ok(members),
        }
    }

    fn check_kind(&self, weights: &Weights) -> Result<()> {
        if weights.metadata(VERSION_KEY).is_none() {
            return Err(damaged(
                weights,
                "holds no training state: open it with `load_checkpoint`",
            ));
        }
        checkpoint::check_version(weights, VERSION_KEY, &[VERSION])?;
        let (ours, theirs) =
            (self.algorithm.names().0, weights.metadata(ALGORITHM).unwrap_or_default());
        if ours == theirs {
            Ok(())
        } else {
            Err(damaged(weights, format_args!("was trained by {theirs:?}, not {ours:?}")))
        }
    }

    /// One for each slot.
    fn read_states(&self, weights: &Weights) -> Result<Vec<State<B>>> {
        let parts = || std::iter::once(&"step").chain(self.algorithm.names().1);
        let was_updated = |slot: &&Slot<B>| weights.contains(&slot.key("step"));
        let keys: Vec<_> = self
            .slots
            .iter()
            .filter(was_updated)
            .flat_map(|slot| parts().map(move |part| (slot.key(part), slot)))
            .collect();
        let known: HashSet<_> = keys.iter().map(|(key, _)| key.as_str()).collect();
        if let Some(other) =
            weights.names().find(|name| is_state(weights, name) && !known.contains(name))
        {
            return Err(damaged(
                weights,
                format_args!("holds {other:?}, for which this optimiser has no parameter"),
            ));
        }
        let wanted = keys.iter().map(|(key, slot)| {
            let dtype =
                weights.dtype(key).map_err(|_| damaged(weights, format_args!("lacks {key:?}")))?;
            Ok((key.as_str(), dtype, slot.param.device()))
        });
        let mut tensors =
            weights.get_all(&wanted.collect::<Result<Vec<_>>>()?, Budget::default())?.into_iter();
        let state = |slot: &Slot<B>| {
            if !was_updated(&slot) {
                return Ok(State::default());
            }
            let updates = tensors.next().and_then(|step| step.item::<i64>().ok()?.try_into().ok());
            let moments: Vec<_> = tensors.by_ref().take(parts().count() - 1).collect();
            let fits =
                moments.iter().all(|it| it.dtype().is_float() && it.shape() == slot.param.shape());
            let state = updates.filter(|_| fits).map(|updates| State { updates, moments });
            state.ok_or_else(|| {
                damaged(weights, format_args!("has a state that does not fit {:?}", slot.name))
            })
        };
        self.slots.iter().map(state).collect()
    }
}

impl<B: Backend> Slot<B> {
    fn key(&self, part: &str) -> String {
        format!("{PREFIX}{}.{part}", self.name)
    }
}

fn number<T: FromStr>(weights: &Weights, key: &str) -> Result<T> {
    let parsed = weights.metadata(key).and_then(|text| text.parse().ok());
    parsed.ok_or_else(|| damaged(weights, format_args!("has no number under {key:?}")))
}

fn damaged(weights: &Weights, what: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Format, format_args!("{} {what}", weights.origin()))
}
