//! Files of text pairs: JSON Lines, CSV and TSV.

use std::fs;
use std::path::Path;

use sconce::{Error, ErrorKind, Result};
use serde_json::Value;

use super::table::{self, Row};

/// What the two texts are called in common data sets, as [`key`] spells them.
const KEYS: [[&str; 2]; 10] = [
    ["left", "right"],
    ["anchor", "positive"],
    ["query", "positive"],
    ["query", "passage"],
    ["query", "answer"],
    ["question", "answer"],
    ["question1", "question2"],
    ["sentence1", "sentence2"],
    ["text1", "text2"],
    ["texta", "textb"],
];

/// What they call the field that says whether the texts match.
const VERDICTS: [&str; 10] = [
    "label",
    "labels",
    "score",
    "scores",
    "isduplicate",
    "duplicate",
    "ismatch",
    "match",
    "similarity",
    "target",
];

/// A line's number, and what is wrong with it.
type Fault = (usize, String);

/// Reads a file of pairs of texts, as JSON Lines, CSV or TSV. Its content tells which.
///
/// A JSON line is `["a", "b"]`, or an object with the keys `left` and `right`, `anchor` and
/// `positive`, `question` and `answer`, or the like, in any letter case. A table has such names in
/// its header, or else two columns of sentences.
///
/// The file is UTF-8, or UTF-16 with its byte-order mark. Blank lines are passed over. Any other
/// line is a `Format` error that gives its number. So is one whose `label`, `score`, `is_duplicate`
/// or the like is not 1.
pub fn read_pairs(path: impl AsRef<Path>) -> Result<Vec<[String; 2]>> {
    let name = path.as_ref().display();
    let bytes = fs::read(&path)
        .map_err(|cause| Error::new(ErrorKind::Io, format!("cannot read {name}: {cause}")))?;
    parse(&bytes)
        .map_err(|(line, why)| Error::new(ErrorKind::Format, format!("{name}, line {line}: {why}")))
}

fn parse(bytes: &[u8]) -> Result<Vec<[String; 2]>, Fault> {
    let (text, _, is_broken) = encoding_rs::UTF_8.decode(bytes);
    // Only the oldest Mac files end a line with a lone carriage return.
    let text = if text.contains('\n') { text } else { text.replace('\r', "\n").into() };
    // Files that were joined have a mark at the start of each.
    let lines = text.lines().map(|line| line.trim_start_matches('\u{feff}')).zip(1..);
    let mut lines = lines.filter(|(line, _)| !line.trim().is_empty()).peekable();
    if is_broken {
        let number = lines.find(|(line, _)| line.contains('\u{fffd}')).map_or(1, |it| it.1);
        return Err((number, "it is not valid UTF-8 or UTF-16: save the file as UTF-8".to_owned()));
    }
    if lines.peek().is_some_and(|(line, _)| !line.trim_start().starts_with(['[', '{'])) {
        return from_table(&text);
    }
    lines.map(|(line, number)| from_json(line).map_err(|why| (number, why))).collect()
}

