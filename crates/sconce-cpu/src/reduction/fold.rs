//! The ways to combine many elements into one.

use std::hint::select_unpredictable;
use std::marker::PhantomData;

use rten_simd::ops::{BitOps, MaskOps, NumOps};
use rten_simd::{Isa, Simd, SimdOp};
use sconce_base::{DType, Element, Scalar};

use crate::memory::element::{as_singles, convert};
use crate::simd::vectorized;

/// How many positions [`Fold::each_of_layers`] takes.
pub(crate) const LAYERS: usize = 8;

/// An associative way to combine elements of type `T`.
pub(crate) trait Fold<T: Element> {
    type Total: Copy + Send + Sync;

    fn empty() -> Self::Total;
    /// The total of the one element `value`, which is at `position`.
    fn one(value: T, position: usize) -> Self::Total;
    fn merge(a: Self::Total, b: Self::Total) -> Self::Total;
    fn finish(total: Self::Total) -> Scalar;

    /// The total of `elements`, the first of which is at `position`.
    fn all(elements: &[T], position: usize) -> Self::Total {
        in_lanes::<T, Self>(elements, position)
    }

    /// Adds each of `elements`, which are all at `position`, to a total of its own.
    #[inline(never)]
    fn each(totals: &mut [Self::Total], elements: &[T], position: usize) {
        crate::simd::zip(totals, elements, move |total, value| {
            Self::merge(total, Self::one(value, position))
        });
    }

    /// As [`each`](Self::each), for consecutive positions.
    fn each_of_layers(totals: &mut [Self::Total], layers: [&[T]; LAYERS], position: usize) {
        (position..)
            .zip(layers)
            .for_each(|(position, elements)| Self::each(totals, elements, position));
    }
}

fn in_lanes<T: Element, F: Fold<T> + ?Sized>(elements: &[T], position: usize) -> F::Total {
    // Separate totals let the loop run on vectors, and hide each instruction's latency.
    const LANES: usize = 32;
    vectorized(
        #[inline(always)]
        || {
            let (groups, rest) = elements.as_chunks::<LANES>();
            let mut total = F::empty();
            if !groups.is_empty() {
                let mut lanes = [total; LANES];
                for (number, group) in groups.iter().enumerate() {
                    for lane in 0..LANES {
                        let one = F::one(group[lane], position + number * LANES + lane);
                        lanes[lane] = F::merge(lanes[lane], one);
                    }
                }
                total = merge_lanes::<T, F>(&mut lanes);
            }
            for (&value, position) in rest.iter().zip(position + groups.len() * LANES..) {
                total = F::merge(total, F::one(value, position));
            }
            total
        },
    )
}

/// Halves the lanes until one is left. Their number is a power of two.
#[inline(always)]
fn merge_lanes<T: Element, F: Fold<T> + ?Sized>(mut lanes: &mut [F::Total]) -> F::Total {
    while lanes.len() > 1 {
        let (low, high) = lanes.split_at_mut(lanes.len() / 2);
        low.iter_mut().zip(high).for_each(|(a, b)| *a = F::merge(*a, *b));
        lanes = low;
    }
    lanes[0]
}

/// `f64` for floats, in which a sum of `f32` is accurate at any length, or wrapping `i64`.
pub(crate) trait Accumulator: Element {
    fn plus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
}

impl Accumulator for f64 {
    #[inline(always)]
    fn plus(self, other: Self) -> Self {
        self + other
    }

    #[inline(always)]
    fn times(self, other: Self) -> Self {
        self * other
    }
}

impl Accumulator for i64 {
    #[inline(always)]
    fn plus(self, other: Self) -> Self {
        self.wrapping_add(other)
    }

    #[inline(always)]
    fn times(self, other: Self) -> Self {
        self.wrapping_mul(other)
    }
}

