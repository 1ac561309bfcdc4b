//! A program that picks the backend by a feature.

use sconce::prelude::*;

#[cfg(feature = "candle")]
type Chosen = sconce::Candle;
#[cfg(feature = "ndarray")]
type Chosen = sconce::NdArray;
#[cfg(feature = "tch")]
type Chosen = sconce::LibTorch;

fn chances() -> Result<Tensor<Chosen>> {
    let ones = |shape: &[usize]| Tensor::ones(shape, DType::F32, &Device::default());
    model::classify(ones(&[1, 3, 2])?, &ones(&[2, 2])?)
}

fn main() -> Result<()> {
    println!("{}: {:?}", Device::<Chosen>::default(), chances()?.to_vec::<f32>()?);
    Ok(())
}

#[test]
fn equal_inputs_have_equal_chances() {
    assert_eq!(chances().unwrap().to_vec::<f32>().unwrap(), [0.5, 0.5]);
}
