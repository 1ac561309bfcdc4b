//! Walking a graph from a result back to its inputs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::graph::{Edge, Node, Rule, State};
use super::sink::{self, Pending, Sink};
use super::{is_recording, recording};
use crate::error::error;
use crate::{Backend, Error, Result, Tensor};

pub(super) struct Walk<'a> {
    /// The ids of the nodes whose gradients are wanted. By default it is all that keep theirs.
    pub(super) targets: Option<&'a [u64]>,
    /// The walk ends at each node whose id is below this, and gives its gradient, unrounded.
    pub(super) floor: u64,
    /// Whether the graph can be walked again afterwards.
    pub(super) retains: bool,
    /// Whether the rules' own ops are recorded.
    pub(super) records: bool,
}

impl Walk<'_> {
    pub(super) const TO_ALL_LEAVES: Self =
        Self { targets: None, floor: 0, retains: false, records: false };

    /// The wanted gradients by their nodes' ids, given the gradient of `root`.
    pub(super) fn run<B: Backend>(
        &self,
        root: &Tensor<B>,
        gradient: Tensor<B>,
    ) -> Result<BTreeMap<u64, Tensor<B>>> {
        let root = Edge::to(root).ok_or_else(|| {
            error!(
                InvalidArgument,
                "nothing was recorded for this loss: call `requires_grad()` on a tensor, or \
                 `requires_grad(true)` on a module, and then compute the loss from it, outside \
                 `no_grad` and with no `detach` or cast to integers on the way"
            )
        })?;
        let route = Route::plan(&root.node, self.targets, self.floor)?;
        recording(self.records, || {
            let (mut pending, mut found) = (Pending::new(), BTreeMap::new());
            sink::add(&mut pending, &root, gradient)?;
            // Whatever used a node has a greater id, so the last one has its whole gradient.
            while let Some((id, (Edge { node, dtype, .. }, gradient))) = pending.pop_last() {
                if id < self.floor {
                    found.insert(id, gradient);
                    continue;
                }
                if route.ends_at(&node) {
                    found.insert(id, gradient.clone().cast(dtype)?);
                }
                if !route.goes_through(&node) {
                    continue;
                }
                let (rule, mut edges) = self.take_rule(&node)?;
                edges.iter_mut().for_each(|edge| drop(edge.take_if(|it| !route.reaches(&it.node))));
                let sink = &mut Sink { node: &node, edges: &edges, pending: &mut pending };
                rule.run(gradient, sink).map_err(|cause| {
                    Error::new(cause.kind(), format_args!("through {}: {cause}", node.op))
                })?;
            }
            Ok(found)
        })
    }

    fn take_rule<B: Backend>(&self, node: &Node<B>) -> Result<(Box<dyn Rule<B>>, Edges<B>)> {
        let mut state = node.state();
        let State::Recorded { rule, edges } = &*state else {
            return Err(obstacle(node.op, &state));
        };
        if self.retains
            && let Some(copy) = rule.copy()
        {
            return Ok((copy, edges.clone()));
        }
        let left = if self.retains { State::OnceOnly } else { State::Freed };
        match std::mem::replace(&mut *state, left) {
            State::Recorded { rule, edges } => Ok((rule, edges)),
            other => Err(obstacle(node.op, &other)),
        }
    }
}

type Edges<B> = Vec<Option<Edge<B>>>;

/// The part of a graph that a walk covers.
enum Route {
    Whole,
    /// The ids of the targets, and of the nodes with an input that leads to one.
    Part {
        targets: BTreeSet<u64>,
        through: BTreeSet<u64>,
    },
}

impl Route {
    /// Finds what would stop the walk, before any of the graph is freed.
    ///
    /// A node that has no rule does not know its inputs, so it may lead to any older target.
    fn plan<B: Backend>(root: &Arc<Node<B>>, targets: Option<&[u64]>, floor: u64) -> Result<Self> {
        let oldest = targets
            .map(|ids| ids.iter().copied().min().unwrap_or(u64::MAX))
            .max(floor.checked_sub(1));
        let (mut unseen, mut links) = (BTreeMap::from([(root.id, root.clone())]), Vec::new());
        while let Some((id, node)) = unseen.pop_last().filter(|last| Some(last.0) > oldest) {
            match &*node.state() {
                State::Leaf => {}
                State::Recorded { edges, .. } => {
                    for Edge { node: input, .. } in edges.iter().flatten() {
                        unseen.insert(input.id, input.clone());
                        links.extend(targets.map(|_| (id, input.id)));
                    }
                }
                blocked => return Err(obstacle(node.op, blocked)),
            }
        }
        let Some(targets) = targets else { return Ok(Self::Whole) };
        let (targets, mut through) =
            (BTreeSet::from_iter(targets.iter().copied()), BTreeSet::new());
        for (id, input) in links.into_iter().rev() {
            if targets.contains(&input) || through.contains(&input) {
                through.insert(id);
            }
        }
        Ok(Self::Part { targets, through })
    }

    fn ends_at<B: Backend>(&self, node: &Node<B>) -> bool {
        match self {
            Self::Whole => node.keeps_gradient(),
            Self::Part { targets, .. } => targets.contains(&node.id),
        }
    }

    fn goes_through<B: Backend>(&self, node: &Node<B>) -> bool {
        match self {
            Self::Whole => !node.is_leaf(),
            Self::Part { through, .. } => through.contains(&node.id),
        }
    }

    fn reaches<B: Backend>(&self, node: &Node<B>) -> bool {
        matches!(self, Self::Whole) || self.ends_at(node) || self.goes_through(node)
    }
}

/// Why a walk cannot go through a node of `op`.
fn obstacle<B: Backend>(op: &str, state: &State<B>) -> Error {
    match state {
        State::Freed => error!(
            InvalidArgument,
            "an earlier `backward` freed the record of a `{op}` that this loss depends on: compute \
             it again, detach it, add the losses and call `backward` once, or use `gradients` with \
             `retain_graph`"
        ),
        State::OnceOnly => error!(
            Unsupported,
            "the loss went through a rule from `with_gradient`, which runs only once and cannot be \
             differentiated: give it by `with_differentiable_gradient`"
        ),
        State::Leaf | State::Recorded { .. } | State::NoRule => error!(
            Unsupported,
            "the loss went through {op}, which has no gradient: detach its input, or give it one by \
             `with_gradient`"
        ),
    }
}

/// A composed function of one tensor, recorded inside a rule to lend that its gradient.
pub(crate) struct Replay<B: Backend> {
    input: Tensor<B>,
    input_id: u64,
    output: Tensor<B>,
}

impl<B: Backend> Replay<B> {
    pub(crate) fn new(
        input: Tensor<B>,
        function: impl FnOnce(Tensor<B>) -> Result<Tensor<B>>,
    ) -> Result<Self> {
        // A node of its own keeps out the function's other operands, which may have come from it.
        let mut input = input.map_layout(Ok)?;
        let input_id = input.node.get_or_insert_with(Node::constant).id;
        Ok(Self { output: recording(true, || function(input.clone()))?, input, input_id })
    }

    /// The input's gradient, given the output's. It is recorded if the rule around it is.
    pub(crate) fn backward(self, gradient: Tensor<B>) -> Result<Tensor<B>> {
        let (targets, records) = (Some(&[self.input_id][..]), is_recording());
        let mut found =
            Walk { targets, floor: 0, retains: records, records }.run(&self.output, gradient)?;
        found.remove(&self.input_id).map_or_else(|| self.input.zeros_like(), Ok)
    }
}
