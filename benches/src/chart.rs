//! A run as a chart: for each backend, our time over that of the fastest peer, on a log scale.

use crate::harness::{BACKENDS, Race};

const COLOURS: [&str; 3] = ["#0072b2", "#009e73", "#d55e00"];

/// Where the ratio 1 is, and how far it is to twice that.
const EVEN: f64 = 560.0;
const DOUBLING: f64 = 80.0;
/// The ratios that get a line. One beyond them is drawn on the last.
const MARKS: [f64; 7] = [0.0625, 0.125, 0.25, 0.5, 1.0, 2.0, 4.0];
const TOP: usize = 84;
const ROW: usize = 15;

/// The rows are sorted, with the worst first.
pub(crate) fn svg(races: &[Race]) -> String {
    let mut races: Vec<_> = races.iter().filter(|race| race.best_peer().is_some()).collect();
    let first_ratio = |race: &Race| race.ratio(BACKENDS[0]).unwrap_or_default();
    races.sort_by(|a, b| first_ratio(b).total_cmp(&first_ratio(a)));
    let height = TOP + races.len() * ROW;
    let mut lines = vec![
        format!(r#"<svg xmlns="http://www.w3.org/2000/svg" width="740" height="{height}" font-family="sans-serif" font-size="12">"#),
        r#"<rect width="100%" height="100%" fill="white"/>"#.to_owned(),
        r#"<text x="10" y="22" font-weight="bold">Time over the fastest peer's. Left of the black line, Sconce is faster.</text>"#.to_owned(),
    ];
    for ((x, name), colour) in (10..).step_by(130).zip(BACKENDS).zip(COLOURS) {
        lines.push(format!(r#"<text x="{x}" y="44" fill="{colour}">● {name}</text>"#));
    }
    for mark in MARKS {
        let (x, colour) = (place(mark), if mark == 1.0 { "black" } else { "#ddd" });
        lines.push(format!(
            r#"<text x="{x}" y="66" text-anchor="middle">{mark}</text><path d="M{x} 72 V{height}" stroke="{colour}"/>"#
        ));
    }
    lines.extend((TOP..).step_by(ROW).zip(races).map(|(y, race)| row(y, race)));
    lines.join("\n") + "\n</svg>\n"
}

fn place(ratio: f64) -> f64 {
    EVEN + DOUBLING * ratio.clamp(MARKS[0], MARKS[MARKS.len() - 1]).log2()
}

fn row(y: usize, race: &Race) -> String {
    let name = race.workload.trim_start_matches("everyday/");
    let peer = race.best_peer().map_or("", |peer| peer.contender);
    let dot = |(backend, colour)| {
        let x = place(race.ratio(backend)?);
        Some(format!(r#"<circle cx="{x:.0}" cy="{y}" r="4" fill="{colour}" opacity="0.8"/>"#))
    };
    let dots: String = BACKENDS.into_iter().zip(COLOURS).filter_map(dot).collect();
    format!(
        r##"<path d="M230 {y} H730" stroke="#eee"/><text x="10" y="{}">{name} <tspan fill="gray">vs {peer}</tspan></text>{dots}"##,
        y + 4
    )
}
