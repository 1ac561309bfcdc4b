//! Single ops on `F32`. Every contender leaves its inputs as they were.

mod peers;

use anyhow::Result;
use sconce::nn::Linear;
use sconce::{Backend, Generator};

use crate::harness::Contender;
use crate::input::{Input, on_each_backend, read_sconce};
use crate::worker::Peers;

/// The peers in other processes know each by the name of its variant.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Op {
    /// `tanh(exp(x * 0.5) - 1) + 0.3`
    Chain,
    Add,
    /// Rows 8 to 40 of `[64, 64]`, as `[16, 128]`, transposed.
    Views,
    SumDown,
    SumAcross,
    TransposeCopy,
    Softmax,
    /// An input, a weight of `[out, in]` and a bias.
    Linear,
}

pub(crate) fn linear(
    rows: usize,
    inputs: usize,
    outputs: usize,
    peers: &Peers,
) -> Result<Vec<Contender>> {
    Op::Linear.contenders(&[&[rows, inputs], &[outputs, inputs], &[outputs]], peers)
}

impl Op {
    pub(crate) fn contenders(self, shapes: &[&[usize]], peers: &Peers) -> Result<Vec<Contender>> {
        let mut generator = Generator::seed(0);
        let inputs = shapes.iter().map(|shape| Input::floats(shape, &mut generator));
        let inputs = &inputs.collect::<Result<Vec<_>>>()?;
        let mut contenders = on_each_backend!(sconce(self, inputs));
        contenders.extend([peers::candle(self, inputs)?, peers::tch(self, inputs)?]);
        contenders.extend(
            matches!(self, Self::Chain).then(|| peers::chain_in_place(&inputs[0])).transpose()?,
        );
        contenders.push(peers::ndarray(self, inputs)?);
        contenders.extend(peers.contenders(
            &["burn-flex", "pytorch"],
            &format!("{self:?}"),
            inputs,
        )?);
        Ok(contenders)
    }
}

fn sconce<B: Backend>(name: &'static str, op: Op, inputs: &[Input]) -> Result<Contender> {
    let x = inputs[0].sconce::<B>()?;
    macro_rules! timed {
        ($work:expr) => {
            Contender::new(name, move || Ok($work?), read_sconce)
        };
    }
    match op {
        Op::Chain => timed!((((&x * 0.5)?.exp()? - 1.0)?.tanh()? + 0.3)),
        Op::Add => {
            let y = inputs[1].sconce()?;
            timed!(&x + &y)
        }
        Op::Views => timed!(x.clone().narrow(0, 8, 32)?.reshape([16, 128])?.transpose(0, 1)),
        Op::SumDown => timed!(x.clone().sum(0)),
        Op::SumAcross => timed!(x.clone().sum(1)),
        Op::TransposeCopy => timed!(x.clone().transpose(0, 1)?.contiguous()),
        Op::Softmax => timed!(x.clone().softmax(-1)),
        Op::Linear => {
            let [outputs, width] = inputs[1].0.dims()?;
            let layer = Linear::new(width, outputs, &x.device())?;
            layer.weight.set(inputs[1].sconce()?)?;
            layer.bias.iter().try_for_each(|bias| anyhow::Ok(bias.set(inputs[2].sconce()?)?))?;
            timed!(layer.forward(x.clone()))
        }
    }
}
