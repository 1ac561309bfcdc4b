//! A decoder's tokenizer, whichever file it came from.

use sconce::Result;
use tokenizers::{Model, OffsetType, PreTokenizer, Tokenizer};

use super::tokenizer::{TokenizerSettings, untokenizable};
use crate::ModelFiles;
use crate::gguf::Vocabulary;

/// Inside a control token's text, this keeps it from being read as that token, and is then taken out.
/// It is made of noncharacters, which Unicode reserves for a program's own use.
const SHIELD: &str = "\u{fdd0}\u{fdef}\u{10ffff}";

pub(crate) enum Codec {
    Json(Box<Tokenizer>),
    Gguf(Box<Vocabulary>),
}

impl Codec {
    pub(crate) fn read(files: &ModelFiles) -> Result<Self> {
        Ok(match files.gguf()? {
            Some(file) => Self::Gguf(Vocabulary::read(files, file)?.into()),
            None => Self::Json(
                TokenizerSettings::read(files, &Default::default())?.tokenizer(files, None)?.into(),
            ),
        })
    }

    /// The tokens of `text`, in which the text of a control token is that token. If it is `marked`, they
    /// come with those that the model puts around a text.
    pub(crate) fn encode(&self, text: &str, marked: bool) -> Result<Vec<u32>> {
        match self {
            Self::Gguf(vocabulary) => Ok(vocabulary.encode(text, marked, SHIELD)),
            Self::Json(tokenizer) => encode_json(tokenizer, text, marked).map_err(untokenizable),
        }
    }

    /// The text of `tokens`, without the control tokens.
    pub(crate) fn decode(&self, tokens: &[u32]) -> Result<String> {
        match self {
            Self::Gguf(vocabulary) => Ok(vocabulary.decode(tokens)),
            Self::Json(tokenizer) => tokenizer.decode(tokens, true).map_err(untokenizable),
        }
    }

    /// `text` in a form that [`encode`](Self::encode) reads as text, even where it spells a control token.
    pub(crate) fn shielded(&self, text: &str) -> String {
        let controls: Vec<&str> = match self {
            Self::Gguf(vocabulary) => vocabulary.controls().collect(),
            Self::Json(tokenizer) => {
                let added = tokenizer.get_added_vocabulary().get_added_tokens_decoder().values();
                added.filter(|it| it.special).map(|it| it.content.as_str()).collect()
            }
        };
        let controls =
            Vec::from_iter(controls.into_iter().filter(|control| text.contains(control)));
        let mut shielded = String::new();
        for (at, symbol) in text.char_indices() {
            shielded.push(symbol);
            if controls.iter().any(|control| text[at..].starts_with(control)) {
                shielded.push_str(SHIELD);
            }
        }
        shielded
    }
}

/// The steps of `Tokenizer::encode`, with one more once the control tokens have been found.
fn encode_json(tokenizer: &Tokenizer, text: &str, marked: bool) -> tokenizers::Result<Vec<u32>> {
    let mut parts =
        tokenizer.get_added_vocabulary().extract_and_normalize(tokenizer.get_normalizer(), text);
    if text.contains(SHIELD) {
        parts.normalize(|part| part.replace(SHIELD, ""))?;
    }
    tokenizer.get_pre_tokenizer().map_or(Ok(()), |it| it.pre_tokenize(&mut parts))?;
    parts.tokenize(|word| tokenizer.get_model().tokenize(word.get()))?;
    let encoding = parts.into_encoding(None, 0, OffsetType::None)?;
    Ok(tokenizer.post_process(encoding, None, marked)?.get_ids().to_vec())
}
