//! Joining a word's characters into tokens, the best pair first.
//!
//! Of equally good pairs, llama.cpp joins the leftmost. The `tokenizers` crate ranks every pair, and so
//! cuts a run of spaces differently where a vocabulary gives all of those one score.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// Some characters of a word, with their token if they are one.
#[derive(Clone, Copy)]
pub(super) struct Symbol {
    pub(super) start: usize,
    pub(super) end: usize,
    pub(super) token: Option<u32>,
}

/// Gives the symbols that are left of `word`. `token` names a character, and `join` gives the rank and
/// the token of two symbols that may be joined. The least rank goes first.
pub(super) fn merge(
    word: &str,
    token: impl Fn(&str) -> Option<u32>,
    join: impl Fn(Symbol, Symbol) -> Option<(u32, u32)>,
) -> impl Iterator<Item = Symbol> {
    // A symbol is at the byte where it starts, so its end leads to the next.
    let (mut symbols, mut before) = (vec![None; word.len() + 1], vec![None; word.len() + 1]);
    for (start, character) in word.char_indices() {
        let end = start + character.len_utf8();
        (symbols[start], before[end]) =
            (Some(Symbol { start, end, token: token(&word[start..end]) }), Some(start));
    }
    let pair_at = |symbols: &[Option<Symbol>], start: usize| {
        let left = symbols[start]?;
        let right = symbols[left.end]?;
        join(left, right).map(|(rank, token)| Reverse((rank, start, right.end, token)))
    };
    let mut pairs: BinaryHeap<_> =
        (0..word.len()).filter_map(|start| pair_at(&symbols, start)).collect();
    while let Some(Reverse((_, start, end, token))) = pairs.pop() {
        // One of the two may have been joined to another since.
        let Some(right) =
            symbols[start].and_then(|left| symbols[left.end]).filter(|it| it.end == end)
        else {
            continue;
        };
        (symbols[start], symbols[right.start]) =
            (Some(Symbol { start, end, token: Some(token) }), None);
        before[end] = Some(start);
        pairs.extend(
            before[start].into_iter().chain([start]).filter_map(|at| pair_at(&symbols, at)),
        );
    }
    symbols.into_iter().flatten()
}
