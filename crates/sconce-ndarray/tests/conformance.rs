//! The conformance suite, and the conversions, on the CPU.

use sconce_backend_tests::Bridge;
use sconce_core::ErrorKind;
use sconce_core::prelude::*;
use sconce_ndarray::NdArray;
use sconce_ndarray::ndarray::{self, Array2, ArrayD, Ix1, array};

sconce_backend_tests::conformance_tests!(NdArray);

#[test]
fn no_write_crosses_a_conversion() -> Result<()> {
    let bridge = Bridge::<NdArray, ArrayD<f32>>::new(
        NdArray::into_native,
        |array| NdArray::from_native(array.clone()),
        |array| array.iter().copied().collect(),
        |array| array.fill(-1.0),
    );
    bridge.check(&Device::default())
}

#[test]
fn an_owned_array_moves_in_and_out_with_no_copy() -> Result<()> {
    let whole = || Array2::from_shape_fn((4, 6), |(row, column)| row as i16 * 6 + column as i16);
    let cut = |rows: ndarray::Slice, columns| {
        let mut array = whole();
        array.slice_each_axis_inplace(|axis| if axis.axis.0 == 0 { rows } else { columns });
        array
    };
    let (all, later) = (ndarray::Slice::from(..), ndarray::Slice::from(1..));
    for array in [whole(), whole().reversed_axes(), cut(later, all), cut(all, all.step_by(2))] {
        let (first, expected) = (array.as_ptr(), array.clone());
        let tensor = NdArray::from_native(array)?;
        assert_eq!(tensor.to_vec::<i16>()?, expected.iter().copied().collect::<Vec<_>>());
        let back: Array2<i16> = NdArray::into_native(tensor)?;
        assert_eq!((back.as_ptr(), back), (first, expected));
    }
    let backwards = cut(later.step_by(-1), all.step_by(-2));
    assert_eq!(
        NdArray::into_native(NdArray::from_native(backwards.clone())?).ok(),
        Some(backwards)
    );

    let matrix = || NdArray::from_native(array![[true]]);
    assert_eq!(NdArray::into_native::<bool, Ix1>(matrix()?).unwrap_err().kind(), ErrorKind::Shape);
    assert_eq!(NdArray::into_native::<u8, Ix1>(matrix()?).unwrap_err().kind(), ErrorKind::DType);
    Ok(())
}
