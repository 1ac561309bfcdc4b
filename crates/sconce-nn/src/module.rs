//! Walking a model's parameters and buffers by name.

use std::collections::HashMap;
use std::path::Path;

use sconce_core::{Backend, DType, Device, Error, ErrorKind, Generator, Gradients, Result, Tensor};
use sconce_io::Weights;

use crate::member::{Member, State};
use crate::slot::StateId;
use crate::{
    Buffer, LoadOptions, LoadReport, Mode, Param, SharedGenerator, TrainingMistake, checkpoint,
    deep_copy, load, mistakes,
};

/// Something that holds parameters and buffers. [Derive it](derive@crate::Module).
///
/// Each has PyTorch's dotted name, such as `layers.0.weight`. One that is reached by several paths
/// comes once, under the first.
///
/// Implement only [`visit`](Self::visit). A parent reaches its parts through that alone, so it would
/// not call another method that a part had replaced.
///
/// A clone of a module shares its parameters, buffers and mode, since [`Param`] clones do. So
/// `vec![layer; 3]` is one layer used three times: call the constructor, or
/// [`deep_copy`](Self::deep_copy), for each that should differ.
pub trait Module<B: Backend> {
    /// Calls [`Visitor::child`] for each part.
    fn visit(&self, visitor: &mut Visitor<B>);

    /// What is learned, in the order of the fields.
    fn parameters(&self) -> Vec<(String, Param<B>)> {
        let named = |mut member: Member<B>| match member.state {
            State::Param(param) => Some((member.names.swap_remove(0), param)),
            State::Buffer(_) => None,
        };
        members(self).into_iter().filter_map(named).collect()
    }

    /// What is not learned, saved or not, in the order of the fields.
    fn buffers(&self) -> Vec<(String, Buffer<B>)> {
        let named = |mut member: Member<B>| match member.state {
            State::Buffer(buffer) => Some((member.names.swap_remove(0), buffer)),
            State::Param(_) => None,
        };
        members(self).into_iter().filter_map(named).collect()
    }

    /// Says whether gradients are found for the parameters that are floats, and not quantised. They
    /// start as not.
    fn requires_grad(&self, requires_grad: bool) -> Result<()> {
        let mut floats = self.parameters().into_iter().filter(|(_, it)| it.slot.has_floats());
        floats.try_for_each(|(_, parameter)| parameter.requires_grad(requires_grad))
    }

    /// Draws first values for each parameter that has an [`Init`](crate::Init). The layers' are
    /// PyTorch's. A model that is not loaded needs this before it can learn.
    fn initialize(&self, generator: &mut Generator) -> Result<()> {
        self.parameters().iter().try_for_each(|(_, parameter)| parameter.initialize(generator))
    }

    /// The gradient of each parameter that has one in `gradients`, in the order of the fields.
    fn named_gradients(&self, gradients: &Gradients<B>) -> Vec<(String, Tensor<B>)> {
        let named = |(name, param): (_, Param<B>)| Some((name, param.gradient(gradients)?.clone()));
        self.parameters().into_iter().filter_map(named).collect()
    }

    /// The parameters that `gradients`, from one loss, show not to be learning.
    ///
    /// An [`Optimizer`](crate::Optimizer) warns of these at its first step, but sees only its own.
    fn check_training(&self, gradients: &Gradients<B>) -> Result<Vec<TrainingMistake>> {
        mistakes::find(self.parameters().iter().map(|(name, param)| (name, param)), gradients)
    }

    /// From now on, dropout draws from `generator`, and batch norm uses and records each batch's
    /// own statistics. It has no bearing on gradients.
    fn train(&self, generator: &SharedGenerator) {
        visit(self).modes.iter().for_each(|mode| mode.set(Some(generator)));
    }

    /// Ends [`train`](Self::train). This is how a module starts.
    fn eval(&self) {
        visit(self).modes.iter().for_each(|mode| mode.set(None));
    }

    /// Moves every parameter and buffer. After an error, some may have moved.
    fn to_device(&self, device: &Device<B>) -> Result<()> {
        members(self).iter().try_for_each(|member| member.slot().move_to(device))
    }

    /// Casts every parameter and buffer of floats to the float type `dtype`. What is quantised stays so.
    fn to_dtype(&self, dtype: DType) -> Result<()> {
        if !dtype.is_float() {
            let message = format!("to_dtype: a module's floats cannot become {dtype}");
            return Err(Error::new(ErrorKind::DType, message));
        }
        let floats = |member: &Member<B>| member.slot().has_floats();
        members(self).into_iter().filter(floats).try_for_each(|member| member.slot().cast(dtype))
    }