/// A name without its letter case, spaces and punctuation.
fn key(name: &str) -> String {
    name.chars().filter(|it| it.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// Where the two texts are, among fields with these keys.
fn text_fields(keys: &[String]) -> Option<[usize; 2]> {
    let place = |name| keys.iter().position(|key| key == name);
    KEYS.iter().find_map(|[left, right]| Some([place(left)?, place(right)?]))
}

/// Refuses a field that says that its pair is not a match.
fn check_verdict(key: &str, value: &str) -> Result<(), String> {
    let is_match = || {
        ["true", "yes"].contains(&&*value.trim().to_lowercase())
            || value.trim().replace(',', ".").parse() == Ok(1.0)
    };
    if !VERDICTS.contains(&key) || is_match() {
        return Ok(());
    }
    Err(format!(
        "its {key} is {value:?}, but every pair is taken as a match: keep only those, with no {key}"
    ))
}

fn from_json(line: &str) -> Result<[String; 2], String> {
    let value: Value = serde_json::from_str(line).map_err(|cause| {
        let text = cause.to_string();
        let what = text.rsplit_once(" at line ").map_or(&*text, |(what, _)| what);
        format!("it is not one whole JSON value: {what}, at column {}", cause.column())
    })?;
    let texts = match &value {
        Value::Array(items) => items.as_array().map(<[Value; 2]>::each_ref),
        Value::Object(fields) => {
            let (keys, values): (Vec<_>, Vec<_>) =
                fields.iter().map(|(name, value)| (key(name), value)).unzip();
            for (key, value) in keys.iter().zip(&values) {
                check_verdict(
                    key,
                    &value.as_str().map_or_else(|| value.to_string(), str::to_owned),
                )?;
            }
            text_fields(&keys).map(|places| places.map(|at| values[at]))
        }
        _ => None,
    };
    match texts {
        Some([Value::String(left), Value::String(right)]) => Ok([left.clone(), right.clone()]),
        _ => {
            Err(r#"it is not two texts, as in ["a", "b"] or {"left": "a", "right": "b"}"#
                .to_owned())
        }
    }
}

fn from_table(text: &str) -> Result<Vec<[String; 2]>, Fault> {
    /// A title and notes may come before the header.
    const MOST_ROWS_ABOVE: usize = 20;
    for separator in table::SEPARATORS {
        let mut rows = table::rows(text, separator);
        let header = rows.by_ref().take(MOST_ROWS_ABOVE + 1).find_map(|row| {
            let keys: Vec<_> = row.cells.iter().map(|name| key(name)).collect();
            Some((text_fields(&keys)?, keys))
        });
        if let Some((places, keys)) = header {
            return rows
                .map(|row| from_row(&row, &keys, places).map_err(|why| (row.line, why)))
                .collect();
        }
    }
    // With no header, a first row of single words could be one that is not known.
    let is_sentence = |cell: &String| cell.trim().contains(' ') || !cell.is_ascii();
    let mut readings = table::SEPARATORS.into_iter().filter_map(|separator| {
        let pairs = table::rows(text, separator).map(|row| row.cells.try_into().ok());
        let pairs: Vec<[String; 2]> = pairs.collect::<Option<_>>()?;
        pairs.first()?.iter().all(is_sentence).then_some((separator, pairs))
    });
    match (readings.next(), readings.next()) {
        (Some((b'\t', pairs)), _) | (Some((_, pairs)), None) => Ok(pairs),
        _ => Err((1, r#"it is neither JSON nor a header that names two texts, such as "left,right" or "question,answer""#.to_owned())),
    }
}

fn from_row(row: &Row, keys: &[String], places: [usize; 2]) -> Result<[String; 2], String> {
    let cell = |at: usize| row.cells.get(at).map_or("", String::as_str);
    if row.cells.len() > keys.len() {
        return Err(format!(
            "it has {} cells, and the header {}: quote a text that has the separator in it",
            row.cells.len(),
            keys.len()
        ));
    }
    keys.iter().enumerate().try_for_each(|(at, key)| check_verdict(key, cell(at)))?;
    match places.into_iter().find(|&at| cell(at).trim().is_empty()) {
        Some(at) => Err(format!("its {} is empty", keys[at])),
        None => Ok(places.map(|at| cell(at).to_owned())),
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
    fn tables_are_read_as_spreadsheets_save_them() {
        for text in [
            "left,right\n\"a, b\",c d\n",
            "My pairs;;\r\n;;\r\nID; Sentence 1;SENTENCE_2;Label\r\n7;a, b;c d;1,0\r\n;;\r\n",
            "sep=|\nanswer|question|is_duplicate\nc d|a, b|TRUE",
            "a, b\tc d\r",
        ] {
            assert_eq!(parse(text.as_bytes()).unwrap(), [["a, b", "c d"]], "{text:?}");
        }
    }

    #[test]
    fn a_pair_that_is_no_match_or_a_row_that_is_unclear_is_named() {
        for (text, line, cause) in [
            (r#"{"left": "a", "right": "b", "Label": 0}"#, 1, "label is"),
            (
                r#"{"question1": "a", "question2": "b", "is_duplicate": false}"#,
                1,
                "taken as a match",
            ),
            ("left,right,labels\r\n\r\na,b,1\r\n\r\nc,d,0\r\n", 5, "labels is"),
            ("left,right\na, b,c", 2, "3 cells"),
            ("left,right\na,", 2, "right is empty"),
            ("first,second\na b,c d", 1, "header"),
        ] {
            let fault = parse(text.as_bytes()).unwrap_err();
            assert!(fault.0 == line && fault.1.contains(cause), "{text:?}: {fault:?}");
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
