//! The conformance suite, the conversions, and the choice of kernel, on the CPU.

use sconce_backend_tests::Bridge;
use sconce_core::ErrorKind;
use sconce_core::prelude::*;
use sconce_tch::LibTorch;
use sconce_tch::tch::{self, Kind};

sconce_backend_tests::conformance_tests!(LibTorch);

#[test]
fn no_write_crosses_a_conversion() -> Result<()> {
    let bridge = Bridge::<LibTorch, tch::Tensor>::new(
        LibTorch::into_native,
        LibTorch::from_native,
        |native| Vec::try_from(native.flatten(0, -1).contiguous()).unwrap(),
        |native| drop(native.fill_(-1.0)),
    );
    bridge.check(&Device::default())
}

#[test]
fn a_sole_owner_moves_in_and_out_with_no_copy() -> Result<()> {
    let native =
        tch::Tensor::arange(24, (Kind::Float, tch::Device::Cpu)).view([4, 6]).narrow(0, 1, 3).tr();
    let first = native.data_ptr();
    // SAFETY: every other handle was a temporary.
    let x = unsafe { LibTorch::take_native(native) }?.neg()?;
    assert_eq!(x.clone().select(0, 0)?.to_vec::<f32>()?, [-6.0, -12.0, -18.0]);
    assert_eq!(LibTorch::into_native(x)?.data_ptr(), first);
    Ok(())
}

#[test]
fn every_dtype_converts_and_odd_tensors_are_tamed_or_refused() -> Result<()> {
    for &dtype in DType::ALL {
        let x = Tensor::<LibTorch>::eye(2, dtype, &Device::default())?;
        assert!(LibTorch::from_native(&LibTorch::into_native(x.clone())?)?.allclose(x, 0.0, 0.0)?);
    }
    let bytes = tch::Tensor::from_slice(&[0u8, 2]);
    let flags = LibTorch::from_native(&bytes.view_dtype(Kind::Bool))?;
    assert_eq!(flags.cast(DType::U8)?.to_vec::<u8>()?, [0, 1]);
    let learned = bytes.to_kind(Kind::Float).set_requires_grad(true);
    assert!(!LibTorch::into_native(LibTorch::from_native(&learned)?.exp()?)?.requires_grad());
    let complex = bytes.to_kind(Kind::ComplexFloat);
    assert_eq!(LibTorch::from_native(&complex).unwrap_err().kind(), ErrorKind::Unsupported);
    assert!(LibTorch::from_native(&tch::Tensor::new()).is_err());
    Ok(())
}

/// Small tensors and large ones take different kernels.
#[test]
fn arithmetic_is_correctly_rounded_at_every_size() -> Result<()> {
    type T = Tensor<LibTorch>;
    const VALUES: [f32; 9] =
        [0.0, -0.0, 0.1, -3.0, 1e-40, 7e37, f32::MAX, f32::NEG_INFINITY, f32::NAN];
    let bits = |element: f32| (!element.is_nan()).then(|| element.to_bits());
    for len in [81, 4096, 4097, 40_000] {
        let [a, b] = [1, VALUES.len()]
            .map(|run| Vec::from_iter((0..len).map(|at| VALUES[at / run % VALUES.len()])));
        let new = |elements: &[f32]| T::from_vec(elements.to_vec(), [len], &Device::default());
        let (x, y) = (new(&a)?, new(&b)?);
        let check = |result: Result<T>, rule: &dyn Fn(f32, f32) -> f32| -> Result<()> {
            let expected = a.iter().zip(&b).map(|(&a, &b)| bits(rule(a, b)));
            assert!(result?.to_vec::<f32>()?.into_iter().map(bits).eq(expected), "{len} elements");
            Ok(())
        };
        macro_rules! check {
            ($($op:tt)*) => {$(
                for result in [&x $op &y, new(&a)? $op &y, &x $op new(&b)?] {
                    check(result, &|a, b| a $op b)?;
                }
                for result in [&x $op 0.3, new(&a)? $op 0.3] {
                    check(result, &|a, _| a $op 0.3)?;
                }
                check(0.3 $op &x, &|a, _| 0.3 $op a)?;
            )*};
        }
        check!(+ - * /);
    }
    Ok(())
}
