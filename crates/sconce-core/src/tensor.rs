//! The tensor type, and the few primitives that every op is built on.

use std::sync::Arc;

use crate::autodiff::{Node, recorder};
use crate::backend::{View, ViewMut, checked_bytes};
use crate::error::{Result, ensure, error, op};
use crate::layout::{Layout, Lineup};
use crate::memory::{self, Refusal};
use crate::storage::{Lent, Shared};
use crate::{Backend, DType, Device};

/// An n-dimensional array on a device of the backend `B`. Rank and dtype are run-time values.
///
/// A tensor is a value: nothing done to one changes another. Clones and views share a buffer, and
/// cost a reference count. A method that returns a tensor takes `self`, and writes over its buffer
/// when no other tensor holds it.
///
/// ```
/// use sconce::{NdArray, prelude::*};
///
/// let zeros = Tensor::<NdArray>::zeros([2], DType::F32, &Device::default())?;
/// let one = zeros.clone().slice(s![1..2])?.exp()?; // shared, so `exp` allocates
/// assert_eq!(zeros.to_vec::<f32>()?, [0.0, 0.0]);
///
/// let buffer = one.storage_id();
/// let two = (one * 2.0)?; // one owner, so the product overwrites it
/// assert_eq!(two.storage_id(), buffer);
/// # Result::<()>::Ok(())
/// ```
///
/// # Contents
///
/// The search box also finds methods by their names in PyTorch and NumPy.
///
/// - **Basics:** [Shape, dtype and device](#shape-dtype-and-device),
///   [Creating tensors](#creating-tensors),
///   [Random tensors](#random-tensors),
///   [Reading values](#reading-values),
///   [Copies and casts](#copies-and-casts),
///   [Kernels of your own](#kernels-of-your-own),
///   [Applying layers](#applying-layers)
/// - **Shapes:** [Views](#views),
///   [Splitting and moving axes](#splitting-and-moving-axes),
///   [Joining](#joining),
///   [Rearranging](#rearranging),
///   [Padding](#padding)
/// - **Element-wise:** [Functions of one element](#functions-of-one-element),
///   [Arithmetic and logic](#arithmetic-and-logic),
///   [Comparisons](#comparisons),
///   [Arithmetic in place](#arithmetic-in-place),
///   [Clamping and blending](#clamping-and-blending),
///   [Selecting by a mask](#selecting-by-a-mask),
///   [Activations with parameters](#activations-with-parameters)
/// - **Reductions:** [Reductions](#reductions),
///   [Extremes and quantiles](#extremes-and-quantiles),
///   [Counting](#counting),
///   [Cumulative sums and products](#cumulative-sums-and-products),
///   [Differences and running extremes](#differences-and-running-extremes),
///   [Vector norms and distances](#vector-norms-and-distances)
/// - **Indexing:** [Gathering](#gathering),
///   [Advanced indexing](#advanced-indexing),
///   [Updates](#updates),
///   [Scattering with a reduction](#scattering-with-a-reduction),
///   [Sorting](#sorting),
///   [Searching](#searching)
/// - **Linear algebra:** [Matrix products](#matrix-products),
///   [Einstein summation](#einstein-summation),
///   [Other products](#other-products),
///   [Triangular systems](#triangular-systems),
///   [Factorisations and solvers](#factorisations-and-solvers),
///   [The matrix exponential](#the-matrix-exponential)
/// - **Neural networks:** [Softmax and layer norms](#softmax-and-layer-norms),
///   [Batch normalisation](#batch-normalisation),
///   [Group normalisation](#group-normalisation),
///   [Convolution](#convolution),
///   [Patches](#patches),
///   [Pooling](#pooling),
///   [Attention](#attention),
///   [Rotary positions](#rotary-positions),
///   [Quantising](#quantising),
///   [Quantised products](#quantised-products)
/// - **Images and signals:** [Resizing](#resizing),
///   [Sampling at points](#sampling-at-points),
///   [Object detection](#object-detection),
///   [Fourier transforms](#fourier-transforms),
///   [Spectrograms](#spectrograms),
///   [Window functions](#window-functions),
///   [Complex numbers](#complex-numbers)
/// - **Gradients:** [Tracking gradients](#tracking-gradients),
///   [Computing gradients](#computing-gradients),
///   [Jacobians and Hessians](#jacobians-and-hessians),
///   [Custom gradients](#custom-gradients)
#[doc(alias("array", "ndarray"))]
pub struct Tensor<B: Backend> {
    pub(crate) storage: Shared<B>,
    pub(crate) layout: Layout,
    pub(crate) dtype: DType,
    /// How it was computed, if it is tracked.
    pub(crate) node: Option<Arc<Node<B>>>,
}

impl<B: Backend> Clone for Tensor<B> {
    #[inline]
    fn clone(&self) -> Self {
        let Self { storage, layout, dtype, node } = self;
        Self { storage: storage.clone(), layout: layout.clone(), dtype: *dtype, node: node.clone() }
    }
}

