//! Optimisers and initialisers. `make_training.py` writes what PyTorch gives.

use sconce::nn::{
    Adam, AdamW, Algorithm, Conv2d, Init, Lbfgs, LbfgsOptions, Linear, Module, Optimizer, Param,
    RmsProp, Sgd, Update, UpdateRule, clip_grad_norm,
};
use sconce::prelude::*;
use sconce::{ErrorKind, Generator};

use crate::on_each;

pub(super) fn assert_matches(name: &str, found: &[f64]) {
    let all: serde_json::Value =
        serde_json::from_str(include_str!("../../data/training.json")).unwrap();
    let expected: Vec<f64> = serde_json::from_value(all[name].clone()).unwrap();
    let is_close =
        found.iter().zip(&expected).all(|(a, b)| (a - b).abs() <= 1e-10 * (1.0 + b.abs()));
    assert!(is_close && found.len() == expected.len(), "{name}: {found:?}, expected {expected:?}");
}

#[test]
fn five_steps_match_pytorch_and_stay_in_place() {
    let table: [(&str, Algorithm); 8] = [
        ("sgd", Sgd::new(0.1).into()),
        ("clipped", Sgd::new(0.1).into()),
        ("momentum", Sgd::new(0.1).momentum(0.9).weight_decay(0.1).into()),
        ("nesterov", Sgd::new(0.1).momentum(0.9).nesterov(true).into()),
        ("adam", Adam::new(0.1).weight_decay(0.1).betas(0.8, 0.9).eps(1e-2).into()),
        ("adamw", AdamW::new(0.1).into()),
        ("rmsprop", RmsProp::new(0.1).into()),
        (
            "centered",
            RmsProp::new(0.1)
                .alpha(0.9)
                .eps(1e-3)
                .momentum(0.5)
                .centered(true)
                .weight_decay(0.1)
                .into(),
        ),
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

pub(super) struct Adagrad;

impl<B: Backend> UpdateRule<B> for Adagrad {
    fn name(&self) -> &str {
        "adagrad"
    }

    fn state_names(&self) -> &[&str] {
        &["sum"]
    }

    fn update(&self, Update { value, gradient, state, rate, .. }: Update<'_, B>) -> Result<()> {
        state[0].add_assign(gradient.clone().square())?;
        value.sub_assign((gradient * rate)? / (state[0].clone().sqrt()? + 1e-10))
    }
}

#[test]
fn each_group_follows_its_own_rule_and_rate() {
    on_each(|device| {
        let names = ["adamw", "momentum", "adagrad"];
        let start = Tensor::from_array([1.0, -2.0, 0.5], device)?.requires_grad()?;
        let [a, b, c] = names.map(|name| (name, Param::new(start.clone(), name)));
        let mut optimizer = Optimizer::new([a.clone()], AdamW::new(0.2))?
            .with_group([b.clone()], Sgd::new(0.2).momentum(0.9).weight_decay(0.1))?
            .with_rule_group([c.clone()], Adagrad, 0.8)?;
        optimizer.set_learning_rate(0.1)?;
        assert_eq!(optimizer.learning_rates(), [0.1, 0.1, 0.4]);
        optimizer.set_group_learning_rate(2, 0.1)?;
        for _ in 0..5 {
            let x = Tensor::stack([&a, &b, &c].map(|it| it.1.get()), 0)?;
            optimizer.step(&mut (x.clone().exp()? * x)?.sum(..)?.backward()?)?;
        }
        for (name, param) in [&a, &b, &c] {
            assert_matches(name, &param.get()?.to_vec()?);
        }
        assert!(optimizer.set_group_learning_rate(3, 0.1).is_err());
        assert!(
            optimizer
                .with_group([a], Sgd::default())
                .unwrap_err()
                .to_string()
                .contains("two groups")
        );
        Ok(())
    });
}

/// The optimiser is made anew from its file before each step.
#[test]
fn lbfgs_matches_pytorch_and_resumes() {
    let options = LbfgsOptions::default().max_iterations(4).history(3);
    on_each(|device| {
        for (name, options) in [("lbfgs", options.rate(0.5)), ("wolfe", options.line_search(true))]
        {
            let (file, mut found) =
                (tempfile::NamedTempFile::new().unwrap().into_temp_path(), Vec::new());
            let layer = Linear::new(3, 1, device)?.without_bias();
            layer.weight.set(Tensor::from_array([[-1.0, 0.5, 2.0]], device)?)?;
            layer.requires_grad(true)?;
            for step in 0..3 {
                let mut optimizer = Lbfgs::new(layer.parameters(), options)?;
                if step > 0 {
                    optimizer.load_training(&file, &layer)?;
                }
                found.push(optimizer.step(|| {
                    let (x, next) = (
                        layer.weight.get()?.narrow(1, 0, 2)?,
                        layer.weight.get()?.narrow(1, 1, 2)?,
                    );
                    (((next - x.clone().square())?.square()? * 10.0)? + (x - 1.0)?.square())?
                        .sum(..)
                })?);
                optimizer.save_training(&file, &layer)?;
            }
            assert_matches(name, &[found, layer.weight.get()?.to_vec()?].concat());
        }
        Ok(())
    });
}

#[test]
fn gradients_are_read_and_edited_by_parameter() {
    on_each(|device| {
        let layer = Linear::new(2, 1, device)?;
        layer.requires_grad(true)?;
        let (bias, x) = (layer.bias.clone().unwrap(), Tensor::from_array([1.0f32, 2.0], device)?);
        let mut gradients =
            sconce::no_grad(|| sconce::enable_grad(|| layer.forward(x.clone())))?.backward()?;
        layer.weight.gradient_mut(&mut gradients).unwrap().mul_assign(3)?;
        assert_eq!(bias.take_gradient(&mut gradients).unwrap().item::<f32>()?, 1.0);
        assert_eq!((gradients.len(), bias.gradient(&gradients).is_none()), (1, true));
        assert_eq!(bias.set_gradient(&mut gradients, &x).unwrap_err().kind(), ErrorKind::Shape);
        bias.set_gradient(&mut gradients, x.narrow(0, 1, 1))?;
        Optimizer::new(layer.parameters(), Sgd::new(1.0))?.step(&mut gradients)?;
        assert_eq!(
            (layer.weight.get()?.to_vec::<f32>()?, bias.get()?.item::<f32>()?),
            (vec![-3.0, -6.0], -2.0)
        );
        Ok(())
    });
}
