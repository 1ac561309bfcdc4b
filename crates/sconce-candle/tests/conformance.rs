//! The conformance suite, and the conversions, on the CPU.

use sconce_backend_tests::Bridge;
use sconce_candle::Candle;
use sconce_candle::candle_core::{self, CpuStorage, Storage};
use sconce_core::prelude::*;
use sconce_core::{ErrorKind, bf16};

sconce_backend_tests::conformance_tests!(Candle);

#[test]
fn no_write_crosses_a_conversion() -> Result<()> {
    let bridge = Bridge::<Candle, candle_core::Tensor>::new(
        Candle::into_native,
        Candle::from_native,
        |native| native.flatten_all().unwrap().to_vec1().unwrap(),
        |native| native.const_set((-1.0f32).into()).unwrap(),
    );
    bridge.check(&Device::default())
}

#[test]
fn a_sole_owner_moves_out_with_no_copy() -> Result<()> {
    let x = Tensor::<Candle>::ones([4, 6], DType::F32, &Device::default())?
        .slice(s![1..])?
        .transpose(0, 1)?;
    let address = x.storage_address();
    let native = Candle::into_native(x)?;
    let (storage, _) = native.storage_and_layout();
    assert!(
        matches!(&*storage, Storage::Cpu(CpuStorage::F32(elements)) if Some(elements.as_ptr().addr()) == address)
    );
    Ok(())
}

#[test]
fn dtypes_that_one_side_lacks_keep_their_values_or_are_refused() -> Result<()> {
    let (device, cpu) = (Device::<Candle>::default(), candle_core::Device::Cpu);
    let ids = candle_core::Tensor::new(&[u32::MAX, 1], &cpu).unwrap();
    assert_eq!(Candle::from_native(&ids)?.to_vec::<i64>()?, [u32::MAX.into(), 1]);
    let through = |x: Result<Tensor<Candle>>| Candle::from_native(&Candle::into_native(x?)?);
    assert_eq!(through(Tensor::from_array([true, false], &device))?.to_vec::<u8>()?, [1, 0]);
    assert_eq!(through(Tensor::scalar(bf16::PI, &device))?.item::<bf16>()?, bf16::PI);
    assert_eq!(through(Tensor::scalar(-1i8, &device)).unwrap_err().kind(), ErrorKind::Unsupported);
    Ok(())
}
