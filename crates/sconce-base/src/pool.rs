//! Freed host buffers that wait for the next result of about their size.
//!
//! The allocator gives a large buffer back to the system, and faulting its pages in again takes
//! longer than most ops do.

use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::{DType, Element, HostData, Result, host, match_dtype};

/// The allocator is quick enough for fewer bytes than this.
const SMALLEST: usize = 16 << 10;

/// The most buffers that wait, which keeps the search for one short.
const MOST_BUFFERS: usize = 512;

static POOL: Mutex<Pool> = Mutex::new(Pool::new(256 << 20));

struct Pool {
    /// The oldest first, each with its capacity in bytes.
    waiting: VecDeque<(HostData, usize)>,
    bytes: usize,
    limit: usize,
}

impl Pool {
    const fn new(limit: usize) -> Self {
        Self { waiting: VecDeque::new(), bytes: 0, limit }
    }

    /// The newest buffer that fits is the likeliest to be in a cache. At most a third is spare.
    ///
    /// If none fits, one that is a little too small is freed, since the buffer that is made instead
    /// can do its work. So inputs of ever new sizes do not fill the pool.
    fn take(&mut self, dtype: DType, bytes: usize) -> Option<HostData> {
        let found = self.remove(dtype, bytes..=bytes.saturating_add(bytes / 2));
        if found.is_none() {
            self.remove(dtype, bytes - bytes / 3..=bytes);
        }
        found
    }

    fn remove(&mut self, dtype: DType, capacities: RangeInclusive<usize>) -> Option<HostData> {
        let fits = |(data, capacity): &(HostData, usize)| {
            capacities.contains(capacity) && data.as_slice().info().dtype == dtype
        };
        let (data, capacity) = self.waiting.remove(self.waiting.iter().rposition(fits)?)?;
        self.bytes -= capacity;
        Some(data)
    }

    fn put(&mut self, data: HostData, capacity: usize) {
        if capacity <= self.limit {
            self.shrink_to(self.limit - capacity, MOST_BUFFERS - 1);
            self.bytes += capacity;
            self.waiting.push_back((data, capacity));
        }
    }

    fn shrink_to(&mut self, bytes: usize, buffers: usize) {
        while (self.bytes > bytes || self.waiting.len() > buffers)
            && let Some((_, capacity)) = self.waiting.pop_front()
        {
            self.bytes -= capacity;
        }
    }
}

fn pool() -> MutexGuard<'static, Pool> {
    POOL.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The bytes of freed buffers that wait to be used again, on the ndarray and candle backends.
///
/// There is one pool for the process. `memory::measure` does not count what it holds.
pub fn pool_bytes() -> usize {
    pool().bytes
}

/// Frees the buffers that wait in the pool. It fills again as ops run.
///
/// ```
/// use sconce::{NdArray, memory, prelude::*};
///
/// drop(Tensor::<NdArray>::ones([1 << 20], DType::F32, &Device::default())?);
/// assert_eq!(memory::pool_bytes(), 4 << 20);
/// memory::release_pool();
/// assert_eq!(memory::pool_bytes(), 0);
/// # Result::<()>::Ok(())
/// ```
pub fn release_pool() {
    pool().shrink_to(0, 0);
}

/// Sets the most bytes that the pool holds. The default is 256 MiB, and 0 turns it off.
pub fn set_pool_limit(bytes: usize) {
    let mut pool = pool();
    pool.limit = bytes;
    pool.shrink_to(bytes, MOST_BUFFERS);
}

/// The pool, for a backend whose buffers are `Vec`s.
impl HostData {
    /// `len` elements that may hold any values, from the pool if it has them.
    #[inline]
    pub fn pooled(dtype: DType, len: usize) -> Result<Self> {
        match_dtype!(dtype, T => from_pool::<T>(len, false).map(Self::from))
    }

    /// `len` zeros, from the pool if it has the room. New pages stay untouched.
    pub fn pooled_zeros(dtype: DType, len: usize) -> Result<Self> {
        match_dtype!(dtype, T => from_pool::<T>(len, true).map(Self::from))
    }

    /// Whether the pool would keep this buffer, which it does not if that is small.
    #[doc(hidden)]
    #[inline]
    pub fn suits_pool(&self) -> bool {
        self.capacity_bytes() >= SMALLEST
    }

    /// Gives the pool a buffer that came from [`pooled`](Self::pooled) or its twin.
    #[inline]
    pub fn recycle(self) {
        if self.suits_pool() {
            let capacity = self.capacity_bytes();
            pool().put(self, capacity);
        }
    }
}

#[inline]
fn from_pool<T: Element>(len: usize, clears: bool) -> Result<Vec<T>> {
    let bytes = len.saturating_mul(size_of::<T>());
    if bytes < SMALLEST {
        // glibc has no fast path for a small `calloc`.
        let mut elements = host::with_capacity(len)?;
        elements.extend(std::iter::repeat_n(T::default(), len));
        return Ok(elements);
    }
    let waiting = pool().take(T::DTYPE, bytes);
    let Some(mut elements) = waiting.map(HostData::into_vec).transpose()? else {
        return host::zeros(len);
    };
    if clears {
        elements.clear();
    }
    elements.resize(len, T::default());
    Ok(elements)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bytes(len: usize) -> HostData {
        vec![0u8; len].into()
    }

    #[test]
    fn the_oldest_buffers_make_room() {
        let mut pool = Pool::new(100);
        [40, 30, 50, 101].into_iter().for_each(|len| pool.put(bytes(len), len));
        assert_eq!(pool.waiting.iter().map(|waiting| waiting.1).collect::<Vec<_>>(), [30, 50]);
        assert_eq!(pool.bytes, 80);
    }

    #[test]
    fn growing_sizes_leave_one_buffer() {
        let mut pool = Pool::new(1 << 20);
        for len in 100..1000 {
            assert!(pool.take(DType::U8, len).is_none());
            pool.put(bytes(len), len);
        }
        assert_eq!(pool.bytes, 999);
    }

    #[test]
    fn a_buffer_serves_its_own_dtype_and_about_its_size() {
        let mut pool = Pool::new(100);
        pool.put(bytes(60), 60);
        for (dtype, len) in [(DType::I8, 60), (DType::U8, 99), (DType::U8, 39)] {
            assert!(pool.take(dtype, len).is_none());
        }
        assert_eq!((pool.take(DType::U8, 40), pool.bytes), (Some(bytes(60)), 0));
    }
}
