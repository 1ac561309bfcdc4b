//! Whisper, and reading recordings.

use std::fs;

use sconce::{Device, NdArray, Result};
use sconce_models::{Audio, ModelFiles, Transcriber};
use serde_json::{Value, json};

use crate::{command, data, devices, read_json, run};

const INTEGERS: u16 = 1;
const FLOATS: u16 = 3;

/// The rate and the samples of `speech.wav`, which has one channel of 16 bits.
fn speech() -> (u32, Vec<i16>) {
    let bytes = fs::read(data("speech.wav")).unwrap();
    let samples = bytes[44..].as_chunks().0.iter().map(|&sample| i16::from_le_bytes(sample));
    (u32::from_le_bytes(bytes[24..28].try_into().unwrap()), samples.collect())
}

fn wav([format, channels, bits]: [u16; 3], rate: u32, data: &[u8]) -> Vec<u8> {
    let (frame, len) = (channels * bits / 8, data.len() as u32);
    let shorts = |pair: [u16; 2]| pair.map(u16::to_le_bytes).concat();
    let rates = [rate, rate * u32::from(frame)].map(u32::to_le_bytes).concat();
    let (kind, sizes) = (shorts([format, channels]), shorts([frame, bits]));
    let header: [&[u8]; 6] =
        [b"RIFF", &(36 + len).to_le_bytes(), b"WAVEfmt \x10\0\0\0", &kind, &rates, &sizes];
    [&header.concat()[..], b"data", &len.to_le_bytes(), data].concat()
}

fn open(bytes: &[u8]) -> Result<Audio> {
    let file = tempfile::NamedTempFile::with_suffix("-talk.WAV").unwrap();
    fs::write(&file, bytes).unwrap();
    Audio::open(&file)
}

fn whisper() -> Result<Transcriber<NdArray>> {
    Transcriber::load(&ModelFiles::open("openai/whisper-tiny")?, &Device::default())
}

#[test]
fn tokens_match_pytorch() {
    let expected = read_json("whisper.json");
    let languages = [&[][..], &["--language", "EN-us"]];
    for (device, language) in devices().zip(languages.into_iter().cycle()) {
        let args = [&data("speech.wav"), "--json", "--device", device];
        let found: Value =
            serde_json::from_str(&run(command("transcribe", &args).args(language)).unwrap())
                .unwrap();
        assert_eq!(
            found,
            json!({"tokens": expected["tokens"], "text": expected["text"]}),
            "on {device}"
        );
    }
}

#[test]
fn depth_channels_and_rate_do_not_change_the_words() -> Result<()> {
    let ((rate, samples), model) = (speech(), whisper()?);
    let encoded =
        |sample: fn(i16) -> Vec<u8>| Vec::from_iter(samples.iter().copied().flat_map(sample));
    let mut streamed = wav([INTEGERS, 1, 16], rate, &encoded(|it| it.to_le_bytes().into()));
    [4, 40].into_iter().for_each(|at| streamed[at..at + 4].fill(0xff));
    let files = [
        wav(
            [INTEGERS, 2, 24],
            rate,
            &encoded(|it| (i32::from(it) << 8).to_le_bytes()[..3].repeat(2)),
        ),
        wav(
            [FLOATS, 1, 32],
            rate * 2,
            &encoded(|it| (f32::from(it) / 32768.0).to_le_bytes().repeat(2)),
        ),
        streamed,
    ];
    for bytes in files {
        let audio = open(&bytes)?;
        assert_eq!(audio.duration().as_millis(), samples.len() as u128 * 1000 / u128::from(rate));
        let text = model.transcribe(&audio, Some("en"))?.next().unwrap()?.text;
        assert!(text.ends_with("very good today, so we will walk to the market."), "{text}");
    }
    let unknown = model.transcribe(&Audio::new(vec![0.0], 16_000)?, Some("xx")).err().unwrap();
    assert!(unknown.to_string().contains("\"xx\": its codes are af, "), "{unknown}");
    Ok(())
}

#[test]
fn a_long_recording_loses_no_phrase_where_it_is_cut() -> Result<()> {
    let (rate, phrase) = speech();
    let mut samples = vec![0.0; 42 * rate as usize];
    for second in [0, 14, 28, 37] {
        let place = samples[second * rate as usize..].iter_mut();
        place.zip(&phrase).for_each(|(sample, &value)| *sample = f32::from(value) / 32768.0);
    }
    let (audio, model) = (Audio::new(samples, rate)?, whisper()?);
    let segments = model.transcribe(&audio, None)?.collect::<Result<Vec<_>>>()?;
    let text: String = segments.iter().map(|segment| &*segment.text).collect();
    assert_eq!(text.matches("walk to the market").count(), 4, "{segments:?}");
    assert_eq!(segments.last().unwrap().end.as_secs_f64().round(), 42.0);
    Ok(())
}

#[test]
fn a_file_that_is_no_sound_or_too_long_is_named() {
    let table = [
        (b"plain words".to_vec(), "not a WAV"),
        (Vec::new(), "not a WAV"),
        (wav([INTEGERS, 1, 16], 16_000, &[]), "no samples"),
        (wav([INTEGERS, 1, 16], 1, &[0; 8]), "1 samples a second"),
        (wav([FLOATS, 1, 32], 16_000, &f32::NAN.to_le_bytes()), "not a finite number"),
        (wav([INTEGERS, 1, 8], 1000, &vec![0; 15_000_000]), "4 hours"),
    ];
    for (bytes, expected) in table {
        let message = open(&bytes).unwrap_err().to_string();
        assert!(message.contains("-talk.WAV") && message.contains(expected), "{message}");
    }
}
