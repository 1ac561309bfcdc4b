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
    ALGORITHM, GENERATOR, PREFIX, RATE, STEP, VERSION_KEY, VERSIONS, is_state,
};
use crate::{LoadOptions, Module, Param, SharedGenerator, TrainingExtras, checkpoint};

const MASTER: &str = "master";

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
        self.save_training_with(path, module, generator, TrainingExtras::default())
    }

    /// As [`save_training`](Self::save_training), with a batcher's place, a loss scaler or metadata of your own.
    pub fn save_training_with(
        &self,
        path: impl AsRef<Path>,
        module: &impl Module<B>,
        generator: &SharedGenerator,
        extras: TrainingExtras<'_>,
    ) -> Result<()> {
        let mut tensors = Vec::new();
        for slot in self.slots.iter().filter(|slot| slot.state.updates > 0) {
            let State { updates, moments, master } = &slot.state;
            tensors.push((
                slot.key("step"),
                Tensor::scalar(updates.cast_signed(), &slot.param.device())?,
            ));
            tensors.extend(
                self.moment_names(slot).iter().map(|name| slot.key(name)).zip(moments.clone()),
            );
            tensors.extend(master.clone().map(|master| (slot.key(MASTER), master)));
        }
        let is_extended =
            self.groups.len() > 1 || self.slots.iter().any(|slot| slot.state.master.is_some());
        let mut metadata = vec![
            (VERSION_KEY.to_owned(), VERSIONS[usize::from(is_extended)].to_owned()),
            (STEP.to_owned(), self.steps.to_string()),
            (GENERATOR.to_owned(), generator.lock().state().to_string()),
        ];
        for (number, group) in self.groups.iter().enumerate() {
            metadata.push((of_group(ALGORITHM, number), group.rule.names().0.to_owned()));
            metadata.push((of_group(RATE, number), group.rate.to_string()));
        }
        metadata.extend(extras.keys());
        let metadata = Vec::from_iter(metadata.iter().map(|(key, value)| (&**key, &**value)));
        checkpoint::save(&members_of(module, self.named())?, tensors, &metadata, path.as_ref())
    }

    /// Puts back what [`save_training`](Self::save_training) wrote. The groups, their algorithms and the names of
    /// the parameters must be the same. Settings other than the rate stay as they are now.
    /// After an error, all three are as they were.
    ///
    /// A run that updated half precision with no [masters](Self::master_weights) goes on with none.
    pub fn load_training(
        &mut self,
        path: impl AsRef<Path>,
        module: &impl Module<B>,
        generator: &SharedGenerator,
    ) -> Result<()> {
        self.load_training_with(path, module, generator, TrainingExtras::default())
    }

    /// As [`load_training`](Self::load_training), and puts `extras` back too. The file must have their batcher and
    /// their loss scaler.
    pub fn load_training_with(
        &mut self,
        path: impl AsRef<Path>,
        module: &impl Module<B>,
        generator: &SharedGenerator,
        extras: TrainingExtras<'_>,
    ) -> Result<()> {
        members_of(module, self.named())?;
        let weights = Weights::open(path)?;
        let rates = self.read_rates(&weights)?;
        let (steps, stream) = (number::<i64>(&weights, STEP)?, number(&weights, GENERATOR)?);
        let steps = steps.try_into().map_err(|_| damaged(&weights, "has a negative step"))?;
        let (states, set_extras) = (self.read_states(&weights)?, extras.read(&weights)?);
        module.load_weights(&weights, &LoadOptions::default().stored_dtypes())?;
        for (slot, state) in self.slots.iter_mut().zip(states) {
            let dtype = slot.param.dtype();
            self.keeps_masters &=
                dtype == dtype.widened() || state.updates == 0 || state.master.is_some();
            slot.state = state;
        }
        self.groups.iter_mut().zip(rates).for_each(|(group, rate)| group.rate = rate);
        (self.steps, *generator.lock()) = (steps, Generator::seed(stream));
        set_extras();
        Ok(())
    }

    fn moment_names(&self, slot: &Slot<B>) -> &[&str] {
        self.groups[slot.group].rule.names().1
    }

    /// One for each group, if the file has the same groups.
    fn read_rates(&self, weights: &Weights) -> Result<Vec<f64>> {
        let mut rates = Vec::new();
        for (at, group) in self.groups.iter().enumerate() {
            check_kind(weights, &of_group(ALGORITHM, at), group.rule.names().0)?;
            let rate = checked_rate(number(weights, &of_group(RATE, at))?);
            rates
                .push(rate.map_err(|cause| damaged(weights, format_args!("is damaged: {cause}")))?);
        }
        match weights.metadata(&of_group(ALGORITHM, rates.len())) {
            Some(_) => Err(damaged(
                weights,
                format_args!("has more groups than this optimiser's {}", rates.len()),
            )),
            None => Ok(rates),
        }
    }

    /// The names of a slot's tensors in the file: its step, its moments, and any master.
    fn keys_in(&self, weights: &Weights, slot: &Slot<B>) -> Vec<String> {
        let master = weights.contains(&slot.key(MASTER)).then_some(&MASTER);
        let parts = [&"step"].into_iter().chain(self.moment_names(slot)).chain(master);
        let was_updated = weights.contains(&slot.key("step"));
        parts.filter(|_| was_updated).map(|part| slot.key(part)).collect()
    }

    /// One for each slot.
    fn read_states(&self, weights: &Weights) -> Result<Vec<State<B>>> {
        let keys =
            Vec::from_iter(self.slots.iter().map(|slot| (slot, self.keys_in(weights, slot))));
        let all = || {
            keys.iter().flat_map(|(slot, keys)| keys.iter().map(move |key| (key.as_str(), slot)))
        };
        let known: HashSet<_> = all().map(|(key, _)| key).collect();
        if let Some(other) =
            weights.names().find(|name| is_state(weights, name) && !known.contains(name))
        {
            return Err(damaged(
                weights,
                format_args!("holds {other:?}, for which this optimiser has no parameter"),
            ));
        }
        let wanted = all().map(|(key, slot)| {
            let dtype =
                weights.dtype(key).map_err(|_| damaged(weights, format_args!("lacks {key:?}")))?;
            Ok((key, dtype, slot.param.device()))
        });
        let mut tensors =
            weights.get_all(&wanted.collect::<Result<Vec<_>>>()?, Budget::default())?.into_iter();
        let state = |(slot, keys): &(&Slot<B>, Vec<String>)| {
            let mut own = tensors.by_ref().take(keys.len());
            let Some(step) = own.next() else { return Ok(State::default()) };
            let moments: Vec<_> = own.by_ref().take(self.moment_names(slot).len()).collect();
            let (master, shape) = (own.next(), slot.param.shape());
            let shaped = moments.iter().filter(|_| self.groups[slot.group].rule.keeps_shapes());
            let fits = shaped.chain(&master).all(|it| it.dtype().is_float() && it.shape() == shape);
            let updates = step.item::<i64>().ok().and_then(|step| step.try_into().ok());
            let state = updates.filter(|_| fits).map(|updates| State { updates, moments, master });
            state.ok_or_else(|| {
                damaged(weights, format_args!("has a state that does not fit {:?}", slot.name))
            })
        };
        keys.iter().map(state).collect()
    }
}

