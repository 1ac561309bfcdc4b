//! The code for GPUs, over candle's kernels for the CPU. This checks our side of it, and says
//! nothing of candle's CUDA or Metal kernels.

use sconce_core::prelude::*;
use sconce_core::{Generator, memory};
use sconce_models::{Embedder, Llama, ModelFiles, ResNet18};

use crate::Candle;

const EMULATED: &str = "candle:emulated";

sconce_backend_tests::conformance_tests!(Candle, EMULATED);

/// Runs a model on the device, where it must not go through the host, and on the CPU.
fn check(model: impl Fn(&Device<Candle>) -> Result<Tensor<Candle>>) -> Result<()> {
    let (device, cpu) = (EMULATED.parse()?, Device::default());
    let (found, report) = memory::measure(|| model(&device));
    assert_eq!(report.host_fallbacks, 0);
    assert!(found?.to_device(&cpu)?.allclose(model(&cpu), 1e-4, 1e-4)?);
    Ok(())
}

#[test]
fn no_model_goes_through_the_host() -> Result<()> {
    let files = ModelFiles::open("sentence-transformers/all-MiniLM-L6-v2")?;
    check(|device| Embedder::load(&files, device)?.embed(&["a longer text", "short"]))?;

    for name in ["llama", "gguf/llama2.gguf"] {
        let files = ModelFiles::open(&format!(
            "{}/../sconce-models/tests/data/{name}",
            env!("CARGO_MANIFEST_DIR")
        ))?;
        check(|device| {
            let model = Llama::load(&files, None, device)?.round_activations(false);
            let mut caches = vec![Default::default(); model.new_caches().len()];
            let features =
                model.forward(&Tensor::from_array([[1i64, 2, 3]], device)?, &mut caches)?;
            let next = model.logits(features.slice(s![.., -1..])?)?.argmax(-1)?;
            model.logits(model.forward(&next, &mut caches)?)
        })?;
    }

    let files = ModelFiles::open("timm/resnet18.a1_in1k")?;
    check(|device| {
        let image = Tensor::randn([1, 3, 32, 32], DType::F32, &mut Generator::seed(0), device)?;
        ResNet18::load(&files, device)?.forward(image)
    })
}

#[test]
fn an_op_with_no_kernel_is_counted() -> Result<()> {
    let x = Tensor::<Candle>::ones([2], DType::F32, &EMULATED.parse()?)?;
    assert_eq!(memory::measure(|| x.atanh()).1.host_fallbacks, 1);
    Ok(())
}
