//! Working space for a kernel, which a thread keeps so that it stays in that core's cache.

use std::cell::RefCell;

use sconce_base::Result;

use crate::memory::element::zeros;

/// Floats in a cache line.
pub(crate) const LINE: usize = 16;

/// A larger space is freed after its use. A thread keeps as many as its kernels nest: four.
const MOST_KEPT: usize = 1 << 18;

thread_local! {
    static SPACES: RefCell<Vec<Vec<f32>>> = const { RefCell::new(Vec::new()) };
}

/// Lends `len` floats of any values, from the start of a cache line.
pub(crate) fn with_floats<R>(len: usize, body: impl FnOnce(&mut [f32]) -> Result<R>) -> Result<R> {
    let needed = len.saturating_add(LINE);
    let is_kept = needed <= MOST_KEPT;
    // The spaces are gone if this runs in the destructor of another thread-local.
    let kept = is_kept.then(|| SPACES.try_with(|spaces| spaces.borrow_mut().pop()).ok()?).flatten();
    let mut space = match kept {
        Some(space) if space.len() >= needed => space,
        _ => zeros(needed)?,
    };
    let skipped = (space.as_ptr().addr() / size_of::<f32>()).wrapping_neg() % LINE;
    let result = body(&mut space[skipped..][..len]);
    if is_kept {
        SPACES.try_with(|spaces| spaces.borrow_mut().push(space)).unwrap_or_default();
    }
    result
}
