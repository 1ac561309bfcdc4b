//! Rust's operators. Each gives a `Result`, and takes one, so a whole expression needs one `?`.

use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Not, Sub};

use crate::args::{Arg, IntoOperand, Other, ToArg};
use crate::backend::{BinaryOp, Side};
use crate::{Backend, Result, Tensor};

macro_rules! binary_operators {
    ($($Trait:ident::$method:ident => $name:ident, $op:ident;)+) => {$(
        binary_operators!(@form $Trait::$method => $name, $op, Tensor<B>, std::convert::identity);
        binary_operators!(@form $Trait::$method => $name, $op, &Tensor<B>, Tensor::clone);
    )+};
    (@form $Trait:ident::$method:ident => $name:ident, $op:ident, $form:ty, $own:path) => {
        impl<B: Backend, R: IntoOperand<B>> $Trait<R> for $form {
            type Output = Result<Tensor<B>>;

            fn $method(self, rhs: R) -> Self::Output {
                if let Some(lhs) = ToArg::borrowed(&self) {
                    return Other::with(rhs, |rhs| lhs.combined(stringify!($name), BinaryOp::$op, rhs));
                }
                Tensor::$name($own(self), rhs)
            }
        }

        impl<B: Backend> $Trait<$form> for Result<Tensor<B>> {
            type Output = Result<Tensor<B>>;

            fn $method(self, rhs: $form) -> Self::Output {
                Tensor::$name(self?, rhs)
            }
        }

        // One type for each kind of literal, or `(1.0 - &x)?.exp()` could not be inferred.
        binary_operators!(@number f64, $Trait::$method => $name, $op, $form, $own);
        binary_operators!(@number i64, $Trait::$method => $name, $op, $form, $own);
    };
    (@number $number:ty, $Trait:ident::$method:ident => $name:ident, $op:ident, $form:ty, $own:path) => {
        impl<B: Backend> $Trait<$form> for $number {
            type Output = Result<Tensor<B>>;

            fn $method(self, rhs: $form) -> Self::Output {
                let number = Arg::Number(self.into());
                $own(rhs).binary(stringify!($name), BinaryOp::$op, Side::Right, number)
            }
        }
    };
}

binary_operators! {
    Add::add => add, Add;
    Sub::sub => sub, Sub;
    Mul::mul => mul, Mul;
    Div::div => div, Div;
    BitAnd::bitand => and, And;
    BitOr::bitor => or, Or;
    BitXor::bitxor => xor, Xor;
}

macro_rules! unary_operators {
    ($($Trait:ident::$method:ident),+) => {$(
        impl<B: Backend> $Trait for Tensor<B> {
            type Output = Result<Tensor<B>>;

            fn $method(self) -> Self::Output {
                Tensor::$method(self)
            }
        }

        impl<B: Backend> $Trait for &Tensor<B> {
            type Output = Result<Tensor<B>>;

            fn $method(self) -> Self::Output {
                Tensor::$method(self.clone())
            }
        }
    )+};
}

unary_operators!(Neg::neg, Not::not);
