//! The `config.json` of a Llama, Qwen2 or Qwen3 checkpoint.

use std::f64::consts::TAU;

use sconce::{DType, Result};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::config::{Activation, MOST_LAYERS};
use crate::files::damaged;
use crate::{ModelFiles, decoder};

/// The rotary frequencies are listed before the weights are read, so this needs a bound too.
const WIDEST_HEAD: usize = 1 << 16;

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Family {
    #[default]
    Llama,
    /// Its queries, keys and values have biases.
    Qwen2,
    /// Each head of its queries and keys is normalised.
    Qwen3,
}

/// Each under its `model_type`, which is also its architecture in a GGUF file.
pub(crate) const FAMILIES: [(&str, Family); 3] =
    [("llama", Family::Llama), ("qwen2", Family::Qwen2), ("qwen3", Family::Qwen3)];

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
enum LayerType {
    FullAttention,
    SlidingAttention,
}

/// A field that is left out has the value of Llama 7B, as in `transformers`.
#[derive(Deserialize)]
#[serde(default)]
pub(crate) struct Config {
    #[serde(skip)]
    pub(crate) family: Family,
    pub(crate) vocab_size: usize,
    pub(crate) max_position_embeddings: usize,
    pub(crate) hidden_size: usize,
    pub(crate) intermediate_size: usize,
    pub(crate) num_hidden_layers: usize,
    pub(crate) num_attention_heads: usize,
    num_key_value_heads: Option<usize>,
    head_dim: Option<usize>,
    pub(crate) hidden_act: Activation,
    pub(crate) rms_norm_eps: f64,
    pub(crate) attention_bias: bool,
    pub(crate) mlp_bias: bool,
    pub(crate) tie_word_embeddings: bool,
    sliding_window: Option<usize>,
    use_sliding_window: Option<bool>,
    max_window_layers: usize,
    layer_types: Option<Vec<LayerType>>,
    rope_theta: f64,
    rope_scaling: Option<Rope>,
    /// Where `transformers` 5 puts the two fields above.
    rope_parameters: Option<Rope>,
    /// What a GGUF file divides each pair's frequency by.
    gguf_rope_divisors: Option<Vec<f64>>,
    torch_dtype: Option<String>,
    dtype: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Rope {
    rope_type: Option<String>,
    #[serde(rename = "type")]
    older_type: Option<String>,
    rope_theta: Option<f64>,
    factor: f64,
    low_freq_factor: f64,
    high_freq_factor: f64,
    original_max_position_embeddings: Option<f64>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            family: Family::Llama,
            vocab_size: 32000,
            max_position_embeddings: 2048,
            hidden_size: 4096,
            intermediate_size: 11008,
            num_hidden_layers: 32,
            num_attention_heads: 32,
            num_key_value_heads: None,
            head_dim: None,
            hidden_act: Activation::Silu,
            rms_norm_eps: 1e-6,
            attention_bias: false,
            mlp_bias: false,
            tie_word_embeddings: false,
            sliding_window: None,
            use_sliding_window: None,
            max_window_layers: 28,
            layer_types: None,
            rope_theta: 10_000.0,
            rope_scaling: None,
            rope_parameters: None,
            gguf_rope_divisors: None,
            torch_dtype: None,
            dtype: None,
        }
    }
}

impl Config {
    pub(crate) fn read(files: &ModelFiles) -> Result<Self> {
        let (family, mut fields) = (files.model_type(&FAMILIES)?, Map::new());
        if family != Family::Llama {
            let defaults = json!({
                "vocab_size": 151_936, "intermediate_size": 22_016, "num_key_value_heads": 32,
                "max_position_embeddings": 32_768, "sliding_window": 4096, "use_sliding_window": false,
                "head_dim": (family == Family::Qwen3).then_some(128),
            });
            fields.extend(defaults.as_object().cloned().unwrap_or_default());
        }
        fields.extend(files.json::<Map<String, Value>>("config.json")?);
        let path = files.find("config.json")?.unwrap_or_default();
        let config =
            serde_json::from_value(fields.into()).map_err(|cause| damaged(&path, cause))?;
        let config = Self { family, ..config };
        config.objection().map_or(Ok(config), |objection| Err(files.unsupported(objection)))
    }

    pub(crate) fn key_heads(&self) -> usize {
        self.num_key_value_heads.unwrap_or(self.num_attention_heads)
    }

    pub(crate) fn head_width(&self) -> usize {
        self.head_dim.unwrap_or(self.hidden_size / self.num_attention_heads.max(1))
    }

    /// How many tokens each one attends to in `layer`, if not all.
    pub(crate) fn window(&self, layer: usize) -> Option<usize> {
        let slides = match &self.layer_types {
            Some(types) => types.get(layer) == Some(&LayerType::SlidingAttention),
            None => layer >= self.max_window_layers,
        };
        self.sliding_window().filter(|_| slides && self.family != Family::Llama)
    }

    /// A Llama has no rule for sliding, so one that names a window cannot go past it.
    pub(crate) fn fixed_window(&self) -> usize {
        self.sliding_window().filter(|_| self.family == Family::Llama).unwrap_or(usize::MAX)
    }

    fn sliding_window(&self) -> Option<usize> {
        self.sliding_window.filter(|_| self.use_sliding_window != Some(false))
    }

