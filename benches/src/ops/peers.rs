//! The single ops on the three engines, used directly.

use std::hint::black_box;

use anyhow::Result;
use candle_nn::Module;
use ndarray::{Array, Array1, Array2, Axis, Dimension};

use super::Op;
use crate::harness::Contender;
use crate::input::{Input, read_candle, read_tch};

pub(super) fn candle(op: Op, inputs: &[Input]) -> Result<Contender> {
    let x = inputs[0].candle()?;
    macro_rules! timed {
        ($work:expr) => {
            Contender::new("candle", move || Ok($work?), read_candle)
        };
    }
    match op {
        Op::Chain => timed!((((&x * 0.5)?.exp()? - 1.0)?.tanh()? + 0.3)),
        Op::Add => {
            let y = inputs[1].candle()?;
            timed!(&x + &y)
        }
        Op::Views => timed!(x.narrow(0, 8, 32)?.reshape((16, 128))?.t()),
        Op::SumDown => timed!(x.sum(0)),
        Op::SumAcross => timed!(x.sum(1)),
        Op::TransposeCopy => timed!(x.t()?.contiguous()),
        Op::Softmax => timed!(candle_nn::ops::softmax_last_dim(&x)),
        Op::Linear => {
            let layer = candle_nn::Linear::new(inputs[1].candle()?, Some(inputs[2].candle()?));
            timed!(layer.forward(&x))
        }
    }
}

pub(super) fn tch(op: Op, inputs: &[Input]) -> Result<Contender> {
    let x = inputs[0].tch()?;
    macro_rules! timed {
        ($work:expr) => {
            Contender::new("tch", move || Ok($work), read_tch)
        };
    }
    match op {
        Op::Chain => timed!(((&x * 0.5).exp() - 1.0).tanh() + 0.3),
        Op::Add => {
            let y = inputs[1].tch()?;
            timed!(&x + &y)
        }
        Op::Views => timed!(x.narrow(0, 8, 32).reshape([16, 128]).transpose(0, 1)),
        Op::SumDown => timed!(x.sum_dim_intlist(0, false, None)),
        Op::SumAcross => timed!(x.sum_dim_intlist(1, false, None)),
        Op::TransposeCopy => timed!(x.transpose(0, 1).contiguous()),
        Op::Softmax => timed!(x.softmax(-1, None)),
        Op::Linear => {
            let (weight, bias) = (inputs[1].tch()?, inputs[2].tch()?);
            timed!(x.linear(&weight, Some(&bias)))
        }
    }
}

pub(super) fn chain_in_place(x: &Input) -> Result<Contender> {
    let x = x.tch()?;
    let work = move || Ok((&x * 0.5).exp_().f_sub_scalar_(1.0)?.tanh_().f_add_scalar_(0.3)?);
    Contender::new("tch-inplace", work, read_tch)
}

fn read_ndarray<D: Dimension>(output: Array<f32, D>) -> Result<Vec<f32>> {
    Ok(output.iter().copied().collect())
}

pub(super) fn ndarray(op: Op, inputs: &[Input]) -> Result<Contender> {
    macro_rules! timed {
        (|$($x:ident: $Array:ty),+| $work:expr) => {{
            let mut inputs = inputs.iter();
            $(let $x: $Array = anyhow::Context::context(inputs.next(), "an input is missing")?.ndarray()?;)+
            Contender::new("ndarray", move || Ok($work), read_ndarray)
        }};
    }
    match op {
        Op::Chain => timed!(|x: Array1<f32>| ((&x * 0.5).mapv_into(f32::exp) - 1.0)
            .mapv_into(f32::tanh)
            + 0.3),
        Op::Add => timed!(|x: Array1<f32>, y: Array1<f32>| &x + &y),
        Op::Views => {
            // A view borrows its array.
            let x: &Array2<f32> = Box::leak(Box::new(inputs[0].ndarray()?));
            let rows = move || black_box(x).slice_axis(Axis(0), (8..40).into());
            let work = move || Ok(rows().into_shape_with_order((16, 128))?.reversed_axes());
            Contender::new("ndarray", work, |view| read_ndarray(view.to_owned()))
        }
        Op::SumDown => timed!(|x: Array2<f32>| x.sum_axis(Axis(0))),
        Op::SumAcross => timed!(|x: Array2<f32>| x.sum_axis(Axis(1))),
        Op::TransposeCopy => timed!(|x: Array2<f32>| x.t().as_standard_layout().into_owned()),
        Op::Softmax => timed!(|x: Array2<f32>| softmax(x.clone())),
        Op::Linear => timed!(|x: Array2<f32>, weight: Array2<f32>, bias: Array1<f32>| x
            .dot(&weight.t())
            + &bias),
    }
}

fn softmax(mut x: Array2<f32>) -> Array2<f32> {
    for mut row in x.rows_mut() {
        let max = row.fold(f32::NEG_INFINITY, |max, &element| max.max(element));
        row.mapv_inplace(|element| (element - max).exp());
        row *= row.sum().recip();
    }
    x
}
