//! Collections of modules, and plain values that hold none.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::marker::PhantomData;
use std::sync::Arc;

use sconce_core::{
    Backend, BlockFormat, Conv1dOptions, Conv2dOptions, Conv3dOptions, ConvTranspose1dOptions,
    ConvTranspose2dOptions, ConvTranspose3dOptions, DType, Device, GridSampleOptions,
    InterpolateMode, InterpolateOptions, PadMode, Pool1dOptions, Pool2dOptions, Pool3dOptions,
    QuantizedLinearOptions, RoiAlignOptions, StftOptions,
};

use crate::{Module, Visitor};

/// Each is named by its position.
impl<B: Backend, M: Module<B>> Module<B> for [M] {
    fn visit(&self, visitor: &mut Visitor<B>) {
        self.iter()
            .enumerate()
            .for_each(|(position, module)| visitor.child(&position.to_string(), module));
    }
}

/// Each is named by its key.
impl<B: Backend, K: Display, M: Module<B>> Module<B> for BTreeMap<K, M> {
    fn visit(&self, visitor: &mut Visitor<B>) {
        self.iter().for_each(|(key, module)| visitor.child(&key.to_string(), module));
    }
}

impl<B: Backend, M: Module<B>> Module<B> for Option<M> {
    fn visit(&self, visitor: &mut Visitor<B>) {
        self.iter().for_each(|module| module.visit(visitor));
    }
}

impl<B: Backend, M: Module<B>, const N: usize> Module<B> for [M; N] {
    fn visit(&self, visitor: &mut Visitor<B>) {
        self.as_slice().visit(visitor);
    }
}

macro_rules! tuples {
    ([$($M:ident $field:tt)+] $($Next:ident $next:tt $($rest:tt)*)?) => {
        /// Each is named by its position.
        impl<B: Backend, $($M: Module<B>),+> Module<B> for ($($M,)+) {
            fn visit(&self, visitor: &mut Visitor<B>) {
                $(visitor.child(stringify!($field), &self.$field);)+
            }
        }

        tuples!(@more [$($M $field)+] $($Next $next $($rest)*)?);
    };
    (@more [$($done:tt)+]) => {};
    (@more [$($done:tt)+] $Next:ident $next:tt $($rest:tt)*) => {
        tuples!([$($done)+ $Next $next] $($rest)*);
    };
}

tuples!([M0 0] M1 1 M2 2 M3 3 M4 4 M5 5 M6 6 M7 7 M8 8 M9 9 M10 10 M11 11);

macro_rules! pointers {
    ($([$($bounds:tt)*] $Pointer:ty),+) => {$(
        impl<B: Backend, M: Module<B> $($bounds)*> Module<B> for $Pointer {
            fn visit(&self, visitor: &mut Visitor<B>) {
                (**self).visit(visitor);
            }
        }
    )+};
}

pointers!([] Vec<M>, [+ ?Sized] &M, [+ ?Sized] Box<M>, [+ ?Sized] Arc<M>);

// `Tensor` is left out on purpose: one in a field would quietly be missing from checkpoints.
macro_rules! stateless {
    ($($Plain:ty),+) => {$(
        impl<B: Backend> Module<B> for $Plain {
            fn visit(&self, _: &mut Visitor<B>) {}
        }
    )+};
}

stateless!(bool, u8, u16, u32, u64, usize, i8, i16, i32, i64, isize, f32, f64, String);
stateless!(DType, Device<B>, PhantomData<B>, PadMode, InterpolateMode, InterpolateOptions);
stateless!(
    Conv1dOptions,
    Conv2dOptions,
    Conv3dOptions,
    Pool1dOptions,
    Pool2dOptions,
    Pool3dOptions
);
stateless!(ConvTranspose1dOptions, ConvTranspose2dOptions, ConvTranspose3dOptions);
stateless!(BlockFormat, GridSampleOptions, QuantizedLinearOptions, RoiAlignOptions, StftOptions);
