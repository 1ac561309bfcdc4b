//! Optimisers, losses and initialisers. `make_training.py` writes what PyTorch gives.

use sconce::nn::loss::{self, CrossEntropyOptions, Reduction};
use sconce::nn::{
    Adam, AdamW, Algorithm, Conv2d, Init, Linear, Module, Optimizer, Param, Sgd, clip_grad_norm,
};
use sconce::prelude::*;
use sconce::{AnyBackend, ErrorKind, Generator};

use crate::on_each;

fn assert_matches(name: &str, found: &[f64]) {
    let all: serde_json::Value =
        serde_json::from_str(include_str!("../../data/training.json")).unwrap();
    let expected: Vec<f64> = serde_json::from_value(all[name].clone()).unwrap();
    let is_close =
        found.iter().zip(&expected).all(|(a, b)| (a - b).abs() <= 1e-10 * (1.0 + b.abs()));
    assert!(is_close && found.len() == expected.len(), "{name}: {found:?}, expected {expected:?}");
}

#[test]
fn five_steps_match_pytorch_and_stay_in_place() {
    let table: [(&str, Algorithm); 6] = [
        ("sgd", Sgd::new(0.1).into()),
        ("clipped", Sgd::new(0.1).into()),
        ("momentum", Sgd::new(0.1).momentum(0.9).weight_decay(0.1).into()),
        ("nesterov", Sgd::new(0.1).momentum(0.9).nesterov(true).into()),
        ("adam", Adam::new(0.1).weight_decay(0.1).betas(0.8, 0.9).eps(1e-2).into()),
        ("adamw", AdamW::new(0.1).into()),
    ];
    on_each(|device| {
        for (name, algorithm) in table {
            let x = Param::new(Tensor::from_array([1.0, -2.0, 0.5], device)?.requires_grad()?, "x");
            // As if two layers were tied.
            let (tied, buffer) = ([("a", x.clone()), ("b", x.clone())], x.get()?.storage_id());
            let mut optimizer = Optimizer::new(tied.clone(), algorithm)?;
            for _ in 0..5 {
                let mut gradients =
                    (tied[0].1.get()? * tied[1].1.get()?.exp())?.sum(..)?.backward()?;
                if name == "clipped" {
                    clip_grad_norm(&tied, &mut gradients, 2.5)?;
                }
                optimizer.step(&mut gradients)?;
            }
            assert_matches(name, &x.get()?.to_vec()?);
            assert_eq!((x.get()?.storage_id(), optimizer.steps()), (buffer, 5));
        }
        Ok(())
    });
}

/// `F32` has a fused kernel, and `F64` is composed.
#[test]
fn adam_agrees_between_dtypes_and_leaves_snapshots_alone() {
    on_each(|device| {
        let start = Tensor::randn([300, 301], DType::F32, &mut Generator::seed(0), device)?;
        let trained = |dtype| {
            let x = Param::new(start.clone().cast(dtype)?.requires_grad()?, "x");
            let mut optimizer = Optimizer::new([("x", x.clone())], AdamW::new(0.1).eps(1e-3))?;
            for _ in 0..3 {
                optimizer.step(
                    &mut x.get()?.transpose(0, 1)?.contiguous()?.sin()?.sum(..)?.backward()?,
                )?;
            }
            x.get()?.cast(DType::F32)
        };
        let (single, double) = (trained(DType::F32)?, trained(DType::F64)?);
        assert!(single.allclose(double, 0.0, 1e-4)? && !single.allclose(&start, 0.0, 0.1)?);
        Ok(())
    });
}

