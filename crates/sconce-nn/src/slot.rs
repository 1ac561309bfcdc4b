//! A tensor that several handles can replace or update.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{self, ThreadId};

use sconce_core::{
    Backend, DType, Device, Error, ErrorKind, QuantizedTensor, Result, Tensor, no_grad,
};

/// Tells parameters and buffers apart. Clones have the same id, and no id is given out twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct StateId(u64);

pub(crate) struct Slot<B: Backend> {
    pub(crate) id: StateId,
    pub(crate) name: String,
    contents: Mutex<Contents<B>>,
    returned: Condvar,
}

/// The lock is never held while a caller's code runs. During an update the tensor is moved out,
/// and what it was like is left behind.
struct Contents<B: Backend> {
    tensor: Tensor<B>,
    loan: Option<(ThreadId, Description<B>)>,
    /// The slot's leaf, with no elements, while the tensor is not tracked.
    resting_leaf: Option<Tensor<B>>,
    origin: Origin,
    /// The value, if it is quantised. `tensor` then has no elements, and is not tracked.
    quantized: Option<QuantizedTensor<B>>,
}

/// A value as it is held.
pub(crate) enum Value<B: Backend> {
    Plain(Tensor<B>),
    Quantized(QuantizedTensor<B>),
}

/// Where a slot's value came from. Updates do not count.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Origin {
    /// It was given or loaded.
    Given,
    /// The zeros that stand for a new layer's first values.
    Placeholder,
    /// It is a layer's first values.
    Initialized,
}

impl<B: Backend> Contents<B> {
    /// Replaces the tensor. If that ends its tracking, the leaf rests.
    fn set(&mut self, tensor: Tensor<B>) -> Result<()> {
        if !tensor.dtype().is_float() {
            self.freeze()?;
        }
        self.tensor.set_values(tensor);
        self.quantized = None;
        Ok(())
    }

    fn freeze(&mut self) -> Result<()> {
        if self.tensor.is_tracked() {
            let mut leaf = self.tensor.clone();
            leaf.set_values(Tensor::zeros([0], DType::F32, &leaf.device())?);
            (self.resting_leaf, self.tensor) = (Some(leaf), self.tensor.take().detach());
        }
        Ok(())
    }
}

#[derive(Clone)]
pub(crate) struct Description<B: Backend> {
    pub(crate) shape: Vec<usize>,
    pub(crate) dtype: DType,
    pub(crate) device: Device<B>,
}

impl<B: Backend> Description<B> {
    fn of(tensor: &Tensor<B>) -> Self {
        Self { shape: tensor.shape().to_vec(), dtype: tensor.dtype(), device: tensor.device() }
    }
}

