//! Files of text pairs, as JSON Lines.

use std::fs;
use std::path::Path;

use sconce::{Error, ErrorKind, Result};
use serde_json::Value;

/// What the two texts of an object are called in common data sets.
const KEYS: [[&str; 2]; 8] = [
    ["left", "right"],
    ["anchor", "positive"],
    ["query", "positive"],
    ["query", "passage"],
    ["query", "answer"],
    ["question", "answer"],
    ["sentence1", "sentence2"],
    ["text1", "text2"],
];

/// Reads a file with a pair of texts on each line: `["a", "b"]`, or an object with the keys `left`
/// and `right`, `anchor` and `positive`, `question` and `answer`, or the like.
///
/// The file is UTF-8, or UTF-16 with its byte-order mark. Blank lines are passed over. Any other
/// line is a `Format` error that gives its number. So is one whose `label` or `score` is not 1.
pub fn read_pairs(path: impl AsRef<Path>) -> Result<Vec<[String; 2]>> {
    let name = path.as_ref().display();
    let bytes = fs::read(&path)
        .map_err(|cause| Error::new(ErrorKind::Io, format!("cannot read {name}: {cause}")))?;
    parse(&bytes)
        .map_err(|(line, why)| Error::new(ErrorKind::Format, format!("{name}, line {line}: {why}")))
}

/// An error is a line's number, and what is wrong with it.
fn parse(bytes: &[u8]) -> Result<Vec<[String; 2]>, (usize, String)> {
    let text = match bytes {
        [0xff, 0xfe, rest @ ..] => from_utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => from_utf16(rest, u16::from_be_bytes),
        _ => bytes.to_vec(),
    };
    // Only the oldest Mac files end a line with a lone carriage return.
    let end = if text.contains(&b'\n') { b'\n' } else { b'\r' };
    let mut pairs = Vec::new();
    for (line, number) in text.split(|&byte| byte == end).zip(1..) {
        let line = str::from_utf8(line)
            .map_err(|_| (number, "it is not valid UTF-8 or UTF-16".to_owned()))?;
        // Files that were joined have a mark at the start of each.
        let line = line.trim_start_matches('\u{feff}');
        if !line.trim().is_empty() {
            pairs.push(pair(line).map_err(|why| (number, why))?);
        }
    }
    Ok(pairs)
}

/// As UTF-8, with a byte that is never valid there for each broken character.
fn from_utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Vec<u8> {
    let (units, odd) = bytes.as_chunks();
    let encode =
        |symbol: Result<char, _>| symbol.map_or(vec![0xff], |it| it.to_string().into_bytes());
    char::decode_utf16(units.iter().copied().map(unit))
        .flat_map(encode)
        .chain(odd.iter().map(|_| 0xff))
        .collect()
}

fn pair(line: &str) -> Result<[String; 2], String> {
    let value: Value = serde_json::from_str(line).map_err(|cause| {
        let text = cause.to_string();
        let what = text.rsplit_once(" at line ").map_or(&*text, |(what, _)| what);
        format!("it is not one whole JSON value: {what}, at column {}", cause.column())
    })?;
    let mut verdicts =
        ["label", "score"].into_iter().filter_map(|key| Some((key, value.get(key)?)));
    if let Some((key, verdict)) =
        verdicts.find(|(_, verdict)| **verdict != true && verdict.as_f64() != Some(1.0))
    {
        return Err(format!(
            "its {key} is {verdict}, but every pair is taken as a match: keep only those, with no {key}"
        ));
    }
    let texts = match &value {
        Value::Array(items) => items.as_array().map(<[Value; 2]>::each_ref),
        _ => KEYS.iter().find_map(|[left, right]| Some([value.get(left)?, value.get(right)?])),
    };
    match texts {
        Some([Value::String(left), Value::String(right)]) => Ok([left.clone(), right.clone()]),
        _ => {
            Err(r#"it is not two texts, as in ["a", "b"] or {"left": "a", "right": "b"}"#
                .to_owned())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_are_read_as_people_save_them() {
        let text =
            "\u{feff}[\"a\", \"é\"]\r\n \r\n\n{\"id\": 7, \"positive\": \"d\", \"anchor\": \"c\"}";
        let utf16 = |unit: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(unit).collect();
        let old_mac = text.replace("\r\n", "\r").replace('\n', "\r").into_bytes();
        for bytes in [text.into(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes), old_mac] {
            assert_eq!(parse(&bytes).unwrap(), [["a", "é"], ["c", "d"]]);
        }
    }

    #[test]
    fn an_unreadable_line_is_named() {
        let lines: [&[u8]; 7] = [
            br#"{"text1": "a", "text2": "b", "label": 0}"#,
            b"[\"a\"]",
            b"[\"a\", \"b\", \"c\"]",
            b"[\"a\", null]",
            b"{\"left\": \"a\"}",
            b"a\tb",
            b"[\"\xe9\", \"b\"]",
        ];
        for line in lines {
            assert_eq!(parse(&[b"[\"a\", \"b\"]\n\n", line].concat()).unwrap_err().0, 3);
        }
    }
}
