//! The optimiser, which takes each parameter through a step.

use std::collections::HashSet;

use sconce_core::{Backend, Error, ErrorKind, Gradients, Result, Tensor};

use super::algorithm::{Algorithm, checked_rate};
use super::state::State;
use crate::{Param, mistakes};

/// Updates some parameters in place, by [`Sgd`](crate::Sgd), [`Adam`](crate::Adam) or
/// [`AdamW`](crate::AdamW).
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
    pub(super) algorithm: Algorithm,
    pub(super) steps: u64,
    /// Whether it has looked for parameters that do not learn.
    has_checked: bool,
}

#[derive(Debug)]
pub(super) struct Slot<B: Backend> {
    pub(super) name: String,
    pub(super) param: Param<B>,
    pub(super) state: State<B>,
}

impl<B: Backend> Optimizer<B> {
    /// Takes named parameters, as [`Module::parameters`](crate::Module::parameters) gives them. One
    /// that comes twice is updated once. For groups with their own settings, make one for each.
    pub fn new(
        parameters: impl IntoIterator<Item = (impl Into<String>, Param<B>)>,
        algorithm: impl Into<Algorithm>,
    ) -> Result<Self> {
        let algorithm = algorithm.into().checked()?;
        let (mut slots, mut ids, mut names) = (Vec::new(), HashSet::new(), HashSet::new());
        for (name, param) in parameters.into_iter().filter(|(_, param)| ids.insert(param.id())) {
            let name: String = name.into();
            if !names.insert(name.clone()) {
                return Err(invalid(format!(
                    "two parameters are called {name:?}: give each model's a prefix"
                )));
            }
            slots.push(Slot { name, param, state: State::default() });
        }
        Ok(Self { slots, algorithm, steps: 0, has_checked: false })
    }

    /// How many times [`step`](Self::step) has run.
    pub fn steps(&self) -> u64 {
        self.steps
    }

    /// The rate of the next step.
    pub fn learning_rate(&self) -> f64 {
        self.algorithm.rate
    }

    /// Sets the rate from now on, such as to [`Schedule::at`](crate::Schedule::at) of
    /// [`steps`](Self::steps).
    pub fn set_learning_rate(&mut self, rate: f64) -> Result<()> {
        self.algorithm.rate = checked_rate(rate)?;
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
        let found = self.slots.iter().map(|slot| slot.has_gradient(gradients));
        if !found.collect::<Result<Vec<_>>>()?.contains(&true) {
            return Err(invalid(
                "none of the parameters has a gradient: call `requires_grad(true)` on their \
                 module before computing the loss, and use each set of gradients once",
            ));
        }
        if !std::mem::replace(&mut self.has_checked, true) {
            let parameters = self.slots.iter().map(|slot| (&slot.name, &slot.param));
            mistakes::warn(&mistakes::find(parameters, gradients)?);
        }
        for Slot { param, state, .. } in
            self.slots.iter_mut().filter(|it| it.param.quantized().is_none())
        {
            param.update(|value| match gradients.remove(value) {
                Some(gradient) => self.algorithm.update(value, gradient, state),
                None => Ok(()),
            })?;
        }
        self.steps += 1;
        Ok(())
    }
}

impl<B: Backend> Slot<B> {
    fn has_gradient(&self, gradients: &Gradients<B>) -> Result<bool> {
        let value = self.param.cell.leaf()?;
        let Some(gradient) = gradients.get(&value) else { return Ok(false) };
        let misfit = |it: &&Tensor<B>| it.shape() != value.shape();
        match self.state.moments.iter().chain([gradient]).find(misfit) {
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

pub(super) fn invalid(message: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::InvalidArgument, message)
}
