//! Asks Perfetto's real trace processor about a trace.

use std::collections::BTreeMap;
use std::path::Path;

use crate::web_tools;

/// The rows of a result, each from column name to value. NULL is the empty string.
pub type Table = Vec<BTreeMap<String, String>>;

/// Several losses, such as skipped packets and unknown interned ids, are filed under the severity `info`.
const IMPORT_ERRORS: &str = "
    select name, value from stats
    where value > 0 and (severity != 'info' or name glob '*_errors' or name glob '*skipped*' or name glob '*dropped*')
    union all select 'slice never ended: ' || ifnull(name, '?'), ts from slice where dur < 0
    union all select 'slice without a name', ts from slice where name is null
    union all select 'trace has no events', 1
    where not exists (select 1 from slice) and not exists (select 1 from counter)
    limit 20";

/// Loads `trace`, panics if the import reported any error or loss, and returns one table per query.
///
/// Loading takes seconds, so ask everything in one call.
pub fn query(trace: impl AsRef<Path>, queries: &[&str]) -> Vec<Table> {
    query_each(&[trace.as_ref()], queries).remove(0)
}

/// As [`query`] for each trace, but starting the trace processor only once.
pub fn query_each(traces: &[&Path], queries: &[&str]) -> Vec<Vec<Table>> {
    let mut command = web_tools::command("perfetto-query");
    let output = web_tools::stdout(command.args(traces).args(["--", IMPORT_ERRORS]).args(queries));
    let mut tables = output.lines().map(|line| serde_json::from_str::<Table>(line).unwrap());
    let answers = traces.iter().map(|trace| {
        let errors = tables.next().unwrap();
        assert!(errors.is_empty(), "Perfetto did not import {} cleanly: {errors:#?}", trace.display());
        tables.by_ref().take(queries.len()).collect()
    });
    answers.collect()
}
