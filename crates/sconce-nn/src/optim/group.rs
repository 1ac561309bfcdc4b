//! Parameters that share a rule and a learning rate.

use std::fmt;
use std::panic::AssertUnwindSafe;

use sconce_core::{Backend, Result, Tensor};

use super::algorithm::Algorithm;
use super::rule::{Update, UpdateRule};
use super::state::State;

pub(super) enum Rule<B: Backend> {
    BuiltIn(Algorithm),
    Custom(AssertUnwindSafe<Box<dyn UpdateRule<B>>>),
}

impl<B: Backend> Rule<B> {
    /// What a training file calls it, and each of its moments.
    pub(super) fn names(&self) -> (&str, &[&str]) {
        match self {
            Self::BuiltIn(algorithm) => algorithm.names(),
            Self::Custom(rule) => (rule.name(), rule.state_names()),
        }
    }

    /// Whether each moment has its parameter's shape.
    pub(super) fn keeps_shapes(&self) -> bool {
        matches!(self, Self::BuiltIn(_))
    }
}

impl<B: Backend> fmt::Debug for Rule<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::BuiltIn(algorithm) => algorithm.fmt(f),
            Self::Custom(rule) => f.write_str(rule.name()),
        }
    }
}

#[derive(Debug)]
pub(super) struct Group<B: Backend> {
    pub(super) rule: Rule<B>,
    pub(super) rate: f64,
    /// The rate that it was made with.
    pub(super) first_rate: f64,
}

impl<B: Backend> Group<B> {
    /// A parameter in half precision is updated in `F32`. If it `keeps_master`, that form stays in `state`.
    pub(super) fn update(
        &self,
        value: &mut Tensor<B>,
        gradient: Tensor<B>,
        state: &mut State<B>,
        keeps_master: bool,
    ) -> Result<()> {
        let (dtype, wide, device) = (value.dtype(), value.dtype().widened(), value.device());
        // The parameter may have been moved, cast or set since the last step.
        let beside = |x: Tensor<B>| x.to_device(&device)?.cast(wide);
        let master =
            state.master.take().filter(|master| keeps_master && master.shape() == value.shape());
        if dtype != wide {
            let mut widened = value.clone().cast(wide)?;
            if let Some(master) = master.map(beside).transpose()? {
                widened = master.clone().cast(dtype)?.eq(&*value)?.where_cond(master, widened)?;
            }
            self.update(&mut widened, gradient, state, false)?;
            *value = widened.clone().cast(dtype)?;
            state.master = keeps_master.then_some(widened);
            return Ok(());
        }
        let moment = |at| state.moments.get(at).cloned().map_or_else(|| value.zeros_like(), beside);
        state.moments = (0..self.rule.names().1.len()).map(moment).collect::<Result<_>>()?;
        let update = Update {
            value,
            gradient: beside(gradient)?,
            state: &mut state.moments,
            rate: self.rate,
            step: state.updates + 1,
        };
        match &self.rule {
            Rule::BuiltIn(algorithm) => algorithm.apply(update),
            Rule::Custom(rule) => rule.update(update),
        }?;
        state.updates += 1;
        Ok(())
    }
}
