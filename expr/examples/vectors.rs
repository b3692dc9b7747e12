//! Evaluates conformance cases from standard input, one per line, and prints one line per check.

#[path = "support/cases.rs"]
mod cases;

use std::io::{BufRead, Write};

use serde_json::json;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut out = std::io::stdout().lock();
    for (number, line) in (1..).zip(std::io::stdin().lock().lines()) {
        let line = line?;
        if line.trim().is_empty() {
            continue;
        }
        let case: cases::Case = serde_json::from_str(&line).map_err(|error| format!("line {number}: {error}"))?;
        let results = case.results(&case.definitions()).map_err(|error| format!("line {number}: {error}"))?;
        for (check, result) in case.checks.iter().zip(results) {
            writeln!(out, "{}", json!({"id": case.id, "metric": check["metric"], "result": result}))?;
        }
    }
    Ok(())
}
