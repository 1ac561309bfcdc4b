//! Layers that turn one tensor into another.

use std::sync::Arc;

use crate::{Backend, Result, Tensor};

/// A layer or a model with one input and one output, for [`Tensor::apply`].
///
/// A tuple, an array, a slice or a `Vec` of layers applies them in order, and `None` does nothing.
pub trait Forward<B: Backend> {
    /// The output for `x`.
    fn forward(&self, x: Tensor<B>) -> Result<Tensor<B>>;
}

/// # Applying layers
impl<B: Backend> Tensor<B> {
    /// `layer.forward(self)`, so that a model reads from left to right.
    ///
    /// ```
    /// use sconce::{Forward, NdArray, prelude::*};
    ///
    /// struct Scale(f64);
    ///
    /// impl<B: Backend> Forward<B> for Scale {
    ///     fn forward(&self, x: Tensor<B>) -> Result<Tensor<B>> {
    ///         x * self.0
    ///     }
    /// }
    ///
    /// let x = Tensor::<NdArray>::scalar(1.0f32, &Device::default())?;
    /// assert_eq!(x.apply(&Scale(2.0))?.apply(&[Scale(3.0), Scale(4.0)])?.item::<f32>()?, 24.0);
    /// # Result::<()>::Ok(())
    /// ```
    pub fn apply(self, layer: &(impl Forward<B> + ?Sized)) -> Result<Self> {
        layer.forward(self)
    }
}

macro_rules! lists {
    ($([$($generics:tt)*] $List:ty),+) => {$(
        impl<B: Backend, L: Forward<B>, $($generics)*> Forward<B> for $List {
            fn forward(&self, x: Tensor<B>) -> Result<Tensor<B>> {
                self.iter().try_fold(x, Tensor::apply)
            }
        }
    )+};
}

lists!([] [L], [const N: usize] [L; N], [] Vec<L>, [] Option<L>);

macro_rules! pointers {
    ($($Pointer:ty),+) => {$(
        impl<B: Backend, L: Forward<B> + ?Sized> Forward<B> for $Pointer {
            fn forward(&self, x: Tensor<B>) -> Result<Tensor<B>> {
                (**self).forward(x)
            }
        }
    )+};
}

pointers!(&L, Box<L>, Arc<L>);

macro_rules! tuples {
    ([$($L:ident $field:tt)*]) => {};
    ([$($L:ident $field:tt)*] $Last:ident $last:tt $($rest:tt)*) => {
        impl<B: Backend, $($L: Forward<B>,)* $Last: Forward<B>> Forward<B> for ($($L,)* $Last,) {
            fn forward(&self, x: Tensor<B>) -> Result<Tensor<B>> {
                x$(.apply(&self.$field)?)*.apply(&self.$last)
            }
        }

        tuples!([$($L $field)* $Last $last] $($rest)*);
    };
}

tuples!([] L0 0 L1 1 L2 2 L3 3 L4 4 L5 5 L6 6 L7 7 L8 8 L9 9 L10 10 L11 11);
