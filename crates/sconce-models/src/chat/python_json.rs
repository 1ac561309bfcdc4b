//! A template's `tojson`. In transformers that is Python's `json.dumps`, which escapes no HTML.

use std::io::{self, Write};

use minijinja::value::{Kwargs, Value};
use minijinja::{Error, ErrorKind};
use serde::Serialize;
use serde_json::Serializer;
use serde_json::ser::{Formatter, PrettyFormatter};

const WIDEST_INDENT: usize = 64;

pub(super) fn tojson(value: &Value, options: Kwargs) -> Result<String, Error> {
    let (indent, mut out) = (options.get::<Option<usize>>("indent")?, Vec::new());
    let is_ascii = options.get::<Option<bool>>("ensure_ascii")? == Some(true);
    options.assert_all_used()?;
    match indent.map(|width| vec![b' '; width.min(WIDEST_INDENT)]) {
        Some(indent) => value.serialize(&mut Serializer::with_formatter(
            &mut out,
            PrettyFormatter::with_indent(&indent),
        )),
        None => value.serialize(&mut Serializer::with_formatter(&mut out, Spaced)),
    }
    .map_err(|cause| Error::new(ErrorKind::InvalidOperation, cause.to_string()))?;
    let text = String::from_utf8_lossy(&out);
    let escaped = |unit: u16| {
        if unit < 128 { char::from(unit as u8).to_string() } else { format!("\\u{unit:04x}") }
    };
    Ok(if is_ascii { text.encode_utf16().map(escaped).collect() } else { text.into_owned() })
}

/// One line, with a space after each comma and colon.
struct Spaced;

impl Formatter for Spaced {
    fn begin_array_value<W: ?Sized + Write>(&mut self, out: &mut W, first: bool) -> io::Result<()> {
        out.write_all(if first { b"" } else { b", " })
    }

    fn begin_object_key<W: ?Sized + Write>(&mut self, out: &mut W, first: bool) -> io::Result<()> {
        self.begin_array_value(out, first)
    }

    fn begin_object_value<W: ?Sized + Write>(&mut self, out: &mut W) -> io::Result<()> {
        out.write_all(b": ")
    }
}
