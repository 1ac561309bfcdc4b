//! Fourier transforms of rows, by rustfft and realfft. A complex number is two consecutive elements.

use std::collections::HashSet;
use std::sync::{Mutex, PoisonError};

use realfft::{FftError, RealFftPlanner};
use rustfft::num_complex::Complex;
use rustfft::{FftDirection, FftNum, FftPlanner};
use sconce_base::{DType, Error, HostSliceMut, Result, error, unsupported, with_capacity};

use crate::memory::element::{Real, convert};
use crate::memory::lanes::map_lanes;
use crate::memory::strided::Source;

/// How many lengths keep their plans.
const MOST_PLANS: usize = 32;

/// A transform. The inverse ones divide by the length.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fourier {
    /// From complex numbers to as many.
    Forward,
    /// The inverse of that.
    Inverse,
    /// From `len` real numbers to `len / 2 + 1` complex ones.
    FromReal,
    /// The inverse of that.
    ToReal,
}

impl Fourier {
    /// Fills `out` with the transform of each row of `x`. A signal has `len` samples.
    pub fn apply(self, len: usize, x: Source<'_>, out: HostSliceMut<'_>) -> Result<()> {
        static SINGLE: Mutex<Option<Planners<f32>>> = Mutex::new(None);
        static DOUBLE: Mutex<Option<Planners<f64>>> = Mutex::new(None);
        match out.dtype() {
            DType::F32 => self.run(&SINGLE, len, x, out.typed()?),
            DType::F64 => self.run(&DOUBLE, len, x, out.typed()?),
            other => Err(unsupported(other)),
        }
    }

    fn run<T: Real + FftNum>(
        self,
        planners: &Mutex<Option<Planners<T>>>,
        len: usize,
        x: Source<'_>,
        out: &mut [T],
    ) -> Result<()> {
        let (x, bins) = (x.typed::<T>()?, len / 2 + 1);
        let work = len.saturating_mul(len.ilog2() as usize + 1);
        let scale: T = convert(if matches!(self, Self::Inverse | Self::ToReal) {
            1.0 / len as f64
        } else {
            1.0
        });
        match self {
            Self::Forward | Self::Inverse => {
                let direction = if self == Self::Forward {
                    FftDirection::Forward
                } else {
                    FftDirection::Inverse
                };
                let plan = Planners::plan(planners, len, |it| it.complex.plan_fft(len, direction));
                let space = || spaces(len, plan.get_inplace_scratch_len());
                map_lanes(x, out, [2 * len; 2], work, space, |[numbers, scratch], lane, out| {
                    pair(lane, numbers);
                    plan.process_with_scratch(numbers, scratch);
                    unpair(numbers, scale, out);
                    Ok(())
                })
            }
            Self::FromReal => {
                let plan = Planners::plan(planners, len, |it| it.real.plan_fft_forward(len));
                let space = || spaces(bins, plan.get_scratch_len());
                map_lanes(x, out, [len, 2 * bins], work, space, |[numbers, scratch], lane, out| {
                    plan.process_with_scratch(lane, numbers, scratch).map_err(refused)?;
                    unpair(numbers, scale, out);
                    Ok(())
                })
            }
            Self::ToReal => {
                let plan = Planners::plan(planners, len, |it| it.real.plan_fft_inverse(len));
                let space = || spaces(bins, plan.get_scratch_len());
                map_lanes(x, out, [2 * bins, len], work, space, |[numbers, scratch], lane, out| {
                    pair(lane, numbers);
                    // The spectrum of a real signal is real at both ends.
                    numbers[0].im = T::zero();
                    if len.is_multiple_of(2) {
                        numbers[bins - 1].im = T::zero();
                    }
                    plan.process_with_scratch(numbers, out, scratch).map_err(refused)?;
                    out.iter_mut().for_each(|sample| *sample = *sample * scale);
                    Ok(())
                })
            }
        }
    }
}

/// A planner keeps the tables of each length that it has seen.
struct Planners<T: FftNum> {
    complex: FftPlanner<T>,
    real: RealFftPlanner<T>,
    lengths: HashSet<usize>,
}

impl<T: FftNum> Planners<T> {
    fn plan<P>(shared: &Mutex<Option<Self>>, len: usize, plan: impl FnOnce(&mut Self) -> P) -> P {
        let mut shared = shared.lock().unwrap_or_else(PoisonError::into_inner);
        shared.take_if(|planners| planners.lengths.len() > MOST_PLANS);
        let planners = shared.get_or_insert_with(|| Self {
            complex: FftPlanner::new(),
            real: RealFftPlanner::new(),
            lengths: HashSet::new(),
        });
        planners.lengths.insert(len);
        plan(planners)
    }
}

fn spaces<T: Real>(len: usize, scratch: usize) -> Result<[Vec<Complex<T>>; 2]> {
    let zeros = |len| {
        let mut numbers = with_capacity(len)?;
        numbers.resize(len, Complex::new(T::zero(), T::zero()));
        Result::<_>::Ok(numbers)
    };
    Ok([zeros(len)?, zeros(scratch)?])
}

fn pair<T: Real>(elements: &[T], numbers: &mut [Complex<T>]) {
    for (number, &[re, im]) in numbers.iter_mut().zip(elements.as_chunks().0) {
        *number = Complex::new(re, im);
    }
}

fn unpair<T: Real>(numbers: &[Complex<T>], scale: T, elements: &mut [T]) {
    for (elements, number) in elements.as_chunks_mut().0.iter_mut().zip(numbers) {
        *elements = [number.re * scale, number.im * scale];
    }
}

fn refused(cause: FftError) -> Error {
    error!(Backend, "realfft refused: {cause}")
}