#[test]
fn losses_and_their_gradients_match_pytorch() {
    on_each(|device| {
        let check =
            |name, x: Tensor<AnyBackend>, loss: &dyn Fn(Tensor<AnyBackend>) -> Result<_>| {
                let x = x.requires_grad()?;
                let y: Tensor<AnyBackend> = loss(x.clone())?;
                let gradient = y.clone().sum(..)?.backward()?.get(&x).unwrap().to_vec()?;
                assert_matches(name, &[y.to_vec()?, gradient].concat());
                Result::<_>::Ok(())
            };
        let vector = |values: [f64; 4]| Tensor::from_array(values, device);
        let (p, t) = (vector([0.0, 0.0, 0.5, 1.0])?, vector([0.0, 1.0, 0.25, 1.0])?);
        check("mse", p.clone(), &|x| loss::mse(x, &t, Reduction::Mean))?;
        check("bce", p.clone(), &|x| loss::binary_cross_entropy(x, &t, Reduction::None))?;
        let logits = vector([800.0, -800.0, 0.0, 2.0])?;
        check("logits", logits.clone(), &|x| {
            loss::binary_cross_entropy_with_logits(x, &t, Reduction::Sum)
        })?;

        let scores = Tensor::from_array([[1.0, 2.0, 0.5], [0.0, -1.0, 3.0], [2.0; 3]], device)?;
        let (classes, options) =
            (Tensor::from_array([2i64, 7, 0], device)?, CrossEntropyOptions::default());
        check("ignored", scores.clone(), &|x| {
            loss::cross_entropy(x, &classes, options.ignore_index(7))
        })?;
        let smoothed = options.ignore_index(7).label_smoothing(0.2).reduction(Reduction::None);
        check("smoothed", scores.clone(), &|x| loss::cross_entropy(x, &classes, smoothed))?;

        let refused = [
            (loss::mse(p.unsqueeze(1)?, &t, Reduction::Mean), ErrorKind::Shape),
            (loss::binary_cross_entropy(logits, &t, Reduction::Mean), ErrorKind::InvalidArgument),
            (loss::cross_entropy(scores.clone(), &classes, options), ErrorKind::Index),
            (loss::cross_entropy(scores, &classes.narrow(0, 0, 1)?, options), ErrorKind::Shape),
        ];
        refused.into_iter().for_each(|(result, kind)| assert_eq!(result.unwrap_err().kind(), kind));
        Ok(())
    });
}

#[test]
fn a_step_with_nothing_to_do_or_a_bad_setting_is_an_error() {
    on_each(|device| {
        let layer = Linear::new(1, 1, device)?;
        let bad: [Algorithm; 3] = [
            Sgd::new(f64::NAN).into(),
            Adam::default().betas(1.0, 0.5).into(),
            AdamW::default().eps(-1.0).into(),
        ];
        assert!(
            bad.into_iter().all(|algorithm| Optimizer::new(layer.parameters(), algorithm).is_err())
        );
        let mut optimizer = Optimizer::new(layer.parameters(), Sgd::default())?;
        let x = Tensor::ones([1], DType::F32, device)?.requires_grad()?;
        let error = optimizer.step(&mut layer.forward(x)?.backward()?).unwrap_err();
        assert!(
            error.to_string().contains("requires_grad(true)") && optimizer.steps() == 0,
            "{error}"
        );
        Ok(())
    });
}

#[test]
fn initialisers_have_pytorch_s_spread() {
    on_each(|device| {
        let (shape, mut generator) = ([60, 20, 2, 5], Generator::seed(0));
        let layer = Conv2d::new(20, 60, [2, 5], Default::default(), device)?;
        layer.initialize(&mut generator)?;
        let mut draw = |init: Init| init.tensor(&shape, DType::F32, &mut generator, device);
        // The fans are 200 and 600. Each row is a tensor, its deviation, and whether it is uniform.
        let table = [
            (layer.weight.get()?, (1.0f32 / 600.0).sqrt(), true),
            (draw(Init::XavierUniform { gain: 2.0 })?, 0.1, true),
            (draw(Init::XavierNormal { gain: 1.0 })?, 0.05, false),
            (draw(Init::KaimingUniform { gain: 2f64.sqrt() })?, 0.1, true),
            (draw(Init::KaimingNormal { gain: 2f64.sqrt() })?, 0.1, false),
        ];
        for (x, deviation, is_uniform) in table {
            assert!(
                (x.clone().square()?.mean(..)?.item::<f32>()?.sqrt() / deviation - 1.0).abs()
                    < 0.03
            );
            assert_eq!(x.abs()?.max(..)?.item::<f32>()? < 1.74 * deviation, is_uniform);
        }
        Ok(())
    });
}
