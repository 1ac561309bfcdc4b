//! What to suggest when a file has none of a module's names.

use std::collections::{BTreeMap, HashSet};

use crate::LoadOptions;

/// The change to `options` under which most of the `stored` names would be among the `wanted`.
pub(crate) fn prefix_hint<'a>(
    stored: impl Iterator<Item = &'a str>,
    wanted: &[String],
    options: &LoadOptions,
) -> Option<String> {
    let bare = options.clone().prefix("");
    let stored: Vec<_> = stored.filter_map(|name| bare.translate(name)).collect();
    let in_file = votes(&stored, wanted).into_iter().map(|(prefix, count)| match prefix {
        "" => (count, "load it with no prefix".to_owned()),
        _ => (count, format!("load it with LoadOptions::prefix({prefix:?})")),
    });
    let in_module = votes(wanted, &stored).into_iter().filter(|(prefix, _)| !prefix.is_empty());
    let in_module = in_module.map(|(prefix, count)| {
        (count, format!("load it with LoadOptions::rename(\"\", {prefix:?})"))
    });
    let (count, remedy) = in_module.chain(in_file).max_by_key(|(count, _)| *count)?;
    Some(format!("To find {count} of the {} names, {remedy}", wanted.len()))
}

/// For each prefix, how many of the `long` names are it and then one of the `short`.
fn votes<'a>(long: &'a [String], short: &[String]) -> BTreeMap<&'a str, usize> {
    let (short, mut votes): (HashSet<_>, _) =
        (short.iter().map(String::as_str).collect(), BTreeMap::new());
    for name in long {
        let cuts = name.match_indices('.').map(|(dot, _)| (&name[..dot], &name[dot + 1..]));
        for (prefix, _) in cuts.chain([("", &**name)]).filter(|(_, rest)| short.contains(rest)) {
            *votes.entry(prefix).or_default() += 1;
        }
    }
    votes
}
