//! Distributions, and the layers and initialisers that draw random numbers.

use sconce::nn::distributions::{Bernoulli, Beta, Categorical, Distribution, Gumbel, Normal};
use sconce::nn::loss::{self, Reduction};
use sconce::nn::{Dropout2d, Init, Module, SharedGenerator, StochasticDepth};
use sconce::prelude::*;
use sconce::{AnyBackend, ErrorKind, Generator};

use super::pytorch_layers::recorded;
use crate::on_each;

#[test]
fn densities_and_absolute_losses_match_pytorch() {
    on_each(|device| {
        let pair = |values: [f32; 2]| Tensor::from_array(values, device);
        let (a, b, at) = (pair([0.5, 2.0])?, pair([1.5, 0.25])?, pair([0.25, 0.75])?);
        let found = [
            Normal::new(&a, &b)?.log_prob(&at),
            Gumbel::new(&a, &b)?.log_prob(&at),
            Beta::new(&a, &b)?.log_prob(&at),
            Bernoulli::from_probs(&at)?.log_prob(&pair([1.0, 0.0])?),
            Categorical::from_probs(&a)?.log_prob(&Tensor::from_array([1i64, 0], device)?),
            loss::l1(a.clone(), &b, Reduction::None),
            loss::smooth_l1(a.clone(), &b, 1.5, Reduction::None),
        ];
        assert!(Tensor::stack(found, 0)?.allclose(recorded("log_probs", device), 1e-5, 1e-6)?);
        assert_eq!(Normal::new(&a, -b).unwrap_err().kind(), ErrorKind::InvalidArgument);
        assert_eq!(Bernoulli::from_probs(a).unwrap_err().kind(), ErrorKind::InvalidArgument);
        Ok(())
    });
}

#[test]
fn samples_have_the_mean_and_deviation_of_their_distribution() {
    on_each(|device| {
        const COUNT: usize = 20_000;
        let (full, generator) =
            (|value| Tensor::full([COUNT], value, DType::F32, device), &mut Generator::seed(0));
        let chances = Tensor::from_array([1.0f32, 0.0, 3.0], device)?.expand([COUNT, 3]);
        let cut = Init::TruncatedNormal { mean: 1.0, std: 2.0, low: 1.0, high: f64::INFINITY };
        let table = [
            (Normal::new(full(1.0), full(0.5))?.sample(generator), [1.0, 0.5]),
            (Gumbel::new(full(1.0), full(0.5))?.sample(generator), [1.2886, 0.6413]),
            (Beta::new(full(2.0), full(6.0))?.sample(generator), [0.25, 0.1443]),
            (Beta::new(full(0.001), full(0.003))?.sample(generator), [0.25, 0.4321]),
            (Bernoulli::from_probs(full(0.25))?.sample(generator), [0.25, 0.433]),
            (Categorical::from_probs(chances)?.sample(generator), [1.5, 0.866]),
            (cut.tensor(&[COUNT], DType::F32, generator, device), [2.5958, 1.2056]),
        ];
        for (samples, [mean, std]) in table {
            let samples = samples?.cast(DType::F64)?;
            let found: [f64; 2] = [samples.clone().mean(0)?.item()?, samples.std(0, 0)?.item()?];
            assert!((found[0] - mean).abs().max((found[1] - std).abs()) < 0.03 * std, "{found:?}");
        }
        Ok(())
    });
}

#[test]
fn channels_and_samples_are_dropped_whole_and_only_in_training() {
    on_each(|device| {
        let layers = (Dropout2d::new(0.5)?, StochasticDepth::new(0.5)?);
        let x = Tensor::ones([16, 4, 3], DType::F32, device)?;
        assert!(x.clone().apply(&layers)?.allclose(&x, 0.0, 0.0)?);
        Module::<AnyBackend>::train(&layers, &SharedGenerator::seed(0));
        for (y, total) in [
            (x.clone().apply(&layers.0)?.sum(2)?, 6.0),
            (x.clone().apply(&layers.1)?.sum([1, 2])?, 24.0),
        ] {
            assert_eq!(y.unique()?.0.to_vec::<f32>()?, [0.0, total]);
        }
        Ok(())
    });
}
