//! Groups by kernel take uncounted dispatches launch by launch. With a key that all share added, they read every row.

use rcap_analyze_core::view::Filter;
use rcap_fixtures::{Recording, Row, row, scalar};
use rcap_format::{Source, Status};

use crate::support::{store, table, view};

const METRICS: [&str; 5] = ["SQ_WAVES", "duration_ns", "workgroups", "waves_launched", "effective_clock_mhz"];

/// Batches of counted and of timed dispatches, some of which never finished.
fn random_run(random: &mut fastrand::Rng) -> Recording {
    let mut recording = Recording::new();
    recording.run().thinned = random.bool();
    let counted = recording.pass(vec![scalar("SQ_WAVES"), scalar("GRBM_GUI_ACTIVE")]);
    for batch in 0..12 {
        let is_counted = random.u8(..4) == 0;
        let one = |number: u64| {
            let (kernel, ns) = (["a", "b", "c"][random.usize(..3)], random.u64(1_000..900_000));
            let cells = if is_counted { vec![random.u64(1..5000), 3 * ns] } else { Vec::new() };
            let mut row = row(1 + 20 * batch + number, kernel, ns, &cells).grid(256 << random.u32(..3));
            if !is_counted && random.u8(..15) == 0 {
                (row.dispatch.time, row.dispatch.status) = (None, Status::Unfinished);
            }
            row
        };
        let rows: Vec<Row> = (0..20).map(one).collect();
        recording.add(if is_counted { counted } else { Source::default() }, &rows);
    }
    recording
}

#[test]
fn adding_up_by_launch_gives_what_reading_every_row_does() {
    let filters: [fn(&mut Filter); 4] = [
        |_| (),
        |filter| filter.time = "35ms..170ms".parse().ok(),
        |filter| filter.launches = "3-40".parse().ok(),
        |filter| filter.excluded_kernels = vec!["b".parse().unwrap()],
    ];
    let columns = format!(
        "dispatches,counted_dispatches,total_duration_ns,median_duration_ns,max_duration_ns,{}",
        METRICS.join(",")
    );
    for seed in 0..20 {
        let store = store(&[random_run(&mut fastrand::Rng::with_seed(seed)).bytes()]);
        for (filter, by) in filters.iter().flat_map(|filter| [(filter, "kernel"), (filter, "kernel,shape")]) {
            let [quick, plain] = [by, &format!("{by},gpu")].map(|by| {
                let text = table(&view(&store, filter), by, &METRICS, &columns).value;
                let rounded = |cell: &str| cell.parse().map(|value: f64| format!("{value:.9e}")).ok();
                text.split([',', ' ']).map(rounded).collect::<Vec<_>>()
            });
            assert!(quick.iter().flatten().count() > 12, "seed {seed}");
            assert_eq!(quick, plain, "seed {seed}, by {by}");
        }
    }
}
