//! Ways in which training could go wrong without a word.

use std::env;
use std::process::Command;

use sconce::nn::loss::{Reduction, binary_cross_entropy_with_logits};
use sconce::nn::{Init, Linear, MistakeKind, Module, Optimizer, Param, Sgd};
use sconce::prelude::*;
use sconce::{AnyBackend, Generator, Gradients};

use crate::on_each;

#[derive(Module)]
struct Model<B: Backend> {
    loaded: Param<B>,
    stale: Param<B>,
    blank: Linear<B>,
    head: Linear<B>,
}

/// A model with one of each mistake, and a frozen parameter that is none.
fn mistaken(device: &crate::Device) -> Result<(Model<AnyBackend>, Gradients<AnyBackend>)> {
    let param = |name| Tensor::ones([1], DType::F32, device).map(|one| Param::new(one, name));
    let (blank, head) = (Linear::new(1, 1, device)?, Linear::new(1, 1, device)?);
    let model = Model { loaded: param("loaded")?, stale: param("stale")?, blank, head };
    let kept = model.stale.get()?;
    model.head.initialize(&mut Generator::seed(0))?;
    model.stale.requires_grad(true)?;
    model.blank.requires_grad(true)?;
    let gradients =
        model.head.forward(model.blank.forward((kept * model.loaded.get())?)?)?.backward()?;
    Ok((model, gradients))
}

#[test]
fn the_check_names_each_parameter_that_does_not_learn() {
    use MistakeKind::*;
    on_each(|device| {
        let (model, gradients) = mistaken(device)?;
        let found = model.check_training(&gradients)?;
        let expected = [
            ("stale", NoGradient),
            ("blank.weight", Uninitialized),
            ("blank.bias", Uninitialized),
            ("head.weight", FrozenNew),
            ("head.bias", FrozenNew),
        ];
        assert_eq!(found.iter().map(|it| (&*it.name, it.kind)).collect::<Vec<_>>(), expected);

        model.blank.initialize(&mut Generator::seed(0))?;
        model.head.requires_grad(true)?;
        let loss = model.head.forward(model.blank.forward(model.stale.get()?)?)?;
        assert_eq!(model.check_training(&loss.backward()?)?, []);
        Ok(())
    });
}

/// It runs itself again, to read what that prints.
#[test]
fn an_optimiser_warns_once() -> Result<()> {
    if env::var_os("SCONCE_TEST_CHILD").is_some() {
        let (model, gradients) = mistaken(&Default::default())?;
        let mut optimizer = Optimizer::new(model.parameters(), Sgd::new(0.1))?;
        return (0..3).try_for_each(|_| optimizer.step(&mut gradients.clone()));
    }
    let mut again = Command::new(env::current_exe().unwrap());
    let output =
        again.arg("an_optimiser_warns_once").env("SCONCE_TEST_CHILD", "").output().unwrap();
    let printed = String::from_utf8(output.stderr).unwrap();
    for name in ["stale", "blank.weight", "head.bias"] {
        assert_eq!(printed.matches(&format!("{name:?}")).count(), 1, "{printed}");
    }
    assert!(output.status.success() && !printed.contains(r#""loaded""#), "{printed}");
    Ok(())
}

#[test]
fn a_parameter_is_one_leaf_for_life() {
    on_each(|device| {
        let param = Param::new(Tensor::scalar(1.0f32, device)?.requires_grad()?, "weight");
        let mut total = param.get()?.backward()?;
        param.requires_grad(false)?;
        assert!(!param.get()?.is_tracked());
        param.requires_grad(true)?;
        total.accumulate((param.get()? * 10)?.backward()?)?;
        param.set(Tensor::scalar(1u8, device)?)?;
        param.set(Tensor::scalar(1.0f32, device)?)?;
        param.requires_grad(true)?;
        assert_eq!(total.get(&param.get()?).unwrap().item::<f32>()?, 11.0);
        Ok(())
    });
}

#[test]
fn a_confident_logit_has_a_finite_loss_and_its_small_gradient() {
    on_each(|device| {
        let logits = [f32::NEG_INFINITY, f32::INFINITY, -17.0, 17.0, f32::INFINITY];
        let x = Tensor::from_array(logits, device)?.requires_grad()?;
        let targets = Tensor::from_array([0.0f32, 1.0, 0.0, 1.0, 0.0], device)?;
        let losses = binary_cross_entropy_with_logits(x.clone(), targets, Reduction::None)?;
        let values = losses.to_vec::<f32>()?;
        assert_eq!([values[0], values[1], values[4]], [0.0, 0.0, f32::INFINITY]);
        let expected =
            Tensor::from_array([0.0f32, 0.0, 4.139_937_6e-8, -4.139_937_6e-8, 1.0], device);
        assert!(losses.sum(..)?.backward()?.get(&x).unwrap().allclose(expected, 1e-5, 0.0)?);
        Ok(())
    });
}

#[test]
fn uniform_first_values_stay_under_their_upper_bound() {
    on_each(|device| {
        let table = [
            (DType::BF16, 0.0, 1.0, 1.0 - 2f64.powi(-8)),
            (DType::F16, -3.0, -2.0, -2.0 - 2f64.powi(-9)),
            (DType::BF16, 2.0, 3.01, 3.0),
            (DType::F32, 1e6, 1e6 + 1.0, 1e6 + 0.9375),
        ];
        for (dtype, low, high, greatest) in table {
            let values = Init::Uniform { low, high }.tensor(
                &[20_000],
                dtype,
                &mut Generator::seed(0),
                device,
            )?;
            assert_eq!(values.max(..)?.cast(DType::F64)?.item::<f64>()?, greatest, "{dtype}");
        }
        Ok(())
    });
}

#[test]
fn tied_names_that_differ_in_a_file_are_reported() -> Result<()> {
    let (file, device) = (tempfile::NamedTempFile::new().unwrap(), crate::Device::default());
    let first = Tensor::from_array([1.0f32, f32::NAN], &device)?;
    let tied = vec![Param::new(first.zeros_like()?, "tied"); 2];
    let conflict = vec![("0".to_owned(), "1".to_owned())];
    for (second, expected) in [
        (first.clone(), vec![]),
        (first.clone().cast(DType::F16)?, vec![]),
        ((&first * 2)?, conflict),
    ] {
        sconce::io::save_safetensors(&file, [("0", &first), ("1", &second)], &[])?;
        let report = tied.load_weights(&sconce::io::Weights::open(&file)?, &Default::default())?;
        assert_eq!((report.conflicting, tied[1].get()?.to_vec::<f32>()?[0]), (expected, 1.0));
    }
    Ok(())
}
