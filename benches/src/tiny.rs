//! Common ops on 16 elements, where the time goes into bookkeeping.
//!
//! A borrowed operand stays as it was. An owned one is the result of the run before.

use anyhow::Result;
use candle_nn::ops::softmax_last_dim;
use sconce::{Backend, DType, Generator, Tensor};
use tch::Kind;

use crate::harness::Contender;
use crate::input::{Input, on_each_backend, read_candle, read_tch};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Tiny {
    Add,
    AddOwned,
    Scale,
    ScaleOwned,
    Tanh,
    Relu,
    ReluOwned,
    AddRow,
    Compare,
    Cast,
    Sum,
    Softmax,
    Matmul,
    Cat,
}

/// Gives `$work` the two operands. With `owned`, the first is the last result.
macro_rules! timed {
    ($name:expr, $read:expr, $operands:expr, |$a:ident, $b:pat_param| $work:expr) => {{
        let [$a, $b] = $operands;
        Contender::new($name, move || Ok($work), $read)
    }};
    ($name:expr, $read:expr, $operands:expr, owned |$a:ident, $b:pat_param| $work:expr) => {{
        let [first, $b] = $operands;
        let mut state = Some(first);
        let mut step = move |keeps: bool| -> Result<_> {
            let $a = anyhow::Context::context(state.take(), "a run has failed")?;
            let result = &*state.insert($work);
            keeps.then(|| $read(result)).transpose()
        };
        let output = step(true)?;
        Ok(Contender { output, ..Contender::yardstick($name, move || step(false)) })
    }};
}

impl Tiny {
    pub(crate) fn contenders(self) -> Result<Vec<Contender>> {
        let generator = &mut Generator::seed(0);
        let other: &[usize] = if self == Self::AddRow { &[4] } else { &[4, 4] };
        let inputs = [Input::floats(&[4, 4], generator)?, Input::floats(other, generator)?];
        let mut contenders = on_each_backend!(sconce(self, &inputs));
        contenders.extend([self.candle(&inputs)?, self.tch(&inputs)?]);
        if self == Self::Add {
            let operands: [ndarray::ArrayD<f32>; 2] = [inputs[0].ndarray()?, inputs[1].ndarray()?];
            let read = |sum: ndarray::ArrayD<f32>| Ok(sum.into_iter().collect());
            contenders.push(timed!("ndarray", read, operands, |a, b| &a + &b)?);
        }
        Ok(contenders)
    }

    fn candle(self, [a, b]: &[Input; 2]) -> Result<Contender> {
        use candle_core::{DType, Tensor};
        let (name, both) = ("candle", [a.candle()?, b.candle()?]);
        let held = |y: &Tensor| read_candle(y.to_dtype(DType::F32)?);
        let read = |y: Tensor| held(&y);
        match self {
            Self::Add => timed!(name, read, both, |a, b| (&a + &b)?),
            Self::AddOwned => timed!(name, held, both, owned | a, b | (a + &b)?),
            Self::Scale => timed!(name, read, both, |a, _| (&a * -1.0)?),
            Self::ScaleOwned => timed!(name, held, both, owned | a, _ | (a * -1.0)?),
            Self::Tanh => timed!(name, read, both, |a, _| a.tanh()?),
            Self::Relu => timed!(name, read, both, |a, _| a.relu()?),
            Self::ReluOwned => timed!(name, held, both, owned | a, _ | a.relu()?),
            Self::AddRow => timed!(name, read, both, |a, b| a.broadcast_add(&b)?),
            Self::Compare => timed!(name, read, both, |a, b| a.lt(&b)?),
            Self::Cast => timed!(name, read, both, |a, _| a.to_dtype(DType::F64)?),
            Self::Sum => timed!(name, read, both, |a, _| a.sum(1)?),
            Self::Softmax => timed!(name, read, both, |a, _| softmax_last_dim(&a)?),
            Self::Matmul => timed!(name, read, both, |a, b| a.matmul(&b)?),
            Self::Cat => timed!(name, read, both, |a, b| Tensor::cat(&[&a, &b], 0)?),
        }
    }

    fn tch(self, [a, b]: &[Input; 2]) -> Result<Contender> {
        use tch::Tensor;
        let (name, both) = ("tch", [a.tch()?, b.tch()?]);
        let held = |y: &Tensor| read_tch(y.to_kind(Kind::Float));
        let read = |y: Tensor| held(&y);
        match self {
            Self::Add => timed!(name, read, both, |a, b| &a + &b),
            Self::AddOwned => timed!(name, held, both, owned | a, b | a + &b),
            Self::Scale => timed!(name, read, both, |a, _| &a * -1.0),
            Self::ScaleOwned => timed!(name, held, both, owned | a, _ | a * -1.0),
            Self::Tanh => timed!(name, read, both, |a, _| a.tanh()),
            Self::Relu => timed!(name, read, both, |a, _| a.relu()),
            Self::ReluOwned => timed!(name, held, both, owned | a, _ | a.relu()),
            Self::AddRow => timed!(name, read, both, |a, b| &a + &b),
            Self::Compare => timed!(name, read, both, |a, b| a.lt_tensor(&b)),
            Self::Cast => timed!(name, read, both, |a, _| a.to_kind(Kind::Double)),
            Self::Sum => timed!(name, read, both, |a, _| a.sum_dim_intlist(1, false, None)),
            Self::Softmax => timed!(name, read, both, |a, _| a.softmax(1, None)),
            Self::Matmul => timed!(name, read, both, |a, b| a.matmul(&b)),
            Self::Cat => timed!(name, read, both, |a, b| Tensor::cat(&[&a, &b], 0)),
        }
    }
}

fn sconce<B: Backend>(name: &'static str, op: Tiny, [a, b]: &[Input; 2]) -> Result<Contender> {
    let both = [a.sconce::<B>()?, b.sconce()?];
    let held = |y: &Tensor<B>| anyhow::Ok(y.clone().cast(DType::F32)?.to_vec::<f32>()?);
    let read = |y: Tensor<B>| held(&y);
    match op {
        Tiny::Add => timed!(name, read, both, |a, b| (&a + &b)?),
        Tiny::AddOwned => timed!(name, held, both, owned | a, b | (a + &b)?),
        Tiny::Scale => timed!(name, read, both, |a, _| (&a * -1.0)?),
        Tiny::ScaleOwned => timed!(name, held, both, owned | a, _ | (a * -1.0)?),
        Tiny::Tanh => timed!(name, read, both, |a, _| a.clone().tanh()?),
        Tiny::Relu => timed!(name, read, both, |a, _| a.clone().relu()?),
        Tiny::ReluOwned => timed!(name, held, both, owned | a, _ | a.relu()?),
        Tiny::AddRow => timed!(name, read, both, |a, b| (&a + &b)?),
        Tiny::Compare => timed!(name, read, both, |a, b| a.clone().lt(&b)?),
        Tiny::Cast => timed!(name, read, both, |a, _| a.clone().cast(DType::F64)?),
        Tiny::Sum => timed!(name, read, both, |a, _| a.clone().sum(1)?),
        Tiny::Softmax => timed!(name, read, both, |a, _| a.clone().softmax(1)?),
        Tiny::Matmul => timed!(name, read, both, |a, b| a.clone().matmul(&b)?),
        Tiny::Cat => timed!(name, read, both, |a, b| Tensor::cat([&a, &b], 0)?),
    }
}
