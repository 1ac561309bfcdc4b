//! Losses. `make_training.py` writes what PyTorch gives.

use sconce::nn::loss::{self, CrossEntropyOptions, CtcOptions, Reduction};
use sconce::prelude::*;
use sconce::{AnyBackend, ErrorKind};

use super::optimizers::assert_matches;
use crate::on_each;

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
        check("huber", p.clone(), &|x| loss::huber(x, &t, 0.5, Reduction::Mean))?;
        check("kl", p.clone(), &|x| loss::kl_div(x, &t, Reduction::BatchMean))?;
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
        let (weights, mean) =
            (Tensor::from_array([0.5, 2.0, 1.0], device)?, smoothed.reduction(Reduction::Mean));
        check("nll", scores.clone(), &|x| {
            loss::nll(x, &classes, Some(&weights), options.ignore_index(7))
        })?;
        check("weighted", scores.clone(), &|x| {
            loss::weighted_cross_entropy(x, &classes, &weights, mean)
        })?;
        let soft = scores.clone().flip(0)?.softmax(1)?;
        check("soft", scores.clone(), &|x| loss::weighted_cross_entropy(x, &soft, &weights, mean))?;

        let frames = Tensor::arange(0, 60, 1, DType::F64, device)?.sin()?.reshape([4, 5, 3])?;
        let ctc = |x: Tensor<_>, targets: [&[usize]; 4], options| {
            loss::ctc(x.log_softmax(2)?, &targets, &[5, 4, 2, 2], options)
        };
        let lenient = CtcOptions::default().zero_infinity(true);
        check("ctc", frames.clone(), &|x| ctc(x, [&[1, 1, 2], &[2], &[], &[2, 2]], lenient))?;
        let last_is_blank = lenient.blank(2).reduction(Reduction::None);
        check("ctc_blank", frames.clone(), &|x| {
            ctc(x, [&[0, 1], &[1, 1], &[0], &[0, 1]], last_is_blank)
        })?;
        assert_eq!(
            ctc(frames.clone(), [&[2, 2]; 4], CtcOptions::default())?.item::<f64>()?,
            f64::INFINITY
        );

        let refused = [
            (ctc(frames, [&[0]; 4], lenient), ErrorKind::Index),
            (loss::weighted_cross_entropy(scores.clone(), &soft, &t, options), ErrorKind::Shape),
            (loss::mse(p.unsqueeze(1)?, &t, Reduction::Mean), ErrorKind::Shape),
            (loss::binary_cross_entropy(logits, &t, Reduction::Mean), ErrorKind::InvalidArgument),
            (loss::cross_entropy(scores.clone(), &classes, options), ErrorKind::Index),
            (loss::cross_entropy(scores, &classes.narrow(0, 0, 1)?, options), ErrorKind::Shape),
        ];
        refused.into_iter().for_each(|(result, kind)| assert_eq!(result.unwrap_err().kind(), kind));
        Ok(())
    });
}
