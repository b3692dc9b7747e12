//! The evaluator against a plain loop over the same values, and the costs of starting up.
//!
//! `cargo xtask bench evaluator [-- CASES.jsonl DEFINITIONS]`
//!
//! With no arguments it evaluates the catalogue's gfx942 metrics on MI300X shapes. Given a file of conformance cases,
//! it also evaluates the first case's metrics on that case's values. Given a definition file, it times loading it.

#[allow(dead_code, reason = "the benchmark compiles cases and does not check them")]
#[path = "support/cases.rs"]
mod cases;

use std::hint::black_box;

use rcap_expr::{Column, Constants, DefinitionFile, Definitions, Gpu, Offer, Options, Program};
use rustix::time::{ClockId, clock_gettime};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

fn cpu_seconds() -> f64 {
    let time = clock_gettime(ClockId::ThreadCPUTime);
    time.tv_sec as f64 + time.tv_nsec as f64 * 1e-9
}

/// Median thread CPU seconds per call. The jobs take turns, so that all meet the same load.
fn medians<const N: usize>(repeats: usize, mut jobs: [&mut dyn FnMut(); N]) -> [f64; N] {
    let mut times = [(); N].map(|()| Vec::new());
    for _ in 0..21 {
        for (job, times) in jobs.iter_mut().zip(&mut times) {
            let start = cpu_seconds();
            (0..repeats).for_each(|_| job());
            times.push((cpu_seconds() - start) / repeats as f64);
        }
    }
    times.map(|mut times| {
        times.sort_by(f64::total_cmp);
        times[times.len() / 2]
    })
}

/// One load and one add per value, as a C compiler emits without vectorising. The empty `black_box` costs no
/// instruction and keeps the loop scalar.
fn scalar_sum(values: &[u64]) -> u64 {
    values.iter().fold(0u64, |sum, &value| {
        black_box(());
        sum.wrapping_add(value)
    })
}

fn compare(title: &str, program: &Program, row: &[Vec<u64>]) {
    let per_row: usize = row.iter().map(Vec::len).sum();
    println!("{title}: {} metrics, {per_row} values per dispatch", program.metrics().iter().flatten().count());
    for rows in [16, 256] {
        let batch: Vec<Vec<u64>> = row.iter().map(|values| values.repeat(rows)).collect();
        let columns: Vec<Column> = batch.iter().map(|values| Column::Counts(values)).collect();
        let [ours, baseline] = medians(
            (4_000_000 / (rows * per_row)).max(1),
            [&mut || drop(black_box(program.evaluate(black_box(&columns), rows))), &mut || {
                black_box(batch.iter().map(|values| scalar_sum(values)).fold(0, u64::wrapping_add));
            }],
        );
        let per_dispatch = |seconds: f64| seconds * 1e6 / rows as f64;
        println!(
            "  batches of {rows:>3}: {:6.2} µs per dispatch; scalar loop {:6.2} µs ({:.2} ns per value); ratio {:.2}",
            per_dispatch(ours),
            per_dispatch(baseline),
            per_dispatch(baseline) * 1e3 / per_row as f64,
            ours / baseline
        );
    }
}

fn catalogue() -> Result<()> {
    let (definitions, gpu) = (Definitions::builtin("gfx942"), Gpu::typical("gfx942").ok_or("no gfx942")?);
    let names: Vec<&str> =
        definitions.iter().filter(|found| found.formula().is_some()).map(|found| found.name()).collect();
    let mut offers = Vec::new();
    for counter in definitions.plan(&names)?.passes.into_iter().flat_map(|pass| pass.counters) {
        offers.push(Offer::cells(counter.reading.to_string(), gpu.block(&counter.block).ok_or("no block")?.shape));
    }
    let mut constants = Constants::new("gfx942");
    constants.extend([("cu_per_gpu", 304.0), ("se_per_gpu", 32.0), ("num_xcd", 8.0), ("max_waves_per_cu", 32.0)]);
    constants.extend([("max_sclk", 2100.0), ("max_mclk", 1300.0), ("mem_width", 8192.0)]);
    let compile = || Program::compile(&definitions, &names, &offers, &constants, &Options::table());
    let program = compile();
    let values = |cells: usize| (1..=cells as u64).map(|cell| cell * 7919 % 100_003).collect();
    compare(
        "Catalogue, gfx942",
        &program,
        &program.inputs().iter().map(|input| values(input.cells)).collect::<Vec<_>>(),
    );

    let (overview, full) = (definitions.set("overview")?, definitions.set("full")?);
    // Definitions are parsed when they are first used, so each plan starts from a new catalogue.
    let fresh = || Definitions::builtin("gfx942");
    let [load, plan_overview, plan_full, compile] = medians(
        1,
        [
            &mut || _ = black_box(fresh().iter().count()),
            &mut || drop(black_box(fresh().plan(&overview))),
            &mut || drop(black_box(fresh().plan(&full))),
            &mut || drop(black_box(compile())),
        ],
    )
    .map(|seconds| seconds * 1e3);
    println!(
        "  load all {load:.2} ms; plan overview {plan_overview:.2} ms, full {plan_full:.2} ms; compile all {compile:.2} ms"
    );
    Ok(())
}

fn main() -> Result<()> {
    // As in ranalyze: once a large block has been freed, glibc stops returning each batch's memory to the system.
    drop(black_box(Vec::<u8>::with_capacity(16 << 20)));
    catalogue()?;
    for path in std::env::args().skip(1) {
        if path.ends_with(".jsonl") {
            let case: cases::Case =
                serde_json::from_str(std::fs::read_to_string(&path)?.lines().next().unwrap_or_default())?;
            let (program, row) = case.compile(&case.definitions(), &case.metrics())?;
            compare(&path, &program, &row);
        } else {
            DefinitionFile::read(path.as_ref())?;
            let [seconds] = medians(1, [&mut || drop(black_box(DefinitionFile::read(path.as_ref())))]);
            println!("{path}: read in {:.1} ms", seconds * 1e3);
        }
    }
    Ok(())
}
