//! Asking for gradients.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fmt;

use super::graph::Node;
use super::walk::Walk;
use crate::args::IntoTensor;
use crate::domain::Domain;
use crate::error::{ensure, error, op};
use crate::{Backend, Result, Tensor};

/// What [`Tensor::backward`] found: for each leaf that the loss depends on, a tensor of that
/// leaf's shape and dtype.
#[derive(Clone, Default)]
pub struct Gradients<B: Backend>(BTreeMap<u64, Gradient<B>>);

#[derive(Clone)]
struct Gradient<B: Backend> {
    value: Tensor<B>,
    /// The running sum that `value` is rounded from, once half precision has been accumulated.
    unrounded: Option<Tensor<B>>,
}

impl<B: Backend> Gradient<B> {
    fn add(&mut self, other: Self) -> Result<()> {
        let dtype = self.value.dtype;
        if dtype == dtype.widened() {
            return self.value.add_assign(other.value);
        }
        self.value.check_same_kind(&other.value)?;
        let sum = match &mut self.unrounded {
            Some(sum) => sum,
            None => self.unrounded.insert(self.value.clone().widen()?),
        };
        sum.add_assign(other.unrounded.unwrap_or(other.value).widen())?;
        self.value = sum.clone().cast(dtype)?;
        Ok(())
    }
}

impl<B: Backend> Gradients<B> {
    /// The gradient of `x`. There is none unless it is a leaf that the loss was computed from.
    pub fn get(&self, x: &Tensor<B>) -> Option<&Tensor<B>> {
        Some(&self.0.get(&x.node.as_ref()?.id)?.value)
    }

    /// The gradient of `x`, to change.
    pub fn get_mut(&mut self, x: &Tensor<B>) -> Option<&mut Tensor<B>> {
        let gradient = self.0.get_mut(&x.node.as_ref()?.id)?;
        gradient.unrounded = None;
        Some(&mut gradient.value)
    }

    /// Takes the gradient of `x` out, so that an op can reuse its buffer.
    pub fn remove(&mut self, x: &Tensor<B>) -> Option<Tensor<B>> {
        Some(self.0.remove(&x.node.as_ref()?.id)?.value)
    }

    /// Sets the gradient of the tracked `x`. It is floats of the same shape, on the same device.
    pub fn insert(&mut self, x: &Tensor<B>, gradient: impl IntoTensor<B>) -> Result<()> {
        let value = gradient.into_tensor()?.detach();
        op("insert", || {
            let node = x
                .node
                .as_ref()
                .ok_or_else(|| error!(InvalidArgument, "the tensor is not tracked"))?;
            Domain::Floats.check(value.dtype)?;
            x.check_same_device(&value)?;
            let (ours, theirs) = (x.shape(), value.shape());
            ensure!(ours == theirs, Shape, "the tensor is {ours:?}, and its gradient {theirs:?}");
            self.0.insert(node.id, Gradient { value, unrounded: None });
            Ok(())
        })
    }

    /// How many gradients there are.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Every gradient, in the order that the leaves were made.
    pub fn values(&self) -> impl ExactSizeIterator<Item = &Tensor<B>> {
        self.0.values().map(|gradient| &gradient.value)
    }

    /// Every gradient, to change.
    pub fn values_mut(&mut self) -> impl ExactSizeIterator<Item = &mut Tensor<B>> {
        self.0.values_mut().map(|gradient| {
            gradient.unrounded = None;
            &mut gradient.value
        })
    }

    /// Adds the gradients of another loss, such as that of the next part of a large batch. The
    /// running sum of half-precision ones is kept in `F32`.
    pub fn accumulate(&mut self, other: Self) -> Result<()> {
        other.0.into_iter().try_for_each(|(id, gradient)| match self.0.entry(id) {
            Entry::Occupied(mut sum) => op("accumulate", || sum.get_mut().add(gradient)),
            Entry::Vacant(place) => {
                place.insert(gradient);
                Ok(())
            }
        })
    }
}

impl<B: Backend> fmt::Debug for Gradients<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Gradients({:?})", self.0.values().map(|it| it.value.shape()).collect::<Vec<_>>())
    }
}

/// The options of [`Tensor::gradients`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct GradOptions {
    create_graph: bool,
    retain_graph: Option<bool>,
}

