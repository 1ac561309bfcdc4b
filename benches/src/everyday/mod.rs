//! Ordinary ops on ordinary shapes, beside PyTorch. Every contender leaves its inputs as they were.

mod linalg;
mod rows;

use anyhow::{Context, Result, bail};
pub(crate) use linalg::LINALG;
pub(crate) use rows::{ROWS, Row};
use sconce::{DType, Device, Generator, Tensor};

use crate::harness::Contender;
use crate::input::{Input, on_each_device};
use crate::worker::Peers;

impl Row {
    pub(crate) fn contenders(&self, peers: &Peers) -> Result<Vec<Contender>> {
        let (specs, mut generator) = (Vec::from_iter(self.inputs.split(' ')), Generator::seed(0));
        let inputs = specs.iter().map(|spec| input(spec, &mut generator));
        let inputs = inputs.collect::<Result<Vec<_>>>()?;
        let is_tracked = |spec: &str| spec.starts_with('g');
        let mut contenders = on_each_device(|name, device| {
            let held = inputs.iter().zip(&specs).map(|(input, spec)| {
                let x = input.0.clone().to_backend(device)?;
                if is_tracked(spec) { x.requires_grad() } else { Ok(x) }
            });
            let held = held.collect::<sconce::Result<Vec<_>>>()?;
            let (work, mut generator) = (self.sconce, Generator::seed(1));
            let read = |y: Tensor<_>| Ok(y.cast(DType::F32)?.into_vec()?);
            Contender::new(name, move || Ok(work(&held, &mut generator)?), read)
        })?;
        let kind = if specs.iter().any(|spec| is_tracked(spec)) { "Gradient" } else { "Value" };
        let work = format!("{kind}:{}", self.pytorch);
        for mut peer in peers.contenders(&["pytorch"], &work, &inputs)? {
            if self.is_random {
                peer.output = None;
            }
            // Two engines may round to neighbours.
            if inputs[0].0.dtype() == DType::BF16 {
                peer.tolerance = 2f32.powi(-7);
            }
            contenders.push(peer);
        }
        Ok(contenders)
    }
}

fn input(spec: &str, generator: &mut Generator) -> Result<Input> {
    let (kind, shape) = spec.split_once(':').context("an input has no shape")?;
    let shape = shape.split(',').map(str::parse).collect::<Result<Vec<usize>, _>>()?;
    let device = &Device::default();
    Ok(Input(match kind.split_at(1) {
        ("f" | "g", "") => Tensor::randn(shape, DType::F32, generator, device),
        ("d", "") => Tensor::randn(shape, DType::F64, generator, device),
        ("h", "") => Tensor::randn(shape, DType::BF16, generator, device),
        ("p", "") => Tensor::rand(shape, DType::F32, generator, device)? + 0.1,
        ("s", "") => {
            let (size, a) =
                (shape[shape.len() - 1], Tensor::randn(shape, DType::F32, generator, device)?);
            (a.clone().matmul(a.transpose(-2, -1))? / (4 * size) as f64)?
                + Tensor::eye(size, DType::F32, device)
        }
        ("m", "") => Tensor::rand(shape, DType::F32, generator, device)?.lt(0.5),
        ("u", "") => Tensor::randint(0, 256, shape, DType::U8, generator, device),
        ("i", bound) => Tensor::randint(0, bound.parse()?, shape, DType::I64, generator, device),
        _ => bail!("unknown input {spec:?}"),
    }?))
}
