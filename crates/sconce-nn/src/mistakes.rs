//! The mistakes that train nothing, and give no error.

use std::fmt;

use sconce_core::{Backend, Gradients, Result};

use crate::slot::Origin;
use crate::{Param, warning};

/// A parameter that does not learn. See [`Module::check_training`](crate::Module::check_training).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TrainingMistake {
    /// The parameter's name.
    pub name: String,
    /// What is wrong with it.
    pub kind: MistakeKind,
}

/// Why a parameter does not learn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum MistakeKind {
    /// It still has the zeros of a new layer, which was neither loaded nor initialised.
    Uninitialized,
    /// It is frozen at a new layer's first values. One that was loaded or set may well be frozen.
    FrozenNew,
    /// It asks for gradients, and the loss gave it none.
    NoGradient,
}

impl MistakeKind {
    fn advice(self) -> &'static str {
        match self {
            Self::Uninitialized => {
                "neither loaded nor initialised: load weights, or call `initialize`"
            }
            Self::FrozenNew => "new, but frozen: call `requires_grad(true)` on the layer",
            Self::NoGradient => {
                "not used by the loss: if that was computed from a tensor that `get` gave before \
                 `requires_grad`, call `get` again"
            }
        }
    }
}

impl fmt::Display for TrainingMistake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} is {}", self.name, self.kind.advice())
    }
}

pub(crate) fn find<'a, B: Backend>(
    parameters: impl IntoIterator<Item = (&'a String, &'a Param<B>)>,
    gradients: &Gradients<B>,
) -> Result<Vec<TrainingMistake>> {
    let mut found = Vec::new();
    for (name, param) in parameters {
        let value = param.slot.leaf()?;
        let kind = match (param.slot.origin(), value.is_tracked()) {
            (Origin::Placeholder, _) => MistakeKind::Uninitialized,
            (Origin::Initialized, false) => MistakeKind::FrozenNew,
            (_, true) if gradients.get(&value).is_none() => MistakeKind::NoGradient,
            _ => continue,
        };
        found.push(TrainingMistake { name: name.clone(), kind });
    }
    Ok(found)
}

/// Writes a line for each kind of mistake.
pub(crate) fn warn(mistakes: &[TrainingMistake]) {
    const MOST_NAMED: usize = 8;
    for kind in [MistakeKind::Uninitialized, MistakeKind::FrozenNew, MistakeKind::NoGradient] {
        let names: Vec<_> =
            mistakes.iter().filter(|it| it.kind == kind).map(|it| &it.name).collect();
        let (shown, others) = names.split_at(names.len().min(MOST_NAMED));
        let more =
            if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
        if !names.is_empty() {
            warning::warn(
                "sconce::training",
                format_args!("the parameters {shown:?}{more} are {}", kind.advice()),
            );
        }
    }
}
