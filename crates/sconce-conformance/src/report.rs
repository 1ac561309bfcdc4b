//! The results, as a table or as JSON.

use std::io::{self, Write};
use std::time::Duration;

use sconce_backend_tests::{Failure, Outcome};
use serde_json::{Value, json};

/// How many failures of one check on one device are printed as text.
const MOST_SHOWN: usize = 10;

#[derive(Default)]
pub(crate) struct Report(Vec<Entry>);

struct Entry {
    check: String,
    device: String,
    outcome: Outcome,
    time: Duration,
}

impl Report {
    pub(crate) fn add(&mut self, check: &str, device: &str, outcome: Outcome, time: Duration) {
        self.0.push(Entry { check: check.to_owned(), device: device.to_owned(), outcome, time });
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn failed(&self) -> usize {
        self.total(|outcome| outcome.failures.len())
    }

    pub(crate) fn summary(&self) -> String {
        let counts =
            format!("{} passed, {} failed", self.total(|outcome| outcome.passed), self.failed());
        match self.total(|outcome| outcome.skipped) {
            0 => counts,
            skipped => format!("{counts}, {skipped} skipped"),
        }
    }

    /// The text of a case file with each generated case that failed.
    pub(crate) fn failed_cases(&self) -> String {
        let failures = self.0.iter().flat_map(|entry| &entry.outcome.failures);
        failures
            .filter_map(|failure| failure.case.as_deref())
            .flat_map(|case| [case, "\n"])
            .collect()
    }

    pub(crate) fn write_text(&self, out: &mut impl Write) -> io::Result<()> {
        for Entry { check, device, outcome, .. } in &self.0 {
            for failure in outcome.failures.iter().take(MOST_SHOWN) {
                writeln!(out, "FAILED {check} on {device}: {failure}\n")?;
            }
            if outcome.failures.len() > MOST_SHOWN {
                writeln!(
                    out,
                    "... and {} more, which --json lists\n",
                    outcome.failures.len() - MOST_SHOWN
                )?;
            }
        }
        let (checks, devices) =
            (self.distinct(|entry| &entry.check), self.distinct(|entry| &entry.device));
        let width = checks.iter().map(|check| check.len()).fold("check".len(), usize::max);
        let row = |first: &str, cell: &dyn Fn(&str) -> String| {
            devices.iter().fold(format!("{first:width$}"), |row, device| {
                format!("{row}  {:>22}", cell(device))
            })
        };
        writeln!(out, "{}", row("check", &str::to_owned))?;
        for check in checks {
            writeln!(out, "{}", row(check, &|device| self.cell(check, device)))?;
        }
        let (steps, reuses) =
            (self.total(|outcome| outcome.steps), self.total(|outcome| outcome.reuses));
        if steps > 0 {
            writeln!(
                out,
                "\n{steps} generated steps were checked, with {reuses} reuses of a buffer"
            )?;
        }
        writeln!(out, "\n{}", self.summary())
    }

    pub(crate) fn write_json(&self, out: &mut impl Write) -> io::Result<()> {
        let failure = |failure: &Failure| json!({"name": failure.name, "message": failure.message, "case": failure.case});
        let entry = |Entry { check, device, outcome, time }: &Entry| {
            json!({
                "check": check,
                "device": device,
                "passed": outcome.passed,
                "skipped": outcome.skipped,
                "failures": outcome.failures.iter().map(failure).collect::<Value>(),
                "steps": outcome.steps,
                "reuses": outcome.reuses,
                "seconds": time.as_secs_f64(),
            })
        };
        let (passed, results) =
            (self.total(|outcome| outcome.passed), self.0.iter().map(entry).collect::<Value>());
        let (failed, skipped) = (self.failed(), self.total(|outcome| outcome.skipped));
        writeln!(
            out,
            "{}",
            json!({"passed": passed, "failed": failed, "skipped": skipped, "results": results})
        )
    }

    fn total(&self, count: impl Fn(&Outcome) -> usize) -> usize {
        self.0.iter().map(|entry| count(&entry.outcome)).sum()
    }

    fn distinct(&self, key: impl Fn(&Entry) -> &String) -> Vec<&str> {
        let mut keys = Vec::new();
        for key in self.0.iter().map(key).map(String::as_str) {
            keys.extend((!keys.contains(&key)).then_some(key));
        }
        keys
    }

    fn cell(&self, check: &str, device: &str) -> String {
        let outcome = self
            .0
            .iter()
            .find(|entry| entry.check == check && entry.device == device)
            .map(|entry| &entry.outcome);
        outcome.map_or_else(String::new, |outcome| match outcome.failures.len() {
            0 if outcome.skipped > 0 => {
                format!("{} ok, {} skipped", outcome.passed, outcome.skipped)
            }
            0 => format!("{} ok", outcome.passed),
            failed => format!("{failed} FAILED"),
        })
    }
}
