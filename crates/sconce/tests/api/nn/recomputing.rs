//! Activation checkpointing.

use sconce::nn::{
    Activation, BatchNorm, Checkpointed, Dropout, Forward, LayerNorm, Linear, Module,
    MultiheadAttention, Sequential, SharedGenerator, checkpoint_activations,
};
use sconce::prelude::*;
use sconce::{AnyBackend, Generator, GradOptions, memory};

use crate::{Device, on_each};

#[derive(Clone, Module)]
struct Block<B: Backend> {
    attention: (LayerNorm<B>, MultiheadAttention<B>),
    mlp: (LayerNorm<B>, Linear<B>, Activation, Dropout, Linear<B>),
}

impl<B: Backend> Forward<B> for Block<B> {
    fn forward(&self, x: Tensor<B>) -> Result<Tensor<B>> {
        let x = (x.clone().apply(&self.attention)? + x)?;
        x.clone().apply(&self.mlp)? + x
    }
}

fn block(device: &Device) -> Result<Block<AnyBackend>> {
    let norm = || LayerNorm::new(16, 1e-5, device);
    Ok(Block {
        attention: (norm()?, MultiheadAttention::new(16, 2, device)?),
        mlp: (
            norm()?,
            Linear::new(16, 64, device)?,
            Activation::Gelu,
            Dropout::new(0.2)?,
            Linear::new(64, 16, device)?,
        ),
    })
}

/// The bits of the gradients and the buffers after one pass, where the generator ends, and the peak of memory.
fn pass(
    model: &Sequential<AnyBackend>,
    shape: [usize; 3],
    device: &Device,
) -> Result<(Vec<Vec<f32>>, u64, usize)> {
    let generator = SharedGenerator::seed(1);
    model.initialize(&mut generator.fork())?;
    model.requires_grad(true)?;
    model.train(&generator);
    let x = Tensor::randn(shape, DType::F32, &mut generator.fork(), device)?;
    let (gradients, report) = memory::measure(|| {
        let loss = model.forward(x)?.sin()?.sum(..)?;
        model.eval();
        loss.backward()
    });
    let gradients =
        model.named_gradients(&gradients?).into_iter().map(|(_, gradient)| gradient.to_vec());
    let buffers =
        model.buffers().into_iter().map(|(_, buffer)| buffer.get()?.cast(DType::F32)?.to_vec());
    Ok((
        gradients.chain(buffers).collect::<Result<_>>()?,
        generator.fork().state(),
        report.peak_bytes,
    ))
}

#[test]
fn twelve_blocks_give_the_same_bits_in_under_a_third_of_the_memory() {
    on_each(|device| {
        let (mut kept, mut recomputed) = (Sequential::new(), Sequential::new());
        for _ in 0..12 {
            (kept, recomputed) =
                (kept.with(block(device)?), recomputed.with(Checkpointed::new(block(device)?)));
        }
        let (kept, recomputed) =
            (pass(&kept, [8, 32, 16], device)?, pass(&recomputed, [8, 32, 16], device)?);
        assert!(kept.0 == recomputed.0 && kept.1 == recomputed.1, "on {device}");
        assert!(recomputed.2 * 3 < kept.2, "{} bytes of {}", recomputed.2, kept.2);
        Ok(())
    });
}

#[test]
fn nested_checkpoints_repeat_dropout_and_update_statistics_once() {
    on_each(|device| {
        let inner = || {
            Result::<_>::Ok((
                Dropout::new(0.5)?,
                Linear::new(4, 4, device)?,
                BatchNorm::new(3, 1e-5, device)?,
            ))
        };
        let kept = Sequential::new().with((inner()?, inner()?, inner()?));
        let nested = Sequential::new().with(Checkpointed::new((
            inner()?,
            Checkpointed::new(inner()?),
            inner()?,
        )));
        let (kept, nested) = (pass(&kept, [5, 3, 4], device)?, pass(&nested, [5, 3, 4], device)?);
        assert_eq!((kept.0, kept.1), (nested.0, nested.1));
        Ok(())
    });
}

#[test]
fn captured_tensors_get_first_and_second_derivatives() {
    on_each(|device| {
        let x = Tensor::randn([3], DType::F64, &mut Generator::seed(0), device)?.requires_grad()?;
        let captured = x.clone().exp()?;
        let function = move |x: Tensor<_>| (x * &captured)?.sin();
        let [kept, recomputed] =
            [function.clone()(x.clone())?, checkpoint_activations(x.clone(), function)?]
                .map(|y| y.sum(..)?.hessian(&x, GradOptions::default()));
        let kept = kept?;
        assert!(
            kept.allclose(recomputed, 1e-12, 0.0)?
                && !kept.allclose(kept.zeros_like(), 0.0, 0.01)?
        );
        Ok(())
    });
}