    /// What the weights are said to be stored as.
    pub(crate) fn stored_dtype(&self) -> DType {
        decoder::stored_dtype(self.dtype.as_deref().or(self.torch_dtype.as_deref()))
    }

    /// How far each pair of a head's features turns from one position to the next.
    pub(crate) fn frequencies(&self) -> Result<Vec<f32>, String> {
        let pairs = self.head_width() / 2;
        let divisors = self.gguf_rope_divisors.clone().unwrap_or(vec![1.0; pairs]);
        if divisors.len() != pairs {
            return Err(format!("has {} rope factors for {pairs} pairs", divisors.len()));
        }
        let frequency = |(pair, divisor): (usize, f64)| {
            let plain = self.plain_frequency(pair);
            let scaled = self
                .rope()
                .map_or(Ok(plain), |it| it.scale(plain, self.max_position_embeddings))?;
            let scaled = (scaled / divisor) as f32;
            let is_sound = scaled.is_finite() && scaled > 0.0;
            is_sound
                .then_some(scaled)
                .ok_or("has a rope_theta or a rope factor that is not above 0".to_owned())
        };
        divisors.into_iter().enumerate().map(frequency).collect()
    }

    pub(crate) fn rope_theta(&self) -> f64 {
        self.rope().and_then(|rope| rope.rope_theta).unwrap_or(self.rope_theta)
    }

    /// What all positions are divided by, if they are.
    pub(crate) fn linear_factor(&self) -> Option<f64> {
        self.rope().filter(|rope| rope.kind() == Some("linear")).map(|rope| rope.factor)
    }

    /// What each frequency is divided by besides, if they are.
    pub(crate) fn rope_divisors(&self) -> Result<Option<Vec<f32>>, String> {
        let is_llama3 = self.rope().and_then(Rope::kind) == Some("llama3");
        let divisor = |(pair, frequency): (usize, f32)| {
            (self.plain_frequency(pair)
                / self.linear_factor().unwrap_or(1.0)
                / f64::from(frequency)) as f32
        };
        let divisors = self.frequencies()?.into_iter().enumerate().map(divisor);
        Ok((is_llama3 || self.gguf_rope_divisors.is_some()).then(|| divisors.collect()))
    }

    fn rope(&self) -> Option<&Rope> {
        self.rope_scaling.as_ref().or(self.rope_parameters.as_ref())
    }

    fn plain_frequency(&self, pair: usize) -> f64 {
        self.rope_theta().powf(-2.0 * pair as f64 / self.head_width() as f64)
    }

    fn objection(&self) -> Option<String> {
        let (heads, key_heads, width) =
            (self.num_attention_heads, self.key_heads(), self.head_width());
        let layers = self.num_hidden_layers;
        if heads == 0 || !heads.is_multiple_of(key_heads) || heads.checked_mul(width).is_none() {
            Some(format!("has {heads} query heads, which cannot share {key_heads} key heads"))
        } else if !(2..=WIDEST_HEAD).contains(&width) || !width.is_multiple_of(2) {
            Some(format!("has heads of width {width}, which must be even, and 2 to {WIDEST_HEAD}"))
        } else if !(1..=MOST_LAYERS).contains(&layers) {
            Some(format!("has {layers} layers, and must have 1 to {MOST_LAYERS}"))
        } else {
            None
        }
    }
}

impl Rope {
    fn kind(&self) -> Option<&str> {
        self.rope_type.as_deref().or(self.older_type.as_deref())
    }

    fn scale(&self, frequency: f64, max_length: usize) -> Result<f64, String> {
        match self.kind() {
            // "dynamic" departs from this only beyond the model's greatest length.
            None | Some("default" | "dynamic") => Ok(frequency),
            Some("linear") => Ok(frequency / self.factor),
            // Pairs that turned often in the first context are kept, slow ones are stretched, and
            // those between get a blend.
            Some("llama3") => {
                let turns = self.original_max_position_embeddings.unwrap_or(max_length as f64)
                    * frequency
                    / TAU;
                let (slow, fast) = (self.low_freq_factor, self.high_freq_factor);
                let kept = ((turns - slow) / (fast - slow)).clamp(0.0, 1.0);
                Ok(frequency * (kept + (1.0 - kept) / self.factor))
            }
            Some(other) => Err(format!(
                "scales its positions by {other:?}, and only \"linear\", \"dynamic\" and \"llama3\" are supported"
            )),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::Config;

    #[test]
    fn the_first_context_of_llama3_is_the_whole_one_unless_it_is_given() {
        let frequencies = |first: Option<u32>| {
            let rope = json!({"rope_type": "llama3", "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4, "original_max_position_embeddings": first});
            let config =
                json!({"head_dim": 8, "max_position_embeddings": 100, "rope_scaling": rope});
            serde_json::from_value::<Config>(config).unwrap().frequencies().unwrap()
        };
        assert_eq!((frequencies(None)[0], frequencies(None)), (1.0, frequencies(Some(100))));
    }

    #[test]
    fn linear_scaling_slows_each_pair_and_dynamic_none() {
        for (kind, expected) in [("linear", [0.25, 0.0025]), ("dynamic", [1.0, 0.01])] {
            let config = json!({"head_dim": 4, "rope_scaling": {"type": kind, "factor": 4}});
            let config: Config = serde_json::from_value(config).unwrap();
            assert_eq!(config.frequencies().unwrap(), expected, "{kind}");
        }
    }
}
