//! The record of how a tensor was computed.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::call::{self, Recorder};
use super::sink::Sink;
use crate::error::error;
use crate::layout::{Dims, dims};
use crate::{Backend, DType, Result, Tensor};

/// Hands a result's gradient, in the widened form of its dtype, on to the inputs.
///
/// Running a rule uses it up, so that its ops can reuse what it saved. A graph that is to be kept
/// runs a copy.
pub(super) trait Rule<B: Backend>: Send {
    fn run(self: Box<Self>, gradient: Tensor<B>, sink: &mut Sink<'_, B>) -> Result<()>;

    /// There is none of a rule that can run only once.
    fn copy(&self) -> Option<Box<dyn Rule<B>>>;
}

/// A closure as a [`Rule`], with the way to copy it if there is one.
struct Closure<F>(F, Option<fn(&F) -> F>);

impl<B: Backend, F> Rule<B> for Closure<F>
where
    F: FnOnce(Tensor<B>, &mut Sink<'_, B>) -> Result<()> + Send + 'static,
{
    fn run(self: Box<Self>, gradient: Tensor<B>, sink: &mut Sink<'_, B>) -> Result<()> {
        self.0(gradient, sink)
    }

    fn copy(&self) -> Option<Box<dyn Rule<B>>> {
        Some(Box::new(Self(self.1?(&self.0), self.1)))
    }
}

static NEXT_ID: AtomicU64 = AtomicU64::new(0);

pub(crate) struct Node<B: Backend> {
    /// Greater than that of each of its inputs.
    pub(super) id: u64,
    /// What a user called to make it.
    pub(super) op: &'static str,
    /// Ops reach the rules only through this, so a program that makes no leaf compiles none.
    recorder: Recorder<B>,
    keeps_gradient: AtomicBool,
    state: Mutex<State<B>>,
}

pub(super) enum State<B: Backend> {
    Leaf,
    /// There is an edge for each input that is tracked.
    Recorded {
        rule: Box<dyn Rule<B>>,
        edges: Vec<Option<Edge<B>>>,
    },
    /// A `backward` has used it.
    Freed,
    NoRule,
    /// It needs a rule from `with_gradient` to run again, or to be differentiated.
    OnceOnly,
}

/// An input as it was when it was used. A leaf's values can be replaced afterwards.
#[derive(Clone)]
pub(super) struct Edge<B: Backend> {
    pub(super) node: Arc<Node<B>>,
    pub(super) shape: Dims,
    pub(super) dtype: DType,
}

impl<B: Backend> Edge<B> {
    pub(super) fn to(x: &Tensor<B>) -> Option<Self> {
        Some(Self { node: x.node.clone()?, shape: dims(x.shape()), dtype: x.dtype })
    }
}

impl<B: Backend> Node<B> {
    fn new(op: &'static str, recorder: Recorder<B>, state: State<B>) -> Arc<Self> {
        let (id, keeps_gradient) =
            (NEXT_ID.fetch_add(1, Ordering::Relaxed), AtomicBool::new(false));
        Arc::new(Self { id, op, recorder, keeps_gradient, state: Mutex::new(state) })
    }

    /// Every node so far has a lower id, and none that is made later.
    pub(super) fn next_id() -> u64 {
        NEXT_ID.load(Ordering::Relaxed)
    }

    pub(super) fn leaf(recorder: Recorder<B>) -> Arc<Self> {
        let leaf = Self::new("requires_grad", recorder, State::Leaf);
        leaf.keep_gradient();
        leaf
    }

    /// For a value that is tracked, though it depends on no leaf. Its gradient is not kept.
    pub(super) fn constant() -> Arc<Self> {
        Self::new("a constant", call::record, State::Leaf)
    }

    /// For a gradient that a rule from `with_gradient` gave.
    pub(super) fn once_only() -> Arc<Self> {
        Self::new("with_gradient", call::record, State::OnceOnly)
    }

    /// For a result whose gradient cannot be passed on.
    #[cold]
    pub(crate) fn without_rule(recorder: Recorder<B>) -> Arc<Self> {
        Self::new("an op", recorder, State::NoRule)
    }

    /// For a copy of a tensor that another backend tracks.
    pub(crate) fn foreign() -> Arc<Self> {
        Self::new("`to_backend` between two backend types", call::record, State::NoRule)
    }

    pub(super) fn recorder(&self) -> Recorder<B> {
        self.recorder
    }

    pub(super) fn keep_gradient(&self) {
        self.keeps_gradient.store(true, Ordering::Relaxed);
    }

    pub(super) fn keeps_gradient(&self) -> bool {
        self.keeps_gradient.load(Ordering::Relaxed)
    }

    pub(super) fn is_leaf(&self) -> bool {
        matches!(*self.state(), State::Leaf)
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State<B>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Drops the rule, and then gives up the inputs. In that order, a rule that holds an input is
    /// not the last to.
    fn release(&mut self) -> Vec<Option<Edge<B>>> {
        let state = self.state.get_mut().unwrap_or_else(PoisonError::into_inner);
        match std::mem::replace(state, State::Freed) {
            State::Recorded { edges, .. } => edges,
            _ => Vec::new(),
        }
    }
}

/// With a loop, since a graph can be far deeper than the stack.
impl<B: Backend> Drop for Node<B> {
    fn drop(&mut self) {
        let mut edges = self.release();
        while let Some(edge) = edges.pop() {
            if let Some(mut node) = edge.and_then(|edge| Arc::into_inner(edge.node)) {
                edges.append(&mut node.release());
            }
        }
    }
}

/// An op's ties to its inputs, taken before it consumes them.
pub(super) struct Link<B: Backend> {
    op: &'static str,
    edges: Vec<Option<Edge<B>>>,
}

impl<B: Backend> Link<B> {
    pub(super) fn new<'a>(
        op: &'static str,
        inputs: impl IntoIterator<Item: Into<Option<&'a Tensor<B>>>>,
    ) -> Self {
        Self { op, edges: inputs.into_iter().map(|input| Edge::to(input.into()?)).collect() }
    }

    pub(super) fn of_edges(op: &'static str, edges: impl Iterator<Item = Edge<B>>) -> Self {
        Self { op, edges: edges.map(Some).collect() }
    }

    pub(super) fn wants(&self, input: usize) -> bool {
        self.edges[input].is_some()
    }

    /// Saves `x` if one of `inputs` needs a gradient.
    pub(super) fn save_for(&self, inputs: &[usize], x: &Tensor<B>) -> Saved<B> {
        Saved(inputs.iter().any(|&input| self.wants(input)).then(|| x.clone()))
    }

    pub(super) fn attach(
        self,
        result: Tensor<B>,
        rule: impl FnOnce(Tensor<B>, &mut Sink<'_, B>) -> Result<()> + Clone + Send + 'static,
    ) -> Tensor<B> {
        self.attach_boxed(result, Box::new(Closure(rule, Some(Clone::clone))))
    }

    pub(super) fn attach_once(
        self,
        result: Tensor<B>,
        rule: impl FnOnce(Tensor<B>, &mut Sink<'_, B>) -> Result<()> + Send + 'static,
    ) -> Tensor<B> {
        self.attach_boxed(result, Box::new(Closure(rule, None)))
    }

    fn attach_boxed(self, result: Tensor<B>, rule: Box<dyn Rule<B>>) -> Tensor<B> {
        let state = State::Recorded { rule, edges: self.edges };
        Tensor { node: Some(Node::new(self.op, call::record, state)), ..result }
    }
}

/// A value that a rule may need. It is a handle like any other, so the write gate keeps every later
/// op off it.
///
/// An input stays tracked, for a second derivative. A result is saved before it has its node, with
/// which it would form a cycle, and [`Sink::result`] ties the two again.
#[derive(Clone)]
pub(super) struct Saved<B: Backend>(Option<Tensor<B>>);

impl<B: Backend> Saved<B> {
    pub(super) const NOTHING: Self = Self(None);

    pub(super) fn of(x: &Tensor<B>) -> Self {
        Self(Some(x.clone()))
    }

    pub(super) fn into_tensor(self) -> Result<Tensor<B>> {
        self.0.ok_or_else(|| error!(Backend, "a rule needs a value that it did not save"))
    }

    /// The value, in the widened form of its dtype.
    pub(super) fn into_wide(self) -> Result<Tensor<B>> {
        self.into_tensor()?.widen()
    }

    pub(super) fn wide(&self) -> Result<Tensor<B>> {
        self.clone().into_wide()
    }
}
