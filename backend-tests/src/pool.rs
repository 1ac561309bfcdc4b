//! Named tensors on the backend under test, behind a trait that hides the backend's type.
//!
//! Only this module and what it calls are generic, so the checks compile once.

use std::collections::BTreeMap;
use std::sync::Arc;

use sconce_core::{Backend, DType, Device, Element, Result, Tensor, match_dtype};

use crate::case::{Args, Fault, Step};
use crate::generate::Rng;
use crate::records::structured::{self, Call};
use crate::value::Value;
use crate::{interpret, mismatches, quantized};

pub(crate) trait Pool: Send + Sync {
    /// Another pool with a clone of each tensor.
    fn fork(&self) -> Box<dyn Pool>;
    /// From now on, keeps every tensor that a step moves alive, so that no buffer is reused.
    fn retain_all(&mut self);
    fn insert(&mut self, name: &str, value: &Value) -> Result<(), Fault>;
    /// After an error, the receiver of an update is in the pool under the step's output name.
    fn run(&mut self, step: &Step) -> Result<(), Fault>;
    fn read(&self, name: &str) -> Result<Value, Fault>;
    fn shape(&self, name: &str) -> Result<Vec<usize>, Fault>;
    fn address(&self, name: &str) -> Result<Option<usize>, Fault>;
    fn declares_reuse(&self) -> bool;
    /// Calls the backend's methods directly, on floats of `dtype`, and reports how each call went.
    fn try_mismatches(&self, dtype: DType, report: mismatches::Report<'_>);
    /// Runs the ops of quantised weights, which no step can hold, and reports how each went.
    fn try_quantized(&self, rng: Rng, report: mismatches::Report<'_>);
}

#[derive(Clone)]
struct Tensors<B: Backend> {
    device: Device<B>,
    calls: Arc<BTreeMap<&'static str, Call<B>>>,
    live: BTreeMap<String, Tensor<B>>,
    retained: Option<Vec<Tensor<B>>>,
}

pub(crate) fn empty<B: Backend>(device: Device<B>) -> Box<dyn Pool> {
    Box::new(Tensors {
        device,
        calls: Arc::new(structured::calls()),
        live: BTreeMap::new(),
        retained: None,
    })
}

impl<B: Backend> Tensors<B> {
    fn get(&self, name: &str) -> Result<&Tensor<B>, Fault> {
        self.live.get(name).ok_or_else(|| Fault::Malformed(format!("there is no tensor `{name}`")))
    }
}

impl<B: Backend> Pool for Tensors<B> {
    fn fork(&self) -> Box<dyn Pool> {
        Box::new(self.clone())
    }

    fn retain_all(&mut self) {
        self.retained = Some(Vec::new());
    }

    fn insert(&mut self, name: &str, value: &Value) -> Result<(), Fault> {
        self.live.insert(name.to_owned(), upload(value, &self.device)?);
        Ok(())
    }

    fn run(&mut self, step: &Step) -> Result<(), Fault> {
        let mut fetch = |name: &str, moved: bool| {
            let tensor = if moved { self.live.remove(name) } else { self.live.get(name).cloned() }?;
            self.retained.iter_mut().for_each(|retained| retained.push(tensor.clone()));
            Some(tensor)
        };
        let (mut args, mut results) = (Args::new(step, &mut fetch), Vec::new());
        let status = match self.calls.get(&*step.op) {
            Some(call) => call.run(&mut args, &self.device, &mut results),
            None => interpret::call(step, &mut args, &self.device, &mut results),
        };
        let status = status.and_then(|()| args.finish());
        let (found, named) = (results.len(), step.out.len());
        self.live.extend(step.out.iter().cloned().zip(results));
        status?;
        if found == named {
            Ok(())
        } else {
            Err(Fault::Malformed(format!("{found} results have {named} names")))
        }
    }

    fn read(&self, name: &str) -> Result<Value, Fault> {
        let tensor = self.get(name)?;
        let elements = match_dtype!(tensor.dtype(), T => Ok(tensor.to_vec::<T>()?.into_iter().map(Into::into).collect()));
        Ok(Value { dtype: tensor.dtype(), shape: tensor.shape().to_vec(), elements: elements? })
    }

    fn shape(&self, name: &str) -> Result<Vec<usize>, Fault> {
        Ok(self.get(name)?.shape().to_vec())
    }

    fn address(&self, name: &str) -> Result<Option<usize>, Fault> {
        Ok(self.get(name)?.storage_address())
    }

    fn declares_reuse(&self) -> bool {
        B::reuses_storage(self.device.inner())
    }

    fn try_mismatches(&self, dtype: DType, report: mismatches::Report<'_>) {
        mismatches::check(&self.device, dtype, report);
    }

    fn try_quantized(&self, rng: Rng, report: mismatches::Report<'_>) {
        quantized::on_backend(&self.device, rng, report);
    }
}

fn upload<B: Backend>(value: &Value, device: &Device<B>) -> Result<Tensor<B>> {
    match_dtype!(value.dtype, T => {
        Tensor::from_vec(value.elements.iter().copied().map(T::from_scalar).collect(), &value.shape, device)
    })
}
