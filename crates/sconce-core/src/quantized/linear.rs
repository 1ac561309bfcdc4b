//! The product with a quantised weight.

use super::{QuantizedTensor, on_host};
use crate::autodiff::Backward;
use crate::domain::Domain;
use crate::error::{ensure, op};
use crate::layout::dims;
use crate::structured::{self, Definition, HostCall, Kernel, Needs, Spec};
use crate::{Backend, BlockFormat, DType, Result, Tensor};

/// Where there is no kernel, this many weights are dequantised at a time.
const SLAB: usize = 1 << 22;

/// The options of [`Tensor::quantized_linear`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct QuantizedLinearOptions {
    round_activations: bool,
}

impl QuantizedLinearOptions {
    /// Lets the CPU round the input to 8 bits and multiply in integers, as llama.cpp does. That is two to
    /// three times as fast.
    ///
    /// Each run of 32 inputs shares a scale, so an input moves by at most 1/254 of the largest magnitude in
    /// its run. For normally distributed inputs, a result is off by about 0.5% of a typical result. A run
    /// that is not finite makes its row of results NaN. The gradient ignores the rounding.
    #[must_use]
    pub fn round_activations(self, round_activations: bool) -> Self {
        Self { round_activations }
    }
}

/// # Quantised products
impl<B: Backend> Tensor<B> {
    /// [`linear`](Self::linear) with a quantised `weight` of `[out, in]`, which is never dequantised whole.
    ///
    /// The input may be any float, and the result has its dtype. The input and the bias get gradients.
    pub fn quantized_linear(
        self,
        weight: &QuantizedTensor<B>,
        bias: Option<&Self>,
        options: QuantizedLinearOptions,
    ) -> Result<Self> {
        op("quantized_linear", || {
            let (dtype, [outputs, inputs], mut shape) =
                (self.dtype, weight.matrix()?, dims(self.shape()));
            Domain::Floats.check(dtype)?;
            self.check_same_device(&weight.blocks)?;
            ensure!(
                shape.pop() == Some(inputs),
                Shape,
                "inner sizes differ: {:?} and the weight {:?}",
                self.shape(),
                weight.shape()
            );
            if let Some(bias) = bias {
                self.check_parameter("bias", bias, &[outputs])?;
            }
            if inputs == 0 || outputs == 0 {
                return self.linear(weight.dequantize()?.cast(dtype), bias);
            }
            let rows: usize = shape.iter().product();
            let x = self.reshape([rows, inputs])?.widen()?.contiguous()?;
            let product = Product { format: weight.format, options };
            let y = structured::single(product, [x, weight.blocks.clone()])?;
            shape.push(outputs);
            y.add_bias(bias.cloned())?.cast(dtype)?.reshape(shape.as_slice())
        })
    }
}

/// Of a contiguous matrix and the blocks.
struct Product {
    format: BlockFormat,
    options: QuantizedLinearOptions,
}

impl Product {
    /// Some rows of the weight after others, as `dtype`, each with the number of its first row.
    fn slabs<B: Backend>(
        &self,
        blocks: Tensor<B>,
        dtype: DType,
    ) -> impl Iterator<Item = Result<(usize, Tensor<B>)>> {
        let (format, rows) = (self.format, blocks.shape()[0]);
        let step = (SLAB / (blocks.shape()[1] / format.block_bytes() * format.block_len())).max(1);
        (0..rows).step_by(step).map(move |first| {
            let slab = blocks.clone().narrow(0, first, step.min(rows - first));
            Ok((first, QuantizedTensor::from_blocks(slab, format)?.dequantize()?.cast(dtype)?))
        })
    }
}

impl Kernel for Product {
    fn name(&self) -> &'static str {
        "quantized_linear"
    }

    fn outputs(&self, inputs: &[Spec]) -> Result<Vec<Spec>> {
        Ok(vec![Spec::new(inputs[0].dtype, &[inputs[0].shape()[0], inputs[1].shape()[0]])?])
    }

    fn run(&self, call: HostCall<'_>) -> Result<()> {
        let (x, weight) = (call.input(0)?, on_host(call.input(1)?, self.format)?);
        let (x, width, out) = (x.elements()?, x.shape[1], call.output()?.typed()?);
        match self.options.round_activations {
            true => weight.rounded_linear(x, width, out),
            false => weight.linear(x, width, out),
        }
    }

    fn runs_on(&self, dtype: DType) -> bool {
        dtype == DType::F32
    }
}

impl<B: Backend> Definition<B> for Product {
    fn needs(&self, _: usize) -> &'static [Needs] {
        &[Needs::Input(1)]
    }

    fn gradient(&self, g: Tensor<B>, backward: &mut Backward<'_, '_, B>) -> Result<()> {
        let mut total = Tensor::zeros(backward.shape(0), g.dtype, &g.device())?;
        for slab in self.slabs(backward.input(1)?, g.dtype) {
            let (first, weights) = slab?;
            total = (g.clone().narrow(1, first, weights.shape()[0])?.matmul(weights)? + total)?;
        }
        backward.give(0, || Ok(total))
    }

    fn compose(&self, inputs: &mut [Tensor<B>]) -> Result<Option<Vec<Tensor<B>>>> {
        let (x, blocks) = (inputs[0].take(), inputs[1].take());
        let parts = self.slabs(blocks, x.dtype).map(|slab| x.clone().linear(slab?.1, None));
        Ok(Some(vec![Tensor::cat(parts, 1)?]))
    }
}
