//! The factorisations at sizes that the case files cannot hold, and at their edges.

use sconce::prelude::*;
use sconce::{AnyBackend, ErrorKind, Generator, Order};

use crate::on_each;

type Any = Tensor<AnyBackend>;

fn t(x: &Any) -> Result<Any> {
    x.clone().transpose(-2, -1)
}

#[track_caller]
fn assert_near(found: Result<Any>, expected: &Any) {
    let (found, tolerance) =
        (found.unwrap(), if expected.dtype() == DType::F64 { 1e-10 } else { 1e-3 });
    let is_near =
        found.allclose(expected.clone().expand(found.shape()), tolerance, tolerance).unwrap();
    assert!(is_near, "{found} for {expected} on {}", found.device());
}

#[test]
fn factors_multiply_back_at_every_size() {
    on_each(|device| {
        let generator = &mut Generator::seed(0);
        for (batch, n) in [(300, 4), (3, 2), (2, 8), (2, 9), (2, 33), (1, 70)] {
            for dtype in [DType::F32, DType::F64] {
                let mut draw = |shape: [usize; 3]| {
                    Tensor::randn(shape, dtype, generator, device)? / (n as f64).sqrt()
                };
                let (tall, b, identity) = (
                    draw([batch, n + 9, n])?,
                    draw([batch, n, if batch == 1 { 67 } else { 3 }])?,
                    Tensor::eye(n, dtype, device)?,
                );
                let positive = (t(&tall)?.matmul(&tall)? + &identity)?;
                // Its rows must be swapped.
                let a = (draw([batch, n, n])? * 0.2 + &positive)?.flip(1)?;

                let l = positive.clone().cholesky()?;
                assert_near(l.clone().matmul(t(&l)), &positive);
                assert_near(l.clone().matmul(l.clone().solve_triangular(&b, false)), &b);
                assert_near(a.clone().matmul(a.clone().solve(&b)), &b);
                assert_near(a.clone().inv()?.matmul(&a), &identity);
                let (sign, log) = a.clone().slogdet()?;
                assert_near(Ok(log.clone()), &a.clone().svd()?.1.log()?.sum(-1)?);
                assert_near(a.clone().det()? / log.exp(), &sign);
                let (values, vectors) = positive.clone().eigh()?;
                assert_near(
                    (&vectors * values.clone().unsqueeze(1))?.matmul(t(&vectors)),
                    &positive,
                );
                let exponential =
                    (&vectors * values.neg()?.exp()?.unsqueeze(1))?.matmul(t(&vectors))?;
                assert_near(positive.neg()?.matrix_exp(), &exponential);
                assert_near(tall.clone().lstsq(tall.clone().matmul(&b)), &b);
                for x in [t(&tall)?, tall] {
                    let ((q, r), (u, s, vh)) = (x.clone().qr()?, x.clone().svd()?);
                    assert_near(t(&q)?.matmul(&q), &identity);
                    assert_near(q.matmul(r.triu(0)), &x);
                    assert_near(t(&u)?.matmul(&u), &identity);
                    assert_near((u * s.unsqueeze(1))?.matmul(vh), &x);
                    assert_near(x.clone().matmul(x.clone().pinv())?.matmul(&x), &x);
                }
            }
        }
        Ok(())
    });
}

/// Each permutation matrix has other cycles, across several of the blocks that threads share.
#[test]
fn permutations_keep_their_sign_and_threads_change_no_bits() -> Result<()> {
    let (device, generator, n) = (&Device::<AnyBackend>::default(), &mut Generator::seed(0), 150);
    for _ in 0..4 {
        let order =
            Tensor::rand([n], DType::F32, generator, device)?.argsort(0, Order::Ascending)?;
        let rows = order.to_vec::<i64>()?;
        let inversions = (0..n).flat_map(|at| (0..at).map(move |before| [before, at]));
        let is_odd = inversions.filter(|&[before, at]| rows[before] > rows[at]).count() % 2 == 1;
        let a = Tensor::eye(n, DType::F32, device)?.index_select(0, order)?;
        assert_eq!(a.clone().det()?.item::<f32>()?, if is_odd { -1.0 } else { 1.0 });
        assert_eq!(a.clone().inv()?.to_vec::<f32>()?, t(&a)?.to_vec::<f32>()?);
    }
    let a = Tensor::randn([n, n], DType::F32, generator, device)?;
    let results = || {
        let all = [a.clone().inv(), a.clone().lstsq(t(&a)), a.clone().qr().map(|it| it.0)];
        Tensor::stack(all, 0)?.to_vec::<f32>()
    };
    let [one, three] = [1, 3].map(|threads| {
        rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(results)
    });
    assert!(one? == three?);
    Ok(())
}

