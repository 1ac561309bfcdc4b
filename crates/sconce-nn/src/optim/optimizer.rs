//! The optimiser, which takes each parameter through a step.

use std::collections::HashSet;
use std::panic::AssertUnwindSafe;

use sconce_core::{Backend, Error, ErrorKind, Gradients, Result, Tensor};

use super::algorithm::{Algorithm, checked_rate};
use super::group::{Group, Rule};
use super::rule::UpdateRule;
use super::state::State;
use crate::{Param, mistakes};

/// Updates some parameters in place, by [`Sgd`](crate::Sgd), [`Adam`](crate::Adam),
/// [`AdamW`](crate::AdamW), [`RmsProp`](crate::RmsProp) or a [rule of your own](UpdateRule).
///
/// ```
/// use sconce::nn::{Linear, Module, Optimizer, Sgd};
/// use sconce::{Generator, NdArray, prelude::*};
///
/// let device = Device::<NdArray>::default();
/// let layer = Linear::new(1, 1, &device)?;
/// layer.initialize(&mut Generator::seed(0))?;
/// layer.requires_grad(true)?;
/// let mut optimizer = Optimizer::new(layer.parameters(), Sgd::new(0.25))?;
/// let error = || layer.forward(Tensor::ones([1], DType::F32, &device)?)? - 3.0;
/// optimizer.step(&mut error()?.square()?.backward()?)?;
/// assert!(error()?.item::<f32>()?.abs() < 1e-6);
/// # Result::<()>::Ok(())
/// ```
#[derive(Debug)]
pub struct Optimizer<B: Backend> {
    pub(super) slots: Vec<Slot<B>>,
    /// There is one at least.
    pub(super) groups: Vec<Group<B>>,
    pub(super) keeps_masters: bool,
    pub(super) steps: u64,
    /// Whether it has looked for parameters that do not learn.
    has_checked: bool,
}

#[derive(Debug)]
pub(super) struct Slot<B: Backend> {
    pub(super) name: String,
    pub(super) param: Param<B>,
    pub(super) group: usize,
    pub(super) state: State<B>,
}

impl<B: Backend> Optimizer<B> {
    /// Takes named parameters, as [`Module::parameters`](crate::Module::parameters) gives them. One
    /// that comes twice is updated once. They are the group 0.
    pub fn new(
        parameters: impl IntoIterator<Item = (impl Into<String>, Param<B>)>,
        algorithm: impl Into<Algorithm>,
    ) -> Result<Self> {
        Self::empty().with_group(parameters, algorithm)
    }

    /// As [`new`](Self::new), with a rule of your own and its learning rate.
    pub fn with_rule(
        parameters: impl IntoIterator<Item = (impl Into<String>, Param<B>)>,
        rule: impl UpdateRule<B>,
        rate: f64,
    ) -> Result<Self> {
        Self::empty().with_rule_group(parameters, rule, rate)
    }

    /// Adds a group of other parameters, with an algorithm, a rate and a weight decay of their own. The groups are
    /// numbered in order.
    ///
    /// ```
    /// use sconce::nn::{AdamW, Linear, Module, Optimizer};
    /// use sconce::{NdArray, prelude::*};
    ///
    /// let layer = Linear::new(2, 2, &Device::<NdArray>::default())?;
    /// let (matrices, others): (Vec<_>, Vec<_>) = layer.parameters().into_iter().partition(|it| it.1.shape().len() > 1);
    /// let optimizer = Optimizer::new(matrices, AdamW::new(1e-3))?.with_group(others, AdamW::new(2e-3).weight_decay(0.0))?;
    /// assert_eq!(optimizer.learning_rates(), [1e-3, 2e-3]);
    /// # Result::<()>::Ok(())
    /// ```
    pub fn with_group(
        self,
        parameters: impl IntoIterator<Item = (impl Into<String>, Param<B>)>,
        algorithm: impl Into<Algorithm>,
    ) -> Result<Self> {
        let algorithm = algorithm.into().checked()?;
        self.extended(parameters, Rule::BuiltIn(algorithm), algorithm.rate)
    }

    /// As [`with_group`](Self::with_group), with a rule of your own and its learning rate.
    pub fn with_rule_group(
        self,
        parameters: impl IntoIterator<Item = (impl Into<String>, Param<B>)>,
        rule: impl UpdateRule<B>,
        rate: f64,
    ) -> Result<Self> {
        let mut taken = HashSet::from(["step", "master"]);
        if let Some(name) = rule.state_names().iter().find(|name| !taken.insert(name)) {
            return Err(invalid(format!(
                "the rule {:?} has a state {name:?}, and that name is taken",
                rule.name()
            )));
        }
        self.extended(
            parameters,
            Rule::Custom(AssertUnwindSafe(Box::new(rule))),
            checked_rate(rate)?,
        )
    }

    /// Whether a parameter in half precision has an `F32` master, which it is rounded from, so that updates too
    /// small for it add up. It has, unless this says not. An element that is set or loaded starts afresh.
    #[must_use]
    pub fn master_weights(self, master_weights: bool) -> Self {
        Self { keeps_masters: master_weights, ..self }
    }

    fn empty() -> Self {
        Self {
            slots: Vec::new(),
            groups: Vec::new(),
            keeps_masters: true,
            steps: 0,
            has_checked: false,
        }
    }

