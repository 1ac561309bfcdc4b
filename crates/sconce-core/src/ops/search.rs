//! Looking values up among others.

use crate::args::IntoTensor;
use crate::error::{ensure, op};
use crate::layout::dims;
use crate::structured::{self, HostCall, Kernel, Spec, no_gradient};
use crate::{Backend, DType, Order, Result, Tensor};

/// # Searching
impl<B: Backend> Tensor<B> {
    /// The `I64` position at which each of `values` would go in this tensor, which is sorted along its
    /// last axis: before equal elements, or to the `right` of them.
    ///
    /// A vector serves values of any shape. Otherwise the two agree but for their last axes.
    #[doc = example!(x = [1, 3, 3, 7], v = [3, 8] => x.searchsorted(v, false)?.to_vec::<i64>()?, [1, 4])]
    pub fn searchsorted(self, values: impl IntoTensor<B>, right: bool) -> Result<Self> {
        let values = values.into_tensor()?;
        op("searchsorted", || {
            self.check_same_kind(&values)?;
            let (last, ours, shape) = (self.last_axis()?, self.shape(), dims(values.shape()));
            let fits = last == 0 || (shape.len() == ours.len() && shape[..last] == ours[..last]);
            ensure!(fits, Shape, "values of {shape:?} do not go with sorted rows of {ours:?}");
            if self.numel() == 0 {
                return Self::zeros(shape.as_slice(), DType::I64, &self.device());
            }
            let inputs = [self.detach(), values.detach().atleast_1d()?];
            structured::single(Search { right }, inputs)?.reshape(shape.as_slice())
        })
    }

    /// For each element, how many of the sorted vector `boundaries` are below it, or if `right` are
    /// not above it.
    #[doc = example!(x = [0, 3, 9], edges = [1, 3] => x.bucketize(edges, true)?.to_vec::<i64>()?, [0, 2, 2])]
    #[doc(alias("digitize"))]
    pub fn bucketize(self, boundaries: impl IntoTensor<B>, right: bool) -> Result<Self> {
        let boundaries = boundaries.into_tensor()?;
        op("bucketize", || {
            boundaries.dims::<1>()?;
            boundaries.searchsorted(self, right)
        })
    }

    /// Whether each element equals any element of `other`.
    #[doc = example!(x = [1, 2, 3], set = [3, 1] => x.isin(set)?.to_vec::<bool>()?, [true, false, true])]
    pub fn isin(self, other: impl IntoTensor<B>) -> Result<Self> {
        let other = other.into_tensor()?;
        op("isin", || {
            self.check_same_kind(&other)?;
            let Some(last) = other.numel().checked_sub(1) else {
                return Self::zeros(self.shape(), DType::Bool, &self.device());
            };
            let sorted = other.detach().flatten(0, -1)?.sort(0, Order::Ascending)?;
            let places = sorted.clone().searchsorted(&self, false)?.minimum(last)?;
            sorted
                .index_select_unchecked(0, places.flatten(0, -1)?)?
                .reshape(self.shape())?
                .eq(self)
        })
    }
}

struct Search {
    right: bool,
}

impl Kernel for Search {
    fn name(&self) -> &'static str {
        "searchsorted"
    }

    fn outputs(&self, inputs: &[Spec]) -> Result<Vec<Spec>> {
        Ok(vec![Spec::new(DType::I64, inputs[1].shape())?])
    }

    fn run(&self, call: HostCall<'_>) -> Result<()> {
        let (sorted, values, [out]) = (call.input(0)?, call.input(1)?, call.outputs()?);
        sconce_cpu::index::search_sorted(sorted, values, self.right, out.typed()?)
    }
}

no_gradient!(Search);