/// # Shape, dtype and device
impl<B: Backend> Tensor<B> {
    /// The length of each axis.
    #[doc = example!(x = [[1, 2], [3, 4]] => x.shape(), [2, 2])]
    #[doc(alias("size"))]
    pub fn shape(&self) -> &[usize] {
        self.layout.shape()
    }

    /// The shape as an array to destructure. A rank other than `N` is a `Shape` error.
    ///
    /// ```
    /// # use sconce::{NdArray, prelude::*};
    /// let x = Tensor::<NdArray>::zeros([2, 3], DType::F32, &Device::default())?;
    /// let [rows, columns] = x.dims()?;
    /// assert_eq!((rows, columns), (2, 3));
    /// # Result::<()>::Ok(())
    /// ```
    pub fn dims<const N: usize>(&self) -> Result<[usize; N]> {
        op("dims", || {
            let shape = self.shape();
            shape.try_into().map_err(|_| error!(Shape, "needs rank {N}, got the shape {shape:?}"))
        })
    }

    /// The number of axes. A scalar has none.
    #[doc = example!(x = [[1, 2], [3, 4]] => x.rank(), 2)]
    #[doc(alias("ndim", "dim"))]
    pub fn rank(&self) -> usize {
        self.layout.rank()
    }

    /// The number of elements.
    #[doc = example!(x = [[1, 2], [3, 4]] => x.numel(), 4)]
    #[doc(alias("nelement"))]
    pub fn numel(&self) -> usize {
        self.layout.numel()
    }

    /// The type of the elements.
    #[doc = example!(x = [1, 2, 3] => x.dtype(), DType::I32)]
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// Where the elements are.
    #[doc = example!(x = [1, 2, 3] => x.device().to_string(), "ndarray")]
    pub fn device(&self) -> Device<B> {
        Device::new(self.storage.device().clone())
    }

    /// Moves the tensor out from behind `&mut`, leaving one of shape `[0]`, so that an op can
    /// reuse a field's buffer: `self.state = self.state.take().tanh()?`.
    #[doc = example!(x = [1, 2, 3] => x = x.take().neg()?; x.to_vec::<i32>()?, [-1, -2, -3])]
    #[must_use = "the tensor is gone from where it was"]
    pub fn take(&mut self) -> Self {
        let empty = Self::empty(Layout::flat(0), self.dtype, self.storage.device());
        std::mem::replace(self, empty)
    }
}

impl<B: Backend> Tensor<B> {
    pub(crate) fn empty(layout: Layout, dtype: DType, device: &B::Device) -> Self {
        Self { storage: Shared::Empty(device.clone()), layout, dtype, node: None }
    }

    /// The same buffer under another layout, which reaches no element that this one does not.
    #[inline]
    pub(crate) fn with_layout(self, layout: Layout) -> Self {
        let node = recorder([&self]).map(Node::without_rule);
        Self { node, ..Self::from_parts(self.storage, layout, self.dtype) }
    }

    /// A view of `storage`. One with no elements lets the buffer go.
    #[inline]
    pub(crate) fn from_parts(storage: Shared<B>, layout: Layout, dtype: DType) -> Self {
        if layout.numel() == 0 {
            return Self::empty(layout.packed_row_major(), dtype, storage.device());
        }
        Self { storage, layout, dtype, node: None }
    }

    /// Makes a tensor from the new buffer that `kernel` returns. `layout` is dense, at offset 0.
    ///
    /// `inputs` are all the tensors that the kernel reads. It is not run for an empty result.
    pub(crate) fn compute(
        device: &B::Device,
        inputs: &[&Self],
        dtype: DType,
        layout: Layout,
        kernel: impl FnOnce() -> Result<B::Storage>,
    ) -> Result<Self> {
        let result = Self::try_compute(device, inputs, dtype, layout, || kernel().map(Some))?;
        result.ok_or_else(|| error!(Backend, "a required kernel declined"))
    }

    /// As [`compute`](Self::compute), for a kernel that may decline.
    pub(crate) fn try_compute(
        device: &B::Device,
        inputs: &[&Self],
        dtype: DType,
        layout: Layout,
        kernel: impl FnOnce() -> Result<Option<B::Storage>>,
    ) -> Result<Option<Self>> {
        let mut kernel = Some(kernel);
        Self::run_kernel(device, inputs, dtype, layout, &mut || {
            kernel.take().map_or(Ok(None), |it| it())
        })
    }

    /// `kernel` is `dyn`, so that a user's crate compiles this once and not for each op.
    #[inline(never)]
    fn run_kernel(
        device: &B::Device,
        inputs: &[&Self],
        dtype: DType,
        layout: Layout,
        kernel: &mut dyn FnMut() -> Result<Option<B::Storage>>,
    ) -> Result<Option<Self>> {
        let len = layout.numel();
        let node =
            recorder(inputs.iter().copied()).filter(|_| dtype.is_float()).map(Node::without_rule);
        if len == 0 {
            return Ok(Some(Self { node, ..Self::empty(layout, dtype, device) }));
        }
        checked_bytes(dtype, len)?;
        let Some(storage) = memory::isolated(kernel)? else { return Ok(None) };
        let inputs = inputs.iter().map(|input| &input.storage);
        let storage = Shared::admit(storage, device, dtype, len, inputs)?;
        Ok(Some(Self { storage, layout, dtype, node }))
    }

