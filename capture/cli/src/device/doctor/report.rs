//! The doctor's report, printed as it comes, so that it shows how far a hang let it get.

use std::fmt::Display;

use anyhow::Result;

use crate::device::output::print_text;
use crate::messages::count;

#[derive(Default)]
pub struct Report {
    failures: usize,
    warnings: usize,
    has_begun: bool,
    write_error: Option<anyhow::Error>,
}

impl Report {
    pub fn section(&mut self, heading: &str) {
        let gap = if std::mem::replace(&mut self.has_begun, true) { "\n" } else { "" };
        self.print(&format!("{gap}{heading}\n"));
    }

    pub fn quote(&mut self, heading: &str, text: &str) {
        self.section(heading);
        text.lines().for_each(|line| self.print(&format!("  {line}\n")));
    }

    pub fn pass(&mut self, check: &str, detail: impl Display) {
        self.line("ok", check, detail);
    }

    /// Worth knowing, and nothing is wrong.
    pub fn note(&mut self, check: &str, detail: impl Display) {
        self.line("note", check, detail);
    }

    /// Recording works, within a limit.
    pub fn warn(&mut self, check: &str, detail: impl Display, fix: impl Display) {
        self.warnings += 1;
        self.line("WARN", check, detail);
        self.line("", "", format_args!("fix: {fix}"));
    }

    /// Recordings would be wrong or impossible.
    pub fn fail(&mut self, check: &str, detail: impl Display, fix: impl Display) {
        self.failures += 1;
        self.line("FAIL", check, detail);
        self.line("", "", format_args!("fix: {fix}"));
    }

    pub fn has_failed(&self) -> bool {
        self.failures > 0
    }

    /// Returns the exit status.
    pub fn conclude(mut self) -> Result<u8> {
        let (failed, warnings) = (count(self.failures, "check"), count(self.warnings, "warning"));
        let (verdict, status) = match (self.failures, self.warnings) {
            (0, 0) => ("All checks passed.".into(), 0),
            (0, _) => (format!("Recording works, with {warnings}."), 2),
            (_, 0) => (format!("{failed} failed."), 1),
            _ => (format!("{failed} failed, with {warnings}."), 1),
        };
        self.section(&verdict);
        self.write_error.map_or(Ok(status), Err)
    }

    fn line(&mut self, level: &str, check: &str, detail: impl Display) {
        self.print(&format!("  {level:4}  {check:13}  {detail}\n"));
    }

    fn print(&mut self, text: &str) {
        // Paths under the home folder would name the user.
        let home = std::env::var("HOME").ok().filter(|home| home.len() > 1).map(|home| home + "/");
        let text = home.map_or_else(|| text.to_owned(), |home| text.replace(&home, "~/"));
        self.write_error = self.write_error.take().or(print_text(&text).err());
    }
}
