//! Walking a graph from a loss back to its leaves.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fmt;

use super::graph::{Edge, State};
use super::no_grad;
use crate::error::{ensure, error, op};
use crate::layout::Dims;
use crate::{Backend, Result, Tensor};

/// What [`Tensor::backward`] found: for each leaf that the loss depends on, a tensor of that
/// leaf's shape and dtype.
#[derive(Clone, Default)]
pub struct Gradients<B: Backend>(BTreeMap<u64, Tensor<B>>);

impl<B: Backend> Gradients<B> {
    /// The gradient of `x`. There is none unless it is a leaf that the loss was computed from.
    pub fn get(&self, x: &Tensor<B>) -> Option<&Tensor<B>> {
        self.0.get(&x.node.as_ref()?.id)
    }

    /// The gradient of `x`, to change.
    pub fn get_mut(&mut self, x: &Tensor<B>) -> Option<&mut Tensor<B>> {
        self.0.get_mut(&x.node.as_ref()?.id)
    }

    /// Takes the gradient of `x` out, so that an op can reuse its buffer.
    pub fn remove(&mut self, x: &Tensor<B>) -> Option<Tensor<B>> {
        self.0.remove(&x.node.as_ref()?.id)
    }

    /// Adds the gradients of another loss, such as that of the next part of a large batch.
    pub fn accumulate(&mut self, other: Self) -> Result<()> {
        other.0.into_iter().try_for_each(|(id, gradient)| match self.0.entry(id) {
            Entry::Occupied(mut sum) => op("accumulate", || sum.get_mut().add_assign(gradient)),
            Entry::Vacant(place) => {
                place.insert(gradient);
                Ok(())
            }
        })
    }
}

impl<B: Backend> fmt::Debug for Gradients<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Gradients({:?})", self.0.values().map(Tensor::shape).collect::<Vec<_>>())
    }
}

impl<B: Backend> Tensor<B> {
    /// The gradient of this loss, which has one element, for each leaf that it was computed from.
    ///
    /// The graph is freed on the way, so a second `backward` through any of it is an
    /// `InvalidArgument` error. So is one on a tensor that is not tracked. The gradients are not
    /// tracked themselves.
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
        op("backward", || {
            let shape = self.shape();
            ensure!(
                self.numel() == 1,
                Shape,
                "a loss has one element, got the shape {shape:?}: take its sum or its mean"
            );
            self.propagate(self.ones_like()?)
        })
    }

    /// The leaves' gradients, given this tensor's.
    pub(super) fn propagate(&self, gradient: Self) -> Result<Gradients<B>> {
        let root = Edge::to(self).ok_or_else(|| {
            error!(
                InvalidArgument,
                "nothing was recorded for this loss: call `requires_grad()` on a tensor, or \
                 `requires_grad(true)` on a module, and then compute the loss from it, outside \
                 `no_grad` and with no `detach` or cast to integers on the way"
            )
        })?;
        check(&root)?;
        no_grad(|| {
            let (mut pending, mut found) = (Pending::new(), Gradients::default());
            Sink { edges: &[Some(root)], pending: &mut pending }.give(0, || Ok(gradient))?;
            // Whatever used a node has a greater id, so the last one has its whole gradient.
            while let Some((id, (Edge { node, dtype, .. }, gradient))) = pending.pop_last() {
                if node.keeps_gradient() {
                    found.0.insert(id, gradient.clone().cast(dtype)?);
                }
                if node.is_leaf() {
                    continue;
                }
                let state = std::mem::replace(&mut *node.state(), State::Freed);
                let State::Recorded { rule, edges } = state else { return Err(freed(node.op)) };
                rule(gradient, &mut Sink { edges: &edges, pending: &mut pending }).map_err(
                    |cause| {
                        crate::Error::new(
                            cause.kind(),
                            format_args!("through {}: {cause}", node.op),
                        )
                    },
                )?;
            }
            Ok(found)
        })
    }
}

/// Finds what would stop the walk, before any of the graph is freed.
fn check<B: Backend>(root: &Edge<B>) -> Result<()> {
    let mut unseen = BTreeMap::from([(root.node.id, root.node.clone())]);
    while let Some((_, node)) = unseen.pop_last() {
        match &*node.state() {
            State::Leaf => {}
            State::Recorded { edges, .. } => {
                unseen.extend(edges.iter().flatten().map(|edge| (edge.node.id, edge.node.clone())));
            }
            State::Freed => return Err(freed(node.op)),
            State::NoRule => {
                let remedy = "detach its input, or give it one by `with_gradient`";
                return Err(error!(
                    Unsupported,
                    "the loss went through {}, which has no gradient: {remedy}", node.op
                ));
            }
        }
    }
    Ok(())
}

fn freed(op: &str) -> crate::Error {
    error!(
        InvalidArgument,
        "an earlier `backward` freed the record of a `{op}` that this loss depends on: compute it \
         again, detach it, or add the losses and call `backward` once"
    )
}

/// The gradient so far of each node that has been reached, by its id.
type Pending<B> = BTreeMap<u64, (Edge<B>, Tensor<B>)>;

/// Where a rule puts its inputs' gradients.
pub(super) struct Sink<'a, B: Backend> {
    edges: &'a [Option<Edge<B>>],
    pending: &'a mut Pending<B>,
}

impl<B: Backend> Sink<'_, B> {
    pub(super) fn wants(&self, input: usize) -> bool {
        self.edges[input].is_some()
    }

    /// Computes the gradient of `input`, if that is tracked. It may have any float dtype, and any
    /// shape that the input broadcasts to.
    pub(super) fn give(
        &mut self,
        input: usize,
        gradient: impl FnOnce() -> Result<Tensor<B>>,
    ) -> Result<()> {
        match &self.edges[input] {
            Some(edge) => add(self.pending, edge, gradient()?),
            None => Ok(()),
        }
    }
}

fn add<B: Backend>(pending: &mut Pending<B>, edge: &Edge<B>, gradient: Tensor<B>) -> Result<()> {
    let gradient = summed_to(gradient, &edge.shape)?.cast(edge.dtype.widened())?;
    match pending.entry(edge.node.id) {
        Entry::Vacant(place) => drop(place.insert((edge.clone(), gradient))),
        Entry::Occupied(mut place) => {
            let (earlier, sum) = place.get_mut();
            let (a, b) = (&earlier.shape, &edge.shape);
            ensure!(a == b, Shape, "a leaf was used as {a:?}, and then with new values as {b:?}");
            *sum = sum.take().add(gradient)?;
        }
    }
    Ok(())
}

/// Undoes a broadcast from `shape`.
pub(super) fn summed_to<B: Backend>(x: Tensor<B>, shape: &[usize]) -> Result<Tensor<B>> {
    if x.shape() == shape {
        return Ok(x);
    }
    let own_len =
        |axis: usize| (axis + shape.len()).checked_sub(x.rank()).map_or(1, |own| shape[own]);
    let axes: Dims = (0..x.rank()).filter(|&axis| own_len(axis) != x.shape()[axis]).collect();
    x.sum_keepdim(axes.as_slice())?.reshape(shape)
}