    /// Becomes the result of an element-wise op, in the new buffer that `kernel` makes of this tensor
    /// and `other`. The kernel is not run for an empty result.
    #[inline(always)]
    pub(crate) fn refill(
        &mut self,
        other: Option<&Self>,
        (lineup, dtype): (Lineup<'_>, DType),
        kernel: impl FnOnce(View<'_, B>, &B::Device) -> Result<B::Storage>,
    ) -> Result<()> {
        self.storage = match lineup.ours.numel() {
            0 => Shared::Empty(self.storage.device().clone()),
            _ => self.new_buffer(other, (lineup.ours, dtype), kernel)?,
        };
        self.dtype = dtype;
        self.settle(lineup, 0);
        Ok(())
    }

    /// Runs `kernel` on this tensor under the layout `elements`, and on `other`. The result has `dtype`.
    #[inline(always)]
    pub(crate) fn new_buffer(
        &self,
        other: Option<&Self>,
        (elements, dtype): (&Layout, DType),
        kernel: impl FnOnce(View<'_, B>, &B::Device) -> Result<B::Storage>,
    ) -> Result<Shared<B>> {
        let (device, len) = (self.storage.device(), elements.numel());
        checked_bytes(dtype, len)?;
        let view = self.view(elements)?;
        let storage = memory::isolated(|| kernel(view, device))?;
        let inputs = [self].into_iter().chain(other).map(|input| &input.storage);
        Shared::admit(storage, device, dtype, len, inputs)
    }

    /// Takes the layout of an element-wise result that is in its buffer from `offset` on.
    #[inline(always)]
    pub(crate) fn settle(&mut self, lineup: Lineup<'_>, offset: usize) {
        if let Some(output) = lineup.output {
            self.layout = output.clone();
        }
        self.layout.set_offset(offset);
        self.node = None;
    }

    /// This tensor's buffer as a backend reads it, under `layout`.
    #[inline]
    pub(crate) fn view<'a>(&'a self, layout: &'a Layout) -> Result<View<'a, B>> {
        layout.check_walkable()?;
        View::new(self.storage.read()?, layout)
    }

    /// Offers this tensor's buffer to an in-place kernel, which says whether it ran.
    ///
    /// `elements` is the layout in the result's order, which must also be the order in memory.
    #[inline(always)]
    pub(crate) fn overwrite(
        &mut self,
        elements: &Layout,
        kernel: impl FnOnce(&B::Device, ViewMut<'_, B>) -> Result<bool>,
    ) -> Result<Result<(), Refusal>> {
        let (storage, device) = match self.reusable(elements) {
            Ok(lent) => lent,
            Err(why) => return Ok(Err(why)),
        };
        let view = ViewMut::new(storage, elements)?;
        if !memory::isolated(|| kernel(device, view))? {
            return Ok(Err(Refusal::Declined));
        }
        memory::record_reuse();
        Ok(Ok(()))
    }

    /// This tensor's buffer and its device, if a result with the layout `elements` may take it.
    #[inline]
    pub(crate) fn reusable(&mut self, elements: &Layout) -> Result<Lent<'_, B>, Refusal> {
        let oversized =
            self.storage.bytes() / 2 > elements.numel().saturating_mul(self.dtype.size());
        match self.storage.write(&self.layout) {
            _ if !elements.is_contiguous() => Err(Refusal::Layout),
            Ok(_) if oversized => Err(Refusal::Oversized),
            lent => lent,
        }
    }

    /// Checks that `other` can meet this tensor in a kernel.
    #[inline]
    pub(crate) fn check_same_kind(&self, other: &Self) -> Result<()> {
        let (ours, theirs) = (self.dtype, other.dtype);
        ensure!(ours == theirs, DType, "dtypes differ: {ours} and {theirs}");
        self.check_same_device(other)
    }

    #[inline]
    pub(crate) fn check_same_device(&self, other: &Self) -> Result<()> {
        let (ours, theirs) = (self.storage.device(), other.storage.device());
        ensure!(ours == theirs, Device, "devices differ: {ours} and {theirs}");
        Ok(())
    }

    /// Checks that `other`, the op's argument called `role`, has `dtype` and is on this device.
    pub(crate) fn check_role(&self, role: &str, other: &Self, dtype: DType) -> Result<()> {
        ensure!(other.dtype == dtype, DType, "the {role} must be {dtype}, got {}", other.dtype);
        self.check_same_device(other)
    }

    /// Checks that `other`, the op's argument called `role`, is like this tensor and has `shape`.
    pub(crate) fn check_parameter(&self, role: &str, other: &Self, shape: &[usize]) -> Result<()> {
        self.check_role(role, other, self.dtype)?;
        ensure!(
            other.shape() == shape,
            Shape,
            "the {role} must have the shape {shape:?} for an input of {:?}, got {:?}",
            self.shape(),
            other.shape()
        );
        Ok(())
    }
}
