//! Single kernels, for everyday work on one: `cargo bench -p sconce -- FILTER`.

use divan::Bencher;
use divan::counter::ItemsCount;
use sconce::prelude::*;
use sconce::{AttentionOptions, Conv2dOptions, Generator, NdArray, Pool2dOptions};

fn main() {
    divan::main();
}

fn random(shape: &[usize]) -> Tensor<NdArray> {
    Tensor::randn(shape, DType::F32, &mut Generator::seed(0), &Device::default()).unwrap()
}

/// `[rows, in, out]`. An item is one floating-point operation.
#[divan::bench(args = [[1, 576, 1536], [16, 384, 384], [16, 1536, 384], [1024, 384, 384], [1024, 384, 1536], [1024, 1536, 384]])]
fn linear(bencher: Bencher, [rows, inputs, outputs]: [usize; 3]) {
    let (x, weight, bias) =
        (random(&[rows, inputs]), random(&[outputs, inputs]), random(&[outputs]));
    let bencher = bencher.counter(ItemsCount::new(2 * rows * inputs * outputs));
    bencher.bench(|| x.clone().linear(&weight, Some(&bias)).map(drop));
}

/// `[channels, side]`, under a window of 3 by 3.
#[divan::bench(args = [[64, 56], [128, 28], [256, 14], [512, 7]])]
fn conv2d(bencher: Bencher, [channels, side]: [usize; 2]) {
    let (x, weight) = (random(&[1, channels, side, side]), random(&[channels, channels, 3, 3]));
    let bencher = bencher.counter(ItemsCount::new(2 * weight.numel() * side * side));
    bencher.bench(|| {
        x.clone().conv2d(&weight, None, Conv2dOptions::default().padding([1, 1])).map(drop)
    });
}

/// `[batch, queries, keys]`, with 12 heads of 32.
#[divan::bench(args = [[1, 1, 33], [1, 16, 16], [8, 128, 128]])]
fn attention(bencher: Bencher, [batch, queries, keys]: [usize; 3]) {
    let [queries, keys] =
        [queries, keys].map(|len| random(&[batch, len, 12, 32]).transpose(1, 2).unwrap());
    bencher
        .bench(|| queries.clone().attention(&keys, &keys, AttentionOptions::default()).map(drop));
}

#[divan::bench(args = [16, 1024])]
fn layer_norm(bencher: Bencher, rows: usize) {
    let (x, weight) = (random(&[rows, 384]), random(&[384]));
    bencher.bench(|| x.clone().layer_norm(&weight, Some(&weight), 1e-5).map(drop));
}

#[divan::bench(args = [16, 1024])]
fn gelu(bencher: Bencher, rows: usize) {
    let x = random(&[rows, 1536]);
    bencher.bench(|| x.clone().gelu().map(drop));
}

/// The time for each row should not grow with their number.
#[cfg(feature = "nn")]
#[divan::bench(args = [256, 1024, 4096])]
fn kv_cache(bencher: Bencher, rows: usize) {
    let row = random(&[1, 3, 1, 64]);
    bencher.counter(ItemsCount::new(rows)).bench(|| {
        let mut cache = sconce::nn::KvCache::new();
        (0..rows).try_for_each(|_| cache.append(&row, &row).map(drop))
    });
}

#[divan::bench]
fn batch_norm(bencher: Bencher) {
    let (x, each) = (random(&[1, 64, 112, 112]), random(&[64]).abs().unwrap());
    bencher.bench(|| x.clone().batch_norm(&each, &each, &each, Some(&each), 1e-5).map(drop));
}

/// `[rows, columns, axis]`
#[divan::bench(args = [[1500, 700, 0], [1500, 700, 1]])]
fn cumsum(bencher: Bencher, [rows, columns, axis]: [usize; 3]) {
    let x = random(&[rows, columns]);
    bencher.bench(|| x.clone().cumsum(axis).map(drop));
}

/// `[rows, columns, k]`. A sort takes all of a row.
#[divan::bench(args = [[300, 700, 700], [1, 200_000, 200_000], [1, 150_000, 40], [64, 10_000, 10]])]
fn topk(bencher: Bencher, [rows, columns, k]: [usize; 3]) {
    let x = random(&[rows, columns]);
    bencher.bench(|| x.clone().topk(k, 1).map(drop));
}

#[divan::bench]
fn avg_pool2d(bencher: Bencher) {
    let x = random(&[8, 48, 56, 56]);
    bencher.bench(|| x.clone().avg_pool2d(Pool2dOptions::default()).map(drop));
}

#[divan::bench]
fn max_pool2d(bencher: Bencher) {
    let x = random(&[1, 64, 112, 112]);
    let options = Pool2dOptions::default().size([3, 3]).stride([2, 2]).padding([1, 1]);
    bencher.bench(|| x.clone().max_pool2d(options).map(drop));
}
