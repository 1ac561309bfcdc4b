//! Shapes that the `F32` kernels have a route of their own for. Each result and gradient must be close
//! to what `F64` gives, which is mostly composed, and have the same bits on any number of threads.

use sconce::prelude::*;
use sconce::{
    AttentionOptions, Conv2dOptions, ConvTranspose2dOptions, Generator, InterpolateMode,
    InterpolateOptions, Order, Pool2dOptions,
};

use crate::on_each;

type Tensor = sconce::Tensor<sconce::AnyBackend>;

fn check<const N: usize>(
    shapes: [&[usize]; N],
    work: impl Fn([Tensor; N]) -> Result<Tensor> + Sync,
) {
    on_each(|device| {
        let results = |dtype| -> Result<Vec<Tensor>> {
            let mut generator = Generator::seed(0);
            let mut draw = |shape: &[usize]| {
                Tensor::randn(shape, DType::F32, &mut generator, device)?.cast(dtype)
            };
            let leaves = shapes.iter().map(|shape| draw(shape)?.requires_grad());
            let leaves = leaves.collect::<Result<Vec<_>>>()?;
            let y = work(std::array::from_fn(|at| leaves[at].clone()))?;
            let gradients = (&y * draw(y.shape())?)?.sum(..)?.backward()?;
            let slopes = leaves.iter().map(|leaf| gradients.get(leaf).unwrap().clone());
            Ok(slopes.chain([y.detach()]).collect())
        };
        let on_threads = |count| {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(count).build().unwrap();
            pool.install(|| results(DType::F32))
        };
        let singles = on_threads(1)?.into_iter().zip(on_threads(3)?);
        for (at, ((alone, shared), double)) in singles.zip(results(DType::F64)?).enumerate() {
            assert!(alone.allclose(shared, 0.0, 0.0)?, "{device} {shapes:?}: bits of result {at}");
            let scale = double.clone().abs()?.max(..)?.item::<f64>()?.max(1.0);
            let is_close = alone.cast(DType::F64)?.allclose(double, 0.0, 1e-5 * scale)?;
            assert!(is_close, "{device} {shapes:?}: result {at}");
        }
        Ok(())
    });
}

#[test]
fn depthwise_convolutions() {
    let plain = Conv2dOptions::default().groups(6);
    for (weight, options) in [
        ([6, 1, 3, 3], plain.padding([1, 1])),
        ([6, 1, 7, 5], plain.padding([3, 0]).stride([2, 3])),
        ([6, 1, 2, 3], plain.padding([4, 1]).stride([4, 1]).dilation([3, 2])),
        ([12, 1, 3, 3], plain.stride([2, 2])),
    ] {
        check([&[3, 6, 37, 45], &weight, &weight[..1]], |[x, w, b]| x.conv2d(w, Some(&b), options));
    }
    let doubling =
        ConvTranspose2dOptions::default().groups(6).stride([2, 2]).output_padding([1, 0]);
    check([&[3, 6, 21, 30], &[6, 1, 4, 3]], |[x, w]| x.conv_transpose2d(w, None, doubling));
}

#[test]
fn convolutions_with_one_place_or_long_rows() {
    let plain = Conv2dOptions::default();
    for stride in 1..=3 {
        let options = plain.padding([1, 1]).stride([stride; 2]);
        check([&[2, 5, 9, 91], &[14, 5, 3, 3]], |[x, w]| x.conv2d(w, None, options));
    }
    check([&[2, 20, 17, 19], &[30, 20, 1, 1]], |[x, w]| x.conv2d(w, None, plain));
    let spread = plain.padding([2, 0]).dilation([2, 1]).groups(2);
    check([&[5, 26, 14, 15], &[18, 13, 3, 2]], |[x, w]| x.conv2d(w, None, spread));
}

