//! Conversions to and from ndarray's arrays.

use ndarray::{Array, Array1, ArrayD, Axis, Dimension, ShapeBuilder, ShapeError};
use sconce_core::backend::{Layout, from_storage, into_storage};
use sconce_core::{Device, Element, Error, ErrorKind, Result, Tensor};

use crate::{NdArray, NdArrayStorage};

impl NdArray {
    /// Takes over an array's buffer, with no copy unless an axis runs backwards in it.
    ///
    /// ```
    /// use sconce_ndarray::{NdArray, ndarray::Array1, ndarray::array};
    ///
    /// let x = NdArray::from_native(array![[1.0f32, 2.0], [3.0, 4.0]])?;
    /// let sums: Array1<f32> = NdArray::into_native(x.sum(0)?)?;
    /// assert_eq!(sums.to_vec(), [4.0, 6.0]);
    /// # sconce_core::Result::<()>::Ok(())
    /// ```
    pub fn from_native<T: Element, D: Dimension>(mut array: Array<T, D>) -> Result<Tensor<Self>> {
        let reversed: Vec<_> =
            (0..array.ndim()).filter(|&axis| array.strides()[axis] < 0).collect();
        reversed.iter().for_each(|&axis| array.invert_axis(Axis(axis)));
        let shape = array.shape().to_vec();
        let strides: Vec<_> = array.strides().iter().map(|stride| stride.unsigned_abs()).collect();
        let (elements, offset) = array.into_raw_vec_and_offset();
        let storage = NdArrayStorage { data: elements.into(), pooled: false };
        let tensor =
            from_storage(storage, &Device::default(), &shape, &strides, offset.unwrap_or(0));
        tensor.and_then(|tensor| tensor.flip(reversed)).map_err(|error| error.in_op("from_native"))
    }

    /// Gives an array the tensor's buffer, or a copy if another tensor holds that, or if elements
    /// overlap. `T` must be the type of the dtype, and `D` the rank or `IxDyn`.
    pub fn into_native<T: Element, D: Dimension>(tensor: Tensor<Self>) -> Result<Array<T, D>> {
        let convert = || {
            let (shape, nothing) = (
                tensor.shape().to_vec(),
                Tensor::<Self>::zeros([0], tensor.dtype(), &tensor.device())?,
            );
            let array = match into_storage(tensor)? {
                Some((mut storage, layout)) => laid_out(storage.take().into_vec()?, &layout),
                None => ArrayD::from_shape_vec(&*shape, nothing.into_vec()?),
            };
            let refused = |cause| {
                Error::new(
                    ErrorKind::Shape,
                    format!("this kind of array cannot be {shape:?}: {cause}"),
                )
            };
            array.and_then(Array::into_dimensionality).map_err(refused)
        };
        convert().map_err(|error: Error| error.in_op("into_native"))
    }
}

fn laid_out<T>(mut elements: Vec<T>, layout: &Layout) -> Result<ArrayD<T>, ShapeError> {
    let (start, shape) = (layout.offset(), layout.shape());
    if start > 0 && layout.is_contiguous() {
        let mut flat = Array1::from(elements);
        flat.slice_axis_inplace(Axis(0), (start..start + layout.numel()).into());
        return flat.into_shape_with_order(shape);
    }
    // An array with strides of its own starts, and ends, where its `Vec` does.
    elements.truncate(start + layout.span());
    elements.drain(..start);
    ArrayD::from_shape_vec(shape.strides(layout.strides()), elements)
}
