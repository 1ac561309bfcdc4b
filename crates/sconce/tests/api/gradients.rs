//! Recording, and the ways in which `backward` can fail. The suite checks each op's gradient.

use sconce::prelude::*;
use sconce::{AnyBackend, AttentionOptions, ErrorKind, Generator, NdArray, memory, no_grad};

use crate::on_each;

fn leaf(values: [f64; 2], device: &crate::Device) -> Result<Tensor<AnyBackend>> {
    Tensor::from_array(values, device)?.requires_grad()
}

fn gradient<B: Backend>(y: Tensor<B>, x: &Tensor<B>) -> Result<Vec<f64>> {
    y.sum(..)?.backward()?.get(x).unwrap().to_vec()
}

#[test]
fn each_failure_says_how_to_mend_it() {
    on_each(|device| {
        let x = leaf([1.0, 2.0], device)?;
        let shared = x.clone().exp()?;
        shared.clone().sum(..)?.backward()?;
        let table = [
            (x.clone().detach().sum(..)?, ErrorKind::InvalidArgument, "requires_grad()"),
            (no_grad(|| x.clone().sum(..))?, ErrorKind::InvalidArgument, "no_grad"),
            (x.clone(), ErrorKind::Shape, "sum or its mean"),
            (shared.mean(..)?, ErrorKind::InvalidArgument, "freed the record of a `exp`"),
        ];
        for (loss, kind, advice) in table {
            let error = loss.backward().unwrap_err();
            assert!(error.kind() == kind && error.to_string().contains(advice), "{error:?}");
        }
        assert_eq!(
            x.clone().cast(DType::I64)?.requires_grad().unwrap_err().kind(),
            ErrorKind::DType
        );
        let foreign = x.clone().to_backend::<NdArray>(&Device::default())?;
        assert_eq!(foreign.sum(..)?.backward().unwrap_err().kind(), ErrorKind::Unsupported);
        assert_eq!(
            gradient(x.clone().to_device(&Device::default())?.to_backend(device)?, &x)?,
            [1.0; 2]
        );
        Ok(())
    });
}

#[test]
fn a_backward_that_is_refused_frees_nothing() {
    on_each(|device| {
        let x = leaf([1.0, 2.0], device)?;
        let used = x.clone().sum(..)?;
        used.backward()?;
        let fresh = x.clone().square()?.sum(..)?;
        assert!((&used + &fresh)?.backward().is_err());
        assert_eq!(gradient(fresh, &x)?, [2.0, 4.0]);
        Ok(())
    });
}

#[test]
fn a_leaf_that_is_updated_without_recording_stays_the_leaf() {
    on_each(|device| {
        let mut x = leaf([1.0, 2.0], device)?;
        let (before, earlier_loss) = (x.clone(), x.clone().square()?);
        no_grad(|| {
            x.mul_assign(3.0)?;
            x.slice_assign(s![0], 5.0)?;
            x.scatter_add(0, Tensor::from_array([1i64], device), 1.0)
        })?;
        assert_eq!(gradient(earlier_loss, &x)?, [2.0, 4.0]);
        assert_eq!(gradient(x.clone().square()?, &before)?, [10.0, 14.0]);

        assert!(x.add_assign(Tensor::ones([3], DType::F64, device)).is_err());
        x.mul_assign(2.0)?;
        assert_eq!(gradient(x, &before)?, [2.0; 2], "a recorded update is an op like any other");
        Ok(())
    });
}

#[test]
fn an_op_with_nothing_to_do_is_tracked_only_while_recording() {
    type Op = fn(Tensor<AnyBackend>) -> Result<Tensor<AnyBackend>>;
    let ops: [Op; 12] = [
        Tensor::contiguous,
        Tensor::compact,
        |x| x.cast(DType::F64),
        |x| x.clone().to_device(&x.device()),
        |x| x.squeeze(1),
        |x| Tensor::cat([x], 0),
        |x| x.flip(0),
        |x| x.pad([(0, 0); 2], 0),
        |x| x.tile(()),
        |x| x.repeat_interleave(1, 0),
        |x| x.sum_keepdim(0),
        |x| x.dropout(0.0, &mut Generator::seed(0)),
    ];
    on_each(|device| {
        let x = leaf([1.0, 2.0], device)?.unsqueeze(0)?;
        for (number, op) in ops.into_iter().enumerate() {
            assert!(
                op(x.clone())?.is_tracked() && !no_grad(|| op(x.clone()))?.is_tracked(),
                "op {number}"
            );
        }
        Ok(())
    });
}

