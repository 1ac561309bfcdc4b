//! Activation checkpointing: trading a second forward pass for the memory of the first.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::sync::OnceLock;

use sconce_core::{Backend, Forward, Generator, Result, Tensor};

use crate::{Module, SharedGenerator, Visitor};

/// What `function` gives for `x`, with none of its activations kept. It runs again in the backward pass.
///
/// The second run sees the same [`Mode`](crate::Mode)s and draws the same numbers from any
/// [`SharedGenerator`], so dropout repeats, and batch norm does not update its statistics twice. Parameters
/// and tracked tensors that it captures get their gradients. Do not change those before the backward pass.
///
/// ```
/// use sconce::nn::{Activation, Linear, Module, checkpoint_activations};
/// use sconce::{NdArray, prelude::*};
///
/// let device = Device::<NdArray>::default();
/// let block = (Linear::new(4, 16, &device)?, Activation::Gelu, Linear::new(16, 4, &device)?);
/// block.requires_grad(true)?;
/// let (x, shared) = (Tensor::ones([4], DType::F32, &device)?, block.clone());
/// let y = checkpoint_activations(x, move |x| x.apply(&shared))?;
/// assert_eq!(block.named_gradients(&y.sum(..)?.backward()?).len(), 4);
/// # Result::<()>::Ok(())
/// ```
pub fn checkpoint_activations<B: Backend>(
    x: Tensor<B>,
    function: impl Fn(Tensor<B>) -> Result<Tensor<B>> + Send + Sync + 'static,
) -> Result<Tensor<B>> {
    let seen = OnceLock::new();
    Tensor::recomputed(move |replays| {
        let answers = seen.get().cloned().unwrap_or_default();
        TAPES.with_borrow_mut(|tapes| tapes.push(Tape { replays, answers }));
        let _pop = Pop(&seen);
        function(x.clone())
    })
}

/// Whether this thread is in the second run of [`checkpoint_activations`]. A layer that updates a buffer as
/// it runs should not do so again.
pub fn is_recomputing() -> bool {
    TAPES.with_borrow(|tapes| tapes.iter().any(|tape| tape.replays))
}

/// A layer that runs under [`checkpoint_activations`]. Its tensors keep their names.
#[derive(Clone, Debug)]
pub struct Checkpointed<M>(M);

impl<M> Checkpointed<M> {
    /// Wraps `layer`.
    pub fn new(layer: M) -> Self {
        Self(layer)
    }

    /// The layer.
    pub fn inner(&self) -> &M {
        &self.0
    }
}

impl<B: Backend, M: Forward<B> + Clone + Send + Sync + 'static> Forward<B> for Checkpointed<M> {
    fn forward(&self, x: Tensor<B>) -> Result<Tensor<B>> {
        let layer = self.0.clone();
        checkpoint_activations(x, move |x| layer.forward(x))
    }
}

impl<B: Backend, M: Module<B>> Module<B> for Checkpointed<M> {
    fn visit(&self, visitor: &mut Visitor<B>) {
        self.0.visit(visitor);
    }
}

/// Something that a layer asked for, and that a second run must be given again.
#[derive(Clone)]
pub(crate) enum Answer {
    Mode(Option<SharedGenerator>),
    Fork(Generator),
}

struct Tape {
    replays: bool,
    answers: VecDeque<Answer>,
}

thread_local! {
    /// One for each checkpoint that this thread is in, the innermost last.
    static TAPES: RefCell<Vec<Tape>> = const { RefCell::new(Vec::new()) };
}

/// Ends a run, after a panic too, and keeps the first one's answers.
struct Pop<'a>(&'a OnceLock<VecDeque<Answer>>);

impl Drop for Pop<'_> {
    fn drop(&mut self) {
        if let Some(tape) = TAPES.with_borrow_mut(Vec::pop) {
            self.0.get_or_init(|| tape.answers);
        }
    }
}

/// The answer of the first run, if this is a second one, and else that of `ask`. The checkpoints that have
/// started since note it.
pub(crate) fn answer(ask: impl Fn() -> Answer) -> Answer {
    let from_tapes = |tapes: &RefCell<Vec<Tape>>| {
        let mut tapes = tapes.borrow_mut();
        let replayed = tapes.iter().rposition(|tape| tape.replays);
        let answer = replayed.and_then(|at| tapes[at].answers.pop_front()).unwrap_or_else(&ask);
        tapes[replayed.map_or(0, |at| at + 1)..]
            .iter_mut()
            .for_each(|tape| tape.answers.push_back(answer.clone()));
        answer
    };
    // The tapes are gone if this runs in the destructor of another thread-local.
    TAPES.try_with(from_tapes).unwrap_or_else(|_| ask())
}