impl<B: Backend> Slot<B> {
    /// `tensor` is a leaf that no other slot has, or is not tracked.
    pub(crate) fn new(tensor: Tensor<B>, name: String) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let id = StateId(NEXT_ID.fetch_add(1, Ordering::Relaxed));
        let contents = Contents {
            tensor,
            loan: None,
            resting_leaf: None,
            origin: Origin::Given,
            quantized: None,
        };
        Self { id, name, contents: Mutex::new(contents), returned: Condvar::new() }
    }

    pub(crate) fn describe(&self) -> Description<B> {
        let contents = self.lock();
        if let Some(weight) = &contents.quantized {
            let (shape, device) = (weight.shape().to_vec(), weight.device());
            return Description { shape, dtype: DType::F32, device };
        }
        contents
            .loan
            .as_ref()
            .map_or_else(|| Description::of(&contents.tensor), |(_, before)| before.clone())
    }

    pub(crate) fn get(&self) -> Result<Tensor<B>> {
        match self.value()? {
            Value::Plain(tensor) => Ok(tensor),
            Value::Quantized(weight) => weight.dequantize(),
        }
    }

    pub(crate) fn value(&self) -> Result<Value<B>> {
        let contents = self.at_rest()?;
        Ok(contents
            .quantized
            .clone()
            .map_or_else(|| Value::Plain(contents.tensor.clone()), Value::Quantized))
    }

    /// The tensor to look a gradient up by. That of a quantised value has no elements.
    pub(crate) fn leaf(&self) -> Result<Tensor<B>> {
        Ok(self.at_rest()?.tensor.clone())
    }

    /// Whether it holds floats that are not quantised.
    pub(crate) fn has_floats(&self) -> bool {
        self.describe().dtype.is_float() && self.quantized().is_none()
    }

    pub(crate) fn quantized(&self) -> Option<QuantizedTensor<B>> {
        self.lock().quantized.clone()
    }

    pub(crate) fn set_quantized(&self, weight: QuantizedTensor<B>) -> Result<()> {
        let mut contents = self.at_rest()?;
        contents.freeze()?;
        contents.set(Tensor::zeros([0], DType::F32, &weight.device())?)?;
        (contents.origin, contents.quantized) = (Origin::Given, Some(weight));
        Ok(())
    }

    pub(crate) fn set(&self, tensor: Tensor<B>) -> Result<()> {
        let mut contents = self.at_rest()?;
        contents.origin = Origin::Given;
        contents.set(tensor)
    }

    pub(crate) fn origin(&self) -> Origin {
        self.lock().origin
    }

    pub(crate) fn set_origin(&self, origin: Origin) {
        self.lock().origin = origin;
    }

    /// Makes the value a leaf, or not one. It is the same leaf each time.
    pub(crate) fn track(&self, is_tracked: bool) -> Result<()> {
        let mut contents = self.at_rest()?;
        if !is_tracked {
            return contents.freeze();
        }
        self.check_plain(&contents, "have a gradient")?;
        contents.tensor = contents.tensor.clone().requires_grad()?;
        if let Some(mut leaf) = contents.resting_leaf.take() {
            leaf.set_values(contents.tensor.take());
            contents.tensor = leaf;
        }
        Ok(())
    }

    pub(crate) fn update<R>(&self, change: impl FnOnce(&mut Tensor<B>) -> Result<R>) -> Result<R> {
        let mut contents = self.at_rest()?;
        self.check_plain(&contents, "be updated")?;
        let nothing = Tensor::zeros([0], DType::F32, &contents.tensor.device())?;
        contents.loan = Some((thread::current().id(), Description::of(&contents.tensor)));
        // The contents keeps the leaf, whatever becomes of the tensor that is lent.
        let mut loan = Loan { slot: self, tensor: contents.tensor.clone() };
        contents.tensor.set_values(nothing);
        drop(contents);
        no_grad(|| change(&mut loan.tensor))
    }

    pub(crate) fn move_to(&self, device: &Device<B>) -> Result<()> {
        if let Some(weight) = self.quantized() {
            return self.set_quantized(weight.to_device(device)?);
        }
        self.update(|tensor| tensor.clone().to_device(device).map(|moved| *tensor = moved))
    }

    pub(crate) fn cast(&self, dtype: DType) -> Result<()> {
        self.update(|tensor| {
            // A new layer's constant stays one element.
            let is_constant = tensor.numel() > 1 && tensor.storage_bytes() == tensor.dtype().size();
            let stored = tensor.clone().slice(vec![0; if is_constant { tensor.rank() } else { 0 }]);
            *tensor = stored?.cast(dtype)?.expand(tensor.shape())?;
            Ok(())
        })
    }

    /// A slot of its own with this value. They share a buffer until either is changed.
    pub(crate) fn duplicate(&self) -> Result<Self> {
        let copy = Self::new(self.leaf()?.new_leaf(), self.name.clone());
        copy.lock().quantized = self.quantized();
        copy.set_origin(self.origin());
        Ok(copy)
    }

    fn check_plain(&self, contents: &Contents<B>, action: &str) -> Result<()> {
        let Some(weight) = &contents.quantized else { return Ok(()) };
        let (name, format) = (&self.name, weight.format());
        let message = format!(
            "{name:?} is {format}, and cannot {action}: first `set` it to what `get` gives"
        );
        Err(Error::new(ErrorKind::Unsupported, message))
    }

    /// Waits for another thread's update to end. This thread's own never would.
    fn at_rest(&self) -> Result<MutexGuard<'_, Contents<B>>> {
        let lent_to_another = |contents: &mut Contents<B>| {
            contents.loan.as_ref().is_some_and(|loan| loan.0 != thread::current().id())
        };
        let contents = self
            .returned
            .wait_while(self.lock(), lent_to_another)
            .unwrap_or_else(PoisonError::into_inner);
        if contents.loan.is_some() {
            let message = format!(
                "{:?} is used inside its own update: use the tensor that the closure is given",
                self.name
            );
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
        Ok(contents)
    }

    fn lock(&self) -> MutexGuard<'_, Contents<B>> {
        self.contents.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Puts the tensor back when an update ends, by a panic too.
struct Loan<'a, B: Backend> {
    slot: &'a Slot<B>,
    tensor: Tensor<B>,
}

impl<B: Backend> Drop for Loan<'_, B> {
    fn drop(&mut self) {
        let mut contents = self.slot.lock();
        // Only making an empty tensor could fail, and that needs no memory.
        _ = contents.set(self.tensor.take());
        contents.loan = None;
        self.slot.returned.notify_all();
    }
}
