//! Reading and resampling a recording.

use std::borrow::Cow;
use std::fmt::{self, Display};
use std::fs::File;
use std::io;
use std::ops::RangeInclusive;
use std::path::Path;
use std::time::Duration;

use rubato::audioadapter_buffers::direct::InterleavedSlice;
use rubato::{Fft, FixedSync, Resampler};
use sconce::{Error, ErrorKind, Result};
use symphonia::core::errors::Error as DecodeError;
use symphonia::core::formats::TrackType;
use symphonia::core::io::MediaSourceStream;
use symphonia::default::{get_codecs, get_probe};

pub(super) const RATES: RangeInclusive<u32> = 1000..=768_000;
const MOST_HOURS: u64 = 4;
/// All that a WAV's header can describe.
const MOST_BYTES: u64 = 1 << 32;

/// One channel of sound, of at most four hours, with 1,000 to 768,000 samples a second.
#[derive(Clone)]
pub struct Audio {
    samples: Vec<f32>,
    rate: u32,
}

impl Audio {
    /// `samples` go from -1 to 1, and `rate` of them make a second.
    pub fn new(samples: Vec<f32>, rate: u32) -> Result<Self> {
        Self::checked(samples, rate)
            .map_err(|what| Error::new(ErrorKind::InvalidArgument, format!("the recording {what}")))
    }

    /// Reads a WAV of at most 4 GiB, with integer, float, A-law or μ-law samples. Its channels are averaged.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let error =
            |kind, what| Error::new(kind, format!("the recording {} {what}", path.display()));
        let opened = File::open(path).and_then(|file| Ok((file.metadata()?.len(), file)));
        let (bytes, file) =
            opened.map_err(|cause| error(ErrorKind::Io, format!("cannot be read: {cause}")))?;
        Self::decode(file, bytes).map_err(|what| error(ErrorKind::Format, what))
    }

    /// How long it lasts.
    pub fn duration(&self) -> Duration {
        Duration::from_secs_f64(self.samples.len() as f64 / f64::from(self.rate))
    }

    /// The samples at another rate.
    pub(super) fn resampled(&self, rate: u32) -> Result<Cow<'_, [f32]>> {
        if rate == self.rate {
            return Ok(Cow::Borrowed(&self.samples));
        }
        let resample = || -> Result<_, Box<dyn std::error::Error>> {
            let (from, to, len) = (self.rate as usize, rate as usize, self.samples.len());
            let mut resampler = Fft::<f32>::new(from, to, 4096, 1, FixedSync::Both)?;
            let input = InterleavedSlice::new(&self.samples, 1, len)?;
            Ok(resampler.process_all(&input, len, None)?.take_data().into())
        };
        resample().map_err(|cause| {
            Error::new(ErrorKind::Unsupported, format!("cannot resample the recording: {cause}"))
        })
    }

    fn checked(samples: Vec<f32>, rate: u32) -> Result<Self, String> {
        check_length(samples.len() as u64, rate)?;
        if samples.is_empty() {
            return Err("has no samples".into());
        }
        if !samples.iter().all(|sample| sample.is_finite()) {
            return Err("has a sample that is not a finite number".into());
        }
        Ok(Self { samples, rate })
    }

    fn decode(file: File, bytes: u64) -> Result<Self, String> {
        if bytes > MOST_BYTES {
            return Err(format!("has {bytes} bytes, and the limit is 4 GiB"));
        }
        let source = MediaSourceStream::new(Box::new(file), Default::default());
        let mut reader = get_probe()
            .probe(&Default::default(), source, Default::default(), Default::default())
            .map_err(no_wav)?;
        let track = reader.default_track(TrackType::Audio).ok_or_else(|| no_wav("no track"))?;
        let codec = track.codec_params.as_ref().and_then(|codec| codec.audio());
        let codec = codec.ok_or_else(|| no_wav("no codec"))?;
        let rate = codec.sample_rate.unwrap_or_default();
        // A recorder that streams cannot know its length, and claims more than the file holds.
        check_length(track.num_frames.filter(|&frames| frames <= bytes).unwrap_or_default(), rate)?;
        let mut decoder =
            get_codecs().make_audio_decoder(codec, &Default::default()).map_err(no_wav)?;
        let (mut samples, mut frames) = (Vec::new(), Vec::<f32>::new());
        loop {
            let packet = match reader.next_packet() {
                Err(DecodeError::IoError(end)) if end.kind() == io::ErrorKind::UnexpectedEof => {
                    None
                }
                packet => packet.map_err(no_wav)?,
            };
            let Some(packet) = packet else { return Self::checked(samples, rate) };
            let decoded = decoder.decode(&packet).map_err(no_wav)?;
            let channels = decoded.num_planes().max(1);
            decoded.copy_to_vec_interleaved(&mut frames);
            samples
                .extend(frames.chunks(channels).map(|it| it.iter().sum::<f32>() / channels as f32));
            check_length(samples.len() as u64, rate)?;
        }
    }
}

impl fmt::Debug for Audio {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Audio({:?} at {} Hz)", self.duration(), self.rate)
    }
}

fn check_length(samples: u64, rate: u32) -> Result<(), String> {
    if !RATES.contains(&rate) {
        return Err(format!(
            "has {rate} samples a second, and must have {} to {}",
            RATES.start(),
            RATES.end()
        ));
    }
    if samples > u64::from(rate) * 3600 * MOST_HOURS {
        return Err(format!("is longer than the limit of {MOST_HOURS} hours"));
    }
    Ok(())
}

fn no_wav(cause: impl Display) -> String {
    format!("is not a WAV that can be read: {cause}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn resampling_keeps_a_tone_in_place_at_any_length() -> Result<()> {
        let tone = |at: usize, rate: u32| (at as f64 * 1000.0 / f64::from(rate)).sin() as f32;
        for (rate, seconds) in [(8000, 1.0), (44_100, 0.05), (44_101, 3.0), (96_000, 0.5)] {
            let samples = (0..(f64::from(rate) * seconds) as usize).map(|at| tone(at, rate));
            let audio = Audio::new(samples.collect(), rate)?;
            let found = audio.resampled(16_000)?;
            assert!(found.len().abs_diff((16_000.0 * seconds) as usize) <= 1, "from {rate}");
            let worst = (200..found.len() - 200).map(|at| (found[at] - tone(at, 16_000)).abs());
            assert!(worst.fold(0.0, f32::max) < 0.07, "from {rate}");
        }
        Ok(())
    }
}
