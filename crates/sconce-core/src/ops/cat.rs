//! Joining tensors.

use sconce_base::with_capacity;

use crate::args::{Integer, IntoTensor, resolve_axis};
use crate::autodiff::{Call, recorder};
use crate::error::{ensure, error, op};
use crate::layout::Dims;
use crate::structured::{Spec, shortcut};
use crate::{Backend, Result, Tensor};

const MOST_OF_UNKNOWN_LENGTH: usize = 1 << 22;

/// # Joining
impl<B: Backend> Tensor<B> {
    /// Joins tensors along `axis`. Their other axes must agree. An iterator with no upper bound on
    /// its length may give up to 2²² of them.
    ///
    /// ```
    /// # use sconce::{NdArray, prelude::*};
    /// let x = Tensor::<NdArray>::from_array([[1], [2]], &Device::default())?;
    /// assert_eq!(Tensor::cat([&x, &x], 1)?.to_vec::<i32>()?, [1, 1, 2, 2]);
    /// # Result::<()>::Ok(())
    /// ```
    #[doc(alias("concat", "concatenate", "hstack", "vstack"))]
    pub fn cat(
        tensors: impl IntoIterator<Item: IntoTensor<B>>,
        axis: impl Integer,
    ) -> Result<Self> {
        let tensors = Self::list(tensors)?;
        op("cat", || {
            let axis = resolve_axis(axis, first_of(&tensors)?.rank())?;
            Self::join(tensors, axis)
        })
    }

    /// Joins tensors of one shape along a new axis, which will be `axis` of the result.
    #[doc = example!(x = [1, 2] => Tensor::stack([&x, &x], 1)?.to_vec::<i32>()?, [1, 1, 2, 2])]
    pub fn stack(
        tensors: impl IntoIterator<Item: IntoTensor<B>>,
        axis: impl Integer,
    ) -> Result<Self> {
        let tensors = Self::list(tensors)?;
        op("stack", || {
            let first = first_of(&tensors)?.shape();
            let axis = resolve_axis(axis, first.len() + 1)?;
            for other in tensors.iter().map(Self::shape) {
                ensure!(other == first, Shape, "shapes differ: {first:?} and {other:?}");
            }
            Self::join(tensors.into_iter().map(|x| x.unsqueeze(axis)).collect::<Result<_>>()?, axis)
        })
    }

    pub(crate) fn list<T: IntoTensor<B>>(
        tensors: impl IntoIterator<Item = T>,
    ) -> Result<Vec<Self>> {
        let tensors = tensors.into_iter();
        let mut list = with_capacity(tensors.size_hint().0)?;
        // An iterator that says how long it is may be as long as memory allows.
        let most = tensors.size_hint().1.unwrap_or(MOST_OF_UNKNOWN_LENGTH);
        for tensor in tensors {
            ensure!(
                list.len() < most.max(MOST_OF_UNKNOWN_LENGTH),
                InvalidArgument,
                "the iterator gave more than {most} tensors, and may never end"
            );
            list.try_reserve(1)
                .map_err(|_| error!(OutOfMemory, "cannot list more than {} tensors", list.len()))?;
            list.push(tensor.into_tensor()?);
        }
        Ok(list)
    }

    #[inline(never)]
    fn join(mut tensors: Vec<Self>, axis: usize) -> Result<Self> {
        if let Some(record) = recorder(&tensors) {
            return record(Call::Cat(tensors, axis));
        }
        let first = first_of(&tensors)?;
        let mut shape = Dims::from_slice(first.shape());
        shape[axis] = 0;
        for tensor in &tensors {
            first.check_same_kind(tensor)?;
            let (ours, theirs) = (first.shape(), tensor.shape());
            let agrees = |other: usize| other == axis || ours[other] == theirs[other];
            let fits = ours.len() == theirs.len() && (0..ours.len()).all(agrees);
            ensure!(fits, Shape, "shapes differ outside axis {axis}: {ours:?} and {theirs:?}");
            shape[axis] = shape[axis].saturating_add(theirs[axis]);
        }
        if let Some(whole) = tensors.iter().position(|tensor| tensor.shape() == shape.as_slice()) {
            return Ok(tensors.swap_remove(whole).unchanged());
        }
        let output = Spec::new(first.dtype, &shape)?;
        if tensors.iter().find(|it| it.numel() > 0).is_some_and(|it| it.storage.on_host()) {
            return Self::join_on_host(tensors, output, shape[..axis].iter().product());
        }
        let mut joined = Self::zeros(shape.as_slice(), first.dtype, &first.device())?;
        let mut start = 0;
        for tensor in tensors {
            let len = tensor.shape()[axis];
            joined.write_region(joined.layout.clone().narrowed(axis, start, len), &tensor)?;
            start += len;
        }
        Ok(joined)
    }

    /// `rows` is the number of positions before the axis.
    fn join_on_host(mut tensors: Vec<Self>, output: Spec, rows: usize) -> Result<Self> {
        tensors.retain(|tensor| tensor.numel() > 0);
        tensors.iter_mut().for_each(|tensor| tensor.layout = tensor.layout.merged());
        shortcut::from_all(&tensors, output, &|pieces, out| {
            sconce_cpu::copy::join(pieces, rows, out)
        })
    }
}

pub(super) fn first_of<B: Backend>(tensors: &[Tensor<B>]) -> Result<&Tensor<B>> {
    tensors.first().ok_or_else(|| error!(InvalidArgument, "the list of tensors is empty"))
}
