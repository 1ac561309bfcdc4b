//! The same values in another buffer, dtype or place. Each is a no-op where nothing would change.

use std::any::Any;

use crate::autodiff::{Call, Node, recorder};
use crate::error::{error, op};
use crate::layout::{Layout, Planner};
use crate::{Backend, DType, Device, ErrorKind, Result, Tensor};

/// # Copies and casts
impl<B: Backend> Tensor<B> {
    /// The same values, stored in row-major order. No op needs this, but it can save later ops a copy each.
    #[doc = example!(x = [[1, 2], [3, 4]] => x.clone().contiguous()?.shares_storage(&x), true)]
    #[doc(alias("ascontiguousarray"))]
    pub fn contiguous(self) -> Result<Self> {
        if self.layout.is_contiguous() {
            return Ok(self.unchanged());
        }
        if let Some(record) = recorder([&self]) {
            return record(Call::Copy("contiguous", self, &Self::contiguous));
        }
        op("contiguous", || self.copy_row_major())
    }

    /// The same values in a buffer that has no other elements, so that a large parent can be freed.
    ///
    /// ```
    /// # use sconce::{NdArray, prelude::*};
    /// let row = Tensor::<NdArray>::zeros([100, 8], DType::U8, &Device::default())?.select(0, 3)?;
    /// assert_eq!(row.storage_bytes(), 800);
    /// assert_eq!(row.compact()?.storage_bytes(), 8);
    /// # Result::<()>::Ok(())
    /// ```
    #[doc(alias("copy"))]
    pub fn compact(self) -> Result<Self> {
        if let Some(record) = recorder([&self]) {
            return record(Call::Copy("compact", self, &Self::compact));
        }
        op("compact", || {
            let (layout, span) = (self.layout.clone(), self.layout.span());
            let distinct = layout.clone().without_repeats();
            // The strides that come out depend on the layout alone, never on the buffer's size.
            if span > distinct.numel() {
                return self.with_layout(distinct).copied()?.broadcast_to(layout.shape());
            }
            if self.storage_bytes() == span * self.dtype.size() {
                return Ok(self.unchanged());
            }
            let elements = self.with_layout(Layout::flat(span).at(layout.offset()));
            Ok(elements.copy_row_major()?.with_layout(layout.at(0)))
        })
    }

    /// Converts the elements as Rust's `as` does: a float truncates and saturates to an integer,
    /// with NaN giving 0, and an integer wraps. To `Bool`, anything but zero is true.
    ///
    /// ```
    /// # use sconce::{NdArray, prelude::*};
    /// let x = Tensor::<NdArray>::from_array([-1.5, 2.9, 300.0], &Device::default())?;
    /// assert_eq!(x.cast(DType::U8)?.to_vec::<u8>()?, [0, 2, 255]);
    /// # Result::<()>::Ok(())
    /// ```
    #[doc(alias("astype", "to", "type_as", "float"))]
    pub fn cast(mut self, dtype: DType) -> Result<Self> {
        if dtype == self.dtype {
            return Ok(self.unchanged());
        }
        if let Some(record) = recorder([&self]).filter(|_| dtype.is_float()) {
            return record(Call::Copy("cast", self, &|x| x.cast(dtype)));
        }
        op("cast", || self.recopy(dtype))?;
        Ok(self)
    }

    /// The same values on `device`.
    #[doc = example!(x = [1, 2, 3] => x.to_device(&device)?.device(), device)]
    #[doc(alias("to", "cpu", "cuda"))]
    pub fn to_device(self, device: &Device<B>) -> Result<Self> {
        if self.storage.device() == device.inner() {
            return Ok(self.unchanged());
        }
        if let Some(record) = recorder([&self]) {
            return record(Call::Copy("to_device", self, &|x| x.to_device(device)));
        }
        op("to_device", || self.through_host(device))
    }

    /// The same values on a device of any backend. They pass through the host.
    ///
    /// A gradient cannot cross from one backend type to another: that is an error at `backward`.
    #[doc = example!(
        x = [1, 2, 3] => x.to_backend::<AnyBackend>(&Device::default())?.to_vec::<i32>()?, [1, 2, 3]
    )]
    pub fn to_backend<C: Backend>(self, device: &Device<C>) -> Result<Tensor<C>> {
        op("to_backend", || {
            let Some(record) = recorder([&self]) else { return self.through_host(device) };
            let Some(device) = (device as &dyn Any).downcast_ref::<Device<B>>() else {
                return Ok(Tensor { node: Some(Node::foreign()), ..self.through_host(device)? });
            };
            let copy: Box<dyn Any> =
                Box::new(record(Call::Copy("to_backend", self, &|x| x.through_host(device)))?);
            copy.downcast().map(|copy| *copy).map_err(|_| error!(Backend, "a type is not itself"))
        })
    }

    fn through_host<C: Backend>(self, device: &Device<C>) -> Result<Tensor<C>> {
        let layout = self.layout.packed_row_major();
        Tensor::upload(self.into_host()?, layout, device)
    }

    /// In the dtype that arithmetic runs in, so that a composed op rounds only once.
    pub(crate) fn widen(self) -> Result<Self> {
        let dtype = self.dtype.widened();
        self.cast(dtype)
    }

    /// As `F64`, or as `F32` on a device that lacks that.
    pub(crate) fn widest(self) -> Result<Self> {
        // The cast of an empty tensor does not ask the device.
        if self.numel() == 0 {
            return self.cast(DType::F32);
        }
        match self.clone().cast(DType::F64) {
            Err(error) if error.kind() == ErrorKind::Unsupported => self.cast(DType::F32),
            wide => wide,
        }
    }

    /// A dense copy whose axes are stored in the same order as this tensor's.
    pub(crate) fn copied(mut self) -> Result<Self> {
        self.recopy(self.dtype).map(|()| self)
    }

    /// Becomes such a copy, in `dtype`.
    #[inline(never)]
    fn recopy(&mut self, dtype: DType) -> Result<()> {
        let mut planner = Planner::default();
        let lineup = planner.line_up(&self.layout, None)?;
        self.refill(None, (lineup, dtype), |x, _| B::cast(x, dtype))
    }

    pub(crate) fn copy_row_major(&self) -> Result<Self> {
        let (elements, output) = (self.layout.merged(), self.layout.packed_row_major());
        Self::compute(self.storage.device(), &[self], self.dtype, output, || {
            B::cast(self.view(&elements)?, self.dtype)
        })
    }
}
