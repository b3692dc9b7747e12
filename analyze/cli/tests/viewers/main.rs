//! Traces as Perfetto's trace processor reads them, and reports as Chromium shows them.

mod captures;
mod real;
mod report;
mod run;
mod trace;
