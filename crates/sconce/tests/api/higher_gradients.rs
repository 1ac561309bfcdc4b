//! `Tensor::gradients`: graphs that are kept, and gradients of gradients. The suite checks each op's.

use sconce::prelude::*;
use sconce::{AnyBackend, AttentionOptions, ErrorKind, Generator, GradOptions, memory};

use crate::on_each;

type T = Tensor<AnyBackend>;

fn leaf<const N: usize>(values: [f64; N], device: &crate::Device) -> Result<T> {
    Tensor::from_array(values, device)?.requires_grad()
}

fn retained() -> GradOptions {
    GradOptions::default().retain_graph(true)
}

/// The gradient of the sum of `y`, which can be differentiated again.
fn slope(y: T, x: &T) -> Result<T> {
    Ok(y.sum(..)?.gradients([x], GradOptions::default().create_graph(true))?.remove(0))
}

#[test]
fn a_retained_graph_gives_its_gradients_again_until_it_is_freed() {
    on_each(|device| {
        let x = leaf([1.0, 2.0], device)?;
        let loss = (x.clone().exp()? * &x)?.sum(..)?;
        let first = loss.gradients([&x], retained())?.remove(0);
        assert!(!first.is_tracked());
        assert_eq!(loss.gradients([&x], retained())?[0].to_vec::<f64>()?, first.to_vec::<f64>()?);
        assert_eq!(loss.backward()?.get(&x).unwrap().to_vec::<f64>()?, first.to_vec::<f64>()?);
        let error = loss.gradients([&x], retained()).unwrap_err();
        assert!(error.to_string().contains("retain_graph"), "{error}");

        let loss = x.clone().square()?.sum(..)?;
        loss.gradients([&x], GradOptions::default().create_graph(true).retain_graph(false))?;
        assert_eq!(loss.backward().unwrap_err().kind(), ErrorKind::InvalidArgument);
        Ok(())
    });
}

#[test]
fn any_tracked_tensor_can_be_asked_for_and_only_its_part_is_freed() {
    on_each(|device| {
        let (x, unused) = (leaf([1.0, 2.0], device)?, leaf([5.0], device)?);
        let middle = (&x * 3.0)?;
        let loss = middle.clone().square()?.sum(..)?;
        let found = loss.gradients([&middle, &unused, &middle], GradOptions::default())?;
        let found = found.iter().map(T::to_vec::<f64>).collect::<Result<Vec<_>>>()?;
        assert_eq!(found, [vec![6.0, 12.0], vec![0.0], vec![6.0, 12.0]]);
        assert_eq!(middle.sum(..)?.backward()?.get(&x).unwrap().to_vec::<f64>()?, [3.0; 2]);

        let loss = x.clone().sum(..)?;
        let error = loss.gradients([x.clone(), x.clone().detach()], retained()).unwrap_err();
        assert!(error.to_string().starts_with("gradients: input 1 is not tracked"), "{error}");
        assert_eq!(x.gradients([&x], retained()).unwrap_err().kind(), ErrorKind::Shape);
        assert!(loss.gradients([&x; 0], retained())?.is_empty());
        Ok(())
    });
}

#[test]
fn derivatives_of_any_order_end_in_zeros() {
    on_each(|device| {
        let x = leaf([0.0, 2.0], device)?;
        let mut y = x.clone().pow(3)?;
        for expected in [[0.0, 12.0], [0.0, 12.0], [6.0; 2], [0.0; 2], [0.0; 2]] {
            y = slope(y, &x)?;
            assert_eq!(y.to_vec::<f64>()?, expected);
        }
        assert_eq!(slope(slope((&x + 1.0)?, &x)?, &x)?.to_vec::<f64>()?, [0.0; 2]);
        Ok(())
    });
}

#[test]
fn second_derivatives_are_right_where_a_first_is_masked() {
    type Case = (fn(T) -> Result<T>, [f64; 3], [f64; 3]);
    let cases: [Case; 6] = [
        (|x| x.prod(..), [0.0, 2.0, 3.0], [5.0, 3.0, 2.0]),
        (|x| x.prod(..), [0.0, 0.0, 3.0], [3.0, 3.0, 0.0]),
        (|x| x.cumprod(0), [0.0, 2.0, 3.0], [6.0, 4.0, 2.0]),
        (
            |x| x.clone().pow(Tensor::from_array([0.0, 1.0, 2.0], &x.device())),
            [0.0; 3],
            [0.0, 0.0, 2.0],
        ),
        (|x| x.pow(0), [0.0, 1e-200, 1.0], [0.0; 3]),
        (|x| x.logaddexp(0), [-1e4, 0.0, 1e4], [0.0, 0.25, 0.0]),
    ];
    on_each(|device| {
        for (number, (function, at, expected)) in cases.into_iter().enumerate() {
            let x = leaf(at, device)?;
            let bend = slope(slope(function(x.clone())?, &x)?, &x)?;
            assert_eq!(bend.to_vec::<f64>()?, expected, "case {number}");
        }
        Ok(())
    });
}

