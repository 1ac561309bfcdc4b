//! Quantised weights.

mod compose;
mod linear;

use std::fmt;

pub use linear::QuantizedLinearOptions;
use sconce_cpu::Source;
use sconce_cpu::quantized::{Blocks, Kernel};

use crate::args::IntoTensor;
use crate::domain::Domain;
use crate::error::{ensure, error, op};
use crate::layout::{Dims, Layout, dims};
use crate::structured::{Spec, shortcut};
use crate::{Backend, BlockFormat, DType, Device, Result, Tensor};

/// A weight that is stored in a few bits for each element, as blocks along its last axis.
///
/// Like a tensor it is a value, and a clone shares its memory. It is a constant, with no gradient.
///
/// ```
/// use sconce::{BlockFormat, NdArray, QuantizedLinearOptions, prelude::*};
///
/// let device = Device::<NdArray>::default();
/// let weight = Tensor::ones([3, 64], DType::F32, &device)?.quantize(BlockFormat::Q4_0)?;
/// assert_eq!((weight.shape(), weight.blocks().shape()), (&[3, 64][..], &[3, 36][..]));
///
/// let x = Tensor::full([64], 0.5, DType::F32, &device)?;
/// let y = x.quantized_linear(&weight, None, QuantizedLinearOptions::default())?;
/// assert_eq!(y.to_vec::<f32>()?, [32.0; 3]);
/// # Result::<()>::Ok(())
/// ```
#[derive(Clone)]
pub struct QuantizedTensor<B: Backend> {
    /// Row-major `U8`.
    blocks: Tensor<B>,
    format: BlockFormat,
    shape: Dims,
}

impl<B: Backend> QuantizedTensor<B> {
    /// Reads each row of the `U8` tensor `blocks` as whole blocks of `format`, as a GGUF file has them.
    pub fn from_blocks(blocks: impl IntoTensor<B>, format: BlockFormat) -> Result<Self> {
        let blocks = blocks.into_tensor()?;
        op("from_blocks", || {
            ensure!(blocks.dtype == DType::U8, DType, "blocks are u8, got {}", blocks.dtype);
            let shape =
                repacked(blocks.shape(), format, [format.block_bytes(), format.block_len()])?;
            Ok(Self { blocks: blocks.contiguous()?, format, shape })
        })
    }

    /// The bytes, with a row for each row of weights.
    pub fn blocks(&self) -> &Tensor<B> {
        &self.blocks
    }

    /// How the blocks are packed.
    pub fn format(&self) -> BlockFormat {
        self.format
    }

    /// The shape of the weights.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// Where the blocks are.
    pub fn device(&self) -> Device<B> {
        self.blocks.device()
    }

    /// The same blocks on `device`.
    pub fn to_device(self, device: &Device<B>) -> Result<Self> {
        Ok(Self { blocks: self.blocks.to_device(device)?, ..self })
    }

    /// The weights, as `F32`.
    pub fn dequantize(&self) -> Result<Tensor<B>> {
        op("dequantize", || {
            let (blocks, format) = (&self.blocks, self.format);
            if blocks.numel() > 0 && !shortcut::suits(&[blocks]) {
                return compose::dequantize(blocks.clone(), format)?.reshape(self.shape());
            }
            let (device, output) = (blocks.storage.device(), Spec::new(DType::F32, &self.shape)?);
            let [weights] = shortcut::run("dequantize", device, &[blocks], [output], &|call| {
                on_host(call.input(0)?, format)?.dequantize(call.output()?.typed()?)
            })?;
            Ok(weights)
        })
    }

    /// The rows of this matrix that `I64` `indices` of any shape name, as `F32` of `[.., width]`. Only
    /// those are dequantised.
    pub fn lookup(&self, indices: impl IntoTensor<B>) -> Result<Tensor<B>> {
        let indices = indices.into_tensor()?;
        op("lookup", || {
            let shape = [indices.shape(), &self.matrix()?[1..]].concat();
            let rows = self.blocks.clone().index_select(0, indices.flatten(0, -1))?;
            Self::from_blocks(rows, self.format)?.dequantize()?.reshape(shape)
        })
    }

    fn matrix(&self) -> Result<[usize; 2]> {
        let shape = self.shape();
        shape.try_into().map_err(|_| error!(Shape, "the weight must be a matrix, got {shape:?}"))
    }
}

/// # Quantising
impl<B: Backend> Tensor<B> {
    /// Rounds floats to `Q8_0` or `Q4_0`, as llama.cpp does. The last axis is a multiple of 32, and each
    /// value is finite and below 524,000 in magnitude, or for `Q8_0` below 8.3 million.
    pub fn quantize(self, format: BlockFormat) -> Result<QuantizedTensor<B>> {
        op("quantize", || {
            Domain::Floats.check(self.dtype)?;
            let bytes = repacked(self.shape(), format, [format.block_len(), format.block_bytes()])?;
            let (x, output) =
                (self.detach().cast(DType::F32)?.contiguous()?, Spec::new(DType::U8, &bytes)?);
            let [blocks] =
                shortcut::run("quantize", x.storage.device(), &[&x], [output], &|call| {
                    sconce_cpu::quantized::quantize(
                        call.input(0)?.elements()?,
                        format,
                        call.output()?.typed()?,
                    )
                })?;
            Ok(QuantizedTensor { blocks, format, shape: dims(x.shape()) })
        })
    }
}

impl<B: Backend> fmt::Debug for QuantizedTensor<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "QuantizedTensor({:?}, {}, {})", self.shape(), self.format, self.device())
    }
}

/// `shape`, with `to` elements for each `from` on its last axis.
fn repacked(shape: &[usize], format: BlockFormat, [from, to]: [usize; 2]) -> Result<Dims> {
    let mut repacked = dims(shape);
    let Some(last) = repacked.last_mut().filter(|last| last.is_multiple_of(from)) else {
        return Err(error!(Shape, "{format} needs rows of a multiple of {from}, got {shape:?}"));
    };
    *last = (*last / from).saturating_mul(to);
    Layout::row_major(&repacked).map(|_| repacked)
}

fn on_host(blocks: Source<'_>, format: BlockFormat) -> Result<Blocks<'_>> {
    Ok(Blocks { bytes: blocks.elements()?, format, kernel: Kernel::best() })
}
