//! Making tensors from data and from rules.

use crate::args::{NestedArray, Shape, resolve_shape};
use crate::backend::HostData;
use crate::domain::Domain;
use crate::error::{ensure, op};
use crate::layout::Layout;
use crate::{Backend, DType, Device, Element, Result, Scalar, Tensor, match_dtype};
use sconce_base::with_capacity;

/// # Creating tensors
impl<B: Backend> Tensor<B> {
    /// A tensor of `data`, in row-major order. A backend that keeps `Vec`s takes it with no copy.
    ///
    /// ```
    /// # use sconce::{NdArray, prelude::*};
    /// let x = Tensor::<NdArray>::from_vec(vec![1.0f32, 2.0, 3.0, 4.0], [2, 2], &Device::default())?;
    /// assert_eq!((x.shape(), x.dtype()), (&[2, 2][..], DType::F32));
    /// # Result::<()>::Ok(())
    /// ```
    #[doc(alias("from_numpy", "frombuffer"))]
    pub fn from_vec<T: Element>(
        data: Vec<T>,
        shape: impl Shape,
        device: &Device<B>,
    ) -> Result<Self> {
        op("from_vec", || Self::upload(data.into(), resolve_shape(&shape.lengths())?, device))
    }

    /// A tensor of a copy of `data`, in row-major order.
    #[doc = example!(=> Tensor::from_slice(&[1, 2], [2, 1], &device)?.shape(), [2, 1])]
    pub fn from_slice<T: Element>(
        data: &[T],
        shape: impl Shape,
        device: &Device<B>,
    ) -> Result<Self> {
        op("from_slice", || {
            let mut copy = with_capacity(data.len())?;
            copy.extend_from_slice(data);
            Self::from_vec(copy, shape, device)
        })
    }

    /// A tensor with the shape and the element type of a nested array.
    ///
    /// Rust takes `1.0` for an `f64` and `1` for an `i32`, so write `1.0f32` or `1i64` for those.
    #[doc = example!(x = [[1, 2], [3, 4]] => x.shape(), [2, 2])]
    #[doc(alias("tensor", "asarray"))]
    pub fn from_array<A: NestedArray>(array: A, device: &Device<B>) -> Result<Self> {
        op("from_array", || {
            let mut shape = Vec::new();
            A::push_shape(&mut shape);
            let layout = Layout::row_major(&shape)?;
            let mut elements = with_capacity(layout.numel())?;
            if layout.numel() > 0 {
                array.push_elements(&mut elements);
            }
            Self::upload(elements.into(), layout, device)
        })
    }

    /// A tensor of rank 0, with the dtype of `value`.
    #[doc = example!(=> Tensor::scalar(7u8, &device)?.item::<u8>()?, 7)]
    pub fn scalar<T: Element>(value: T, device: &Device<B>) -> Result<Self> {
        op("scalar", || Self::full((), value, T::DTYPE, device))
    }

    /// A tensor of zeros, or of `false`.
    #[doc = example!(=> Tensor::zeros([2], DType::I32, &device)?.to_vec::<i32>()?, [0, 0])]
    pub fn zeros(shape: impl Shape, dtype: DType, device: &Device<B>) -> Result<Self> {
        op("zeros", || Self::full(shape, 0, dtype, device))
    }

    /// A tensor of ones, or of `true`.
    #[doc = example!(=> Tensor::ones([2], DType::I32, &device)?.to_vec::<i32>()?, [1, 1])]
    pub fn ones(shape: impl Shape, dtype: DType, device: &Device<B>) -> Result<Self> {
        op("ones", || Self::full(shape, 1, dtype, device))
    }

    /// A tensor whose elements are all `value`, which must fit an integer `dtype` exactly.
    #[doc = example!(=> Tensor::full([2], 7, DType::I32, &device)?.to_vec::<i32>()?, [7, 7])]
    pub fn full(
        shape: impl Shape,
        value: impl Into<Scalar>,
        dtype: DType,
        device: &Device<B>,
    ) -> Result<Self> {
        op("full", || Self::filled(resolve_shape(&shape.lengths())?, value.into(), dtype, device))
    }

