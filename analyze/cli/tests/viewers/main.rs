//! Traces as Perfetto's trace processor reads them, and reports as Chromium shows them.

mod captures;
mod run;
mod trace;
