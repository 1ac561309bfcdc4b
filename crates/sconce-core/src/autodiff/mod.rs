//! Reverse-mode differentiation.
//!
//! A tensor carries a [`Node`] only if one of its inputs did. An op that has a rule hands its
//! operands to that node's [`Recorder`], which runs the op with recording off and ties the result to
//! its inputs. Other ops are composed from those. If tracked floats reach a kernel or a layout by
//! any other way, the result gets a node that fails at `backward`, so no gradient is ever lost.
//!
//! Rules are written in tensor ops. For a second derivative they run with recording on.

mod backward;
mod call;
mod custom;
mod graph;
mod jacobian;
mod recompute;
mod rules;
mod sink;
mod walk;

use std::cell::Cell;

pub use backward::{GradOptions, Gradients};
pub(crate) use call::{Call, Recorder};
pub(crate) use graph::Node;
pub(crate) use rules::structured::Backward;
pub(crate) use walk::Replay;

use crate::domain::Domain;
use crate::error::op;
use crate::{Backend, Result, Tensor};

thread_local! {
    static RECORDS: Cell<bool> = const { Cell::new(true) };
}

/// Runs `work` with nothing recorded on this thread. Calls may nest.
///
/// No result of an op in it is tracked, and a leaf that is updated in it stays the same leaf.
///
/// ```
/// # use sconce::{NdArray, prelude::*};
/// let mut x = Tensor::<NdArray>::scalar(3.0f32, &Device::default())?.requires_grad()?;
/// let gradients = x.clone().square()?.backward()?;
/// sconce::no_grad(|| x.sub_assign(gradients.get(&x).unwrap() * 0.5))?;
/// assert_eq!((x.item::<f32>()?, x.is_tracked()), (0.0, true));
/// # Result::<()>::Ok(())
/// ```
pub fn no_grad<R>(work: impl FnOnce() -> R) -> R {
    recording(false, work)
}

/// Runs `work` with ops recorded on this thread, even inside [`no_grad`].
///
/// ```
/// # use sconce::{NdArray, enable_grad, no_grad, prelude::*};
/// let x = Tensor::<NdArray>::scalar(3.0f32, &Device::default())?.requires_grad()?;
/// assert!(no_grad(|| enable_grad(|| x.exp()))?.is_tracked());
/// # Result::<()>::Ok(())
/// ```
pub fn enable_grad<R>(work: impl FnOnce() -> R) -> R {
    recording(true, work)
}

/// Runs `work` with recording on or off, and puts that back afterwards, after a panic too.
#[inline]
pub(crate) fn recording<R>(is_on: bool, work: impl FnOnce() -> R) -> R {
    struct Outer(bool);

    impl Drop for Outer {
        #[inline]
        fn drop(&mut self) {
            RECORDS.with(|records| records.set(self.0));
        }
    }

    let _outer = Outer(RECORDS.replace(is_on));
    work()
}

/// Whether ops are being recorded. Inside a rule, that means that it will be differentiated.
pub(crate) fn is_recording() -> bool {
    RECORDS.get()
}

/// What records an op on `inputs`, if one of them is tracked and recording is on.
#[inline]
pub(crate) fn recorder<'a, B: Backend>(
    inputs: impl IntoIterator<Item = &'a Tensor<B>>,
) -> Option<Recorder<B>> {
    let node = inputs.into_iter().find_map(|input| input.node.as_ref())?;
    RECORDS.get().then(|| node.recorder())
}

/// # Tracking gradients
impl<B: Backend> Tensor<B> {
    /// Makes these floats a leaf: what is computed from it is recorded, and
    /// [`backward`](Self::backward) finds its gradient. Its clones are the same leaf.
    ///
    /// A tensor that is tracked already stays tied to its inputs, and its gradient is kept too.
    ///
    /// ```
    /// # use sconce::{NdArray, prelude::*};
    /// let x = Tensor::<NdArray>::from_array([1.0f32, 2.0], &Device::default())?.requires_grad()?;
    /// let gradients = x.clone().square()?.sum(..)?.backward()?;
    /// assert_eq!(gradients.get(&x).unwrap().to_vec::<f32>()?, [2.0, 4.0]);
    /// # Result::<()>::Ok(())
    /// ```
    #[doc(alias("requires_grad_"))]
    pub fn requires_grad(mut self) -> Result<Self> {
        op("requires_grad", || Domain::Floats.check(self.dtype))?;
        self.node.get_or_insert_with(|| Node::leaf(call::record)).keep_gradient();
        Ok(self)
    }

    /// The same values, with no tie to what they were computed from.
    ///
    /// ```
    /// # use sconce::{NdArray, prelude::*};
    /// let x = Tensor::<NdArray>::scalar(1.0f32, &Device::default())?.requires_grad()?;
    /// assert!(!x.detach().exp()?.is_tracked());
    /// # Result::<()>::Ok(())
    /// ```
    #[must_use]
    pub fn detach(mut self) -> Self {
        self.node = None;
        self
    }

    /// If this tensor is tracked, a new leaf with its values, and else the tensor as it is.
    #[doc = example!(x = [1.0] => x.new_leaf().is_tracked(), false)]
    #[must_use]
    pub fn new_leaf(mut self) -> Self {
        self.node = self.node.map(|node| Node::leaf(node.recorder()));
        self
    }

    /// The result of an op that has nothing to do. Like any other, it is not tracked in [`no_grad`].
    #[inline]
    pub(crate) fn unchanged(self) -> Self {
        if self.node.is_none() || RECORDS.get() { self } else { self.detach() }
    }

    /// Whether this is a leaf, or was computed from one while recording was on.
    pub fn is_tracked(&self) -> bool {
        self.node.is_some()
    }

    /// Replaces this tensor with `values`, detached. A leaf stays the same leaf, if they are floats.
    ///
    /// ```
    /// # use sconce::{NdArray, prelude::*};
    /// let mut x = Tensor::<NdArray>::scalar(1.0f32, &Device::default())?.requires_grad()?;
    /// x.set_values(x.clone().exp()?);
    /// assert_eq!(x.backward()?.get(&x).unwrap().item::<f32>()?, 1.0);
    /// # Result::<()>::Ok(())
    /// ```
    pub fn set_values(&mut self, values: Self) {
        let node = self.node.take().filter(|node| node.is_leaf() && values.dtype.is_float());
        *self = Self { node, ..values };
    }
}
