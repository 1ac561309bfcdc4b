//! Random numbers by SplitMix64. Each follows from the stream's state and its own number, so threads
//! can share a tensor and give what one thread would.
//!
//! A seed's numbers are defined by `libm`, whose last bit does not depend on the platform. Where a
//! quicker function stands in, `libm` still decides each close case.

use std::f64::consts::TAU;

use sconce_base::{DType, HostSliceMut, Result, match_dtype, unsupported, with_capacity};

use crate::elementwise::series::{ln, sin_cos};
use crate::memory::element::{Numeric, convert, zeros};
use crate::parallel::{self, BLOCK, POLYNOMIAL, SCALAR};
use crate::simd::{self, vectorized};

/// The state after `count` draws.
#[inline]
pub fn advanced(state: u64, count: usize) -> u64 {
    state.wrapping_add((count as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15))
}

/// The draw that comes after `number` others.
#[inline]
pub fn bits_at(state: u64, number: usize) -> u64 {
    let state = advanced(state, number + 1);
    let mixed = (state ^ (state >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    mixed ^ (mixed >> 31)
}

/// A multiple of 2^-`digits` in `[0, 1)`. A float type with that many digits holds it exactly, so it
/// cannot round up to 1.
#[inline]
pub fn unit(bits: u64, digits: u32) -> f64 {
    (bits >> (64 - digits)).cast_signed() as f64 * ((1u64 << digits) as f64).recip()
}

#[inline]
fn open_unit(bits: u64) -> f64 {
    unit(bits, 52) + f64::EPSILON / 2.0
}

/// A draw from the exponential distribution with mean 1. It is never 0.
pub fn exponential(bits: u64) -> f64 {
    -libm::log(open_unit(bits))
}

/// Two independent draws from the standard normal distribution, by the Box-Muller transform.
pub fn normal_pair([first, second]: [u64; 2]) -> [f64; 2] {
    let radius = (2.0 * exponential(first)).sqrt();
    let (sin, cos) = libm::sincos(TAU * unit(second, 53));
    [radius * cos, radius * sin]
}

/// Replaces each element with `function` of its draw. The first comes after `start` others.
#[inline(always)]
fn draw_each<T>(state: u64, start: usize, elements: &mut [T], function: impl Fn(u64) -> T) {
    vectorized(
        #[inline(always)]
        || {
            for (at, element) in elements.iter_mut().enumerate() {
                *element = function(bits_at(state, start + at));
            }
        },
    );
}

/// Fills `out` with a [`unit()`] for each element.
pub fn uniform(state: u64, digits: u32, out: HostSliceMut<'_>) -> Result<()> {
    match_dtype!(out.dtype(), T,
        bool => Err(unsupported("uniform bools")),
        integer => Err(unsupported("uniform integers")),
        float => parallel::blocks(out.typed::<T>()?, POLYNOMIAL, &|start, block| {
            T::update_wide(block, |block| draw_each(state, start, block, |bits| convert(unit(bits, digits))));
        }),
    )
}

/// Fills `out` with flags that are each true with `chance`.
pub fn flags(state: u64, chance: f64, out: &mut [bool]) -> Result<()> {
    // The same as `unit(bits, 53) < chance`.
    let bound = (chance * (1u64 << 53) as f64).ceil() as i64;
    parallel::blocks(out, POLYNOMIAL, &|start, block| {
        draw_each(state, start, block, |bits| (bits >> 11).cast_signed() < bound);
    })
}

/// Fills `out` with one [`normal_pair`] after another.
pub fn normal(state: u64, out: HostSliceMut<'_>) -> Result<()> {
    match_dtype!(out.dtype(), T,
        bool => Err(unsupported("normal bools")),
        integer => Err(unsupported("normal integers")),
        float => parallel::blocks(out.typed::<T>()?, SCALAR, &|start, block| {
            normal_block(advanced(state, start), block);
        }),
    )
}

fn normal_block<T: Numeric>(state: u64, out: &mut [T]) {
    /// Far more than the relative error of the quick functions.
    const MARGIN: f64 = 1e-13;
    let draws = |pair: usize| [bits_at(state, 2 * pair), bits_at(state, 2 * pair + 1)];
    if T::DTYPE == DType::F64 {
        for (pair, out) in out.chunks_mut(2).enumerate() {
            out.iter_mut().zip(normal_pair(draws(pair))).for_each(|(out, x)| *out = convert(x));
        }
        return;
    }
    let mut pairs = [[0.0; 2]; BLOCK / 2];
    let pairs = &mut pairs[..out.len().div_ceil(2)];
    for (number, pair) in pairs.iter_mut().enumerate() {
        let [first, second] = draws(number);
        *pair = [open_unit(first), TAU * unit(second, 53)];
    }
    simd::map(
        pairs,
        #[inline(always)]
        |[open, angle]| {
            let (radius, (sin, cos)) = ((-2.0 * ln::<f64>(open)).sqrt(), sin_cos::<f64>(angle));
            [radius * cos, radius * sin]
        },
    );
    for (at, (out, &quick)) in out.iter_mut().zip(pairs.as_flattened()).enumerate() {
        *out = convert(quick * (1.0 - MARGIN));
        if *out != convert(quick * (1.0 + MARGIN)) {
            *out = convert(normal_pair(draws(at / 2))[at % 2]);
        }
    }
}

/// Fills each `count` elements of `out` with different positions in a row of `weights`.
///
/// Each category gets an exponential waiting time with its weight as the rate, and the first to
/// arrive are taken. That is the same as drawing them one by one without replacement.
pub fn first_arrivals(state: u64, weights: &[f64], count: usize, out: &mut [i64]) -> Result<()> {
    /// Far more than the error in the logarithm of a rough time.
    const MARGIN: f64 = 1e-6;
    let len = weights.len() / (out.len() / count);
    parallel::units(out, count, len.saturating_mul(SCALAR), &|row, out| {
        let (state, weights) = (advanced(state, row * len), &weights[row * len..][..len]);
        let exact = |at: usize| libm::log(exponential(bits_at(state, at))) - libm::log(weights[at]);
        let mut rough = zeros(len)?;
        draw_each(state, 0, &mut rough, open_unit);
        simd::zip(
            &mut rough,
            weights,
            #[inline(always)]
            |open, weight| match weight == 0.0 {
                true => f64::INFINITY,
                false => ln::<f32>(-ln::<f32>(open) / weight),
            },
        );
        let is_extreme = |time: &(usize, &mut f64)| time.1.is_nan();
        rough.iter_mut().enumerate().filter(is_extreme).for_each(|(at, time)| *time = exact(at));
        let last = match count {
            1 => rough.iter().fold(f64::INFINITY, |a, &b| if b < a { b } else { a }),
            _ => *rough.clone().select_nth_unstable_by(count - 1, f64::total_cmp).1,
        };
        let mut close = with_capacity(count)?;
        close.extend((0..len).filter(|&at| rough[at] <= last + MARGIN).map(|at| (exact(at), at)));
        close.sort_by(|a, b| a.0.total_cmp(&b.0));
        out.iter_mut().zip(close).for_each(|(out, (_, at))| *out = at as i64);
        Ok(())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const LEN: usize = 300_001;

    #[test]
    fn normal_numbers_are_those_of_libm() {
        let mut found = vec![0f32; LEN];
        normal(7, found.as_mut_slice().into()).unwrap();
        let exact = |at: usize| normal_pair([at & !1, at | 1].map(|at| bits_at(7, at)))[at % 2];
        assert!((0..LEN).all(|at| found[at] == exact(at) as f32));
    }

    #[test]
    fn flags_compare_each_draw_with_the_chance() {
        for chance in [0.0, 0.1, unit(bits_at(7, 5), 53), 1.0] {
            let mut found = vec![false; LEN];
            flags(7, chance, &mut found).unwrap();
            assert!((0..LEN).all(|at| found[at] == (unit(bits_at(7, at), 53) < chance)));
        }
    }

    #[test]
    fn arrivals_come_in_the_order_of_their_exact_times() {
        let weights: Vec<f64> =
            (0..4000).map(|at| [0.0, 1e-320, 0.3, 2.0, f64::MAX][at * at / 7 % 5]).collect();
        let time = |at: usize| libm::log(exponential(bits_at(7, at))) - libm::log(weights[at]);
        for count in [1, 5, 700] {
            let mut found = vec![0; 4 * count];
            first_arrivals(7, &weights, count, &mut found).unwrap();
            for (first, found) in (0..).step_by(1000).zip(found.chunks(count)) {
                let mut order = Vec::from_iter(0..1000);
                order.sort_by(|&a, &b| {
                    time(first + a as usize).total_cmp(&time(first + b as usize))
                });
                assert_eq!(found, &order[..count]);
            }
        }
    }
}
