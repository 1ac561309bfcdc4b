//! Copying a module, so that it shares no state with the original.
//!
//! A module can only be visited and cloned. So the copies of its shared state are made first, and
//! for the length of one `clone` on this thread, each handle clones into one to its state's copy.

use std::any::Any;
use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::Deref;
use std::sync::Arc;

use sconce_core::{Backend, Error, ErrorKind, Result};

use crate::Module;
use crate::module::visit;

/// The copy of each shared value, by the original's address.
type Copies = HashMap<usize, Arc<dyn Any + Send + Sync>>;

thread_local! {
    static COPIES: RefCell<Option<Copies>> = const { RefCell::new(None) };
}

/// An `Arc` that a deep copy can see through.
#[derive(Debug, Default)]
pub(crate) struct Shared<T>(Arc<T>);

impl<T> Shared<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(Arc::new(value))
    }

    fn address(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }
}

impl<T> Deref for Shared<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: Any + Send + Sync> Clone for Shared<T> {
    fn clone(&self) -> Self {
        let copy = COPIES.try_with(|copies| {
            copies.borrow().as_ref()?.get(&self.address())?.clone().downcast().ok()
        });
        Self(copy.ok().flatten().unwrap_or_else(|| self.0.clone()))
    }
}

/// Puts back what the thread had before, after a panic too.
struct Restore(Option<Copies>);

impl Drop for Restore {
    fn drop(&mut self) {
        COPIES.set(self.0.take());
    }
}

pub(crate) fn deep_copy<B: Backend, M: Module<B> + Clone>(module: &M) -> Result<M> {
    let (original, mut copies) = (visit(module), Copies::new());
    for slot in original.members.iter().map(|member| member.slot()) {
        copies.insert(slot.address(), Arc::new(slot.duplicate()?));
    }
    for mode in &original.modes {
        copies.insert(mode.0.address(), Arc::new(mode.duplicate()));
    }
    let copy = {
        let _restore = Restore(COPIES.replace(Some(copies.clone())));
        module.clone()
    };
    let found = visit(&copy);
    let member = found.members.iter().find(|member| copies.contains_key(&member.slot().address()));
    let mode = found.modes.iter().find(|mode| copies.contains_key(&mode.0.address()));
    match member.map(|member| format!("{:?}", member.names[0])).or(mode.map(|_| "a mode".into())) {
        None => Ok(copy),
        Some(what) => {
            let message =
                format!("deep_copy: {what} is behind a reference or an Arc, which clones share");
            Err(Error::new(ErrorKind::InvalidArgument, message))
        }
    }
}
