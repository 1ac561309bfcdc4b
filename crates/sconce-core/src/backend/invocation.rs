//! An op that a backend may run on a kernel of its own.

use smallvec::SmallVec;

use super::{Backend, View};
use crate::Result;
use crate::error::ensure;

/// What an [`Invocation`] asks for. Each means what the tensor method of its name does, and a pair
/// is `[height, width]`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Op {
    /// The input is `[batch, channels, height, width]`, or lacks the batch axis.
    #[non_exhaustive]
    MaxPool2d { size: [usize; 2], stride: [usize; 2], padding: [usize; 2] },
    /// The input is as for [`MaxPool2d`](Self::MaxPool2d).
    #[non_exhaustive]
    AvgPool2d { size: [usize; 2], stride: [usize; 2], padding: [usize; 2] },
}

/// An op with its checked inputs. Only the core makes one, so they always fit each other.
#[derive(Clone, Debug)]
pub struct Invocation<'a, B: Backend> {
    op: Op,
    inputs: SmallVec<[View<'a, B>; 4]>,
}

impl<'a, B: Backend> Invocation<'a, B> {
    pub(crate) fn new(op: Op, inputs: &[View<'a, B>]) -> Self {
        Self { op, inputs: SmallVec::from_slice(inputs) }
    }

    /// The op, with its options.
    pub fn op(&self) -> Op {
        self.op
    }

    /// The receiver, and then the op's other tensors.
    pub fn inputs(&self) -> &[View<'a, B>] {
        &self.inputs
    }

    /// The same call for a wrapped backend, whose buffers must have the same dtypes. See
    /// [`View::project`].
    pub fn project<C: Backend>(
        &self,
        inner: impl Fn(&'a B::Storage) -> Result<&'a C::Storage>,
    ) -> Result<Invocation<'a, C>> {
        let project = |view: &View<'a, B>| {
            let projected = view.project(&inner)?;
            let (ours, theirs) = (view.dtype(), projected.dtype());
            ensure!(
                ours == theirs,
                Backend,
                "a view of {ours} was projected on elements of {theirs}"
            );
            Ok(projected)
        };
        Ok(Invocation {
            op: self.op,
            inputs: self.inputs.iter().map(project).collect::<Result<_>>()?,
        })
    }
}
