//! Matrix products.

use smallvec::SmallVec;

use crate::args::IntoTensor;
use crate::autodiff::{Call, recorder};
use crate::domain::Domain;
use crate::error::{ensure, error, op};
use crate::layout::{Dims, Layout, broadcast_shapes, merge_axes};
use crate::{Backend, Result, Tensor};

/// # Matrix products
impl<B: Backend> Tensor<B> {
    /// The matrix product of the last two axes, with the others broadcast. As in NumPy, a vector
    /// is a row on the left and a column on the right, and its axis is dropped afterwards.
    ///
    /// ```
    /// # use sconce::{NdArray, prelude::*};
    /// let x = Tensor::<NdArray>::from_array([[1, 2], [3, 4]], &Device::default())?;
    /// assert_eq!(x.clone().matmul(&x)?.to_vec::<i32>()?, [7, 10, 15, 22]);
    /// # Result::<()>::Ok(())
    /// ```
    #[doc(alias("mm", "bmm", "dot", "mv"))]
    pub fn matmul(self, other: impl IntoTensor<B>) -> Result<Self> {
        let other = other.into_tensor()?;
        op("matmul", || {
            if let Some(record) = recorder([&self, &other]) {
                return record(Call::Matmul(self, other));
            }
            self.check_same_kind(&other)?;
            Domain::Numbers.check(self.dtype)?;
            let Product { lhs, rhs, output } = Product::new(&self.layout, &other.layout)?;
            if self.numel() == 0 {
                return Self::filled(output, 0.into(), self.dtype, &self.device());
            }
            let kernel = || B::matmul(self.view(&lhs)?, other.view(&rhs)?);
            Self::compute(self.storage.device(), &[&self, &other], self.dtype, output, kernel)
        })
    }

    /// `self` times the transpose of `weight`, which is `[out, in]`, plus `bias`, which is `[out]`.
    ///
    /// An `F32` input may meet `F16` or `BF16` weights, with a bias of either dtype, and gives `F32`.
    #[doc = example!(
        x = [1, 2], w = [[3, 4]], b = [100] => x.linear(w, Some(&b))?.to_vec::<i32>()?, [111]
    )]
    pub fn linear(self, weight: impl IntoTensor<B>, bias: Option<&Self>) -> Result<Self> {
        let weight = weight.into_tensor()?;
        op("linear", || {
            if let Some(record) = recorder([&self, &weight].into_iter().chain(bias)) {
                return record(Call::Linear(self, weight, bias));
            }
            let dtype = self.dtype;
            if weight.dtype.widened() != dtype {
                self.check_same_kind(&weight)?;
            }
            self.check_same_device(&weight)?;
            Domain::Numbers.check(dtype)?;
            let (shape, weights) = (self.shape(), weight.shape());
            let (&[ref leading @ .., width], &[outputs, inputs]) = (shape, weights) else {
                return Err(error!(
                    Shape,
                    "needs [.., in] and [out, in], got {shape:?} and {weights:?}"
                ));
            };
            ensure!(
                width == inputs,
                Shape,
                "inner sizes differ: {shape:?} and the weight {weights:?}"
            );
            let bias = bias
                .cloned()
                .map(|bias| if bias.dtype == weight.dtype { bias.cast(dtype) } else { Ok(bias) });
            let bias = bias.transpose()?;
            if let Some(bias) = &bias {
                self.check_parameter("bias", bias, &[outputs])?;
            }
            let output =
                Layout::row_major(&leading.iter().copied().chain([outputs]).collect::<Dims>())?;
            let rows: usize = leading.iter().product();
            let x = self.reshape([rows, width])?;
            match x.fused_linear(&weight, bias.as_ref(), output.clone())? {
                Some(y) => Ok(y),
                None => {
                    let y = x.widen()?.matmul(weight.widen()?.transpose(0, 1)?)?;
                    y.add_bias(bias)?.cast(dtype)?.reshape(output.shape())
                }
            }
        })
    }

    /// Adds a bias, if there is one, to a result that is still in its widened dtype.
    pub(crate) fn add_bias(self, bias: Option<Self>) -> Result<Self> {
        match bias {
            Some(bias) => self.add(bias.widen()?),
            None => Ok(self),
        }
    }

    fn fused_linear(
        &self,
        weight: &Self,
        bias: Option<&Self>,
        output: Layout,
    ) -> Result<Option<Self>> {
        if self.numel() == 0 {
            return Ok(None);
        }
        let inputs: SmallVec<[&Self; 3]> = [self, weight].into_iter().chain(bias).collect();
        Self::try_compute(self.storage.device(), &inputs, self.dtype, output, || {
            let bias = bias.map(|bias| bias.view(&bias.layout)).transpose()?;
            B::linear(self.view(&self.layout)?, weight.view(&weight.layout)?, bias)
        })
    }
}

/// The operands of a product as a backend takes them: `[batch.., m, k]` and `[batch.., k, n]`.
struct Product {
    lhs: Layout,
    rhs: Layout,
    output: Layout,
}

impl Product {
    fn new(a: &Layout, b: &Layout) -> Result<Self> {
        let shapes = format_args!("{:?} and {:?}", a.shape(), b.shape());
        ensure!(a.rank() > 0 && b.rank() > 0, Shape, "needs an axis on each side, got {shapes}");
        if let (&[rows, depth], &[inner, columns]) = (a.shape(), b.shape())
            && depth == inner
        {
            let alone = |x: &Layout, [rows, columns]: [usize; 2]| {
                Layout::of([1, rows, columns], [1, x.strides()[0], x.strides()[1]], x.offset())
            };
            let (lhs, rhs) = (alone(a, [rows, depth]), alone(b, [depth, columns]));
            return Ok(Self { lhs, rhs, output: Layout::row_major(&[rows, columns])? });
        }
        let as_matrices = |layout: &Layout, new_axis| match layout.rank() {
            1 => layout.clone().unsqueezed(new_axis).map(|matrix| matrix.split_last(2)),
            _ => Ok(layout.split_last(2)),
        };
        let ((a_batch, a_matrix), (b_batch, b_matrix)) = (as_matrices(a, 0)?, as_matrices(b, 1)?);
        ensure!(a_matrix.shape()[1] == b_matrix.shape()[0], Shape, "inner sizes differ: {shapes}");
        let mut shape = broadcast_shapes(a_batch.shape(), b_batch.shape())
            .map_err(|_| error!(Shape, "batch axes do not broadcast: {shapes}"))?;

        let mut batches = [a_batch.expanded(&shape)?, b_batch.expanded(&shape)?];
        merge_axes(&mut batches);
        shape.extend((a.rank() > 1).then_some(a_matrix.shape()[0]));
        shape.extend((b.rank() > 1).then_some(b_matrix.shape()[1]));
        let output = Layout::row_major(&shape)?;

        let [a_batch, b_batch] = batches;
        // One matrix on the right and evenly spaced rows on the left make one tall product.
        let rows = a_batch.clone().joined(&a_matrix.split_last(1).0).merged();
        let is_tall = rows.rank() == 1 && b_batch.strides() == [0];
        let (lhs, rhs) = if is_tall {
            (rows.unsqueezed(0)?.joined(&a_matrix.split_last(1).1), b_batch.narrowed(0, 0, 1))
        } else {
            (a_batch.joined(&a_matrix), b_batch)
        };
        let rhs = rhs.joined(&b_matrix);
        // Broadcasting can make an operand far larger than the result.
        for operand in [&lhs, &rhs] {
            Layout::row_major(operand.shape())?;
        }
        Ok(Self { lhs, rhs, output })
    }
}
