//! The tokenizer that is in a GGUF file. It gives the tokens that llama.cpp does.

use std::cmp::Reverse;
use std::collections::HashMap;

use sconce::Result;
use sconce::io::GgufValue;

use super::merging::{Symbol, merge};
use super::metadata::{Metadata, count, each, text};
use super::splitting::{SCHEMES, Splitter, byte_of, spelled};
use crate::ModelFiles;

/// How SentencePiece writes a space.
const SPACE: &str = "▁";

/// Tokens that end a turn or a text, whether or not a file says so.
const ENDINGS: [&str; 7] = [
    "</s>",
    "<|endoftext|>",
    "<|end_of_text|>",
    "<|im_end|>",
    "<|eot_id|>",
    "<|eom_id|>",
    "<|end|>",
];

/// The values of `tokenizer.ggml.token_type`.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Normal = 1,
    Unknown,
    Control,
    /// It is found in a text whole, like a control token, but is text.
    Added,
    Unused,
    Byte,
}

enum Model {
    /// `gpt2`: the rank and the result of each pair of tokens that can be joined.
    Merges { merges: HashMap<[u32; 2], (u32, u32)>, splitter: Splitter, takes_whole_words: bool },
    /// `llama`: any pair that makes a token can be joined, by the rank of that one's score.
    Scores { ranks: Vec<u32>, adds_space: bool },
}

pub(crate) struct Vocabulary {
    tokens: Tokens,
    kinds: Vec<Kind>,
    /// The tokens that are found in a text before it is cut into words, the longest first.
    whole: Vec<u32>,
    model: Model,
    /// What goes before and after a text.
    marks: [Option<u32>; 2],
    /// The tokens that end a text.
    pub(crate) ends: Vec<u32>,
}

impl Vocabulary {
    pub(crate) fn read(files: &ModelFiles, file: Metadata<'_>) -> Result<Self> {
        let key = |name: &str| format!("tokenizer.ggml.{name}");
        let flag = |name| file.get(&key(name), GgufValue::as_bool);
        let kind = file.need(&key("model"), text)?;
        if !["gpt2", "llama"].contains(&&*kind) {
            return Err(files.unsupported(format!("has a tokenizer of the kind {kind:?}, and only \"gpt2\" and \"llama\" are supported")));
        }
        let tokens = file.need(&key("tokens"), Tokens::new)?;
        let len = tokens.ends.len();
        let (model, starts_marked) = if kind == "llama" {
            let scores = file.get(&key("scores"), |it| {
                each(GgufValue::as_f64)(it).filter(|it| it.len() >= len)
            })?;
            let ranks = ranks(&scores.unwrap_or(vec![0.0; len]));
            (Model::Scores { ranks, adds_space: flag("add_space_prefix")?.unwrap_or(true) }, true)
        } else {
            let name = file.get(&key("pre"), text)?.unwrap_or("default".to_owned());
            let scheme = SCHEMES.iter().find(|scheme| scheme.names.contains(&&*name));
            let scheme = scheme.ok_or_else(|| {
                files.unsupported(format!("has the pre-tokenizer {name:?}, which is not supported"))
            })?;
            let merges = file.need(&key("merges"), |it| Some(tokens.merges(it.as_array()?)))?;
            let (splitter, takes_whole_words) = (Splitter::new(scheme)?, scheme.is_like_llama3);
            (Model::Merges { merges, splitter, takes_whole_words }, scheme.is_like_llama3)
        };

        let known =
            [Kind::Normal, Kind::Unknown, Kind::Control, Kind::Added, Kind::Unused, Kind::Byte];
        let kind_of =
            |code| known.into_iter().find(|&kind| kind as i64 == code).unwrap_or(Kind::Unused);
        let kinds = each(|code| code.as_i64().map(kind_of));
        let kinds = file.get(&key("token_type"), |it| kinds(it).filter(|it| it.len() >= len))?;
        let mut kinds = kinds.unwrap_or(vec![Kind::Normal; len]);
        let mut ends = Vec::from_iter(ENDINGS.iter().filter_map(|ending| tokens.find(ending)));
        ends.iter().for_each(|&end| kinds[end as usize] = Kind::Control);

        let id = |name| file.get(&key(name), |it| count(it).filter(|&id| (id as usize) < len));
        let usual = |id| (kind == "llama" && (id as usize) < len).then_some(id);
        let (start, end) = (id("bos_token_id")?.or(usual(1)), id("eos_token_id")?.or(usual(2)));
        ends.extend([end, id("eot_token_id")?, id("eom_token_id")?].into_iter().flatten());
        let (adds_start, adds_end) =
            (flag("add_bos_token")?.unwrap_or(starts_marked), flag("add_eos_token")? == Some(true));

        let is_whole = |&id: &u32| {
            matches!(kinds[id as usize], Kind::Unknown | Kind::Control | Kind::Added)
                && !tokens.text(id).is_empty()
        };
        let mut whole = Vec::from_iter((0..len as u32).filter(is_whole));
        whole.sort_by_key(|&id| Reverse(tokens.text(id).len()));
        Ok(Self {
            tokens,
            kinds,
            whole,
            model,
            marks: [start.filter(|_| adds_start), end.filter(|_| adds_end)],
            ends,
        })
    }