    fn extended(
        mut self,
        parameters: impl IntoIterator<Item = (impl Into<String>, Param<B>)>,
        rule: Rule<B>,
        rate: f64,
    ) -> Result<Self> {
        let (group, new) = (self.groups.len(), distinct(parameters, self.named())?);
        self.slots.extend(new.into_iter().map(|(name, param)| Slot {
            name,
            param,
            group,
            state: State::default(),
        }));
        self.groups.push(Group { rule, rate, first_rate: rate });
        Ok(self)
    }

    pub(super) fn named(&self) -> impl Iterator<Item = (&String, &Param<B>)> {
        self.slots.iter().map(|slot| (&slot.name, &slot.param))
    }

    /// How many times [`step`](Self::step) has run.
    pub fn steps(&self) -> u64 {
        self.steps
    }

    /// The rate of the next step, in the group 0.
    pub fn learning_rate(&self) -> f64 {
        self.groups[0].rate
    }

    /// The rate of the next step, in each group.
    pub fn learning_rates(&self) -> Vec<f64> {
        self.groups.iter().map(|group| group.rate).collect()
    }

    /// Sets the rate from now on, such as to [`Schedule::at`](crate::Schedule::at) of
    /// [`steps`](Self::steps).
    ///
    /// That is the rate of the group 0. Each other group keeps the ratio to it that they were made with, or its
    /// own rate if the group 0 was made with 0.
    pub fn set_learning_rate(&mut self, rate: f64) -> Result<()> {
        let first = self.groups[0].first_rate;
        self.groups[0].rate = checked_rate(rate)?;
        for group in self.groups[1..].iter_mut().filter(|_| first > 0.0) {
            group.rate = rate * (group.first_rate / first);
        }
        Ok(())
    }

    /// Sets one group's rate, and no other.
    pub fn set_group_learning_rate(&mut self, group: usize, rate: f64) -> Result<()> {
        let absent = invalid(format!("there is no group {group} among {}", self.groups.len()));
        self.groups.get_mut(group).ok_or(absent)?.rate = checked_rate(rate)?;
        Ok(())
    }

    /// Takes its parameters' gradients out of `gradients`, and updates those that had one.
    ///
    /// It is an error if none had, or if one does not fit, and then nothing changes. An update is in
    /// place unless a result of [`Param::get`] is still alive. The first step warns of the parameters
    /// that [`Module::check_training`](crate::Module::check_training) would list.
    pub fn step(&mut self, gradients: &mut Gradients<B>) -> Result<()> {
        self.try_step(gradients).map_err(|error| error.in_op("step"))
    }

    fn try_step(&mut self, gradients: &mut Gradients<B>) -> Result<()> {
        let found = self
            .slots
            .iter()
            .map(|slot| slot.has_gradient(gradients, &self.groups[slot.group].rule));
        if !found.collect::<Result<Vec<_>>>()?.contains(&true) {
            return Err(invalid(
                "none of the parameters has a gradient: call `requires_grad(true)` on their \
                 module before computing the loss, and use each set of gradients once",
            ));
        }
        if !std::mem::replace(&mut self.has_checked, true) {
            mistakes::warn(&mistakes::find(self.named(), gradients)?);
        }
        for Slot { param, group, state, .. } in
            self.slots.iter_mut().filter(|it| it.param.quantized().is_none())
        {
            param.update(|value| match gradients.remove(value) {
                Some(gradient) => {
                    self.groups[*group].update(value, gradient, state, self.keeps_masters)
                }
                None => Ok(()),
            })?;
        }
        self.steps += 1;
        Ok(())
    }
}

impl<B: Backend> Slot<B> {
    fn has_gradient(&self, gradients: &Gradients<B>, rule: &Rule<B>) -> Result<bool> {
        let value = self.param.slot.leaf()?;
        let Some(gradient) = gradients.get(&value) else { return Ok(false) };
        let misfit = |it: &&Tensor<B>| it.shape() != value.shape();
        match self
            .state
            .moments
            .iter()
            .filter(|_| rule.keeps_shapes())
            .chain([gradient])
            .find(misfit)
        {
            Some(other) => {
                let (name, now, then) = (&self.name, value.shape(), other.shape());
                let message = format!(
                    "{name:?} is {now:?}, but was {then:?} for its gradient or an earlier step"
                );
                Err(Error::new(ErrorKind::Shape, message))
            }
            None => Ok(true),
        }
    }
}

/// `parameters` with each once. None may be among the `earlier` ones, or have another's name.
pub(super) fn distinct<'a, B: Backend>(
    parameters: impl IntoIterator<Item = (impl Into<String>, Param<B>)>,
    earlier: impl IntoIterator<Item = (&'a String, &'a Param<B>)>,
) -> Result<Vec<(String, Param<B>)>> {
    let (mut names, taken): (HashSet<_>, HashSet<_>) =
        earlier.into_iter().map(|it| (it.0.clone(), it.1.id())).unzip();
    let mut ids = HashSet::new();
    let checked =
        parameters.into_iter().filter(|(_, param)| ids.insert(param.id())).map(|(name, param)| {
            let name: String = name.into();
            if taken.contains(&param.id()) {
                return Err(invalid(format!("{name:?} is in two groups")));
            }
            if !names.insert(name.clone()) {
                return Err(invalid(format!(
                    "two parameters are called {name:?}: give each model's a prefix"
                )));
            }
            Ok((name, param))
        });
    checked.collect()
}

pub(super) fn invalid(message: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::InvalidArgument, message)
}
