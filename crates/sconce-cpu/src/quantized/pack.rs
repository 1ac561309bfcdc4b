//! Rounding floats to Q8_0 and Q4_0, to the bytes that llama.cpp gives.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use half::f16;
use sconce_base::{BlockFormat, Result, ensure, error};

use super::unpack::RUN;
use crate::parallel::{self, POLYNOMIAL};

/// Fills `out` with the blocks of `x`. It is an error if the scale of one is not a finite `f16`.
pub fn quantize(x: &[f32], format: BlockFormat, out: &mut [u8]) -> Result<()> {
    let pack = match format {
        BlockFormat::Q8_0 => eight_bits,
        BlockFormat::Q4_0 => four_bits,
        _ => return Err(error!(Unsupported, "only Q8_0 and Q4_0 can be made, not {format}")),
    };
    let fits = AtomicBool::new(true);
    parallel::units(out, format.block_bytes(), POLYNOMIAL * RUN, &|number, block| {
        let (x, (scale, codes)) = (&x.as_chunks().0[number], block.split_at_mut(2));
        let found = f16::from_f32(pack(x, codes));
        scale.copy_from_slice(&found.to_le_bytes());
        if !found.is_finite() || x.iter().any(|x| x.is_nan()) {
            fits.store(false, Relaxed);
        }
        Ok(())
    })?;
    ensure!(
        fits.into_inner(),
        InvalidArgument,
        "a weight is not finite, or too large for {format}"
    );
    Ok(())
}

/// The first element of the greatest magnitude.
fn extreme(x: &[f32; RUN]) -> f32 {
    x.iter().fold(0.0, |extreme, &x| if x.abs() > extreme.abs() { x } else { extreme })
}

fn reciprocal(scale: f32) -> f32 {
    if scale == 0.0 { 0.0 } else { scale.recip() }
}

fn eight_bits(x: &[f32; RUN], codes: &mut [u8]) -> f32 {
    let scale = extreme(x).abs() / 127.0;
    let factor = reciprocal(scale);
    codes
        .iter_mut()
        .zip(x)
        .for_each(|(code, x)| *code = ((x * factor).round() as i8).cast_unsigned());
    scale
}

/// The extreme gets the code 0, which has no counterpart on the other side of 8.
fn four_bits(x: &[f32; RUN], codes: &mut [u8]) -> f32 {
    let scale = extreme(x) / -8.0;
    let code = |x: f32| ((x * reciprocal(scale) + 8.5) as u8).min(15);
    for (at, byte) in codes.iter_mut().enumerate() {
        *byte = code(x[at]) | code(x[at + RUN / 2]) << 4;
    }
    scale
}
