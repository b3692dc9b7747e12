//! rocpd databases.

use crate::support::*;
use crate::tools::{ACTIVITY, COUNTED};

/// The same process as the JSON fixture. `@` stands for the suffix of its tables.
pub const PROCESS: &str = include_str!("../fixtures/77_results.sql");

pub fn database(script: &str) -> Vec<u8> {
    let folder = Folder::new();
    rusqlite::Connection::open(folder.path("db")).unwrap().execute_batch(script).unwrap();
    std::fs::read(folder.path("db")).unwrap()
}

#[test]
fn it_is_read_with_its_counters_and_without_its_environment_and_nothing_is_written_beside_it() {
    let bytes = database(&format!("PRAGMA journal_mode = WAL; {}", PROCESS.replace('@', "_g")));
    for bytes in [gzip(&bytes), bytes] {
        let folder = Folder::new().with("what? 100%.db", bytes);
        let run = folder.run();
        assert_eq!(run.dispatches(), [COUNTED]);
        assert_eq!(run.activity(), ACTIVITY);
        assert_eq!(run.gpu().properties["simd_count"], 416);
        assert!(!format!("{:?}", run.0.metadata()).contains("hunter2"));
        assert_eq!(folder.path("").read_dir().unwrap().count(), 1);
    }
}

#[test]
fn a_merged_one_keeps_its_processes_apart() {
    let script = PROCESS.replace('@', "_a") + &PROCESS.replace('@', "_b").replace("77", "78");
    let run = Folder::new().with("merged.db", database(&script)).run();
    assert_eq!(run.dispatches(), [COUNTED; 2]);
    assert_eq!(
        run.0.metadata().processes.values().map(|process| process.pid).collect::<Vec<_>>(),
        [Some(77), Some(78)]
    );
}

#[test]
fn other_and_damaged_databases_are_named_as_such() {
    assert_says(&refusal("results.db", database("CREATE TABLE KERN (a)")), "found rocprof v1's database");
    let endless = "CREATE VIEW rocpd_kernel_dispatch AS WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT i FROM n";
    assert_says(&refusal("a.db", database(endless)), "found a database without it");
    let changed = database(&PROCESS.replace('@', "").replace("5000 start", "5000 start_id"));
    assert_says(&refusal("a.db", changed), "expected a whole rocpd database of schema 3 or 4: no such column: start");
    let whole = database(&PROCESS.replace('@', ""));
    assert_says(&refusal("a.db", &whole[..whole.len() / 2]), "expected a whole rocpd database");
}

#[test]
fn both_forms_of_schema_4_give_what_schema_3_does() {
    let with_tracks = PROCESS.to_owned() + include_str!("../fixtures/77_schema_4.sql");
    // In 4.0 the times are rows of a table of their own.
    let mut with_timestamps = with_tracks.clone() + "CREATE TABLE rocpd_timestamp@ (guid, id, value);";
    for table in ["region", "memory_copy", "memory_allocate", "kernel_dispatch"] {
        for column in ["start", "end"] {
            with_timestamps += &format!(
                r#"INSERT INTO rocpd_timestamp@ SELECT guid, 99999 - "{column}", "{column}" FROM rocpd_{table}@;
                UPDATE rocpd_{table}@ SET "{column}" = 99999 - "{column}";
                ALTER TABLE rocpd_{table}@ RENAME "{column}" TO {column}_id;"#
            );
        }
    }
    let read = |script: &str| Folder::new().with("77_results.db", database(&script.replace('@', "_g"))).run();
    let rows = |run: &Imported| run.0.dispatches(&run.0.dispatch_chunks()[0]).unwrap().rows;
    let schema_3 = read(PROCESS);
    for script in [with_tracks, with_timestamps] {
        let run = read(&script);
        assert_eq!(run.dispatches(), [COUNTED]);
        assert_eq!(run.activity(), ACTIVITY);
        assert_eq!((rows(&run), run.gpu()), (rows(&schema_3), schema_3.gpu()));
    }
}
