//! The two kinds of tensor that a model keeps.

use std::fmt;

use sconce_core::args::IntoTensor;
use sconce_core::{Backend, DType, Device, Generator, Gradients, QuantizedTensor, Result, Tensor};

use crate::Init;
use crate::deep_copy::Shared;
use crate::slot::{Description, Origin, Slot, StateId};

/// A named tensor that is learned.
///
/// Clones share one slot, so a value that is set or loaded through one is seen through all. That
/// is how weights are tied. A `&Param` is an operand of any op, as a `&Tensor` is.
#[derive(Clone)]
pub struct Param<B: Backend> {
    pub(crate) slot: Shared<Slot<B>>,
    init: Option<Init>,
    /// A row that is initialised to zeros, whatever `init` is.
    pub(crate) zero_row: Option<usize>,
    pub(crate) of_norm: bool,
}

/// A named tensor that is not learned, such as a running mean. It is saved with the parameters,
/// but is not among them.
///
/// Clones share one slot, so a value that is set or loaded through one is seen through all.
///
/// ```
/// use sconce::{NdArray, nn::Buffer, prelude::*};
///
/// let steps = Buffer::new(Tensor::<NdArray>::scalar(0i64, &Device::default())?, "steps");
/// let before = steps.get()?;
/// steps.clone().update(|steps| steps.add_assign(1))?;
/// assert_eq!((before.item::<i64>()?, steps.get()?.item::<i64>()?), (0, 1));
/// # Result::<()>::Ok(())
/// ```
#[derive(Clone)]
pub struct Buffer<B: Backend> {
    pub(crate) slot: Shared<Slot<B>>,
    saved: bool,
    /// Whether a file may lack it.
    pub(crate) optional: bool,
    pub(crate) of_norm: bool,
}

impl<B: Backend> Param<B> {
    /// A parameter in a new slot. `name` is for messages: a checkpoint uses the path of fields.
    ///
    /// If `tensor` is tracked, the parameter asks for gradients, as a leaf of its own.
    pub fn new(tensor: Tensor<B>, name: impl Into<String>) -> Self {
        let slot = Shared::new(Slot::new(tensor.new_leaf(), name.into()));
        Self { slot, init: None, zero_row: None, of_norm: false }
    }

    /// Sets what [`Module::initialize`](crate::Module::initialize) draws for this handle, and for
    /// clones made from it.
    #[must_use]
    pub fn with_init(self, init: Init) -> Self {
        Self { init: Some(init), ..self }
    }

    /// Says whether gradients are found for it. Whenever they are, [`get`](Self::get) gives the
    /// same leaf, whatever floats it is given. A value of another dtype freezes it.
    pub fn requires_grad(&self, requires_grad: bool) -> Result<()> {
        self.slot.track(requires_grad)
    }

    /// Whether gradients are found for it.
    pub fn is_tracked(&self) -> bool {
        self.slot.leaf().is_ok_and(|leaf| leaf.is_tracked())
    }

