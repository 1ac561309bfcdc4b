//! The keys and values that a decoder has seen so far.

use std::iter;

use sconce_core::args::IntoTensor;
use sconce_core::{Backend, DType, Error, ErrorKind, Result, Slice, Tensor};

/// One attention layer's keys and values, each `[.., length, width]`.
///
/// It appends in place, and doubles its room when that runs out, so the time for all appends is in
/// proportion to the rows. A clone is an independent fork: the first append to either copies.
///
/// ```
/// use sconce::{NdArray, nn::KvCache, prelude::*};
///
/// let row = Tensor::<NdArray>::ones([1, 3, 1, 64], DType::F32, &Device::default())?;
/// let mut cache = KvCache::new();
/// cache.append(&row, &row)?;
/// let mut fork = cache.clone();
/// let (keys, _values) = fork.append(&row, &row)?;
/// assert_eq!((keys.shape()[2], cache.len()), (2, 1));
/// # Result::<()>::Ok(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct KvCache<B: Backend> {
    /// The keys and the values, with room for more than `len` rows.
    room: Option<[Tensor<B>; 2]>,
    len: usize,
    dtype: Option<DType>,
}

impl<B: Backend> KvCache<B> {
    /// An empty cache. Its first rows give it its other lengths, dtypes and device.
    pub fn new() -> Self {
        Self::default()
    }

    /// An empty cache that casts its rows to `dtype`. `F16` halves the memory, and the time that attention
    /// takes to read it. The queries have to be cast to match.
    pub fn with_dtype(dtype: DType) -> Self {
        Self { dtype: Some(dtype), ..Self::default() }
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it has no rows.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Adds rows, and gives views of all keys and values so far. On an error it is as it was.
    ///
    /// Drop the views before the next append. They are values, so one that is still held makes that
    /// append copy the cache.
    pub fn append(
        &mut self,
        keys: impl IntoTensor<B>,
        values: impl IntoTensor<B>,
    ) -> Result<(Tensor<B>, Tensor<B>)> {
        let stored = |rows: Tensor<B>| self.dtype.into_iter().try_fold(rows, Tensor::cast);
        let (keys, values) = (stored(keys.into_tensor()?)?, stored(values.into_tensor()?)?);
        self.try_append([&keys, &values]).map_err(|error| error.in_op("KvCache::append"))
    }

    /// Views of all keys and values so far, or `None` if there are none. As with
    /// [`append`](Self::append), drop them before the cache is changed.
    pub fn get(&self) -> Result<Option<(Tensor<B>, Tensor<B>)>> {
        let rows = |room: &Tensor<B>| room.clone().narrow(-2, 0, self.len);
        let room = self.room.as_ref().filter(|_| !self.is_empty());
        room.map(|[keys, values]| Ok((rows(keys)?, rows(values)?))).transpose()
    }

    /// Keeps the sequences at the `I64` `indices` of the first axis, in that order, as beam search
    /// needs. An index may come twice or not at all. On an error the cache is as it was.
    pub fn reorder(&mut self, indices: impl IntoTensor<B>) -> Result<()> {
        let indices = indices.into_tensor()?;
        let Some([keys, values]) = self.room.as_ref().filter(|_| !self.is_empty()) else {
            return Ok(());
        };
        if keys.rank() < 3 {
            let message = "KvCache::reorder: the cache is [length, width], with no batch axis";
            return Err(Error::new(ErrorKind::Shape, message));
        }
        let pick = |room: &Tensor<B>| {
            room.clone().index_select(0, &indices).map_err(|error| error.in_op("KvCache::reorder"))
        };
        self.room = Some([pick(keys)?, pick(values)?]);
        Ok(())
    }

    /// Keeps the first `len` rows, if there are more, and all the room. With none left, it also
    /// lets go of what was recorded for gradients.
    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
        if self.len == 0 {
            self.room = self.room.take().map(|room| room.map(Tensor::detach));
        }
    }

    fn try_append(&mut self, new: [&Tensor<B>; 2]) -> Result<(Tensor<B>, Tensor<B>)> {
        let axis = self.check(new).or_else(|misfit| {
            if !self.is_empty() {
                return Err(misfit);
            }
            self.room = None;
            self.check(new)
        })?;
        let (start, end) = (self.len, self.len.saturating_add(new[0].shape()[axis]));
        let rows = |range| iter::repeat_n(Slice::from(..), axis).chain([Slice::from(range)]);
        let room = match &mut self.room {
            Some(room) if end <= room[0].shape()[axis] => room,
            old => {
                let grown = |which: usize| -> Result<_> {
                    let mut shape = new[which].shape().to_vec();
                    shape[axis] = end.max(start.saturating_mul(2));
                    let mut room = Tensor::zeros(shape, new[which].dtype(), &new[which].device())?;
                    if let Some(old) = old.as_ref() {
                        room.slice_assign(
                            rows(0..start),
                            old[which].clone().narrow(axis, 0, start),
                        )?;
                    }
                    Ok(room)
                };
                let room = [grown(0)?, grown(1)?];
                old.insert(room)
            }
        };
        for (room, new) in room.iter_mut().zip(new) {
            room.slice_assign(rows(start..end), new)?;
        }
        self.len = end;
        Ok((room[0].clone().narrow(axis, 0, end)?, room[1].clone().narrow(axis, 0, end)?))
    }

    /// The axis of the rows, if `new` can be appended.
    fn check(&self, new: [&Tensor<B>; 2]) -> Result<usize> {
        let [keys, values] = new.map(Tensor::shape);
        let axis = keys.len().saturating_sub(2);
        if keys.len() < 2 || keys.len() != values.len() || keys[..=axis] != values[..=axis] {
            let message = format!("needs [.., length, width] twice, got {keys:?} and {values:?}");
            return Err(Error::new(ErrorKind::Shape, message));
        }
        for (held, new) in self.room.iter().flatten().zip(new) {
            let (ours, theirs) = (held.shape(), new.shape());
            let differs = |other: usize| other != axis && ours[other] != theirs[other];
            let kind = match () {
                () if ours.len() != theirs.len() || (0..ours.len()).any(differs) => {
                    ErrorKind::Shape
                }
                () if held.dtype() != new.dtype() => ErrorKind::DType,
                () if held.device() != new.device() => ErrorKind::Device,
                () => continue,
            };
            let mut shape = ours.to_vec();
            shape[ours.len() - 2] = self.len;
            let ours = format!("{} {shape:?} on {}", held.dtype(), held.device());
            let message =
                format!("holds {ours}, got {} {theirs:?} on {}", new.dtype(), new.device());
            return Err(Error::new(kind, message));
        }
        Ok(axis)
    }
}
