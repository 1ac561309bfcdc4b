//! A parameter or a buffer, with the names that a module gives it.

use sconce_core::Backend;

use crate::deep_copy::Shared;
use crate::slot::Slot;
use crate::{Buffer, Param};

/// One slot of a module, with each path that reaches it. There is at least one.
pub(crate) struct Member<B: Backend> {
    pub(crate) names: Vec<String>,
    pub(crate) state: State<B>,
}

pub(crate) enum State<B: Backend> {
    Param(Param<B>),
    Buffer(Buffer<B>),
}

impl<B: Backend> Member<B> {
    pub(crate) fn slot(&self) -> &Shared<Slot<B>> {
        match &self.state {
            State::Param(param) => &param.slot,
            State::Buffer(buffer) => &buffer.slot,
        }
    }

    /// Whether it was made by a normalisation layer.
    pub(crate) fn is_of_norm(&self) -> bool {
        match &self.state {
            State::Param(param) => param.of_norm,
            State::Buffer(buffer) => buffer.of_norm,
        }
    }

    pub(crate) fn is_optional(&self) -> bool {
        matches!(&self.state, State::Buffer(buffer) if buffer.optional)
    }

    pub(crate) fn is_saved(&self) -> bool {
        !matches!(&self.state, State::Buffer(buffer) if !buffer.is_saved())
    }
}
