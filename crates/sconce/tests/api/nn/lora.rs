//! Low-rank adaptation.

use sconce::nn::{AdamW, Linear, Lora, Module, Optimizer};
use sconce::prelude::*;
use sconce::{BlockFormat, ErrorKind, Generator};

use crate::on_each;

#[test]
fn only_the_adapter_learns_and_merging_keeps_the_outputs() {
    on_each(|device| {
        for format in [None, Some(BlockFormat::Q4_0)] {
            let (base, generator) = (Linear::new(64, 8, device)?, &mut Generator::seed(0));
            base.initialize(generator)?;
            if let Some(format) = format {
                base.weight.set_quantized(base.weight.get()?.quantize(format)?)?;
            }
            let x = Tensor::randn([4, 64], DType::F32, generator, device)?;
            let (before, layer) =
                (base.forward(x.clone())?, Lora::new(base.clone(), 4, 8.0, generator)?);
            assert!(layer.forward(x.clone())?.allclose(&before, 0.0, 0.0)?);

            let mut optimizer = Optimizer::new(layer.parameters(), AdamW::new(0.01))?;
            for _ in 0..100 {
                let mut gradients =
                    (layer.forward(x.clone())? - 1.0)?.square()?.mean(..)?.backward()?;
                let names =
                    Vec::from_iter(layer.named_gradients(&gradients).into_iter().map(|it| it.0));
                assert_eq!(names, ["lora_A.weight", "lora_B.weight"]);
                optimizer.step(&mut gradients)?;
            }
            let after = layer.forward(x.clone())?;
            assert!(after.allclose(after.ones_like(), 0.0, 0.1)?, "{after}");
            assert!(layer.merged()?.forward(x.clone())?.allclose(after, 0.0, 1e-4)?);
            assert!(
                base.forward(x)?.allclose(before, 0.0, 0.0)?
                    && base.weight.quantized().is_some() == format.is_some()
            );
            assert_eq!(
                Lora::new(base, 0, 1.0, generator).unwrap_err().kind(),
                ErrorKind::InvalidArgument
            );
        }
        Ok(())
    });
}
