//! The rows of a CSV or TSV file.

pub(super) const SEPARATORS: [u8; 4] = *b"\t,;|";

pub(super) struct Row {
    /// The number of the line that it starts on.
    pub(super) line: usize,
    /// Without the empty ones at its end.
    pub(super) cells: Vec<String>,
}

/// The rows that are not empty.
pub(super) fn rows(text: &str, separator: u8) -> impl Iterator<Item = Row> {
    let mut builder = csv::ReaderBuilder::new();
    let reader =
        builder.delimiter(separator).has_headers(false).flexible(true).from_reader(text.as_bytes());
    // Rows of any length, from text in memory, leave nothing that can fail.
    reader.into_records().flatten().filter_map(move |record| {
        let len = (0..record.len()).rfind(|&at| !record[at].trim().is_empty())? + 1;
        // A record's position is before the line ends that precede it.
        let position = record.position()?;
        let ends = text.as_bytes()[position.byte() as usize..]
            .iter()
            .take_while(|it| b"\r\n".contains(it));
        let line = position.line() as usize + ends.filter(|&&end| end == b'\n').count();
        Some(Row { line, cells: record.iter().take(len).map(str::to_owned).collect() })
    })
}