#[test]
fn an_error_names_the_first_bad_matrix() {
    on_each(|device| {
        for n in [2, 40] {
            let is_bad = Tensor::from_array([[false, false, false], [false, true, true]], device)?;
            let a =
                is_bad.reshape([2, 3, 1, 1])?.where_cond(0, Tensor::eye(n, DType::F32, device))?;
            for result in [a.clone().cholesky(), a.clone().inv(), a.clone().solve(&a)] {
                let error = result.unwrap_err();
                assert!(
                    error.kind() == ErrorKind::InvalidArgument
                        && error.to_string().contains("[1, 1]"),
                    "{error}"
                );
            }
            assert_eq!(a.det()?.to_vec::<f32>()?, [1.0, 1.0, 1.0, 1.0, 0.0, 0.0]);
        }
        Ok(())
    });
}

#[test]
fn a_lower_rank_gives_the_shortest_solution_and_a_determinant_s_gradient() {
    on_each(|device| {
        let a = Tensor::from_array([[1.0, 2.0], [2.0, 4.0]], device)?.requires_grad()?;
        assert_near(
            a.clone().lstsq(Tensor::from_array([5.0, 10.0], device)),
            &Tensor::from_array([1.0, 2.0], device)?,
        );
        let cofactors = a.clone().det()?.backward()?.remove(&a).unwrap();
        assert_near(Ok(cofactors), &Tensor::from_array([[4.0, -2.0], [-2.0, 1.0]], device)?);
        Ok(())
    });
}

#[test]
fn halves_empty_matrices_and_nan_are_taken() {
    on_each(|device| {
        let half = (Tensor::eye(2, DType::BF16, device)? * 4)?.inv()?;
        assert_eq!(
            (half.dtype(), half.cast(DType::F32)?.to_vec::<f32>()?),
            (DType::BF16, vec![0.25, 0.0, 0.0, 0.25])
        );
        assert_eq!(Tensor::eye(2, DType::I64, device)?.inv().unwrap_err().kind(), ErrorKind::DType);
        assert_eq!(Tensor::zeros([2, 0, 0], DType::F32, device)?.det()?.to_vec::<f32>()?, [1.0; 2]);
        assert_eq!(Tensor::zeros([0, 3, 2], DType::F32, device)?.svd()?.2.shape(), [0, 2, 2]);
        for n in [3, 40] {
            let nan = Tensor::full([n, n], f64::NAN, DType::F32, device)?;
            let (svd, eigh) = (nan.clone().svd().map(|it| it.1), nan.clone().eigh().map(|it| it.0));
            for result in [svd, eigh, nan.clone().pinv(), nan.clone().det(), nan.matrix_exp()] {
                match result {
                    Ok(values) => assert!(values.is_nan()?.all(..)?.item::<bool>()?),
                    Err(error) => assert_eq!(error.kind(), ErrorKind::InvalidArgument),
                }
            }
        }
        Ok(())
    });
}

/// Rows of zeros send the same matrix to the code for large ones.
#[test]
fn small_matrices_get_the_qr_factors_of_large_ones_at_any_scale() {
    on_each(|device| {
        for [m, n] in [[1, 1], [5, 1], [2, 7], [8, 3], [8, 8]] {
            let x = Tensor::randn([m, n], DType::F64, &mut Generator::seed(0), device)?;
            let (q, r) = x.clone().qr()?;
            assert_near(q.clone().matmul(&r), &x);
            if m > n {
                assert_near(x.clone().pad([(0, 9), (0, 0)], 0)?.qr().map(|it| it.1), &r);
            }
            for scale in [1e-250, 1e250] {
                let scaled = (&x * scale)?.qr()?;
                assert_near(Ok(scaled.0), &q);
                assert_near(scaled.1 / scale, &r);
            }
        }
        Ok(())
    });
}

#[test]
fn a_determinant_beyond_the_floats_has_its_logarithm() {
    on_each(|device| {
        let pivots = Tensor::from_array([1e-200, -1e-200, 1e-200, 1e300, 1e300, 1e300], device)?;
        let (sign, log) = pivots.diag_embed()?.slogdet()?;
        assert_eq!(sign.item::<f64>()?, -1.0);
        assert!((log.item::<f64>()? - 300.0 * 10f64.ln()).abs() < 1e-10);
        assert_eq!(
            Tensor::from_array([[3.0], [2.0]], device)?.unsqueeze(1)?.eigh()?.0.to_vec::<f64>()?,
            [3.0, 2.0]
        );
        Ok(())
    });
}
