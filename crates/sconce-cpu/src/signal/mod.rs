//! Resampling, and Fourier transforms.

mod fourier;
mod grid;
mod resample;

pub use fourier::Fourier;
pub use grid::{Beyond, GridSampling};
pub use resample::{Taps, resample};
