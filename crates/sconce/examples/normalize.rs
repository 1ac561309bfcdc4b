//! The README's example.

use sconce::{NdArray, prelude::*};

fn normalize<B: Backend>(x: Tensor<B>) -> Result<Tensor<B>> {
    let norm = x.clone().square()?.sum_keepdim(-1)?.sqrt()?;
    x / norm // x has one owner again, so the quotient overwrites it
}

fn main() -> Result<()> {
    let device = Device::<NdArray>::default(); // or Candle, or LibTorch
    println!("{}", normalize(Tensor::from_array([3.0f32, 4.0], &device)?)?); // [0.6, 0.8]
    Ok(())
}
