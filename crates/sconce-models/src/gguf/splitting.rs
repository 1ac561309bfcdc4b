//! How a byte-level vocabulary cuts a text into words, and spells their bytes.

use sconce::{Error, ErrorKind, Result};
use tokenizers::utils::SysRegex;

pub(super) const DIGIT: &str = r"\p{N}";
pub(super) const GPT2: &str =
    r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+";
const LLAMA3: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";
const QWEN2: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";

/// A value of `tokenizer.ggml.pre`. A file has only the name.
pub(super) struct Scheme {
    /// The first is the one that is written.
    pub(super) names: &'static [&'static str],
    /// Each cuts the words that the one before it left, around its matches.
    pub(super) patterns: &'static [&'static str],
    /// Whether a word that is a token is taken whole, and a text starts with a token unless the file says not.
    pub(super) is_like_llama3: bool,
}

pub(super) const SCHEMES: [Scheme; 6] = {
    const fn plain(names: &'static [&str], patterns: &'static [&str]) -> Scheme {
        Scheme { names, patterns, is_like_llama3: false }
    }
    [
        Scheme {
            is_like_llama3: true,
            ..plain(&["llama-bpe", "llama3", "llama-v3", "falcon3"], &[LLAMA3])
        },
        plain(&["smaug-bpe", "dbrx"], &[LLAMA3]),
        plain(&["qwen2", "deepseek-r1-qwen", "megrez"], &[QWEN2]),
        plain(&["smollm", "starcoder", "refact", "command-r", "minerva-7b"], &[DIGIT, GPT2]),
        plain(&["gpt-2", "phi-2", "mpt", "olmo"], &[GPT2]),
        plain(&["default"], &[r"[\p{P}$+<=>^~|]+", GPT2, r"\p{N}+", "[0-9][0-9][0-9]"]),
    ]
};

pub(super) struct Splitter(Vec<SysRegex>);

impl Splitter {
    pub(super) fn new(scheme: &Scheme) -> Result<Self> {
        let patterns = scheme.patterns.iter().map(|pattern| SysRegex::new(pattern));
        patterns
            .collect::<Result<_, _>>()
            .map(Self)
            .map_err(|cause| Error::new(ErrorKind::Format, cause))
    }

    pub(super) fn words<'t>(&self, text: &'t str) -> Vec<&'t str> {
        self.0.iter().fold(vec![text], |words, pattern| {
            let mut parts = Vec::new();
            for word in words {
                let mut start = 0;
                for end in pattern.find_iter(word).flat_map(<[_; 2]>::from).chain([word.len()]) {
                    parts.extend((end > start).then(|| &word[start..end]));
                    start = end;
                }
            }
            parts
        })
    }
}

/// The character that stands for a byte. One that prints is itself, and the others follow U+00FF in order.
pub(super) fn spelled(byte: u8) -> char {
    let rank = match byte {
        0..=32 => byte,
        127..=160 => byte - 127 + 33,
        173 => 67,
        _ => return byte.into(),
    };
    char::from_u32(256 + u32::from(rank)).unwrap_or_default()
}

/// Undoes [`spelled`].
pub(super) fn byte_of(symbol: char) -> Option<u8> {
    (0..=u8::MAX).find(|&byte| spelled(byte) == symbol)
}
