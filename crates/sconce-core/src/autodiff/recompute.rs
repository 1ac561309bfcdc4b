//! Keeping only a function's inputs, and running it again for its gradient.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::graph::{Edge, Link, Node, State};
use super::walk::Walk;
use super::{is_recording, recording};
use crate::error::{ensure, error};
use crate::{Backend, Result, Tensor};

impl<B: Backend> Tensor<B> {
    /// What `function` gives. Nothing that it saves is kept: it runs again when its gradient is needed, and is
    /// told so. `sconce::nn::checkpoint_activations` is the form for users.
    #[doc(hidden)]
    pub fn recomputed(
        function: impl Fn(bool) -> Result<Self> + Send + Sync + 'static,
    ) -> Result<Self> {
        let (function, floor) = (Arc::new(function), Node::<B>::next_id());
        let y = function(false)?;
        let Some(root) = y.node.as_ref().filter(|root| is_recording() && root.id >= floor) else {
            return Ok(y);
        };
        // If a part has no rule, the graph is left to say so.
        let Some(inputs) = older_inputs(root, floor) else { return Ok(y) };
        let (ids, shape) = (Vec::from_iter(inputs.keys().copied()), y.shape().to_vec());
        Ok(Link::of_edges("checkpoint_activations", inputs.into_values()).attach(
            y,
            move |g, sink| {
                let (records, floor) = (is_recording(), Node::<B>::next_id());
                let again = recording(true, || function(true))?;
                let changed =
                    || error!(InvalidArgument, "the function did something else when it ran again");
                ensure!(
                    again.shape() == shape && again.is_tracked(),
                    InvalidArgument,
                    "{}",
                    changed()
                );
                let walk = Walk { targets: None, floor, retains: records, records };
                for (id, gradient) in
                    walk.run(&again, g)?.into_iter().filter(|found| found.0 < floor)
                {
                    sink.give(ids.binary_search(&id).map_err(|_| changed())?, || Ok(gradient))?;
                }
                Ok(())
            },
        ))
    }
}

/// The nodes below `floor` that the newer ones under `root` were computed from, by their ids.
fn older_inputs<B: Backend>(root: &Arc<Node<B>>, floor: u64) -> Option<BTreeMap<u64, Edge<B>>> {
    let (mut unseen, mut older) = (BTreeMap::from([(root.id, root.clone())]), BTreeMap::new());
    while let Some((_, node)) = unseen.pop_last() {
        match &*node.state() {
            State::Leaf => {}
            State::Recorded { edges, .. } => {
                for edge in edges.iter().flatten() {
                    match edge.node.id {
                        id if id < floor => drop(older.insert(id, edge.clone())),
                        id => drop(unseen.insert(id, edge.node.clone())),
                    }
                }
            }
            State::Freed | State::NoRule | State::OnceOnly => return None,
        }
    }
    Some(older)
}
