//! What an engine implements to run Sconce's tensors.
//!
//! The core owns shapes, views, validation and the decision to reuse a buffer. A [`Backend`] owns
//! flat buffers and the loops over them. The `sconce-backend-tests` crate holds one to the rules.

mod adam;
mod fused;
mod invocation;
mod native;
mod view;

use std::fmt::{Debug, Display};
use std::str::FromStr;

pub use sconce_base::{
    BinaryOp, BufferInfo, CompareOp, Convolution, HostData, HostSlice, HostSliceMut, ReduceOp,
    ScanOp, ScatterOp, Side, UnaryOp, checked_bytes, out_of_memory, unsupported,
};

pub use crate::layout::Layout;
pub use crate::memory::report_host_fallback;
pub use adam::AdamStep;
pub use fused::{Attention, RowOp};
pub use invocation::{Invocation, Op};
pub use native::{from_storage, into_storage};
pub use view::{Operand, View, ViewMut};

use crate::{DType, Error, Order, Result, Scalar};

/// An engine. The type itself is only a marker.
///
/// # What the core guarantees
///
/// - Every view is in bounds, has at least one axis and one element, and is on one device with the
///   call's other views. Its strides may be 0 or overlap, unless it is a [`ViewMut`].
/// - Dtypes suit the op, and agree. A [`Scalar`] holds a value of the op's dtype exactly, except
///   in [`binary`](Self::binary), where it has the [widened](DType::widened) one.
/// - Indices are in range, integer divisors are not zero, and integer exponents are not negative.
///
/// # What a backend guarantees
///
/// - A returned buffer is new, and holds exactly the result, in row-major order.
/// - Nothing is written but the elements of a [`ViewMut`].
/// - Failure, of an allocation too, is an `Err`: never a panic, an abort or a signal.
/// - A provided method may decline, with `None` or `false`, before it writes. The core then
///   runs the op by other means. Whether it declines does not depend on an offset.
/// - An `_in_place` method gives the same bits as its allocating twin.
///
/// [`UnaryOp`] and [`BinaryOp`] gain variants. Answer one that you do not know with [`unsupported`],
/// before anything is written, and the core runs its own kernel on the host. Other new ops need
/// nothing from a backend: see [`invoke`](Self::invoke).
#[allow(unused_variables)]
pub trait Backend: Copy + Default + Debug + Send + Sync + 'static {
    /// A place for buffers, cheap to clone. The default is the CPU. It parses what it displays,
    /// and a device that is absent does not parse.
    type Device: Clone + Default + Eq + Debug + Display + FromStr<Err = Error> + Send + Sync;

    /// A flat buffer of one dtype, to which nothing outside holds a handle.
    type Storage: Send + Sync;

    /// A buffer's dtype, length and address. The core asks often, so this should be cheap.
    fn describe(storage: &Self::Storage) -> BufferInfo;

    /// Moves host data to a device.
    fn upload(device: &Self::Device, data: HostData) -> Result<Self::Storage>;

    /// Copies a view's elements to the host, in row-major order.
    fn download(x: View<'_, Self>) -> Result<HostData>;

    /// Makes `len` elements that all hold `value`.
    fn fill(
        device: &Self::Device,
        dtype: DType,
        len: usize,
        value: Scalar,
    ) -> Result<Self::Storage>;

    /// Converts each element as [`Element::from_scalar`](crate::Element::from_scalar) does. With
    /// the view's own dtype, this is a copy that keeps every bit.
    fn cast(x: View<'_, Self>, dtype: DType) -> Result<Self::Storage>;

    /// Copies `source` over `target`, which has the same shape, and strides that decrease.
    fn copy_into(target: ViewMut<'_, Self>, source: View<'_, Self>) -> Result<()>;

    /// Applies `op` to each element.
    fn unary(op: UnaryOp, x: View<'_, Self>) -> Result<Self::Storage>;

    /// Applies `op` to each pair of elements. One operand at least is a view; two have one shape.
    fn binary(
        op: BinaryOp,
        lhs: Operand<'_, Self>,
        rhs: Operand<'_, Self>,
    ) -> Result<Self::Storage>;

    /// Compares each pair of elements, giving `Bool`. Two views have one shape.
    fn compare(op: CompareOp, lhs: View<'_, Self>, rhs: Operand<'_, Self>)
    -> Result<Self::Storage>;

    /// Takes each element from `on_true` or `on_false`, by `mask`. All three have one shape.
    fn select(
        mask: View<'_, Self>,
        on_true: View<'_, Self>,
        on_false: View<'_, Self>,
    ) -> Result<Self::Storage>;

    /// Reduces the last `axes` axes, giving [`ReduceOp::output`]. At least one axis is left.
    fn reduce(op: ReduceOp, x: View<'_, Self>, axes: usize) -> Result<Self::Storage>;

    /// Multiplies `[batch.., m, k]` by `[batch.., k, n]`, with one batch axis or more.
    fn matmul(lhs: View<'_, Self>, rhs: View<'_, Self>) -> Result<Self::Storage>;

    /// For each element of `indices`, reads `x` at that element's own position, but for `axis`,
    /// where the element is the position. The shapes differ only on `axis`.
    fn gather(x: View<'_, Self>, axis: usize, indices: View<'_, Self>) -> Result<Self::Storage>;

    /// The reverse of [`gather`](Self::gather): sends each element of `source`, in row-major
    /// order, to its place in `target`. `source` has the shape of `indices`.
    fn scatter(
        op: ScatterOp,
        target: ViewMut<'_, Self>,
        axis: usize,
        indices: View<'_, Self>,
        source: View<'_, Self>,
    ) -> Result<()>;

    /// What is known of the memory that `device` takes its buffers from.
    fn memory(device: &Self::Device) -> DeviceMemory {
        DeviceMemory::Host
    }

    /// A buffer's elements, if they are in host memory. The core then reads them with no copy.
    fn as_host(storage: &Self::Storage) -> Option<HostSlice<'_>> {
        None
    }

    /// A buffer's elements to write, if they are in host memory. [`Tensor::map_host`](crate::Tensor::map_host)
    /// then works in place.
    fn as_host_mut(storage: &mut Self::Storage) -> Option<HostSliceMut<'_>> {
        None
    }

    /// A buffer of `len` elements with any values, for one of the core's host kernels to fill through
    /// [`as_host_mut`](Self::as_host_mut). Without it, the core fills a `Vec` and uploads that.
    fn allocate_on_host(
        device: &Self::Device,
        dtype: DType,
        len: usize,
    ) -> Result<Option<Self::Storage>> {
        Ok(None)
    }

    /// Calls `kernel`, one of the core's host kernels, once. An engine whose threads spin lends them
    /// to it here, with `sconce_kernels::on_threads`.
    fn with_host_threads(device: &Self::Device, kernel: &mut dyn FnMut()) {
        kernel();
    }

    /// Declares that each method gives an error, or declines, if its views do not fit each other.
    /// The core never passes such views, but a backend that wraps this one could, by a mistake in
    /// safe code. A backend whose engine trusts them must check.
    fn checks_views(device: &Self::Device) -> bool {
        false
    }

    /// Waits until `device` has done all the work that it was given.
    fn synchronize(device: &Self::Device) -> Result<()> {
        Ok(())
    }

    /// Hands a whole buffer to the host. Override this if that needs no copy.
    fn into_host(storage: Self::Storage) -> Result<HostData> {
        match Self::describe(&storage) {
            BufferInfo { dtype, len: 0, .. } => HostData::zeros(dtype, 0),
            BufferInfo { len, .. } => Self::download(View::new(&storage, &Layout::flat(len))?),
        }
    }

    /// Declares that [`unary_in_place`](Self::unary_in_place) and
    /// [`binary_in_place`](Self::binary_in_place) never decline on `device`.
    fn reuses_storage(device: &Self::Device) -> bool {
        false
    }

    /// [`unary`](Self::unary) over a contiguous view, for an op that keeps the dtype.
    fn unary_in_place(op: UnaryOp, x: ViewMut<'_, Self>) -> Result<bool> {
        Ok(false)
    }

    /// [`binary`](Self::binary) over a contiguous view, which is the operand on `side`.
    fn binary_in_place(
        op: BinaryOp,
        x: ViewMut<'_, Self>,
        side: Side,
        other: Operand<'_, Self>,
    ) -> Result<bool> {
        Ok(false)
    }

    /// [`select`](Self::select) over a contiguous view, which is `on_true` if `side` is the left.
    fn select_in_place(
        mask: View<'_, Self>,
        x: ViewMut<'_, Self>,
        side: Side,
        other: View<'_, Self>,
    ) -> Result<bool> {
        Ok(false)
    }

    /// Applies `op` to each row of floats along the last axis.
    fn rows(op: RowOp<'_, Self>, x: View<'_, Self>) -> Result<Option<Self::Storage>> {
        Ok(None)
    }

    /// [`rows`](Self::rows) over a contiguous view.
    fn rows_in_place(op: RowOp<'_, Self>, x: ViewMut<'_, Self>) -> Result<bool> {
        Ok(false)
    }

    /// Multiplies `[rows, in]` by the transpose of `[out, in]`, and adds `[out]` to each row. The
    /// weight may be `F16` or `BF16` when the others are `F32`.
    fn linear(
        x: View<'_, Self>,
        weight: View<'_, Self>,
        bias: Option<View<'_, Self>>,
    ) -> Result<Option<Self::Storage>> {
        Ok(None)
    }

    /// Slides `weight`, `[out, in / groups, height, width]`, over `[batch, in, height, width]`, and
    /// adds `bias`, `[out]`.
    fn conv2d(
        x: View<'_, Self>,
        weight: View<'_, Self>,
        bias: Option<View<'_, Self>>,
        sliding: Convolution,
    ) -> Result<Option<Self::Storage>> {
        Ok(None)
    }

    /// Attention over floats. The result is `[batch, queries, heads, value width]`: with the heads
    /// side by side, as the next layer wants them.
    fn attention(op: Attention<'_, Self>) -> Result<Option<Self::Storage>> {
        Ok(None)
    }

    /// Takes the positions of `axis` that `indices`, of rank 1, lists.
    fn index_select(
        x: View<'_, Self>,
        axis: usize,
        indices: View<'_, Self>,
    ) -> Result<Option<Self::Storage>> {
        Ok(None)
    }

    /// Updates three vectors of floats, the value, the mean and the square, from as many elements
    /// of `gradient`.
    fn adam(
        step: AdamStep,
        state: [ViewMut<'_, Self>; 3],
        gradient: View<'_, Self>,
    ) -> Result<bool> {
        Ok(false)
    }

    /// Accumulates along the last axis, whose dtype is `I64`, `F32` or `F64`.
    fn scan(op: ScanOp, x: View<'_, Self>) -> Result<Option<Self::Storage>> {
        Ok(None)
    }

    /// The `I64` positions that sort each row along the last axis: stably, and with NaN greatest.
    fn argsort(x: View<'_, Self>, order: Order) -> Result<Option<Self::Storage>> {
        Ok(None)
    }

    /// Runs an [`Op`] on a kernel of the engine's own, and gives a buffer for each result.
    ///
    /// Decline what you do not know. The core then runs its own kernel if the buffers are on the
    /// host. If not, it composes the op, or else runs that kernel on a copy.
    fn invoke(call: Invocation<'_, Self>) -> Result<Option<Vec<Self::Storage>>> {
        Ok(None)
    }
}

/// How much room a device has, for the check before weights are loaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DeviceMemory {
    /// It uses the host's memory.
    Host,
    /// It has memory of its own, with this many bytes free.
    Free(u64),
    /// The engine does not say, so nothing is refused.
    Unknown,
}
