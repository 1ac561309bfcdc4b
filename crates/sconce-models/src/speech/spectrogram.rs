//! Whisper's log-mel spectrogram.

use sconce::StftOptions;
use sconce::prelude::*;
use serde::Deserialize;

use super::audio::RATES;
use crate::ModelFiles;

/// The top of the highest band, in hertz, whatever the rate.
const HIGHEST: f64 = 8000.0;

#[derive(Deserialize)]
#[serde(default)]
struct Config {
    feature_size: usize,
    sampling_rate: u32,
    hop_length: usize,
    /// In seconds.
    chunk_length: usize,
    n_fft: usize,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            feature_size: 80,
            sampling_rate: 16_000,
            hop_length: 160,
            chunk_length: 30,
            n_fft: 400,
        }
    }
}

pub(super) struct Spectrogram<B: Backend> {
    pub(super) rate: u32,
    /// How many samples the model hears at once.
    pub(super) span: usize,
    hop: usize,
    window: Tensor<B>,
    /// `[bands, bins]`
    filters: Tensor<B>,
}

impl<B: Backend> Spectrogram<B> {
    pub(super) fn load(files: &ModelFiles, device: &Device<B>) -> Result<Self> {
        let Config {
            feature_size: bands,
            sampling_rate: rate,
            hop_length: hop,
            chunk_length,
            n_fft,
        } = files.json("preprocessor_config.json")?;
        let is_sound = RATES.contains(&rate)
            && (1..=600).contains(&chunk_length)
            && [bands, hop, n_fft].iter().all(|size| (1..=8192).contains(size));
        if !is_sound {
            return Err(
                files.unsupported("has a size out of range in its preprocessor_config.json")
            );
        }
        // Each band is a triangle of area 1, from the peak before it to the peak after it.
        let peaks = (0..bands + 2).map(|at| hertz(mels(HIGHEST) * at as f64 / (bands + 1) as f64));
        let (peaks, bins) = (Vec::from_iter(peaks), n_fft / 2 + 1);
        let filters = peaks.windows(3).flat_map(|peaks| {
            let [low, peak, high] = [peaks[0], peaks[1], peaks[2]];
            (0..bins).map(move |bin| {
                let at = bin as f64 * f64::from(rate) / n_fft as f64;
                let height = ((at - low) / (peak - low)).min((high - at) / (high - peak));
                (height.max(0.0) * 2.0 / (high - low)) as f32
            })
        });
        Ok(Self {
            rate,
            span: chunk_length * rate as usize,
            hop,
            window: Tensor::hann_window(n_fft, DType::F32, device)?,
            filters: Tensor::from_vec(filters.collect(), [bands, bins], device)?,
        })
    }

    /// `[1, bands, frames]` for at most `span` samples, which are padded with silence.
    pub(super) fn of(&self, samples: &[f32]) -> Result<Tensor<B>> {
        let sound = Tensor::from_slice(samples, samples.len(), &self.window.device())?;
        let sound = sound.pad([(0, self.span - samples.len())], 0)?;
        let spectrum = sound.stft(&self.window, StftOptions::default().hop(self.hop))?;
        let power = spectrum.slice(s![.., ..-1])?.square()?.sum(-1);
        let logs = self.filters.clone().matmul(power)?.clamp_min(1e-10)?.log10()?;
        let floor = logs.clone().max(..)? - 8.0;
        ((logs.maximum(floor)? + 4.0)? / 4.0)?.unsqueeze(0)
    }
}

/// Slaney's scale is linear up to 1,000 Hz, which is 15 mels, and logarithmic from there.
fn mels(hertz: f64) -> f64 {
    if hertz < 1000.0 { hertz * 0.015 } else { 15.0 + 27.0 * (hertz / 1000.0).log(6.4) }
}

fn hertz(mels: f64) -> f64 {
    if mels < 15.0 { mels / 0.015 } else { 1000.0 * 6.4f64.powf((mels - 15.0) / 27.0) }
}
