//! Replacing a model while other threads use it.

use std::sync::{Arc, PoisonError, RwLock};

/// A model that can be swapped for another while threads serve with it. Clones share it.
///
/// Loading weights into a model that is in use sets its layers one by one, so an answer may come
/// from a mix of old and new ones. Load them into a new model instead, and [`replace`](Self::replace)
/// the old one with that.
///
/// ```
/// use sconce::nn::{Linear, SharedModel};
/// use sconce::{NdArray, prelude::*};
///
/// let device = Device::<NdArray>::default();
/// let served = SharedModel::new(Linear::new(4, 2, &device)?);
/// let request = served.get();
/// served.replace(Linear::new(4, 3, &device)?);
/// assert_eq!((request.weight.shape()[0], served.get().weight.shape()[0]), (2, 3));
/// # Result::<()>::Ok(())
/// ```
#[derive(Debug)]
pub struct SharedModel<M>(Arc<RwLock<Arc<M>>>);

impl<M> SharedModel<M> {
    /// Starts with `model`.
    pub fn new(model: M) -> Self {
        Self(Arc::new(RwLock::new(Arc::new(model))))
    }

    /// The present model, which no later swap changes. Call this once for each request.
    pub fn get(&self) -> Arc<M> {
        self.0.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Serves `model` from now on, and gives the old one. That is freed when its last request ends.
    pub fn replace(&self, model: M) -> Arc<M> {
        let mut present = self.0.write().unwrap_or_else(PoisonError::into_inner);
        std::mem::replace(&mut present, Arc::new(model))
    }
}

impl<M> Clone for SharedModel<M> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}
