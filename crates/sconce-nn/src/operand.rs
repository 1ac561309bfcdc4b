//! A borrowed parameter or buffer as an operand.

use std::ops::{Add, Div, Mul, Neg, Sub};

use sconce_core::args::{IntoOperand, TensorHolder};
use sconce_core::{Backend, Result, Tensor};

use crate::{Buffer, Param};

macro_rules! operands {
    ($($State:ident),+) => {$(
        impl<B: Backend> TensorHolder for $State<B> {
            type Backend = B;

            fn held(&self) -> Result<Tensor<B>> {
                self.get()
            }
        }

        impl<B: Backend> Neg for &$State<B> {
            type Output = Result<Tensor<B>>;

            fn neg(self) -> Self::Output {
                self.get()?.neg()
            }
        }

        operands!(@binary $State: Add::add, Sub::sub, Mul::mul, Div::div);
    )+};
    (@binary $State:ident: $($Trait:ident::$method:ident),+) => {$(
        impl<B: Backend, R: IntoOperand<B>> $Trait<R> for &$State<B> {
            type Output = Result<Tensor<B>>;

            fn $method(self, rhs: R) -> Self::Output {
                $Trait::$method(self.get()?, rhs)
            }
        }

        operands!(@right $State, $Trait::$method: Result<Tensor<B>>, f64, i64);
    )+};
    (@right $State:ident, $Trait:ident::$method:ident: $($Left:ty),+) => {$(
        impl<B: Backend> $Trait<&$State<B>> for $Left {
            type Output = Result<Tensor<B>>;

            fn $method(self, rhs: &$State<B>) -> Self::Output {
                $Trait::$method(self, rhs.get()?)
            }
        }
    )+};
}

operands!(Param, Buffer);