    /// Zeros with this tensor's shape, dtype and device.
    #[doc = example!(x = [1, 2, 3] => x.zeros_like()?.to_vec::<i32>()?, [0; 3])]
    pub fn zeros_like(&self) -> Result<Self> {
        op("zeros_like", || self.full_like(0))
    }

    /// Ones with this tensor's shape, dtype and device.
    #[doc = example!(x = [1, 2, 3] => x.ones_like()?.to_vec::<i32>()?, [1; 3])]
    pub fn ones_like(&self) -> Result<Self> {
        op("ones_like", || self.full_like(1))
    }

    /// `value` with this tensor's shape, dtype and device.
    #[doc = example!(x = [1, 2, 3] => x.full_like(7)?.to_vec::<i32>()?, [7; 3])]
    pub fn full_like(&self, value: impl Into<Scalar>) -> Result<Self> {
        op("full_like", || Self::full(self.shape(), value, self.dtype, &self.device()))
    }

    /// The numbers from `start` up to but not including `end`, `step` apart.
    ///
    /// A step that is 0, or leads away from `end`, is an `InvalidArgument` error.
    ///
    /// ```
    /// # use sconce::{NdArray, prelude::*};
    /// let x = Tensor::<NdArray>::arange(5, 0, -2, DType::I64, &Device::default())?;
    /// assert_eq!(x.to_vec::<i64>()?, [5, 3, 1]);
    /// # Result::<()>::Ok(())
    /// ```
    pub fn arange(
        start: impl Into<Scalar>,
        end: impl Into<Scalar>,
        step: impl Into<Scalar>,
        dtype: DType,
        device: &Device<B>,
    ) -> Result<Self> {
        op("arange", || {
            Self::vector(range([start.into(), end.into(), step.into()], dtype)?, device)
        })
    }

    /// `count` evenly spaced numbers from `start` to `end`, both included. An integer `dtype`
    /// truncates them.
    #[doc = example!(
        => Tensor::linspace(0, 10, 3, DType::I32, &device)?.to_vec::<i32>()?, [0, 5, 10]
    )]
    pub fn linspace(
        start: impl Into<Scalar>,
        end: impl Into<Scalar>,
        count: usize,
        dtype: DType,
        device: &Device<B>,
    ) -> Result<Self> {
        op("linspace", || Self::vector(spaced([start.into(), end.into()], count, dtype)?, device))
    }

    /// The identity matrix with `size` rows.
    #[doc = example!(=> Tensor::eye(2, DType::U8, &device)?.to_vec::<u8>()?, [1, 0, 0, 1])]
    #[doc(alias("identity"))]
    pub fn eye(size: usize, dtype: DType, device: &Device<B>) -> Result<Self> {
        op("eye", || Self::eye_rect(size, size, dtype, device))
    }

    /// A matrix of zeros with ones on its main diagonal, which need not be square.
    #[doc = example!(=> Tensor::eye_rect(1, 2, DType::U8, &device)?.to_vec::<u8>()?, [1, 0])]
    pub fn eye_rect(rows: usize, columns: usize, dtype: DType, device: &Device<B>) -> Result<Self> {
        op("eye_rect", || {
            let (mut matrix, len) =
                (Self::zeros([rows, columns], dtype, device)?, rows.min(columns));
            let square = matrix.layout.clone().narrowed(0, 0, len).narrowed(1, 0, len);
            matrix.write_region(square.diagonal(0, 1), &Self::ones((), dtype, device)?)?;
            Ok(matrix)
        })
    }

    pub(crate) fn upload(data: HostData, layout: Layout, device: &Device<B>) -> Result<Self> {
        let info = data.as_slice().info();
        let (len, shape) = (info.len, layout.shape());
        ensure!(len == layout.numel(), Shape, "{len} elements do not fill the shape {shape:?}");
        let device = device.inner();
        Self::compute(device, &[], info.dtype, layout, || B::upload(device, data))
    }

    pub(crate) fn filled(
        layout: Layout,
        value: Scalar,
        dtype: DType,
        device: &Device<B>,
    ) -> Result<Self> {
        let (value, len, device) = (value.fit(dtype)?, layout.numel(), device.inner());
        Self::compute(device, &[], dtype, layout, || B::fill(device, dtype, len, value))
    }

    /// The `I64` vector `0..len`, on this tensor's device.
    pub(crate) fn positions(&self, len: usize) -> Result<Self> {
        Self::arange(0, len, 1, DType::I64, &self.device())
    }

    /// A vector of `elements` on this tensor's device.
    pub(super) fn vector_beside<T: Element>(&self, elements: Vec<T>) -> Result<Self> {
        Self::vector(elements.into(), &self.device())
    }

    pub(super) fn vector(data: HostData, device: &Device<B>) -> Result<Self> {
        let layout = Layout::flat(data.as_slice().info().len);
        Self::upload(data, layout, device)
    }
}

