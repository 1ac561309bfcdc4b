//! A run as a chart: for each backend, our time over that of the fastest peer.

use crate::harness::{Race, Timing};

const COLOURS: [(&str, &str); 3] =
    [("sconce/ndarray", "#0072b2"), ("sconce/candle", "#009e73"), ("sconce/tch", "#d55e00")];

/// Where the bars start, and how long one of ratio 1 is.
const LEFT: f64 = 230.0;
const UNIT: f64 = 220.0;
/// A bar is cut off at this ratio.
const LONGEST: f64 = 2.0;
const TOP: usize = 64;
const BAR: usize = 11;
const GROUP: usize = 4 * BAR;

pub(crate) fn svg(races: &[Race]) -> String {
    let groups: Vec<_> = races.iter().filter_map(|race| Some((race, race.best_peer()?))).collect();
    let (height, even) = (TOP + groups.len() * GROUP, LEFT + UNIT);
    let key =
        |(x, (name, colour))| format!(r#"<text x="{x}" y="44" fill="{colour}">■ {name}</text>"#);
    let mut lines = vec![
        format!(r#"<svg xmlns="http://www.w3.org/2000/svg" width="720" height="{height}" font-family="sans-serif" font-size="13">"#),
        r#"<rect width="100%" height="100%" fill="white"/>"#.to_owned(),
        r#"<text x="10" y="22" font-weight="bold">Time over the fastest peer's. Left of the line, Sconce is faster.</text>"#.to_owned(),
    ];
    lines.extend((10..).step_by(130).zip(COLOURS).map(key));
    for (top, (race, peer)) in (TOP..).step_by(GROUP).zip(groups) {
        lines.extend(group(top, race, peer));
    }
    lines.push(format!(
        r#"<path d="M{even} {} V{height}" stroke="black" stroke-dasharray="3"/></svg>"#,
        TOP - 6
    ));
    lines.join("\n") + "\n"
}

fn group(top: usize, race: &Race, peer: &Timing) -> impl Iterator<Item = String> {
    let label = format!(
        r#"<text x="10" y="{}">{} <tspan fill="gray">vs {}</tspan></text>"#,
        top + 2 * BAR - 1,
        race.workload,
        peer.contender
    );
    let bars = (top..).step_by(BAR).zip(COLOURS).filter_map(|(y, (name, colour))| {
        let ratio = race.timings.iter().find(|it| it.contender == name)?.median / peer.median;
        let (width, height) = (ratio.min(LONGEST) * UNIT, BAR - 1);
        let (x, base) = (LEFT + width + 4.0, y + height - 1);
        Some(format!(
            r#"<rect x="{LEFT}" y="{y}" width="{width:.0}" height="{height}" fill="{colour}"/><text x="{x:.0}" y="{base}" font-size="10">{ratio:.2}</text>"#
        ))
    });
    std::iter::once(label).chain(bars)
}
