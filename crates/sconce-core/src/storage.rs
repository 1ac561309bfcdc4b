//! Shared ownership of a backend's buffer, and the two gates that make it safe.
//!
//! No other code touches the `Arc`. [`Shared::write`] is the only way to a mutable buffer, and
//! [`Shared::admit`] is the only way for a buffer to become a tensor's.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::backend::{BufferInfo, View, ViewMut};
use crate::error::{Result, ensure, error};
use crate::layout::Layout;
use crate::memory::{self, Refusal};
use crate::{Backend, DType, Scalar};

/// Tells buffers apart without keeping one alive. An id is never given to a second buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StorageId(u64);

/// A tensor's hold on its buffer. A tensor with no elements has none.
pub(crate) enum Shared<B: Backend> {
    Empty(B::Device),
    Buffer(Arc<Buffer<B>>),
}

pub(crate) struct Buffer<B: Backend> {
    storage: B::Storage,
    device: B::Device,
    id: StorageId,
    charge: Charge,
}

/// A buffer to write, with its device.
pub(crate) type Lent<'a, B> = (&'a mut <B as Backend>::Storage, &'a <B as Backend>::Device);

/// Keeps a buffer's bytes on the memory report for as long as it lives.
struct Charge(usize);

impl Drop for Charge {
    #[inline]
    fn drop(&mut self) {
        memory::record_free(self.0);
    }
}

impl<B: Backend> Shared<B> {
    /// The freshness gate: takes a backend's result, which should be `len` new elements of `dtype`.
    ///
    /// Engines return aliases from surprising places, and an alias would look to the write gate
    /// like a buffer with one owner. So a result that overlaps an input is copied.
    #[inline]
    pub(crate) fn admit<'a>(
        mut storage: B::Storage,
        device: &B::Device,
        dtype: DType,
        len: usize,
        inputs: impl Iterator<Item = &'a Self> + Clone,
    ) -> Result<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);

        if Self::is_alias(&storage, dtype, len, inputs.clone())? {
            let whole = Layout::flat(len);
            let mut copy =
                memory::isolated(|| B::fill(device, dtype, len, Scalar::Int(0).fit(dtype)?))?;
            let is_fresh = !Self::is_alias(&copy, dtype, len, inputs)?;
            ensure!(is_fresh, Backend, "{device} returned a buffer that is still in use");
            let (from, to) = (View::new(&storage, &whole)?, ViewMut::new(&mut copy, &whole)?);
            memory::isolated(|| B::copy_into(to, from))?;
            storage = copy;
        }
        memory::record_allocation(len * dtype.size());
        let charge = Charge(len * dtype.size());
        let id = StorageId(NEXT_ID.fetch_add(1, Ordering::Relaxed));
        Ok(Self::Buffer(Arc::new(Buffer { storage, device: device.clone(), id, charge })))
    }

    /// Whether a result, which must be `len` elements of `dtype`, overlaps one of `inputs`.
    #[inline(always)]
    fn is_alias<'a>(
        storage: &B::Storage,
        dtype: DType,
        len: usize,
        inputs: impl Iterator<Item = &'a Self>,
    ) -> Result<bool> {
        let info = B::describe(storage);
        info.check(dtype, len)?;
        let (bytes, mut others) =
            (info.bytes(), inputs.filter_map(Self::info).map(|it| it.bytes()));
        Ok(others.any(|other| other.start < bytes.end && bytes.start < other.end))
    }

    /// The write gate: lends the buffer to the tensor with the layout `owner`, if no other tensor
    /// can see a write, and no write to one of its elements can change another.
    #[inline]
    pub(crate) fn write(&mut self, owner: &Layout) -> Result<Lent<'_, B>, Refusal> {
        match self {
            Self::Buffer(buffer) if owner.is_dense() => {
                let buffer = Arc::get_mut(buffer).ok_or(Refusal::Shared)?;
                Ok((&mut buffer.storage, &buffer.device))
            }
            _ => Err(Refusal::Layout),
        }
    }

    /// Gives up the buffer itself, if this is the only hold on it.
    pub(crate) fn into_unique(self) -> Result<B::Storage, Self> {
        match self {
            Self::Buffer(buffer) => {
                Arc::try_unwrap(buffer).map(|buffer| buffer.storage).map_err(Self::Buffer)
            }
            empty => Err(empty),
        }
    }

    pub(crate) fn read(&self) -> Result<&B::Storage> {
        let buffer =
            self.buffer().ok_or_else(|| error!(Backend, "an empty tensor has no buffer"))?;
        Ok(&buffer.storage)
    }

    /// Whether there is a buffer, and it is in host memory.
    pub(crate) fn on_host(&self) -> bool {
        self.buffer().is_some_and(|buffer| B::as_host(&buffer.storage).is_some())
    }

    pub(crate) fn device(&self) -> &B::Device {
        match self {
            Self::Empty(device) => device,
            Self::Buffer(buffer) => &buffer.device,
        }
    }

    pub(crate) fn id(&self) -> StorageId {
        self.buffer().map_or(StorageId(0), |buffer| buffer.id)
    }

    pub(crate) fn bytes(&self) -> usize {
        self.buffer().map_or(0, |buffer| buffer.charge.0)
    }

    pub(crate) fn info(&self) -> Option<BufferInfo> {
        self.buffer().map(|buffer| B::describe(&buffer.storage))
    }

    fn buffer(&self) -> Option<&Buffer<B>> {
        match self {
            Self::Empty(_) => None,
            Self::Buffer(buffer) => Some(buffer),
        }
    }
}

impl<B: Backend> Clone for Shared<B> {
    fn clone(&self) -> Self {
        match self {
            Self::Empty(device) => Self::Empty(device.clone()),
            Self::Buffer(buffer) => Self::Buffer(Arc::clone(buffer)),
        }
    }
}
