//! A run's results as text.

use serde_json::{Value, json};

use crate::harness::{BACKENDS, Race, Timing};

/// Each contender's median and spread.
pub(crate) fn details(race: &Race) -> String {
    let fastest = race.timings.iter().map(|it| it.median).fold(f64::INFINITY, f64::min);
    let row = |Timing { contender, median, quartiles: [low, high], peak_bytes }: &Timing| {
        let peak = peak_bytes
            .map(|bytes| format!("  peak {:.1} MB", bytes as f64 / 1e6))
            .unwrap_or_default();
        let spread = format!("{} to {}", duration(*low), duration(*high));
        format!(
            "{contender:30} {:>10} {spread:>22} {:>11.2}x{peak}\n",
            duration(*median),
            median / fastest
        )
    };
    let head = format!(
        "{:30} {:>10} {:>22} {:>12}\n",
        race.workload, "median", "middle half", "vs fastest"
    );
    head + &race.timings.iter().map(row).collect::<String>()
}

/// The medians in Markdown, with a column for each contender that ran.
pub(crate) fn table(races: &[Race]) -> String {
    let mut names = Vec::new();
    for timing in races.iter().flat_map(|race| &race.timings) {
        names.extend((!names.contains(&timing.contender)).then_some(timing.contender));
    }
    let row = |race: &Race| {
        let median = |name| {
            race.timings.iter().find(|it| it.contender == name).map(|it| duration(it.median))
        };
        let cells: Vec<_> = names.iter().map(|&name| median(name).unwrap_or_default()).collect();
        format!("| `{}` | {} |\n", race.workload, cells.join(" | "))
    };
    let head =
        format!("| Workload | {} |\n|---|{}\n", names.join(" | "), "--:|".repeat(names.len()));
    head + &races.iter().map(row).collect::<String>()
}

/// For each backend, the geometric mean and the worst of its everyday ratios.
pub(crate) fn everyday_summary(races: &[Race]) -> String {
    let line = |name: &str| {
        let rows = races.iter().filter(|race| race.workload.starts_with("everyday/"));
        let ratios: Vec<_> = rows.filter_map(|it| Some((it.ratio(name)?, it.workload))).collect();
        let &(worst, workload) = ratios.iter().max_by(|a, b| a.0.total_cmp(&b.0))?;
        let mean = (ratios.iter().map(|it| it.0.ln()).sum::<f64>() / ratios.len() as f64).exp();
        Some(format!(
            "{name}: {mean:.2} of PyTorch's time, and at worst {worst:.2}, in {workload}\n"
        ))
    };
    BACKENDS.into_iter().filter_map(line).collect()
}

pub(crate) fn records(races: &[Race]) -> Value {
    let records = races.iter().flat_map(|Race { workload, timings }| {
        timings.iter().map(move |Timing { contender, median, .. }| {
            json!({"workload": workload, "contender": contender, "median": median * 1e3, "unit": "ms"})
        })
    });
    records.collect()
}

/// Three digits and a unit.
fn duration(seconds: f64) -> String {
    let (scale, unit) = match seconds {
        ..1e-6 => (1e9, "ns"),
        ..1e-3 => (1e6, "µs"),
        _ => (1e3, "ms"),
    };
    let value = seconds * scale;
    let decimals = usize::from(value < 100.0) + usize::from(value < 10.0);
    format!("{value:.decimals$} {unit}")
}
