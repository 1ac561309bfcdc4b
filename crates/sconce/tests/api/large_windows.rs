//! Convolution and windowed attention, at sizes that take several blocks.

use sconce::prelude::*;
use sconce::{AttentionOptions, Conv2dOptions, Conv3dOptions, ConvTranspose2dOptions, Generator};

use crate::on_each;

type Tensor = sconce::Tensor<sconce::AnyBackend>;

/// Sums of products of small whole numbers are exact, so the `F32` kernels must give what `F64` does.
fn assert_dtypes_agree(shapes: [&[usize]; 2], convolve: impl Fn(Tensor, Tensor) -> Result<Tensor>) {
    on_each(|device| {
        let results = |dtype| -> Result<Vec<Tensor>> {
            let mut generator = Generator::seed(0);
            let mut draw = |shape: &[usize]| {
                Tensor::randint(-3, 4, shape, DType::I64, &mut generator, device)?.cast(dtype)
            };
            let (x, weight) =
                (draw(shapes[0])?.requires_grad()?, draw(shapes[1])?.requires_grad()?);
            let y = convolve(x.clone(), weight.clone())?;
            let gradients = (&y * draw(y.shape())?)?.sum(..)?.backward()?;
            let [d_x, d_weight] = [x, weight].map(|leaf| gradients.get(&leaf).unwrap().clone());
            Ok(vec![y, d_x, d_weight])
        };
        for (single, double) in results(DType::F32)?.into_iter().zip(results(DType::F64)?) {
            assert!(single.cast(DType::F64)?.allclose(double, 0.0, 0.0)?, "{device} {shapes:?}");
        }
        Ok(())
    });
}

#[test]
fn convolutions_and_their_gradients_agree_between_dtypes() {
    let padded = Conv2dOptions::default().padding([1, 1]);
    let spread = padded.stride([2, 3]).dilation([2, 1]).groups(2);
    assert_dtypes_agree([&[1, 19, 31, 29], &[21, 19, 3, 3]], |x, w| x.conv2d(w, None, padded));
    assert_dtypes_agree([&[11, 6, 20, 50], &[10, 3, 3, 2]], |x, w| x.conv2d(w, None, spread));
    let volume = Conv3dOptions::default().padding([1, 0, 1]).stride([1, 2, 1]);
    assert_dtypes_agree([&[2, 7, 6, 17, 12], &[5, 7, 3, 3, 3]], |x, w| x.conv3d(w, None, volume));
}

#[test]
fn transposed_convolutions_and_their_gradients_agree_between_dtypes() {
    let doubling = ConvTranspose2dOptions::default().stride([2, 2]);
    let overlapping = doubling.padding([1, 2]).output_padding([1, 0]).dilation([1, 2]).groups(2);
    for (shapes, options) in [
        ([[1, 17, 23, 21], [17, 40, 2, 2]], doubling),
        ([[9, 6, 22, 19], [6, 13, 4, 3]], overlapping),
    ] {
        assert_dtypes_agree([&shapes[0], &shapes[1]], |x, w| x.conv_transpose2d(w, None, options));
    }
}

#[test]
fn a_sliding_window_gives_what_its_mask_does() {
    on_each(|device| {
        for (queries, keys, window) in [(600, 600, 40), (300, 700, 290), (520, 400, 1)] {
            let mut generator = Generator::seed(0);
            let mut draw = |len: usize| {
                Tensor::randn([1, 2, len, 4], DType::F64, &mut generator, device)?.requires_grad()
            };
            let operands = [draw(queries)?, draw(keys)?, draw(keys)?];
            let results = |options| -> Result<Vec<Tensor>> {
                let y = operands[0].clone().attention(&operands[1], &operands[2], options)?;
                let gradients = y.clone().square()?.sum(..)?.backward()?;
                let slopes = operands.iter().map(|leaf| gradients.get(leaf).unwrap().clone());
                Ok(slopes.chain([y]).collect())
            };
            let own = keys.cast_signed() - queries.cast_signed();
            let band = Tensor::ones([queries, keys], DType::Bool, device)?
                .tril(own)?
                .triu(own + 1 - window)?;
            let windowed = results(AttentionOptions::default().window(window.cast_unsigned()))?;
            for (a, b) in windowed.iter().zip(results(AttentionOptions::default().mask(band))?) {
                assert!(a.allclose(b, 1e-10, 1e-10)?, "{device} {queries} {keys} {window}");
            }
        }
        Ok(())
    });
}