#[test]
fn a_tracked_op_reuses_what_no_gradient_needs() {
    on_each(|device| {
        let x = leaf([0.0, 0.0], device)?;
        let (y, report) = memory::measure(|| ((&x * 2.0)? + 1.0)?.neg()?.exp());
        assert_eq!((report.allocations, report.reuses), (1, 3));
        let (z, report) = memory::measure(|| y? * 3.0);
        assert_eq!(report.refusals.shared, 1, "`exp` saved its result");
        assert!((gradient(z?, &x)?[0] + 6.0 / std::f64::consts::E).abs() < 1e-12);
        Ok(())
    });
}

#[test]
fn gradients_can_be_kept_midway_and_added_up() {
    on_each(|device| {
        let (x, unused) = (leaf([1.0, 2.0], device)?, leaf([0.0; 2], device)?);
        let middle = (&x * 3.0)?.requires_grad()?;
        let mut gradients = middle.clone().square()?.sum(..)?.backward()?;
        gradients.accumulate(x.clone().sum(..)?.backward()?)?;
        assert_eq!(gradients.get(&middle).unwrap().to_vec::<f64>()?, [6.0, 12.0]);
        assert_eq!(gradients.remove(&x).unwrap().to_vec::<f64>()?, [19.0, 37.0]);
        assert!(gradients.get(&x).is_none() && gradients.get(&unused).is_none());
        Ok(())
    });
}

#[test]
fn a_rule_of_one_s_own_is_used_and_checked() {
    on_each(|device| {
        let x = leaf([1.0, 2.0], device)?;
        let with_rule = |rule: fn(Tensor<AnyBackend>) -> Result<Vec<Tensor<AnyBackend>>>| {
            x.clone().round()?.with_gradient([&x], rule)?.sum(..)?.backward()
        };
        assert_eq!(
            with_rule(|g| Ok(vec![(g * 7.0)?]))?.get(&x).unwrap().to_vec::<f64>()?,
            [7.0; 2]
        );
        assert_eq!(with_rule(|_| Ok(Vec::new())).unwrap_err().kind(), ErrorKind::InvalidArgument);
        assert_eq!(with_rule(|g| Ok(vec![g.sum(..)?])).unwrap_err().kind(), ErrorKind::Shape);
        assert_eq!(
            with_rule(|g| Ok(vec![g.cast(DType::F32)?])).unwrap_err().kind(),
            ErrorKind::DType
        );
        Ok(())
    });
}

/// 2 heads of 1500 by 1500 scores take two bands, and one head of them takes one.
#[test]
fn attention_in_bands_has_the_gradients_of_attention_at_once() {
    on_each(|device| {
        let mut generator = Generator::seed(0);
        let mut random = |shape: &[usize]| {
            Tensor::randn(shape, DType::F32, &mut generator, device)?.requires_grad()
        };
        for mask_shape in [&[1500][..], &[1500, 1500]] {
            let (q, kv, mask) =
                (random(&[1, 2, 1500, 2])?, random(&[1, 1, 1500, 2])?, random(mask_shape)?);
            let loss = |q: Tensor<AnyBackend>| {
                q.attention(&kv, &kv, AttentionOptions::default().mask(&mask).causal(true))?
                    .square()?
                    .sum(..)
            };
            let [first, second] = q.clone().chunks(1)?;
            let (banded, whole) =
                (loss(q.clone())?.backward()?, (loss(first)? + loss(second))?.backward()?);
            for x in [&q, &kv, &mask] {
                assert!(
                    banded.get(x).unwrap().allclose(whole.get(x).unwrap(), 1e-3, 1e-4)?,
                    "{:?}",
                    x.shape()
                );
            }
        }
        Ok(())
    });
}

#[test]
fn a_million_ops_run_backward_and_drop_on_a_small_stack() {
    let deep = || {
        on_each(|device| {
            let x = Tensor::scalar(0.0f64, device)?.requires_grad()?;
            let chain = || (0..1_000_000).try_fold(x.clone(), |y, _| y + 1.0);
            drop(chain()?);
            assert_eq!(gradient(chain()?, &x)?, [1.0]);
            let holds_its_input =
                |y: Tensor<_>, _| y.clone().with_gradient([y.clone()], |g| Ok(vec![(g * y)?]));
            (0..100_000).try_fold(x, holds_its_input).map(drop)
        });
    };
    std::thread::Builder::new().stack_size(2 << 20).spawn(deep).unwrap().join().unwrap();
}

#[test]
fn no_grad_stays_out_of_other_tasks_on_its_thread() {
    use rayon::prelude::*;

    let device = Device::<NdArray>::default();
    let x = Tensor::ones([1 << 17], DType::F32, &device).unwrap().requires_grad().unwrap();
    let pool = rayon::ThreadPoolBuilder::new().num_threads(4).build().unwrap();
    let is_right = |task: usize| {
        let work = || x.clone().exp().unwrap().is_tracked();
        if task.is_multiple_of(2) { work() } else { !no_grad(work) }
    };
    assert!(pool.install(|| (0..400).into_par_iter().with_max_len(1).all(is_right)));
}