#[test]
fn products_with_a_short_side() {
    let pairs: [[&[usize]; 2]; 6] = [
        [&[5, 9001], &[9001, 7]],
        [&[9001], &[9001]],
        [&[300, 70], &[70, 3]],
        [&[9001, 3], &[3, 5]],
        [&[3001, 4, 2], &[3001, 2, 8]],
        [&[40, 33, 21], &[21]],
    ];
    pairs.into_iter().for_each(|shapes| check(shapes, |[a, b]| a.matmul(b)));
}

#[test]
fn attention_in_several_bands() {
    for (queries, keys, causal) in [(230, 230, true), (200, 310, true), (310, 200, false)] {
        let options = AttentionOptions::default().causal(causal);
        let shapes = [[2, 4, queries, 12], [2, 2, keys, 12], [2, 2, keys, 20]];
        check(shapes.each_ref().map(|it| &it[..]), |[q, k, v]| {
            q.attention(&k, &v, options.clone())
        });
    }
}

#[test]
fn attention_of_one_query() {
    let causal = || AttentionOptions::default().causal(true);
    for (heads, key_heads, len, width, value_width) in
        [(9, 3, 700, 64, 64), (7, 1, 129, 32, 96), (2, 2, 1, 96, 32), (4, 2, 40, 32, 32)]
    {
        let shapes = [
            [2, heads, 1, width],
            [2, key_heads, len + 3, width],
            [2, key_heads, len + 3, value_width],
        ];
        let seen = |x: Tensor| x.narrow(2, 2, len);
        check(shapes.each_ref().map(|it| &it[..]), |[q, k, v]| {
            q.attention(seen(k), seen(v), causal())
        });
        on_each(|device| {
            let mut generator = Generator::seed(0);
            let halves =
                shapes.map(|it| Tensor::randn(it, DType::F16, &mut generator, device).unwrap());
            let attend = |dtype| {
                let [q, k, v] = halves.clone().map(|x| x.cast(dtype));
                q?.attention(seen(k?), seen(v?), causal())?.cast(DType::F64)
            };
            assert!(
                attend(DType::F16)?.allclose(attend(DType::F64), 1e-3, 1e-5)?,
                "{device} {shapes:?}"
            );
            Ok(())
        });
    }
}

#[test]
fn rotations_of_many_heads() {
    let shapes: [&[usize]; 3] = [&[2, 301, 5, 36], &[301, 18], &[301, 18]];
    check(shapes, |[x, cos, sin]| x.transpose(1, 2)?.rope(cos, sin));
    check(shapes, |[x, cos, sin]| x.transpose(1, 2)?.rope_interleaved(cos, sin));
}

#[test]
fn reductions_with_few_results_or_few_terms() {
    for shape in [[5003, 37], [30_001, 3], [3, 30_001], [75, 5003]] {
        for axis in 0..2 {
            check([&shape], |[x]| x.sum(axis));
            check([&shape], |[x]| x.max(axis));
            check([&shape], |[x]| x.var(axis, 1));
            check([&shape], |[x]| x.norm(2.0, axis));
        }
    }
    check([&[9, 20, 23, 21]], |[x]| x.var([0, 2, 3], 0));
}

#[test]
fn functions_of_rows_and_channels() {
    for shape in [[3001, 10], [70, 1500]] {
        for axis in 0..2 {
            check([&shape], |[x]| x.softmax(axis));
            check([&shape], |[x]| x.log_softmax(axis));
        }
        check([&shape, &shape[1..], &shape[1..]], |[x, w, b]| x.layer_norm(&w, Some(&b), 1e-5));
        check([&shape, &shape[1..]], |[x, w]| x.rms_norm(&w, 1e-5));
    }
    check([&[3, 21, 50, 47]], |[x]| x.softmax(1));
    check([&[21, 9001]], |[x]| x.exp()?.log_softmax(0));
    check([&[6, 10, 31, 33], &[10], &[10]], |[x, mean, w]| {
        x.batch_norm(&mean, w.clone().exp()?, &w, Some(&mean), 1e-5)
    });
}

