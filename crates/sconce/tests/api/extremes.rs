//! Very large and very small numbers, and long sums.

use sconce::prelude::*;
use sconce::{AnyBackend, memory};
use sconce_backend_tests::example::Plain;

use crate::on_each;

/// Scaling a row leaves its norm as it is, and divides the gradient.
#[test]
fn the_norms_hold_at_any_magnitude() {
    fn check<B: Backend>(device: &Device<B>) -> Result<()> {
        let single = [-120, -70, 70, 120].map(|power| (DType::F32, power));
        let double = [-1000, -520, 520, 1000].map(|power| (DType::F64, power));
        for (dtype, power) in single.into_iter().chain(double) {
            for centers in [true, false] {
                let run = |scale: f64| -> Result<[Tensor<B>; 2]> {
                    let new = |values: [f64; 4]| Tensor::from_array(values, device)?.cast(dtype);
                    let x = (new([1.0, -2.0, 4.0, 0.5])? * scale)?.requires_grad()?;
                    let weight = new([1.0, 2.0, -1.0, 3.0])?;
                    let y = match centers {
                        true => x.clone().layer_norm(weight, None, 0.0)?,
                        false => x.clone().rms_norm(weight, 0.0)?,
                    };
                    Ok([(y.clone().sum(..)?.backward()?.get(&x).unwrap() * scale)?, y])
                };
                for (found, expected) in run(2f64.powi(power))?.iter().zip(run(1.0)?) {
                    assert!(
                        found.allclose(&expected, 1e-4, 0.0)?,
                        "2^{power}: {found}, not {expected}"
                    );
                }
            }
        }
        Ok(())
    }
    on_each(check);
    check(&Device::<Plain>::default()).unwrap();
}

#[test]
fn a_product_and_its_gradient_survive_parts_that_do_not_fit() {
    on_each(|device| {
        let [large, small] = [100, -100].map(|power| 2f32.powi(power));
        let x = Tensor::from_array([large, large, small, small, 3.0], device)?;
        assert_eq!(x.prod(..)?.item::<f32>()?, 3.0);
        let x = Tensor::from_array([large, large, 0.0, small, small], device)?.requires_grad()?;
        let gradients = x.clone().prod(..)?.backward()?;
        assert_eq!(gradients.get(&x).unwrap().to_vec::<f32>()?, [0.0, 0.0, 1.0, 0.0, 0.0]);
        Ok(())
    });
}

#[test]
fn half_precision_gradients_accumulate_without_stalling() {
    on_each(|device| {
        let x = Tensor::ones([1], DType::BF16, device)?.requires_grad()?;
        let mut total = x.backward()?;
        (1..1000).try_for_each(|_| total.accumulate(x.backward()?))?;
        let value =
            |x: Option<&Tensor<AnyBackend>>| x.unwrap().clone().cast(DType::F32)?.item::<f32>();
        assert_eq!(value(total.get(&x))?, 1000.0);
        total.get_mut(&x).unwrap().mul_assign(0)?;
        total.accumulate(x.backward()?)?;
        assert_eq!((value(total.get(&x))?, total.get(&x).unwrap().dtype()), (1.0, DType::BF16));
        Ok(())
    });
}

/// Each part's gradient at full size would take a second buffer of that size.
#[test]
fn the_gradients_of_many_parts_share_one_buffer() {
    type Part = fn(Tensor<AnyBackend>, usize) -> Result<Tensor<AnyBackend>>;
    let parts: [Part; 4] = [
        |x, at| x.select(0, at),
        |x, at| x.narrow(1, at, 1),
        |x, at| x.slice(s![.., at]),
        |x, at| x.clone().index_select(0, Tensor::from_array([at as i64], &x.device())),
    ];
    on_each(|device| {
        let x = Tensor::ones([200, 200], DType::F32, device)?.requires_grad()?;
        for part in parts {
            let sums = (0..200).map(|at| part(x.clone(), at)?.sum(..));
            let loss = Tensor::stack(sums, 0)?.sum(..)?;
            let (gradients, report) = memory::measure(|| loss.backward());
            assert!(gradients?.get(&x).unwrap().allclose(&x, 0.0, 0.0)?);
            assert!(report.peak_bytes < x.storage_bytes() * 11 / 10, "{report:?}");
        }
        Ok(())
    });
}

#[test]
fn joining_an_endless_iterator_is_an_error() -> Result<()> {
    let x = Tensor::ones([1], DType::F32, &crate::Device::default())?;
    let error = Tensor::cat(std::iter::from_fn(|| Some(&x)), 0).unwrap_err();
    assert!(error.to_string().contains("may never end"), "{error}");
    assert!(Tensor::stack(std::iter::repeat(&x), 0).is_err());
    Ok(())
}
