//! `tanh(exp(x * 0.5) - 1) + 0.3` on 2²⁴ cells of `F32`. Every contender leaves `x` as it was.

use anyhow::Result;
use sconce::{Backend, Candle, Device, LibTorch, NdArray, Tensor};

use crate::harness::Contender;

const CELLS: usize = 1 << 24;

pub(crate) fn contenders() -> Result<Vec<Contender>> {
    let data: Vec<f32> = (0..CELLS).map(|cell| (cell % 4001) as f32 / 1000.0 - 2.0).collect();
    let candle = candle_core::Tensor::from_slice(&data, CELLS, &candle_core::Device::Cpu)?;
    let (plain, in_place) = (tch::Tensor::from_slice(&data), tch::Tensor::from_slice(&data));
    let read_tch = |y: tch::Tensor| Ok(Vec::try_from(y)?);
    let tch_in_place =
        move || Ok((&in_place * 0.5).exp_().f_sub_scalar_(1.0)?.tanh_().f_add_scalar_(0.3)?);
    Ok(vec![
        sconce::<NdArray>("sconce/ndarray", &data)?,
        sconce::<Candle>("sconce/candle", &data)?,
        sconce::<LibTorch>("sconce/tch", &data)?,
        Contender::new(
            "candle",
            move || Ok((((&candle * 0.5)?.exp()? - 1.0)?.tanh()? + 0.3)?),
            |y| Ok(y.to_vec1()?),
        )?,
        Contender::new("tch", move || Ok(((&plain * 0.5).exp() - 1.0).tanh() + 0.3), read_tch)?,
        Contender::new("tch-inplace", tch_in_place, read_tch)?,
    ])
}

fn sconce<B: Backend>(name: &'static str, data: &[f32]) -> Result<Contender> {
    let x = Tensor::<B>::from_slice(data, CELLS, &Device::default())?;
    Contender::new(
        name,
        move || Ok((((&x * 0.5)?.exp()? - 1.0)?.tanh()? + 0.3)?),
        |y| Ok(y.into_vec()?),
    )
}