impl GradOptions {
    /// Records how the gradients are computed, so that they can be differentiated in turn. The
    /// default is false.
    #[must_use]
    pub fn create_graph(self, create_graph: bool) -> Self {
        Self { create_graph, ..self }
    }

    /// Keeps the graph, so that it can give gradients again. The default is what
    /// [`create_graph`](Self::create_graph) is.
    #[must_use]
    pub fn retain_graph(self, retain_graph: bool) -> Self {
        Self { retain_graph: Some(retain_graph), ..self }
    }
}

/// # Computing gradients
impl<B: Backend> Tensor<B> {
    /// The gradient of this loss, which has one element, for each leaf that it was computed from.
    ///
    /// The graph is freed on the way, so a second `backward` through any of it is an
    /// `InvalidArgument` error. So is one on a tensor that is not tracked. The gradients are not
    /// tracked themselves. [`gradients`](Self::gradients) can keep the graph, and track them.
    ///
    /// ```
    /// # use sconce::{NdArray, prelude::*};
    /// let x = Tensor::<NdArray>::scalar(3.0f32, &Device::default())?.requires_grad()?;
    /// let loss = (&x * &x + &x)?;
    /// assert_eq!(loss.backward()?.get(&x).unwrap().item::<f32>()?, 7.0);
    /// assert!(loss.backward().is_err());
    /// # Result::<()>::Ok(())
    /// ```
    pub fn backward(&self) -> Result<Gradients<B>> {
        let found = op("backward", || Walk::TO_ALL_LEAVES.run(self, self.seed()?))?;
        let entry = |(id, value)| (id, Gradient { value, unrounded: None });
        Ok(Gradients(found.into_iter().map(entry).collect()))
    }

    /// The gradient of this loss, which has one element, for each of `inputs`.
    ///
    /// Each must be tracked, and need not be a leaf. One that the loss does not depend on gets zeros.
    /// Only the part of the graph that leads to them is run, and freed. A part that was freed
    /// earlier, or has no gradient, is an error if it was computed after any of them.
    ///
    /// ```
    /// # use sconce::{GradOptions, NdArray, prelude::*};
    /// let x = Tensor::<NdArray>::scalar(2.0f32, &Device::default())?.requires_grad()?;
    /// let options = GradOptions::default().create_graph(true);
    /// let slope = x.clone().pow(3)?.gradients(&[&x], options)?.remove(0);
    /// let bend = slope.gradients(&[&x], GradOptions::default())?.remove(0);
    /// assert_eq!((slope.item::<f32>()?, bend.item::<f32>()?), (12.0, 12.0));
    /// # Result::<()>::Ok(())
    /// ```
    #[doc(alias("grad"))]
    pub fn gradients(
        &self,
        inputs: impl IntoIterator<Item: IntoTensor<B>>,
        options: GradOptions,
    ) -> Result<Vec<Self>> {
        let inputs = Self::list(inputs)?;
        op("gradients", || self.gradients_for(&inputs, options))
    }

    fn gradients_for(&self, inputs: &[Self], options: GradOptions) -> Result<Vec<Self>> {
        let id = |(position, input): (usize, &Self)| {
            let remedy = "call `requires_grad()` on it, and then compute the loss";
            let untracked = || error!(InvalidArgument, "input {position} is not tracked: {remedy}");
            input.node.as_ref().map(|node| node.id).ok_or_else(untracked)
        };
        let ids = inputs.iter().enumerate().map(id).collect::<Result<Vec<_>>>()?;
        let records = options.create_graph;
        let walk = Walk {
            targets: Some(&ids),
            floor: 0,
            retains: options.retain_graph.unwrap_or(records),
            records,
        };
        let found = walk.run(self, self.seed()?)?;
        let gradient = |(input, id): (&Self, &u64)| {
            let mut gradient = found.get(id).cloned().map_or_else(|| input.zeros_like(), Ok)?;
            // A gradient that is constant has a derivative too, which is zero.
            gradient.node = gradient.node.or_else(|| records.then(Node::constant));
            Ok(gradient)
        };
        inputs.iter().zip(&ids).map(gradient).collect()
    }

    /// A loss's gradient for itself.
    fn seed(&self) -> Result<Self> {
        let shape = self.shape();
        ensure!(
            self.numel() == 1,
            Shape,
            "a loss has one element, got the shape {shape:?}: take its sum or its mean"
        );
        self.ones_like()
    }
}
