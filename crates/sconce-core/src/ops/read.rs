//! Reading a tensor's values, and asking about its buffer.

use super::create::generate;
use crate::args::IntoTensor;
use crate::backend::{HostData, checked_bytes};
use crate::error::{ensure, op};
use crate::layout::broadcast_shapes;
use crate::{Backend, DType, Element, Result, Scalar, StorageId, Tensor, memory};
use sconce_base::wrong_type;

/// # Reading values
impl<B: Backend> Tensor<B> {
    /// Copies the elements out, in row-major order. `T` must be the type of the dtype.
    #[doc = example!(x = [[1, 2], [3, 4]] => x.to_vec::<i32>()?, [1, 2, 3, 4])]
    #[doc(alias("tolist"))]
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        op("to_vec", || {
            self.check_element::<T>()?;
            self.download()?.into_vec()
        })
    }

    /// As [`to_vec`](Self::to_vec), but with no copy if the backend keeps `Vec`s and this tensor
    /// alone holds exactly its elements, in order.
    #[doc = example!(x = [1, 2, 3] => x.into_vec::<i32>()?, [1, 2, 3])]
    pub fn into_vec<T: Element>(self) -> Result<Vec<T>> {
        op("into_vec", || {
            self.check_element::<T>()?;
            self.into_host()?.into_vec()
        })
    }

    /// The element of a tensor that has exactly one.
    #[doc = example!(x = [[7]] => x.item::<i32>()?, 7)]
    pub fn item<T: Element>(&self) -> Result<T> {
        op("item", || {
            let shape = self.shape();
            ensure!(self.numel() == 1, Shape, "needs one element, got the shape {shape:?}");
            Ok(self.to_vec()?[0])
        })
    }

    /// Whether each element is within `atol + rtol * |other|` of `other`'s. They broadcast, and
    /// NaN is close to nothing.
    #[doc = example!(x = [1.0] => x.allclose(&x + 0.01, 0.0, 0.1)?, true)]
    pub fn allclose(&self, other: impl IntoTensor<B>, rtol: f64, atol: f64) -> Result<bool> {
        let other = other.into_tensor()?;
        op("allclose", || {
            self.check_same_kind(&other)?;
            check_tolerances(rtol, atol)?;
            let shape = broadcast_shapes(self.shape(), other.shape())?;
            let ours = self.clone().broadcast_to(&shape)?.download()?;
            Ok(all_close(&ours, &other.broadcast_to(&shape)?.download()?, rtol, atol))
        })
    }

    /// Whether both hold the same buffer. A tensor with no elements holds none.
    #[doc = example!(x = [1, 2, 3] => x.clone().select(0, 1)?.shares_storage(&x), true)]
    pub fn shares_storage(&self, other: &Self) -> bool {
        self.numel() > 0 && self.storage_id() == other.storage_id()
    }

    /// Identifies the buffer without holding it, so it does not stand in the way of reuse.
    /// All tensors with no elements have the same id.
    #[doc = example!(x = [1, 2, 3] => x.storage_id(), x.neg()?.storage_id())]
    pub fn storage_id(&self) -> StorageId {
        self.storage.id()
    }

    /// The size of the buffer that this tensor keeps alive. A view keeps all of its parent's.
    #[doc = example!(x = [1, 2, 3] => x.select(0, 1)?.storage_bytes(), 12)]
    pub fn storage_bytes(&self) -> usize {
        self.storage.bytes()
    }

    /// Where the buffer starts in the device's memory, as the engine reports it. A tensor with no
    /// elements has no address.
    #[doc = example!(x = [1, 2, 3] => x.narrow(0, 0, 0)?.storage_address(), None)]
    pub fn storage_address(&self) -> Option<usize> {
        self.storage.info().map(|info| info.address)
    }

    pub(crate) fn download(&self) -> Result<HostData> {
        let len = self.numel();
        if len == 0 {
            return HostData::zeros(self.dtype, 0);
        }
        checked_bytes(self.dtype, len)?;
        let layout = self.layout.merged();
        let view = self.view(&layout)?;
        checked(memory::isolated(|| B::download(view))?, len)
    }

    /// Downloads for `op`, which has no kernel on the device, and reports that.
    pub(crate) fn download_to_compute(&self, op: &str) -> Result<HostData> {
        if self.storage.read().is_ok_and(|storage| B::as_host(storage).is_none()) {
            memory::isolated(|| memory::report_host_fallback(op));
        }
        self.download()
    }

    /// The elements as `f64`, for `op` to compute with on the host.
    pub(super) fn download_reals(&self, op: &str) -> Result<Vec<f64>> {
        let data = self.download_to_compute(op)?;
        generate(self.numel(), DType::F64, |position| data.as_slice().scalar(position))?.into_vec()
    }

    pub(crate) fn into_host(self) -> Result<HostData> {
        let len = self.numel();
        if !self.layout.is_contiguous() || self.storage_bytes() / self.dtype.size() != len {
            return self.download();
        }
        match self.storage.into_unique() {
            Ok(storage) => checked(memory::isolated(|| B::into_host(storage))?, len),
            Err(storage) => Self::from_parts(storage, self.layout, self.dtype).download(),
        }
    }

    pub(super) fn check_element<T: Element>(&self) -> Result<()> {
        if self.dtype == T::DTYPE { Ok(()) } else { Err(wrong_type(self.dtype, T::DTYPE)) }
    }
}

pub(super) fn check_tolerances(rtol: f64, atol: f64) -> Result<()> {
    let valid = rtol >= 0.0 && atol >= 0.0;
    ensure!(valid, InvalidArgument, "tolerances must be at least 0, got {rtol} and {atol}");
    Ok(())
}

fn checked(data: HostData, len: usize) -> Result<HostData> {
    let found = data.as_slice().info().len;
    ensure!(found == len, Backend, "the backend returned {found} elements where {len} were due");
    Ok(data)
}

fn all_close(ours: &HostData, theirs: &HostData, rtol: f64, atol: f64) -> bool {
    let (ours, theirs) = (ours.as_slice(), theirs.as_slice());
    (0..ours.info().len).all(|element| {
        let (a, b) = (ours.scalar(element), theirs.scalar(element));
        let distance = match (a, b) {
            (Scalar::Int(a), Scalar::Int(b)) => a.abs_diff(b) as f64,
            _ => (f64::from_scalar(a) - f64::from_scalar(b)).abs(),
        };
        a == b || (distance.is_finite() && distance <= atol + rtol * f64::from_scalar(b).abs())
    })
}
