//! rocpd databases.

use crate::support::*;
use crate::tools::{ACTIVITY, COUNTED};

/// The same process as the JSON fixture. `@` stands for the suffix of its tables.
const PROCESS: &str = r#"
CREATE TABLE rocpd_info_node@ AS SELECT 'g' guid, 'node' hostname;
CREATE TABLE rocpd_info_process@ AS SELECT 'g' guid, 77 pid, './app -n 4' command, '{"TOKEN":"hunter2"}' environment;
CREATE TABLE rocpd_info_thread@ AS SELECT 'g' guid, 1 id, 77 tid;
CREATE TABLE rocpd_info_agent@ (guid, id, type, name, product_name, absolute_index, logical_index, extdata);
INSERT INTO rocpd_info_agent@ VALUES ('g', 0, 'CPU', 'c', 'c', 0, 0, '{}'), ('g', 9, 'GPU', 'gfx90a', 'Example GPU', 6, 1, '{"simd_count":416}');
CREATE TABLE rocpd_string@ (guid, id, string);
INSERT INTO rocpd_string@ VALUES ('g', 1, 'MARKER_CORE_RANGE_API'), ('g', 2, 'roctxThreadRangeA'), ('g', 3, 'HIP_RUNTIME_API'),
    ('g', 4, 'hipLaunchKernel'), ('g', 5, 'MEMORY_COPY_HOST_TO_DEVICE');
CREATE TABLE rocpd_event@ (guid, id, stack_id, category_id, extdata);
INSERT INTO rocpd_event@ VALUES ('g', 1, 1, 1, '{"message":"step"}'), ('g', 2, 4, 3, '{}'), ('g', 3, 4, NULL, '{}');
CREATE TABLE rocpd_region@ (guid, name_id, event_id, start, end, tid);
INSERT INTO rocpd_region@ VALUES ('g', 2, 1, 1000, 3000, 1), ('g', 4, 2, 2100, 2200, 1);
CREATE TABLE rocpd_memory_copy@ AS SELECT 'g' guid, 5 name_id, NULL event_id, 1200 start, 1800 "end", 1 tid, 4096 size,
    0 src_agent_id, 9 dst_agent_id;
CREATE TABLE rocpd_memory_allocate@ (guid, type, level, start, end, address, size, agent_id, tid, event_id);
INSERT INTO rocpd_memory_allocate@ VALUES ('g', 'ALLOC', 'REAL', 900, 950, 0x7f0000001000, 4096, 9, 1, NULL),
    ('g', 'ALLOC', 'SCRATCH', 960, 970, 0, 64, 9, 1, NULL), ('g', 'FREE', 'REAL', 6600, 6700, 0x7f0000001000, 0, NULL, 1, NULL);
CREATE TABLE rocpd_info_kernel_symbol@ AS SELECT 'g' guid, 5 id, 'scale(float*, float)' display_name, '' kernel_name,
    16 arch_vgpr_count, 0 accum_vgpr_count, 32 sgpr_count;
CREATE TABLE rocpd_kernel_dispatch@ AS SELECT 'g' guid, 1 dispatch_id, 5 kernel_id, 9 agent_id, 1 queue_id, 1 tid, 3 event_id,
    5000 start, 6000 "end", 512 group_segment_size, 0 private_segment_size, 256 grid_size_x, 256 grid_size_y, 1 grid_size_z,
    16 workgroup_size_x, 16 workgroup_size_y, 1 workgroup_size_z;
CREATE TABLE rocpd_info_pmc@ (guid, id, name);
INSERT INTO rocpd_info_pmc@ VALUES ('g', 3, 'SQ_WAVES'), ('g', 8, 'L2CacheHit');
CREATE TABLE rocpd_pmc_event@ (guid, event_id, pmc_id, value);
INSERT INTO rocpd_pmc_event@ VALUES ('g', 3, 3, 1000.0), ('g', 3, 8, 62.5), ('g', 3, 3, 24), ('other', 3, 3, 5), ('g', NULL, 3, 7);
"#;

fn database(script: &str) -> Vec<u8> {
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
    assert_says(&refusal("a.db", changed), "expected a whole rocpd database of schema 3: no such column: start");
    let whole = database(&PROCESS.replace('@', ""));
    assert_says(&refusal("a.db", &whole[..whole.len() / 2]), "expected a whole rocpd database");
}