#[test]
fn a_rule_that_runs_once_refuses_a_second_run_and_a_second_derivative() {
    on_each(|device| {
        let x = leaf([1.0, 2.0], device)?;
        let squared = || {
            let value = x.clone().detach();
            value.clone().square()?.with_gradient([&x], |g| Ok(vec![((g * 2.0)? * value)?]))
        };
        let first = slope(squared()?, &x)?;
        assert_eq!(first.to_vec::<f64>()?, [2.0, 4.0]);
        let (penalty, kept) = ((first + &x)?.sum(..)?, squared()?.sum(..)?);
        kept.gradients([&x], retained())?;
        let errors = [
            penalty.backward().err(),
            penalty.gradients([&x], retained()).err(),
            kept.backward().err(),
        ];
        for error in errors.map(Option::unwrap) {
            assert_eq!(error.kind(), ErrorKind::Unsupported);
            assert!(error.to_string().contains("with_differentiable_gradient"), "{error}");
        }
        Ok(())
    });
}

#[test]
fn a_differentiable_rule_is_differentiated_unless_it_leaves_the_graph() {
    on_each(|device| {
        let x = leaf([1.0, 2.0], device)?;
        let cubed = |rule: fn(T, &[T]) -> Result<Vec<T>>| {
            x.clone().detach().pow(3)?.with_differentiable_gradient([&x], rule)
        };
        let y = cubed(|g, x| Ok(vec![((g * 3.0)? * x[0].clone().square())?]))?;
        assert_eq!(slope(slope(y, &x)?, &x)?.to_vec::<f64>()?, [6.0, 12.0]);
        let y = cubed(|g, x| Ok(vec![(g * x[0].clone().map_host(|_: &mut [f64]| Ok(())))?]))?;
        assert_eq!(slope(slope(y, &x)?, &x).unwrap_err().kind(), ErrorKind::Unsupported);
        Ok(())
    });
}

#[cfg(feature = "nn")]
#[test]
fn binary_cross_entropy_has_second_derivatives() {
    use sconce::nn::loss::{Reduction, binary_cross_entropy};

    on_each(|device| {
        let (p, t) = (leaf([0.5], device)?, leaf([1.0], device)?);
        let loss = || binary_cross_entropy(p.clone(), &t, Reduction::Sum);
        for (first, second, expected) in [(&p, &p, 4.0), (&p, &t, -4.0), (&t, &p, -4.0)] {
            assert_eq!(slope(slope(loss()?, first)?, second)?.item::<f64>()?, expected);
        }
        Ok(())
    });
}

#[test]
fn a_graph_of_gradients_holds_no_cycle() {
    on_each(|device| {
        let x = Tensor::ones([1000], DType::F64, device)?.requires_grad()?;
        let round = || slope(slope(x.clone().tanh()?.softmax(0)?.exp()?, &x)?, &x).map(drop);
        let peak = |rounds| {
            memory::measure(|| (0..rounds).try_for_each(|_| round()).unwrap()).1.peak_bytes
        };
        assert_eq!(peak(1), peak(5));
        Ok(())
    });
}

/// 2 heads of 1500 by 1500 scores take two bands, and one head of them takes one.
#[test]
fn attention_in_bands_has_the_second_derivative_of_attention_at_once() {
    on_each(|device| {
        let mut generator = Generator::seed(0);
        let mut random =
            |heads| Tensor::randn([1, heads, 1500, 2], DType::F32, &mut generator, device);
        let (q, kv) = (random(2)?.requires_grad()?, random(1)?);
        let attend =
            |q: T| q.attention(&kv, &kv, AttentionOptions::default().causal(true))?.square();
        let bend = |y: T| slope(slope(y, &q)?.square()?, &q);
        let apart = Tensor::cat(q.clone().chunks::<2>(1)?.map(attend), 1)?;
        assert!(bend(attend(q.clone())?)?.allclose(bend(apart), 1e-3, 1e-4)?);
        Ok(())
    });
}

#[test]
fn jacobians_and_hessians_have_an_axis_for_each_of_both_sides() {
    on_each(|device| {
        let x = Tensor::from_array([1.0, 2.0], device)?.requires_grad()?;
        let y = x.clone().outer(x.clone().square())?;
        let jacobian = y.jacobian(&x, GradOptions::default().create_graph(true))?;
        assert_eq!(jacobian.shape(), [2, 2, 2]);
        assert_eq!(jacobian.to_vec::<f64>()?, [3.0, 0.0, 4.0, 4.0, 4.0, 1.0, 0.0, 12.0]);
        let hessian = y.sum(..)?.hessian(&x, GradOptions::default())?;
        assert_eq!(hessian.to_vec::<f64>()?, [10.0, 6.0, 6.0, 14.0]);
        assert!(
            jacobian
                .jacobian(&x, GradOptions::default())?
                .sum([0, 1])?
                .allclose(hessian, 0.0, 0.0)?
        );
        let straight = x.clone().sum(..)?.hessian(&x, GradOptions::default())?;
        assert_eq!(straight.to_vec::<f64>()?, [0.0; 4]);
        Ok(())
    });
}
