//! Speech to text.

mod audio;
mod rules;
mod spectrogram;
mod transcriber;
mod whisper;

pub use audio::Audio;
pub use transcriber::{Segment, Transcriber};
pub use whisper::{Whisper, WhisperState};
