//! The command's results, for people and for programs.

use std::io::Write;

use anyhow::Result;
use sconce::{AnyBackend, Tensor};
use sconce_models::Piece;
use serde::Serialize;
use serde_json::json;

pub(crate) fn json(key: &str, value: &impl Serialize, out: &mut impl Write) -> Result<()> {
    Ok(writeln!(out, "{{\"{key}\": {}}}", serde_json::to_string(value)?)?)
}

pub(crate) fn embeddings_json(embeddings: Tensor<AnyBackend>, out: &mut impl Write) -> Result<()> {
    let [_, width] = embeddings.dims()?;
    json("embeddings", &embeddings.into_vec::<f32>()?.chunks(width.max(1)).collect::<Vec<_>>(), out)
}

pub(crate) fn embeddings(
    texts: &[String],
    embeddings: Tensor<AnyBackend>,
    out: &mut impl Write,
) -> Result<()> {
    let [count, width] = embeddings.dims()?;
    if count == 1 {
        let first = embeddings.select(0, 0)?.narrow(0, 0, width.min(6))?;
        writeln!(out, "The embedding has {width} values, and starts {first:.4}.")?;
        return Ok(writeln!(out, "Give more to compare them, or --json for every value.")?);
    }
    let norms = embeddings.clone().square()?.sum_keepdim(-1)?.sqrt()?;
    let unit = (embeddings / norms)?;
    let similarities = unit.clone().linear(unit, None)?.into_vec::<f32>()?;

    let header: String = (1..=count).map(|number| format!("{number:>7}")).collect();
    writeln!(out, "Cosine similarity of {count} embeddings of {width} values:\n\n    {header}")?;
    for ((text, row), number) in texts.iter().zip(similarities.chunks(count)).zip(1..) {
        let elements: String = row.iter().map(|similarity| format!("{similarity:>7.3}")).collect();
        writeln!(out, "{number:>4}{elements}  {}", label(text))?;
    }
    Ok(())
}

pub(crate) fn ranking(passages: &[String], scores: &[f32], out: &mut impl Write) -> Result<()> {
    let mut ranked: Vec<_> = scores.iter().zip(passages).collect();
    ranked.sort_by(|a, b| b.0.total_cmp(a.0));
    writeln!(out, "rank    score  passage")?;
    for ((score, passage), rank) in ranked.into_iter().zip(1..) {
        writeln!(out, "{rank:>4} {score:>8.3}  {}", label(passage))?;
    }
    Ok(())
}

/// Shows the prompt, and then each piece as soon as it is there.
pub(crate) fn pieces(
    prompt: &str,
    pieces: impl Iterator<Item = sconce::Result<Piece>>,
    out: &mut impl Write,
) -> Result<()> {
    write!(out, "{}", plain(prompt))?;
    out.flush()?;
    for piece in pieces {
        write!(out, "{}", plain(&piece?.text))?;
        out.flush()?;
    }
    Ok(writeln!(out)?)
}

pub(crate) fn pieces_json(
    pieces: impl Iterator<Item = sconce::Result<Piece>>,
    out: &mut impl Write,
) -> Result<()> {
    let pairs = pieces.map(|piece| piece.map(|piece| (piece.token, piece.text)));
    let (tokens, text): (Vec<_>, String) = pairs.collect::<sconce::Result<_>>()?;
    tokens_json(&tokens, &text, out)
}

pub(crate) fn tokens_json(tokens: &[u32], text: &str, out: &mut impl Write) -> Result<()> {
    Ok(writeln!(out, "{{\"tokens\": {}, \"text\": {}}}", json!(tokens), json!(text))?)
}

/// The start of a text, on one line.
fn label(text: &str) -> String {
    const LONGEST: usize = 60;
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
    plain(&format!("{words:.LONGEST$}{}", if words.chars().count() > LONGEST { "..." } else { "" }))
}

/// `text` with the characters that a terminal would obey written out, but for line feeds and tabs.
pub(crate) fn plain(text: &str) -> String {
    let is_obeyed = |it: char| it.is_control() && !matches!(it, '\n' | '\t');
    text.chars()
        .map(|it| if is_obeyed(it) { it.escape_default().to_string() } else { it.to_string() })
        .collect()
}
