//! Every form that an argument can take.

use sconce::prelude::*;
use sconce::{ErrorKind, bf16};

use crate::on_each;

#[test]
fn operators_take_tensors_borrows_results_and_numbers() {
    on_each(|device| {
        let [a, b, c] = [2.0f32, 3.0, 4.0].map(|value| Tensor::scalar(value, device).unwrap());
        let value = |result: Result<Tensor<_>>| result?.item::<f32>();
        assert_eq!(value(&a * &b + &c)?, 10.0);
        assert_eq!(value(&c - &a * &b)?, -2.0);
        assert_eq!(value(a.clone() / 4 - b.clone())?, -2.5);
        assert_eq!((1.0 - &a)?.square()?.item::<f32>()?, 1.0);
        assert_eq!((8 / c.clone())?.item::<f32>()?, 2.0);
        assert_eq!(value(-&a)? + value(-b)?, -5.0);
        assert_eq!(value(a.add(1u8)?.mul(2usize)?.sub(bf16::ONE))?, 5.0);

        let bits = Tensor::from_array([12u8, 10], device)?;
        assert_eq!(((&bits & 6)? | 1)?.to_vec::<u8>()?, [5, 3]);
        assert_eq!((!(15 ^ &bits)?)?.to_vec::<u8>()?, [252, 250]);
        assert_eq!((1 / (&bits - 10)?).unwrap_err().kind(), ErrorKind::DivideByZero);
        Ok(())
    });
}

#[test]
fn an_operand_that_failed_keeps_its_own_error() {
    on_each(|device| {
        let x = Tensor::ones([2], DType::F32, device)?;
        let error = (&x + x.clone().reshape([3])).unwrap_err();
        assert_eq!(error.to_string(), "reshape: cannot reshape [2] to [3]");
        Ok(())
    });
}

#[test]
fn shapes_and_axes_take_any_integers() {
    on_each(|device| {
        let (batch, lengths) = (2usize, vec![2usize, 3, 4]);
        let x = Tensor::zeros(&lengths, DType::F32, device)?;
        assert_eq!(x.clone().reshape((batch, -1))?.dims()?, [2, 12]);
        assert_eq!(x.clone().reshape([-1i64, 4])?.shape(), [6, 4]);
        assert_eq!(x.clone().reshape(-1)?.reshape(x.shape())?.shape(), lengths);
        assert_eq!(x.clone().sum(..)?.reshape([1])?.reshape(())?.rank(), 0);
        assert_eq!(x.clone().sum([0, -1])?.shape(), [3]);
        assert_eq!(x.clone().sum_keepdim(&[1u8][..])?.shape(), [2, 1, 4]);
        assert_eq!(x.permute(vec![2isize, 0, 1])?.argmax(batch)?.shape(), [4, 2]);
        Ok(())
    });
}

#[test]
fn slices_take_every_kind_of_range() {
    on_each(|device| {
        let x = Tensor::arange(0, 6, 1, DType::I32, device)?;
        let end = 4usize;
        let table = [
            (s![1..-1], vec![1, 2, 3, 4]),
            (s![..end], vec![0, 1, 2, 3]),
            (s![-2..], vec![4, 5]),
            (s![1..=3], vec![1, 2, 3]),
            (s![..=-1;2], vec![0, 2, 4]),
            (s![1..5;-3], vec![4, 1]),
            (s![-1], vec![5]),
        ];
        for (slices, expected) in table {
            assert_eq!(x.clone().slice(slices)?.to_vec::<i32>()?, expected, "{slices:?}");
        }
        assert_eq!(x.reshape([2, 3])?.slice([0..1, 1..3])?.slice(s![])?.to_vec::<i32>()?, [1, 2]);
        Ok(())
    });
}

#[test]
fn a_list_is_any_iterator_of_tensors_or_borrows() {
    on_each(|device| {
        let x = Tensor::from_array([[1i64, 2]], device)?;
        let (owned, borrowed) = (vec![x.clone(), x.clone()], vec![&x, &x]);
        for joined in [
            Tensor::cat(&owned, 0),
            Tensor::cat(&borrowed, 0),
            Tensor::cat(borrowed, 0),
            Tensor::cat(owned, 0),
        ] {
            assert_eq!(joined?.to_vec::<i64>()?, [1, 2, 1, 2]);
        }
        Ok(())
    });
}

#[test]
fn data_goes_in_and_comes_out() {
    on_each(|device| {
        let x = Tensor::from_array([[[true], [false]]], device)?;
        assert_eq!((x.dims()?, x.numel(), x.dtype()), ([1, 2, 1], 2, DType::Bool));
        assert_eq!(x.into_vec::<bool>()?, [true, false]);
        assert_eq!(Tensor::from_array([[0i8; 0]; 2], device)?.shape(), [2, 0]);

        let x = Tensor::from_slice(&[1.0f64, 2.0, 3.0, 4.0], (2, 2), device)?;
        assert_eq!(x.clone().transpose(0, 1)?.into_vec::<f64>()?, [1.0, 3.0, 2.0, 4.0]);
        assert_eq!(x.clone().select(0, 1)?.into_vec::<f64>()?, [3.0, 4.0]);
        assert!(x.allclose(&x + 0.01, 0.0, 0.02)? && !x.allclose(&x + 0.01, 1e-3, 0.0)?);
        let (nan, infinite) = (x.full_like(f64::NAN)?, x.full_like(f64::INFINITY)?);
        assert!(!nan.allclose(&nan, 1.0, 1.0)? && !x.allclose(&infinite, 1.0, 1.0)?);
        assert!(infinite.allclose(&infinite, 0.0, 0.0)?);
        Ok(())
    });
}

#[test]
fn a_model_can_derive_its_traits_and_cross_threads() {
    #[derive(Clone, Debug, Default)]
    struct Model<B: Backend> {
        _weight: Option<Tensor<B>>,
        _device: Device<B>,
    }
    fn shared<B: Backend>() -> impl Clone + Send + Sync + 'static {
        (Model::<B>::default(), sconce::Error::new(ErrorKind::Io, ""))
    }
    drop(shared::<sconce::NdArray>());
    assert_eq!(size_of::<sconce::Error>(), size_of::<usize>());
}
