//! A kernel of your own, as a closure over a slice.

use crate::backend::HostData;
use crate::error::op;
use crate::memory::{self, Refusal};
use crate::{Backend, Element, Result, Tensor};

/// # Kernels of your own
impl<B: Backend> Tensor<B> {
    /// Lets `kernel` change the elements, which it gets in row-major order.
    ///
    /// It works in place if the tensor is contiguous, on the host, and its buffer's only holder.
    /// Otherwise it gets a copy, so no other tensor sees the change. The result has no gradient
    /// until [`with_gradient`](Self::with_gradient) gives it one.
    ///
    /// ```
    /// # use sconce::{NdArray, prelude::*};
    /// let x = Tensor::<NdArray>::from_array([1u8, 2], &Device::default())?;
    /// let y = x.clone();
    /// let sum = x.map_host(|x: &mut [u8]| {
    ///     y.read_host(|y: &[u8]| x.iter_mut().zip(y).for_each(|(x, y)| *x = x.saturating_add(*y)))
    /// })?;
    /// assert_eq!((sum.to_vec::<u8>()?, y.to_vec::<u8>()?), (vec![2, 4], vec![1, 2]));
    /// # Result::<()>::Ok(())
    /// ```
    pub fn map_host<T: Element>(
        mut self,
        kernel: impl FnOnce(&mut [T]) -> Result<()>,
    ) -> Result<Self> {
        op("map_host", || self.check_element::<T>())?;
        let (start, len, output) =
            (self.layout.offset(), self.numel(), self.layout.packed_row_major());
        let elements = self.layout.merged();
        match self.reusable(&elements).and_then(|it| B::as_host_mut(it.0).ok_or(Refusal::Declined))
        {
            Ok(elements) => {
                kernel(&mut elements.typed::<T>()?[start..][..len])?;
                memory::record_reuse();
                return Ok(self.with_layout(output.at(start)));
            }
            Err(why) => memory::record_refusal("map_host", why),
        }
        let mut elements = op("map_host", || self.download_to_compute("map_host")?.into_vec())?;
        kernel(&mut elements)?;
        let device = self.storage.device();
        let upload = || B::upload(device, HostData::from(elements));
        op("map_host", || Self::compute(device, &[&self], self.dtype, output, upload))
    }

    /// Lends `reader` the elements in row-major order. They are copied first unless the tensor is
    /// contiguous and on the host.
    ///
    /// ```
    /// # use sconce::{NdArray, prelude::*};
    /// let x = Tensor::<NdArray>::from_array([1, 2, 4], &Device::default())?;
    /// assert!(x.read_host(|elements: &[i32]| elements.is_sorted())?);
    /// # Result::<()>::Ok(())
    /// ```
    pub fn read_host<T: Element, R>(&self, reader: impl FnOnce(&[T]) -> R) -> Result<R> {
        op("read_host", || self.read_as("read_host", reader))
    }

    /// [`read_host`](Self::read_host) for the op `name`.
    pub(super) fn read_as<T: Element, R>(
        &self,
        name: &str,
        reader: impl FnOnce(&[T]) -> R,
    ) -> Result<R> {
        self.check_element::<T>()?;
        match self.storage.read().ok().and_then(B::as_host).filter(|_| self.layout.is_contiguous())
        {
            Some(elements) => {
                Ok(reader(&elements.typed()?[self.layout.offset()..][..self.numel()]))
            }
            None => Ok(reader(&self.download_to_compute(name)?.into_vec()?)),
        }
    }
}
