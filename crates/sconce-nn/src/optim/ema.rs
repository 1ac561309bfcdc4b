//! A running average of a model's weights.

use std::collections::HashMap;

use sconce_core::{Backend, Error, ErrorKind, Result, Tensor};

use crate::check::in_range;
use crate::{Buffer, Module, Param, Visitor};

/// An exponential moving average of a module's parameters, kept in `F32` or `F64`.
///
/// It is a module of buffers under the parameters' names, so `(&model, &ema)` saves and resumes both.
///
/// ```
/// use sconce::nn::{Ema, Linear, Module};
/// use sconce::{NdArray, prelude::*};
///
/// let model = Linear::new(1, 1, &Device::<NdArray>::default())?;
/// let ema = Ema::new(&model, 0.75)?;
/// model.weight.update(|weight| weight.add_assign(4))?; // in place of an optimiser's step
/// ema.update()?;
///
/// let averaged = model.deep_copy()?;
/// ema.copy_to(&averaged)?;
/// assert_eq!(averaged.weight.get()?.item::<f32>()?, 1.0);
/// # Result::<()>::Ok(())
/// ```
#[derive(Clone, Debug)]
pub struct Ema<B: Backend> {
    /// Each average, which has the name of its parameter.
    averages: Vec<(Param<B>, Buffer<B>)>,
    decay: f64,
}

impl<B: Backend> Ema<B> {
    /// Starts from the present values of the parameters that are floats. `decay`, from 0 to 1, is how much of the
    /// average each update keeps.
    pub fn new(module: &impl Module<B>, decay: f64) -> Result<Self> {
        let decay = in_range("the average's decay", decay, 0.0..=1.0)?;
        let floats = module.parameters().into_iter().filter(|(_, param)| param.slot.has_floats());
        let average = |(name, param): (String, Param<B>)| {
            Ok((param.clone(), Buffer::new(widened(&param)?, name)))
        };
        Ok(Self { averages: floats.map(average).collect::<Result<_>>()?, decay })
    }

    /// Moves each average toward its parameter. Call it after each of the optimiser's steps.
    pub fn update(&self) -> Result<()> {
        self.averages.iter().try_for_each(|(param, average)| {
            let value = widened(param)?;
            average
                .update(|average| average.add_assign(((value - &*average)? * (1.0 - self.decay))?))
        })
    }

    /// Gives the averages to the parameters of the same names in `module`, in their own dtypes. Its buffers, such
    /// as batch norm's statistics, stay as they are. After an error, so does all of it.
    pub fn copy_to(&self, module: &impl Module<B>) -> Result<()> {
        let targets: HashMap<_, _> = module.parameters().into_iter().collect();
        let pair = |(_, average): &(_, Buffer<B>)| {
            let Some(target) =
                targets.get(average.name()).filter(|it| it.shape() == average.shape())
            else {
                let message = format!(
                    "the module has no parameter {:?} of {:?}",
                    average.name(),
                    average.shape()
                );
                return Err(Error::new(ErrorKind::Shape, message));
            };
            Ok((target, average.get()?.to_device(&target.device())?.cast(target.dtype())?))
        };
        let pairs = self.averages.iter().map(pair).collect::<Result<Vec<_>>>()?;
        pairs.into_iter().try_for_each(|(target, value)| target.set(value))
    }
}

fn widened<B: Backend>(param: &Param<B>) -> Result<Tensor<B>> {
    param.get()?.detach().cast(param.dtype().widened())
}

impl<B: Backend> Module<B> for Ema<B> {
    fn visit(&self, visitor: &mut Visitor<B>) {
        self.averages.iter().for_each(|(_, average)| visitor.child(average.name(), average));
    }
}