macro_rules! arithmetic_fold {
    ($(#[$doc:meta])* $Fold:ident, $empty:literal, $merge:ident, |$value:ident| $one:expr) => {
        $(#[$doc])*
        pub(crate) struct $Fold<A>(PhantomData<A>);

        impl<T: Element, A: Accumulator> Fold<T> for $Fold<A> {
            type Total = A;

            #[inline(always)]
            fn empty() -> A {
                convert($empty)
            }

            #[inline(always)]
            fn one(value: T, _: usize) -> A {
                let $value: A = convert(value);
                $one
            }

            #[inline(always)]
            fn merge(a: A, b: A) -> A {
                a.$merge(b)
            }

            fn finish(total: A) -> Scalar {
                total.into()
            }
        }
    };
}

arithmetic_fold!(Sum, 0, plus, |value| value);
arithmetic_fold!(SumOfSquares, 0, plus, |value| value.times(value));
arithmetic_fold!(Product, 1, times, |value| value);

/// The greatest element if `MAX`, and else the least. NaN beats both.
pub(crate) struct Extreme<const MAX: bool>;

impl<const MAX: bool> Extreme<MAX> {
    /// Whether `a` is strictly further out than `b`.
    #[inline(always)]
    fn beats<T: Element>(a: T, b: T) -> bool {
        let further = if MAX { a > b } else { a < b };
        further | (is_nan(a) & !is_nan(b))
    }
}

impl<T: Element, const MAX: bool> Fold<T> for Extreme<MAX> {
    type Total = T;

    #[inline(always)]
    fn empty() -> T {
        match T::DTYPE {
            DType::Bool => convert(!MAX),
            _ => convert(if MAX { f64::NEG_INFINITY } else { f64::INFINITY }),
        }
    }

    #[inline(always)]
    fn one(value: T, _: usize) -> T {
        value
    }

    #[inline(always)]
    fn merge(a: T, b: T) -> T {
        let further = if MAX { b > a } else { b < a };
        if further | is_nan(b) { b } else { a }
    }

    fn finish(total: T) -> Scalar {
        total.into()
    }

    fn all(elements: &[T], _: usize) -> T {
        match as_singles(elements).and_then(|elements| ExtremeSingle::<MAX>(elements).dispatch()) {
            Some(extreme) => convert(extreme),
            None => in_lanes::<T, Self>(elements, 0),
        }
    }
}

/// The [`Extreme`] of `f32`, unless there is a NaN or less than a vector.
struct ExtremeSingle<'a, const MAX: bool>(&'a [f32]);

impl<const MAX: bool> SimdOp for ExtremeSingle<'_, MAX> {
    type Output = Option<f32>;

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) -> Option<f32> {
        let (ops, masks, lanes) = (isa.f32(), isa.m32(), isa.f32().len());
        // It does no harm to meet an element twice, so the last vector may overlap the one before.
        let last = ops.load(&self.0[self.0.len().checked_sub(lanes)?..]);
        let (mut best, mut are_numbers) = ([last; 2], ops.eq(last, last));
        for elements in self.0.chunks_exact(lanes) {
            let x = ops.load(elements);
            are_numbers = masks.and(are_numbers, ops.eq(x, x));
            best = [best[1], if MAX { ops.max(best[0], x) } else { ops.min(best[0], x) }];
        }
        let best = if MAX { ops.max(best[0], best[1]) } else { ops.min(best[0], best[1]) };
        let further = |a: f32, b: f32| if (MAX && b > a) || (!MAX && b < a) { b } else { a };
        masks.all(are_numbers).then_some(best.to_array().into_iter().fold(self.0[0], further))
    }
}

/// The position of the first [`Extreme`].
pub(crate) struct ArgExtreme<const MAX: bool>;

impl<T: Element, const MAX: bool> Fold<T> for ArgExtreme<MAX> {
    type Total = (T, usize);

    #[inline(always)]
    fn empty() -> Self::Total {
        (<Extreme<MAX> as Fold<T>>::empty(), usize::MAX)
    }

    #[inline(always)]
    fn one(value: T, position: usize) -> Self::Total {
        (value, position)
    }

    #[inline(always)]
    fn merge(a: Self::Total, b: Self::Total) -> Self::Total {
        let (first, second) = if a.1 < b.1 { (a, b) } else { (b, a) };
        if Extreme::<MAX>::beats(second.0, first.0) { second } else { first }
    }

    fn finish(total: Self::Total) -> Scalar {
        total.1.into()
    }

    // Pairs do not fit vectors, so this finds the value first.
    fn all(elements: &[T], position: usize) -> Self::Total {
        const GROUP: usize = 32;
        let best = <Extreme<MAX> as Fold<T>>::all(elements, 0);
        let is_best = move |&element: &T| (element == best) | is_nan(element);
        let has_best = |group: &[T; GROUP]| group.iter().fold(false, |any, it| any | is_best(it));
        let groups = elements.as_chunks::<GROUP>().0;
        let passed = GROUP
            * vectorized(
                #[inline(always)]
                || groups.iter().position(has_best).unwrap_or(groups.len()),
            );
        let found = elements[passed..].iter().position(is_best);
        found.map_or_else(Self::empty, |at| (best, position + passed + at))
    }

    // The positions come in order, so a tie keeps the total.
    #[inline(never)]
    fn each(totals: &mut [Self::Total], elements: &[T], position: usize) {
        for (total, &value) in totals.iter_mut().zip(elements) {
            let wins = Extreme::<MAX>::beats(value, total.0) | (total.1 == usize::MAX);
            *total = select_unpredictable(wins, (value, position), *total);
        }
    }
}

#[inline(always)]
#[allow(clippy::eq_op)]
pub(crate) fn is_nan<T: Element>(value: T) -> bool {
    value != value
}