/// `len` elements of `dtype`, each converted from the number that `element` gives for its position.
pub(super) fn generate<N: Into<Scalar>>(
    len: usize,
    dtype: DType,
    mut element: impl FnMut(usize) -> N,
) -> Result<HostData> {
    Layout::row_major(&[len])?;
    match_dtype!(dtype, T => {
        let mut elements = with_capacity(len)?;
        elements.extend((0..len).map(|position| T::from_scalar(element(position).into())));
        Ok(elements.into())
    })
}

fn range(numbers: [Scalar; 3], dtype: DType) -> Result<HostData> {
    Domain::Numbers.check(dtype)?;
    let [start, end, step] = numbers;
    let check_direction = |valid: bool| {
        ensure!(valid, InvalidArgument, "steps of {step} do not lead from {start} to {end}");
        Ok(())
    };
    if dtype.is_float() {
        let [start, end, step] = numbers.map(f64::from_scalar);
        let steps = (end - start) / step;
        check_direction(
            [start, end, step].iter().all(|x| x.is_finite()) && step != 0.0 && steps >= 0.0,
        )?;
        return generate(steps.ceil() as usize, dtype, |position| start + position as f64 * step);
    }
    let exact =
        |number: Scalar| number.fit(DType::I64).map(|fit| i128::from(i64::from_scalar(fit)));
    let (start, end, step) = (exact(start)?, exact(end)?, exact(step)?);
    check_direction(step != 0 && (end - start).signum() != -step.signum())?;
    let len = (end - start).unsigned_abs().div_ceil(step.unsigned_abs());
    let len = usize::try_from(len).unwrap_or(usize::MAX);
    let element = |position: usize| Scalar::Int((start + position as i128 * step) as i64);
    if let Some(last) = len.checked_sub(1) {
        element(0).fit(dtype)?;
        element(last).fit(dtype)?;
    }
    generate(len, dtype, element)
}

fn spaced(ends: [Scalar; 2], count: usize, dtype: DType) -> Result<HostData> {
    Domain::Numbers.check(dtype)?;
    let (first, last) = (ends[0].fit(dtype)?, ends[1].fit(dtype)?);
    let intervals = count.saturating_sub(1).max(1);
    if let (Scalar::Int(first), Scalar::Int(last)) = (first, last) {
        let (first, last, intervals) = (i128::from(first), i128::from(last), intervals as i128);
        let weighted = |at: i128| (first * (intervals - at) + last * at) / intervals;
        return generate(count, dtype, |position| weighted(position as i128) as i64);
    }
    let [start, end] = ends.map(f64::from_scalar);
    let (span, parts) = (end - start, intervals as f64);
    let step = if span.is_finite() { span / parts } else { end / parts - start / parts };
    let steps = |count: usize| if count == 0 { 0.0 } else { count as f64 * step };
    // Each half counts from its own end, so that both ends are exact.
    generate(count, dtype, |position| match position <= intervals / 2 {
        true => start + steps(position),
        false => end - steps(intervals - position),
    })
}
