//! Each layer on values that can be worked out by hand.

use sconce::nn::{BatchNorm, Conv1d, Conv2d, Dropout, LayerNorm, Linear, RmsNorm};
use sconce::prelude::*;
use sconce::{AnyBackend, Conv1dOptions, Conv2dOptions, ErrorKind, Generator};

use crate::on_each;

#[track_caller]
fn assert_close(found: Result<Tensor<AnyBackend>>, expected: &[f32]) {
    let found = found.unwrap().into_vec::<f32>().unwrap();
    let close = found.len() == expected.len()
        && found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-5);
    assert!(close, "{found:?} is not {expected:?}");
}

#[test]
fn a_new_layer_takes_no_memory() {
    on_each(|device| {
        let layer = Linear::new(1 << 20, 1 << 20, device)?;
        assert_eq!(layer.weight.get()?.storage_bytes(), 4);
        Ok(())
    });
}

#[test]
fn norms_start_as_plain_normalisation() {
    on_each(|device| {
        let x = Tensor::from_array([1.0f32, 7.0], device)?;
        assert_close(LayerNorm::new(2, 0.0, device)?.forward(x.clone()), &[-1.0, 1.0]);
        assert_close(RmsNorm::new(2, 0.0, device)?.forward(x), &[0.2, 1.4]);
        Ok(())
    });
}

#[test]
fn convolutions_use_their_options() {
    on_each(|device| {
        let conv = Conv1d::new(2, 2, 2, Conv1dOptions::default().groups(2).stride(2), device)?;
        conv.weight.set(Tensor::from_array([[[1.0f32, 1.0]], [[1.0, -1.0]]], device)?)?;
        let x = Tensor::arange(0, 8, 1, DType::F32, device)?;
        assert_close(conv.forward(x.clone().reshape([1, 2, 4])?), &[1.0, 5.0, -1.0, -1.0]);

        let conv = Conv2d::new(1, 1, [2, 3], Conv2dOptions::default(), device)?;
        conv.weight.update(|weight| weight.add_assign(1))?;
        conv.bias.iter().try_for_each(|bias| bias.update(|bias| bias.add_assign(0.5)))?;
        assert_close(conv.forward(x.reshape([1, 1, 2, 4])?), &[18.5, 24.5]);
        let misfit = Conv2d::new(3, 4, [1, 1], Conv2dOptions::default().groups(2), device);
        assert_eq!(misfit.unwrap_err().kind(), ErrorKind::InvalidArgument);
        Ok(())
    });
}

#[test]
fn batch_norm_tracks_its_statistics_only_in_training() {
    on_each(|device| {
        let norm = BatchNorm::new(1, 0.0, device)?.momentum(0.5);
        let x = Tensor::from_array([[1.0f32], [5.0]], device)?;
        assert_close(norm.forward(x.clone()), &[1.0, 5.0]);
        assert_close(norm.forward_train(x.clone()), &[-1.0, 1.0]);
        let unchecked = norm.clone().momentum(f64::NAN).forward_train(x.clone());
        assert_eq!(norm.forward_train(x.narrow(0, 0, 1)?).unwrap_err().kind(), ErrorKind::Shape);
        assert_eq!(unchecked.unwrap_err().kind(), ErrorKind::InvalidArgument);
        assert_close(norm.running_mean.get(), &[1.5]);
        assert_close(norm.running_var.get(), &[4.5]);
        assert_eq!(norm.num_batches_tracked.get()?.item::<i64>()?, 1);
        Ok(())
    });
}

#[test]
fn dropout_drops_only_in_training() {
    on_each(|device| {
        let (dropout, x) = (Dropout::new(0.5)?, Tensor::ones([64], DType::F32, device)?);
        assert_close(dropout.forward(x.clone()), &[1.0; 64]);
        let expected = x.clone().dropout(0.5, &mut Generator::seed(1))?.into_vec()?;
        assert_close(dropout.forward_train(x, &mut Generator::seed(1)), &expected);
        assert!(expected.contains(&0.0) && Dropout::new(1.5).is_err());
        Ok(())
    });
}
