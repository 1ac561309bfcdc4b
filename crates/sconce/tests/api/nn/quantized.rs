//! Layers that hold quantised weights, and their checkpoints.

use std::fs;

use sconce::io::{Budget, Weights};
use sconce::nn::{Embedding, Linear, LoadOptions, Module, Optimizer, Sgd};
use sconce::prelude::*;
use sconce::{AnyBackend, BlockFormat, ErrorKind};

use crate::{Device, on_each};

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/checkpoint-v2.safetensors");

type Model = (Embedding<AnyBackend>, Linear<AnyBackend>);

/// A table and a head that share their weight.
fn tied(device: &Device) -> Result<Model> {
    let (table, mut head) = (Embedding::new(3, 32, device)?, Linear::new(32, 3, device)?);
    head.weight = table.weight.clone();
    Ok((table, head))
}

/// Its rows are all 1, 2 and 3, which Q4_0 holds exactly, and its bias is 0.5.
fn quantized(device: &Device) -> Result<Model> {
    let (model, rows) = (tied(device)?, Tensor::from_array([[1.0f32], [2.0], [3.0]], device)?);
    model.0.weight.set_quantized(rows.expand([3, 32])?.quantize(BlockFormat::Q4_0)?)?;
    model
        .1
        .bias
        .iter()
        .try_for_each(|bias| bias.set(Tensor::full([3], 0.5, DType::F32, device)?))?;
    Ok(model)
}

fn scores(model: &Model) -> Result<Tensor<AnyBackend>> {
    Tensor::from_array([1i64], &model.0.weight.device())?.apply(model)
}

#[test]
fn a_checkpoint_keeps_the_blocks() {
    on_each(|device| {
        let (model, file) = (tied(device)?, tempfile::NamedTempFile::new().unwrap());
        model.load_checkpoint(FIXTURE)?;
        assert_eq!(model.1.weight.quantized().map(|it| it.format()), Some(BlockFormat::Q4_0));
        assert_eq!(scores(&model)?.to_vec::<f32>()?, [64.5, 128.5, 192.5]);
        for model in [model.deep_copy()?, quantized(device)?] {
            model.save_checkpoint(&file)?;
            assert_eq!(fs::read(&file).unwrap(), fs::read(FIXTURE).unwrap());
        }
        let (weights, needed) = (Weights::open(FIXTURE)?, model.bytes_to_load());
        assert_eq!(
            (needed, weights.get("0.weight", device)?.shape()),
            (2 * 3 * 18 + 12, &[3, 32][..])
        );
        let within = |bytes| {
            model.load_weights(&weights, &LoadOptions::default().budget(Budget::bytes(bytes)))
        };
        assert!(within(needed).is_ok() && within(needed - 1).is_err());
        Ok(())
    });
}

#[test]
fn a_load_dequantises_on_request_or_for_training() {
    on_each(|device| {
        let (asked, trained, weights) =
            (quantized(device)?, tied(device)?, Weights::open(FIXTURE)?);
        asked.load_weights(&weights, &LoadOptions::default().dequantize(true))?;
        trained.requires_grad(true)?;
        trained.load_checkpoint(FIXTURE)?;
        assert!(trained.0.weight.get()?.is_tracked());
        for model in [asked, trained] {
            assert!(model.0.weight.quantized().is_none());
            assert_eq!(scores(&model)?.to_vec::<f32>()?, [64.5, 128.5, 192.5]);
        }
        Ok(())
    });
}

#[test]
fn the_rest_of_a_model_trains_around_a_quantised_weight() {
    on_each(|device| {
        let model = quantized(device)?;
        let weight = &model.0.weight;
        model.requires_grad(true)?;
        model.to_dtype(DType::F32)?;
        model.to_device(device)?;
        let mut gradients = scores(&model)?.sum(..)?.backward()?;
        assert_eq!(model.check_training(&gradients)?, []);
        Optimizer::new(model.parameters(), Sgd::new(0.5))?.step(&mut gradients)?;
        assert_eq!(scores(&model)?.to_vec::<f32>()?, [64.0, 128.0, 192.0]);
        assert_eq!((weight.shape(), weight.quantized().is_some()), (vec![3, 32], true));
        for refused in [weight.requires_grad(true), weight.update(|x| x.add_assign(1))] {
            assert_eq!(refused.unwrap_err().kind(), ErrorKind::Unsupported);
        }
        weight.set(weight.get()?)?;
        weight.requires_grad(true)
    });
}
