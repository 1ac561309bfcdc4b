//! DLPack, with this test as the other library.

use sconce::dlpack::dlpark::ffi::{DLDataType, DLDevice};
use sconce::dlpack::dlpark::metadata::Dynamic;
use sconce::dlpack::dlpark::{legacy, versioned::Dlpack};
use sconce::dlpack::{from_dlpack, into_dlpack};
use sconce::prelude::*;
use sconce::{AnyBackend, ErrorKind};

use crate::on_each;

/// A tensor over `bytes`, which starts `offset` bytes in.
fn foreign(
    mut bytes: Vec<u8>,
    offset: u64,
    (shape, strides): (&[i64], &[i64]),
    dtype: DLDataType,
    device: DLDevice,
) -> Dlpack {
    let data = bytes.as_mut_ptr().cast();
    let mut tensor = Dynamic::new(shape, strides).initialize(Box::new(bytes)).unwrap();
    tensor.set_data(data).set_byte_offset(offset).set_dtype(dtype).set_device(device);
    // SAFETY: it owns the bytes, and each test stays inside them.
    unsafe { tensor.finish() }
}

fn import(tensor: &Dlpack, device: &Device<AnyBackend>) -> Result<Tensor<AnyBackend>> {
    // SAFETY: the test made it, and does not write to it meanwhile.
    unsafe { from_dlpack(tensor, device) }
}

#[test]
fn every_dtype_and_layout_comes_back() {
    on_each(|device| {
        for &dtype in DType::ALL {
            let new = || Tensor::arange(0, 24, 1, DType::I64, device)?.cast(dtype)?.reshape([4, 6]);
            let views = || -> Result<_> {
                let repeated = new()?.select(0, 1)?.expand([3, 6])?;
                Ok([
                    new()?,
                    new()?.slice(s![1.., ..;2])?.transpose(0, 1)?,
                    repeated,
                    new()?.slice(s![2, 3])?,
                    new()?.narrow(1, 0, 0)?,
                ])
            };
            for (x, expected) in views()?.into_iter().zip(views()?) {
                let back = import(&into_dlpack(x)?, device)?;
                assert!(
                    back.dtype() == dtype
                        && back.shape() == expected.shape()
                        && back.allclose(expected, 0.0, 0.0)?
                );
            }
        }
        Ok(())
    });
}

#[test]
fn a_sole_owner_is_not_copied_and_no_write_crosses() {
    on_each(|device| {
        let x = Tensor::from_array([1.0f32, 2.0], device)?;
        let address = x.read_host(|elements: &[f32]| elements.as_ptr())?;
        let mut shared: legacy::Dlpack = into_dlpack(x.clone())?;
        // SAFETY: Sconce gave these elements away.
        unsafe { shared.validate_mut().unwrap().cpu_slice_mut::<f32>().unwrap().fill(9.0) };
        assert_eq!(x.to_vec::<f32>()?, [1.0, 2.0]);

        let mut sole: Dlpack = into_dlpack(x)?;
        assert_eq!(sole.validate().unwrap().data_ptr(), address.cast());
        let (kept, negated) = (import(&sole, device)?, import(&sole, device)?.neg()?);
        // SAFETY: as above.
        unsafe { sole.validate_mut().unwrap().cpu_slice_mut::<f32>().unwrap()[0] += 5.0 };
        let all = Tensor::cat([kept, negated, import(&sole, device)?], 0)?;
        assert_eq!(all.to_vec::<f32>()?, [1.0, 2.0, -1.0, -2.0, 6.0, 2.0]);
        Ok(())
    });
}

#[test]
fn odd_tensors_are_read_or_refused() {
    on_each(|device| {
        let unaligned = [&[0], &1i16.to_ne_bytes()[..], &2i16.to_ne_bytes()].concat();
        let reversed = foreign(unaligned, 3, (&[2, 2], &[-1, 0]), DLDataType::I16, DLDevice::CPU);
        assert_eq!(import(&reversed, device)?.to_vec::<i16>()?, [2, 2, 1, 1]);
        let flags = foreign(vec![0, 2], 0, (&[2], &[1]), DLDataType::BOOL, DLDevice::CPU);
        assert_eq!(import(&flags, device)?.cast(DType::U8)?.to_vec::<u8>()?, [0, 1]);
        let refused = [
            (&[1][..], DLDataType::C64, DLDevice::CPU, ErrorKind::Unsupported),
            (&[1], DLDataType::U8, DLDevice::cuda(0), ErrorKind::Unsupported),
            (&[1; 17], DLDataType::U8, DLDevice::CPU, ErrorKind::Shape),
            (&[1 << 60], DLDataType::U8, DLDevice::CPU, ErrorKind::OutOfMemory),
        ];
        for (shape, dtype, place, kind) in refused {
            let tensor = foreign(vec![0; 8], 0, (shape, &vec![0; shape.len()]), dtype, place);
            assert_eq!(import(&tensor, device).unwrap_err().kind(), kind);
        }
        Ok(())
    });
}
