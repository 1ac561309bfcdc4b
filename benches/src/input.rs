//! The values that every contender of a workload gets.

use anyhow::Result;
use sconce::{AnyBackend, Backend, DType, Device, Generator, NdArray, Tensor};

use crate::harness::{BACKENDS, Contender};

/// A tensor, from which each engine's own is made.
pub(crate) struct Input(pub(crate) Tensor<NdArray>);

impl Input {
    /// Floats from -2 to 2.
    pub(crate) fn floats(shape: &[usize], generator: &mut Generator) -> Result<Self> {
        let unit = Tensor::rand(shape, DType::F32, generator, &Device::default())?;
        Ok(Self(((unit * 4.0)? - 2.0)?))
    }

    /// Ids of ordinary tokens, in each of the models' vocabularies.
    pub(crate) fn ids(shape: [usize; 2], generator: &mut Generator) -> Result<Self> {
        Ok(Self(Tensor::randint(1000, 30_000, shape, DType::I64, generator, &Device::default())?))
    }

    pub(crate) fn sconce<B: Backend>(&self) -> Result<Tensor<B>> {
        Ok(self.0.clone().to_backend(&Device::default())?)
    }

    pub(crate) fn candle(&self) -> Result<candle_core::Tensor> {
        let (shape, cpu) = (self.0.shape(), &candle_core::Device::Cpu);
        Ok(match self.0.dtype() {
            DType::F32 => candle_core::Tensor::from_vec(self.0.to_vec::<f32>()?, shape, cpu)?,
            _ => candle_core::Tensor::from_vec(self.0.to_vec::<i64>()?, shape, cpu)?,
        })
    }

    pub(crate) fn tch(&self) -> Result<tch::Tensor> {
        let shape: Vec<i64> = self.0.shape().iter().map(|&len| len as i64).collect();
        Ok(tch::Tensor::from_slice(&self.0.to_vec::<f32>()?).reshape(shape))
    }

    pub(crate) fn ndarray<D: ndarray::Dimension>(&self) -> Result<ndarray::Array<f32, D>> {
        Ok(ndarray::ArrayD::from_shape_vec(self.0.shape(), self.0.to_vec()?)?
            .into_dimensionality()?)
    }
}

pub(crate) fn read_sconce<B: Backend>(output: Tensor<B>) -> Result<Vec<f32>> {
    Ok(output.into_vec()?)
}

pub(crate) fn read_candle(output: candle_core::Tensor) -> Result<Vec<f32>> {
    Ok(output.flatten_all()?.to_vec1()?)
}

pub(crate) fn read_tch(output: tch::Tensor) -> Result<Vec<f32>> {
    Ok(Vec::try_from(output.flatten(0, -1))?)
}

/// The three backends behind `AnyBackend`, for work that is too long to notice its dispatch.
pub(crate) fn on_each_device(
    contender: impl Fn(&'static str, &Device<AnyBackend>) -> Result<Contender>,
) -> Result<Vec<Contender>> {
    BACKENDS.into_iter().map(|name| contender(name, &name["sconce/".len()..].parse()?)).collect()
}

/// Calls a function that is generic over the backend for each of the three, with its name first.
macro_rules! on_each_backend {
    ($function:ident($($argument:expr),*)) => {
        vec![
            $function::<sconce::NdArray>("sconce/ndarray", $($argument),*)?,
            $function::<sconce::Candle>("sconce/candle", $($argument),*)?,
            $function::<sconce::LibTorch>("sconce/tch", $($argument),*)?,
        ]
    };
}

pub(crate) use on_each_backend;