    /// The tokens of `text`, between the model's marks if it is `marked`. `shield` is taken out once the
    /// control tokens have been found.
    pub(crate) fn encode(&self, text: &str, marked: bool, shield: &str) -> Vec<u32> {
        let mut parts: Vec<Result<u32, &str>> = vec![Err(text)];
        for &id in self.whole.iter().filter(|&&id| text.contains(self.tokens.text(id))) {
            let cut = |part: Result<u32, _>| match part {
                Ok(token) => vec![Ok(token)],
                Err(text) => str::split(text, self.tokens.text(id))
                    .flat_map(|it| [Ok(id), Err(it)])
                    .skip(1)
                    .collect(),
            };
            parts = parts.into_iter().flat_map(cut).collect();
        }
        let [start, end] = self.marks.map(|mark| mark.filter(|_| marked));
        let mut tokens = Vec::from_iter(start);
        for part in parts {
            match part {
                Ok(token) => tokens.push(token),
                Err("") => {}
                Err(text) => self.encode_plain(&text.replace(shield, ""), &mut tokens),
            }
        }
        tokens.extend(end);
        tokens
    }

    fn encode_plain(&self, text: &str, out: &mut Vec<u32>) {
        let find = |text: &str| self.tokens.find(text);
        match &self.model {
            Model::Merges { merges, splitter, takes_whole_words } => {
                for word in splitter.words(text) {
                    let word = String::from_iter(word.bytes().map(spelled));
                    let join = |a: Symbol, b: Symbol| merges.get(&[a.token?, b.token?]).copied();
                    match find(&word).filter(|_| *takes_whole_words) {
                        Some(token) => out.push(token),
                        None => out.extend(merge(&word, find, join).filter_map(|it| it.token)),
                    }
                }
            }
            Model::Scores { ranks, adds_space } => {
                let text =
                    format!("{}{}", if *adds_space { SPACE } else { "" }, text.replace(' ', SPACE));
                let join = |a: Symbol, b: Symbol| {
                    find(&text[a.start..b.end]).map(|id| (ranks[id as usize], id))
                };
                for Symbol { start, end, token } in merge(&text, find, join) {
                    let bytes = text[start..end].bytes().filter(|_| token.is_none());
                    out.extend(
                        token
                            .into_iter()
                            .chain(bytes.filter_map(|it| find(&format!("<0x{it:02X}>")))),
                    );
                }
            }
        }
    }

    /// The text of `tokens`, without the control tokens.
    pub(crate) fn decode(&self, tokens: &[u32]) -> String {
        let mut bytes = Vec::new();
        for &id in tokens.iter().filter(|&&id| (id as usize) < self.tokens.ends.len()) {
            let text = self.tokens.text(id);
            match (self.kinds[id as usize], &self.model) {
                (Kind::Normal, Model::Merges { .. }) => {
                    bytes.extend(text.chars().filter_map(byte_of))
                }
                (Kind::Normal, Model::Scores { .. }) => {
                    bytes.extend(text.replace(SPACE, " ").bytes())
                }
                (Kind::Added, _) => bytes.extend(text.bytes()),
                (Kind::Byte, _) => {
                    bytes.extend(text.get(3..5).and_then(|hex| u8::from_str_radix(hex, 16).ok()))
                }
                (Kind::Unknown | Kind::Control | Kind::Unused, _) => {}
            }
        }
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// How the tokens that are not text are written.
    pub(crate) fn controls(&self) -> impl Iterator<Item = &str> {
        self.whole
            .iter()
            .filter(|&&id| self.kinds[id as usize] != Kind::Added)
            .map(|&id| self.tokens.text(id))
    }
}

/// How many of `scores` are above each.
fn ranks(scores: &[f64]) -> Vec<u32> {
    let mut sorted = scores.to_vec();
    sorted.sort_by(|a, b| b.total_cmp(a));
    scores.iter().map(|score| sorted.partition_point(|other| other > score) as u32).collect()
}

/// All the tokens in one string, which takes a tenth of the memory that a map of them would.
struct Tokens {
    texts: String,
    ends: Vec<u32>,
    by_text: Vec<u32>,
}

impl Tokens {
    fn new(list: &GgufValue) -> Option<Self> {
        let (mut texts, mut ends) = (String::new(), Vec::new());
        for token in list.as_array()? {
            texts.push_str(token.as_str()?);
            ends.push(texts.len().try_into().ok()?);
        }
        let (mut by_text, tokens) =
            (Vec::from_iter(0..ends.len() as u32), Self { texts, ends, by_text: Vec::new() });
        by_text.sort_by_key(|&id| tokens.text(id));
        Some(Self { by_text, ..tokens })
    }

    fn text(&self, id: u32) -> &str {
        let start = id.checked_sub(1).map_or(0, |before| self.ends[before as usize]);
        &self.texts[start as usize..self.ends[id as usize] as usize]
    }

    fn find(&self, text: &str) -> Option<u32> {
        self.by_text
            .binary_search_by_key(&text, |&id| self.text(id))
            .ok()
            .map(|at| self.by_text[at])
    }

    /// Each of `list` is two tokens with a space between. A pair that comes twice has its first rank.
    fn merges(&self, list: &[GgufValue]) -> HashMap<[u32; 2], (u32, u32)> {
        let entry = |(rank, pair): (usize, &GgufValue)| {
            let (left, right) = pair.as_str()?.split_once(' ')?;
            Some((
                [self.find(left)?, self.find(right)?],
                (rank as u32, self.find(&[left, right].concat())?),
            ))
        };
        list.iter().enumerate().rev().filter_map(entry).collect()
    }
}
