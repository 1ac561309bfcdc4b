//! The core's own host kernels: what they reuse, and sizes that the suite's draws seldom reach.

use sconce::prelude::*;
use sconce::{Generator, Pool2dOptions, memory};
use sconce_backend_tests::example::Plain;

use crate::on_each;

#[test]
fn a_sole_owner_is_overwritten_and_nothing_is_downloaded() {
    on_each(|device| {
        let each = Tensor::ones([3], DType::F32, device)?;
        let row_major = || Tensor::ones([2, 3, 4], DType::F32, device);
        let channels_last = Tensor::ones([2, 4, 3], DType::F32, device)?.transpose(1, 2)?;
        let norm = |x: Tensor<_>| x.batch_norm(&each, &each, &each, None, 0.0);
        let (a, b, c) = (row_major()?, row_major()?, row_major()?);
        let (results, report) =
            memory::measure(|| [norm(a), norm(channels_last), b.cumsum(1), c.cumprod(-1)]);
        assert!(results.iter().all(Result::is_ok));
        assert_eq!((report.reuses, report.allocations, report.host_fallbacks), (4, 0, 0));
        Ok(())
    });
}

#[test]
fn a_backend_with_no_host_buffers_composes_or_is_counted() -> Result<()> {
    let x = Tensor::<Plain>::ones([1, 4, 4], DType::F32, &Device::default())?;
    let fallbacks =
        |op: &dyn Fn() -> Result<Tensor<Plain>>| memory::measure(|| op().unwrap()).1.host_fallbacks;
    assert_eq!(fallbacks(&|| x.clone().max_pool2d(Pool2dOptions::default())), 0);
    assert_eq!(fallbacks(&|| x.clone().cumsum(1)), 1);
    assert_eq!(fallbacks(&|| x.clone().sort(1, Order::Ascending)), 1);
    Ok(())
}

/// Threads share one row, and a selection keeps finding better elements in rising values.
#[test]
fn one_long_row_sorts_stably_and_its_greatest_are_the_first() {
    const LEN: usize = 70_001;
    on_each(|device| {
        let noise = Tensor::randint(0, 50, [LEN], DType::I64, &mut Generator::seed(0), device)?;
        let x = (noise + Tensor::arange(0, LEN, 1, DType::I64, device)?.floor_div(100))?;
        let values = x.to_vec::<i64>()?;
        let mut expected: Vec<i64> = (0..LEN as i64).collect();
        expected.sort_by_key(|&at| -values[at as usize]);
        for dtype in [DType::I16, DType::I64, DType::F32, DType::F64] {
            let x = x.clone().cast(dtype)?;
            assert!(x.clone().argsort(0, Order::Descending)?.to_vec::<i64>()? == expected);
            for k in [1, 40, 1500, LEN - 1] {
                assert!(x.clone().topk(k, 0)?.1.to_vec::<i64>()? == expected[..k], "{dtype} {k}");
            }
        }
        Ok(())
    });
}

#[test]
fn a_large_mean_does_not_cancel_in_batch_norm() {
    on_each(|device| {
        let one = |value: f32| Tensor::from_array([value], device);
        let x = Tensor::from_array([[3000.0f32], [3000.25]], device)?;
        let y = x.batch_norm(one(3000.0), one(9.0), one(1.0), None, 0.0)?;
        assert_eq!(y.to_vec::<f32>()?, [0.0, 0.25 / 3.0]);
        Ok(())
    });
}

#[test]
fn the_mean_of_equal_values_is_that_value() {
    on_each(|device| {
        let x = Tensor::ones([1, 7, 14], DType::F64, device)?;
        assert_eq!(x.avg_pool2d(Pool2dOptions::default().size([7, 7]))?.to_vec::<f64>()?, [1.0; 2]);
        Ok(())
    });
}

#[test]
fn sorted_values_are_row_major_along_any_axis() {
    on_each(|device| {
        let x = Tensor::ones([3, 4], DType::F32, device)?;
        for values in [x.clone().sort(0, Order::Ascending)?, x.topk(2, 0)?.0] {
            assert!(values.clone().contiguous()?.shares_storage(&values));
        }
        Ok(())
    });
}

/// Many small planes are pooled side by side, and a few large ones row by row.
#[test]
fn pooling_and_its_gradient_match_their_compositions() {
    fn pooled<B: Backend>(shape: [usize; 4], device: &Device<B>) -> Result<Vec<Vec<f64>>> {
        let x =
            Tensor::randn(shape, DType::F64, &mut Generator::seed(0), device)?.requires_grad()?;
        let options = Pool2dOptions::default().size([3, 2]).stride([2, 1]).padding([1, 1]);
        let mut results = Vec::new();
        for y in [x.clone().max_pool2d(options)?, x.clone().avg_pool2d(options)?] {
            let gradients = y.clone().square()?.sum(..)?.backward()?;
            results.extend([y.to_vec()?, gradients.get(&x).unwrap().to_vec()?]);
        }
        Ok(results)
    }
    for shape in [[7, 75, 9, 8], [1, 2, 150, 130]] {
        let expected = pooled::<Plain>(shape, &Device::default()).unwrap().concat();
        on_each(|device| {
            let found = pooled(shape, device)?.concat();
            assert_eq!(found.len(), expected.len());
            assert!(found.iter().zip(&expected).all(|(a, b)| (a - b).abs() < 1e-12), "{shape:?}");
            Ok(())
        });
    }
}