    /// Its gradient, if `gradients` has one.
    pub fn gradient<'a>(&self, gradients: &'a Gradients<B>) -> Option<&'a Tensor<B>> {
        gradients.get(&self.slot.leaf().ok()?)
    }

    /// Its gradient, to change.
    pub fn gradient_mut<'a>(&self, gradients: &'a mut Gradients<B>) -> Option<&'a mut Tensor<B>> {
        gradients.get_mut(&self.slot.leaf().ok()?)
    }

    /// Takes its gradient out of `gradients`.
    pub fn take_gradient(&self, gradients: &mut Gradients<B>) -> Option<Tensor<B>> {
        gradients.remove(&self.slot.leaf().ok()?)
    }

    /// Sets its gradient in `gradients`, as [`Gradients::insert`] does.
    pub fn set_gradient(
        &self,
        gradients: &mut Gradients<B>,
        gradient: impl IntoTensor<B>,
    ) -> Result<()> {
        gradients.insert(&self.slot.leaf()?, gradient)
    }

    /// Replaces the value with a quantised one, which has no gradient and cannot be updated.
    ///
    /// [`Linear`](crate::Linear) and [`Embedding`](crate::Embedding) use it as it is, and a checkpoint keeps
    /// it so. To other code it is `F32`: [`get`](Self::get) dequantises it, on every call.
    ///
    /// ```
    /// use sconce::{BlockFormat, NdArray, nn::Linear, prelude::*};
    ///
    /// let layer = Linear::new(64, 8, &Device::<NdArray>::default())?;
    /// layer.weight.set_quantized(layer.weight.get()?.quantize(BlockFormat::Q8_0)?)?;
    /// assert_eq!(layer.weight.quantized().unwrap().format(), BlockFormat::Q8_0);
    /// # Result::<()>::Ok(())
    /// ```
    pub fn set_quantized(&self, weight: QuantizedTensor<B>) -> Result<()> {
        self.slot.set_quantized(weight)
    }

    /// The present value, if it is quantised.
    pub fn quantized(&self) -> Option<QuantizedTensor<B>> {
        self.slot.quantized()
    }

    pub(crate) fn initialize(&self, generator: &mut Generator) -> Result<()> {
        let Description { shape, dtype, device } = self.slot.describe();
        let Some(init) = self.init else { return Ok(()) };
        let mut values = init.tensor(&shape, dtype, generator, &device)?;
        self.zero_row.map_or(Ok(()), |row| values.slice_assign([row], 0))?;
        self.set(values)?;
        self.slot.set_origin(Origin::Initialized);
        Ok(())
    }
}

impl<B: Backend> Buffer<B> {
    /// A buffer in a new slot. `name` is for messages: a checkpoint uses the path of fields.
    pub fn new(tensor: Tensor<B>, name: impl Into<String>) -> Self {
        Self {
            slot: Shared::new(Slot::new(tensor.detach(), name.into())),
            saved: true,
            optional: false,
            of_norm: false,
        }
    }

    /// Leaves this handle, and clones made from it, out of saving and loading.
    #[must_use]
    pub fn unsaved(self) -> Self {
        Self { saved: false, ..self }
    }

    pub(crate) fn optional(self) -> Self {
        Self { optional: true, ..self }
    }

    /// Whether a checkpoint holds it.
    pub fn is_saved(&self) -> bool {
        self.saved
    }
}

macro_rules! slot_methods {
    ($($State:ident),+) => {$(
        impl<B: Backend> $State<B> {
            /// The name that it was given.
            pub fn name(&self) -> &str {
                &self.slot.name
            }

            /// Identifies the slot.
            pub fn id(&self) -> StateId {
                self.slot.id
            }

            /// The present value. No later change affects it.
            pub fn get(&self) -> Result<Tensor<B>> {
                self.slot.get()
            }

            /// Replaces the value, with one of any shape, dtype and device. It is detached.
            pub fn set(&self, tensor: Tensor<B>) -> Result<()> {
                self.slot.set(tensor)
            }

            /// Lends the value to `change`, so an op on it is in place unless a result of
            /// [`get`](Self::get) is still alive. Other threads wait meanwhile, and nothing
            /// is recorded for gradients.
            ///
            /// The slot keeps whatever `change` leaves, also after an error or a panic. Inside
            /// `change`, this slot's `get`, `set`, `update` and `to_device` are an
            /// `InvalidArgument` error. As with locks, threads that use other slots from there
            /// must take them in one order.
            pub fn update<R>(&self, change: impl FnOnce(&mut Tensor<B>) -> Result<R>) -> Result<R> {
                self.slot.update(change)
            }

            /// The value's shape.
            pub fn shape(&self) -> Vec<usize> {
                self.slot.describe().shape
            }

            /// The value's dtype.
            pub fn dtype(&self) -> DType {
                self.slot.describe().dtype
            }

            /// The value's device.
            pub fn device(&self) -> Device<B> {
                self.slot.describe().device
            }

            /// Moves the value, for every clone. On its own device there is nothing to do.
            pub fn to_device(&self, device: &Device<B>) -> Result<()> {
                self.slot.move_to(device)
            }
        }

        impl<B: Backend> fmt::Debug for $State<B> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                let Description { shape, dtype, device } = self.slot.describe();
                write!(f, "{}({:?}, {shape:?}, {dtype}, {device})", stringify!($State), self.name())
            }
        }
    )+};
}

slot_methods!(Param, Buffer);