#[test]
fn resampling_padding_and_distances() {
    let cubic = InterpolateOptions::default().mode(InterpolateMode::Cubic).antialias(true);
    check([&[2, 3, 90, 70]], |[x]| x.interpolate([17, 40], cubic));
    check([&[2, 3, 90, 70]], |[x]| x.adaptive_avg_pool([7, 9]));
    for p in [1.0, 2.0, 3.0, f64::INFINITY] {
        check([&[2, 13, 300], &[2, 35, 300]], |[a, b]| a.cdist(b, p));
    }
    check([&[40, 30, 29]], |[x]| x.pad([(0, 0), (1, 1), (2, 1)], 0.5));
    check([&[40, 30, 70]], |[x]| x.pad([(2, 1), (0, 3), (1, 0)], 0.5)?.flip(2));
}

#[test]
fn padding_surrounds_each_slab() {
    on_each(|device| {
        let x = Tensor::arange(0, 84_000, 1, DType::I32, device)?.reshape([40, 30, 70])?;
        for x in [x.clone(), x.permute([2, 0, 1])?] {
            let padded = x.clone().pad([(2, 1), (0, 3), (1, 0)], -1)?;
            let mut expected = Tensor::full(padded.shape(), -1, DType::I32, device)?;
            expected.slice_assign(s![2..-1, ..-3, 1..], x)?;
            assert_eq!(padded.to_vec::<i32>()?, expected.to_vec::<i32>()?, "{device}");
        }
        Ok(())
    });
}

#[test]
fn many_rows_are_added_by_index() {
    check([&[300, 41], &[2000, 41]], |[mut x, rows]| {
        let indices =
            Tensor::randint(0, 300, [2000], DType::I64, &mut Generator::seed(1), &x.device());
        x.index_add(0, indices, rows).map(|()| x)
    });
}

#[test]
fn labels_sort_as_floats_do() {
    on_each(|device| {
        let labels =
            Tensor::randint(-40, 900, [5000], DType::I64, &mut Generator::seed(0), device)?;
        for order in [Order::Ascending, Order::Descending] {
            let sorted = |x: Tensor| -> Result<[Vec<i64>; 2]> {
                let positions = x.clone().argsort(0, order)?.to_vec()?;
                Ok([x.sort(0, order)?.cast(DType::I64)?.to_vec()?, positions])
            };
            assert_eq!(sorted(labels.clone())?, sorted(labels.clone().cast(DType::F32)?)?);
        }
        Ok(())
    });
}

#[test]
fn labels_are_counted_as_floats_are() {
    on_each(|device| {
        let found = |x: Tensor| -> Result<[Vec<i64>; 3]> {
            let (values, inverse, counts) = x.unique()?;
            Ok([values.cast(DType::I64)?.to_vec()?, inverse.to_vec()?, counts.to_vec()?])
        };
        for (low, high, dtype) in [(-128, 128, DType::I8), (0, 900, DType::I64), (7, 8, DType::U8)]
        {
            let labels =
                Tensor::randint(low, high, [50, 20], dtype, &mut Generator::seed(0), device)?;
            assert_eq!(found(labels.clone())?, found(labels.cast(DType::F32)?)?, "{device}");
        }
        Ok(())
    });
}

#[test]
fn untracked_rows_are_normalized_as_tracked_ones_are() {
    on_each(|device| {
        let x = Tensor::randn([300, 700], DType::F32, &mut Generator::seed(0), device)?;
        for eps in [0.0, 26.5] {
            let composed = x.clone().requires_grad()?.normalize(2.0, -1, eps)?.to_vec::<f32>()?;
            for x in [x.clone(), (&x * 1.0)?] {
                assert_eq!(x.normalize(2.0, -1, eps)?.to_vec::<f32>()?, composed, "{device}");
            }
        }
        Ok(())
    });
}

#[test]
fn pooling_of_many_planes() {
    let plain = Pool2dOptions::default();
    for options in [plain, plain.size([3, 3]).stride([2, 2]).padding([1, 1])] {
        check([&[5, 8, 41, 38]], |[x]| x.relu()?.max_pool2d(options));
        check([&[5, 8, 41, 38]], |[x]| x.avg_pool2d(options));
    }
}
