//! Turning tokens into text as they come.

use sconce::Result;

use crate::text::Codec;

const INCOMPLETE: char = char::REPLACEMENT_CHARACTER;

/// How a token reads can depend on those before it, so each is decoded together with those.
pub(crate) struct TextStream<'a> {
    codec: &'a Codec,
    /// The tokens whose text was given last.
    given: Vec<u32>,
    /// Those that have made no whole character yet.
    waiting: Vec<u32>,
}

impl<'a> TextStream<'a> {
    pub(crate) fn after(prompt: &[u32], codec: &'a Codec) -> Self {
        Self { codec, given: prompt.to_vec(), waiting: Vec::new() }
    }

    /// What `token` adds to the text.
    pub(crate) fn step(&mut self, token: u32) -> Result<String> {
        let decode = |tokens: &[u32]| self.codec.decode(tokens);
        self.waiting.push(token);
        let whole = decode(&[&self.given[..], &self.waiting].concat())?;
        if whole.ends_with(INCOMPLETE) {
            return Ok(String::new());
        }
        // With byte tokens, one stray byte spoils its whole run, of which some is given already.
        let text = match whole.strip_prefix(&decode(&self.given)?) {
            Some(text) => text.to_owned(),
            None => decode(&self.waiting)?,
        };
        if !text.is_empty() {
            self.given = std::mem::take(&mut self.waiting);
        }
        Ok(text)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tokenizers::Tokenizer;

    use super::*;

    /// With the decoder of Llama 2.
    fn tokenizer() -> Tokenizer {
        let words = ["<s>", "▁the", "<0x0A>", "<0xC3>", "<0xA9>", "\u{fffd}"];
        let vocab: serde_json::Map<_, _> =
            words.iter().zip(0..).map(|(&word, id)| (word.to_owned(), json!(id))).collect();
        let decoders = json!([
            {"type": "Replace", "pattern": {"String": "▁"}, "content": " "},
            {"type": "ByteFallback"},
            {"type": "Fuse"},
            {"type": "Strip", "content": " ", "start": 1, "stop": 0},
        ]);
        let file = json!({
            "model": {"type": "WordLevel", "vocab": vocab, "unk_token": "<s>"},
            "decoder": {"type": "Sequence", "decoders": decoders},
        });
        let mut tokenizer = Tokenizer::from_bytes(file.to_string()).unwrap();
        tokenizer.add_special_tokens([tokenizers::AddedToken::from("<s>", true)]).unwrap();
        tokenizer
    }

    #[test]
    fn text_comes_in_whole_characters_and_once() {
        let table: [(&[u32], &[u32], &[&str]); 5] = [
            (&[0], &[1, 1], &["the", " the"]),
            (&[1], &[0, 1], &["", " the"]),
            (&[1], &[2, 3, 4, 1], &["\n", "", "é", " the"]),
            (&[1], &[2, 3, 1, 1], &["\n", "", "\u{fffd} the", " the"]),
            (&[1, 5], &[1], &[" the"]),
        ];
        let codec = Codec::Json(tokenizer().into());
        for (prompt, tokens, expected) in table {
            let mut stream = TextStream::after(prompt, &codec);
            let texts: Vec<_> = tokens.iter().map(|&token| stream.step(token).unwrap()).collect();
            assert_eq!(texts, expected, "{tokens:?} after {prompt:?}");
        }
    }
}
