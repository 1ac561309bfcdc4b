//! Where a rule puts its inputs' gradients.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use super::graph::{Edge, Node, Saved};
use crate::error::ensure;
use crate::layout::Dims;
use crate::{Backend, Device, Result, Tensor};

/// The gradient so far of each node that has been reached, by its id.
pub(super) type Pending<B> = BTreeMap<u64, (Edge<B>, Tensor<B>)>;

pub(super) struct Sink<'a, B: Backend> {
    /// The node whose rule is running.
    pub(super) node: &'a Arc<Node<B>>,
    /// There is an edge for each input whose gradient is wanted.
    pub(super) edges: &'a [Option<Edge<B>>],
    pub(super) pending: &'a mut Pending<B>,
}

impl<B: Backend> Sink<'_, B> {
    pub(super) fn wants(&self, input: usize) -> bool {
        matches!(self.edges.get(input), Some(Some(_)))
    }

    /// The op's saved result, widened, and tied to its node again.
    pub(super) fn result(&self, saved: Saved<B>) -> Result<Tensor<B>> {
        Tensor { node: Some(self.node.clone()), ..saved.into_tensor()? }.widen()
    }

    /// Computes the gradient of `input`, if that is tracked. It may have any float dtype, and any
    /// shape that the input broadcasts to.
    pub(super) fn give(
        &mut self,
        input: usize,
        gradient: impl FnOnce() -> Result<Tensor<B>>,
    ) -> Result<()> {
        match self.edges.get(input) {
            Some(Some(edge)) => add(self.pending, edge, gradient()?),
            _ => Ok(()),
        }
    }

    /// Lets `add_part` add to the gradient of `input` so far, which starts as zeros on `device`.
    /// So a rule for a small part of an input costs only as much as that part.
    pub(super) fn add_in_place(
        &mut self,
        input: usize,
        device: &Device<B>,
        add_part: impl FnOnce(&mut Tensor<B>) -> Result<()>,
    ) -> Result<()> {
        let Some(Some(edge)) = self.edges.get(input) else { return Ok(()) };
        let (dtype, is_alike) = (edge.dtype.widened(), |it: &Tensor<B>| it.shape() == &*edge.shape);
        match self.pending.get_mut(&edge.node.id) {
            Some((_, sum)) if is_alike(sum) && sum.dtype == dtype => add_part(sum),
            _ => {
                let mut total = Tensor::zeros(&*edge.shape, dtype, device)?;
                add_part(&mut total)?;
                add(self.pending, edge, total)
            }
        }
    }
}

pub(super) fn add<B: Backend>(
    pending: &mut Pending<B>,
    edge: &Edge<B>,
    gradient: Tensor<B>,
) -> Result<()> {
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