/// What is saved of `module`, which must have each of the `updated` parameters.
pub(super) fn members_of<'a, B: Backend>(
    module: &impl Module<B>,
    mut updated: impl Iterator<Item = (&'a String, &'a Param<B>)>,
) -> Result<Vec<Member<B>>> {
    let members = saved_members(module);
    let ids: HashSet<_> = members.iter().map(|member| member.slot().id).collect();
    match updated.find(|(_, param)| !ids.contains(&param.id())) {
        Some((name, _)) => {
            Err(invalid(format!("the optimiser updates {name:?}, which is not in the module")))
        }
        None => Ok(members),
    }
}

/// Checks that it is a training file of a known version, which names `ours` under `key`.
pub(super) fn check_kind(weights: &Weights, key: &str, ours: &str) -> Result<()> {
    if weights.metadata(VERSION_KEY).is_none() {
        return Err(damaged(weights, "holds no training state: open it with `load_checkpoint`"));
    }
    checkpoint::check_version(weights, VERSION_KEY, &VERSIONS)?;
    match weights.metadata(key) {
        Some(theirs) if theirs == ours => Ok(()),
        Some(theirs) => {
            Err(damaged(weights, format_args!("was trained by {theirs:?}, not {ours:?}")))
        }
        None => Err(damaged(weights, format_args!("lacks the group that {ours:?} trains"))),
    }
}

fn of_group(key: &str, group: usize) -> String {
    if group == 0 { key.to_owned() } else { format!("{key}.{group}") }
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

pub(super) fn damaged(weights: &Weights, what: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Format, format_args!("{} {what}", weights.origin()))
}