    /// A module with the same values, whose parameters, buffers and mode are its own. Weights that
    /// are tied within it stay tied. A tensor takes new memory only once either module changes it.
    ///
    /// State behind an `Arc` or a reference cannot be copied, and is an `InvalidArgument` error.
    fn deep_copy(&self) -> Result<Self>
    where
        Self: Clone,
    {
        deep_copy::deep_copy(self)
    }

    /// Gives the parameters and buffers the values in `weights`, each on the device that it is on.
    ///
    /// Names, shapes and the memory budget are checked before any data is read. After an error,
    /// the module is as it was. So the old values stay until all the new ones are in memory.
    fn load_weights(&self, weights: &Weights, options: &LoadOptions) -> Result<LoadReport> {
        load::load(&saved_members(self), weights, options)
    }

    /// The memory that [`load_weights`](Self::load_weights) takes for a file that has every tensor,
    /// in row-major order. It needs no file, so a model can be refused before it is downloaded.
    fn bytes_to_load(&self) -> u64 {
        load::bytes_needed(&saved_members(self))
    }

    /// Writes the parameters and buffers as a safetensors file, which Python opens too.
    ///
    /// If this fails or is killed, an earlier file is left whole.
    fn save_checkpoint(&self, path: impl AsRef<Path>) -> Result<()>
    where
        Self: Sized,
    {
        checkpoint::save(&saved_members(self), Vec::new(), &[], path.as_ref())
    }

    /// [`load_weights`](Self::load_weights) from a file or a folder, with the default options.
    fn load_checkpoint(&self, path: impl AsRef<Path>) -> Result<()>
    where
        Self: Sized,
    {
        self.load_weights(&Weights::open(path)?, &LoadOptions::default()).map(drop)
    }
}

/// Collects the parameters and buffers of a [`Module`].
pub struct Visitor<B: Backend> {
    path: String,
    pub(crate) members: Vec<Member<B>>,
    positions: HashMap<StateId, usize>,
    pub(crate) modes: Vec<Mode>,
}

impl<B: Backend> Visitor<B> {
    /// Visits `module` under `name`. An empty name adds nothing to the path.
    pub fn child(&mut self, name: &str, module: &(impl Module<B> + ?Sized)) {
        let len = self.path.len();
        self.path.extend((len > 0 && !name.is_empty()).then_some('.'));
        self.path.push_str(name);
        module.visit(self);
        self.path.truncate(len);
    }

    fn add(&mut self, state: State<B>) {
        let mut member = Member { names: Vec::new(), state };
        let name = if self.path.is_empty() { &member.slot().name } else { &self.path }.clone();
        match self.positions.get(&member.slot().id).map(|&position| &mut self.members[position]) {
            Some(earlier) => {
                earlier.names.push(name);
                if !earlier.is_saved() {
                    earlier.state = member.state;
                }
            }
            None => {
                member.names.push(name);
                self.positions.insert(member.slot().id, self.members.len());
                self.members.push(member);
            }
        }
    }
}

impl<B: Backend> Module<B> for Param<B> {
    fn visit(&self, visitor: &mut Visitor<B>) {
        visitor.add(State::Param(self.clone()));
    }
}

impl<B: Backend> Module<B> for Buffer<B> {
    fn visit(&self, visitor: &mut Visitor<B>) {
        visitor.add(State::Buffer(self.clone()));
    }
}

impl<B: Backend> Module<B> for Mode {
    fn visit(&self, visitor: &mut Visitor<B>) {
        visitor.modes.push(self.clone());
    }
}

pub(crate) fn visit<B: Backend>(module: &(impl Module<B> + ?Sized)) -> Visitor<B> {
    let (members, positions, modes) = Default::default();
    let mut visitor = Visitor { path: String::new(), members, positions, modes };
    module.visit(&mut visitor);
    visitor
}

fn members<B: Backend>(module: &(impl Module<B> + ?Sized)) -> Vec<Member<B>> {
    visit(module).members
}

pub(crate) fn saved_members<B: Backend>(module: &(impl Module<B> + ?Sized)) -> Vec<Member<B>> {
    members(module).into_iter().filter(Member::is_saved).collect()
}
