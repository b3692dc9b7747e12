//! Table semantics: kept dimensions, totals, recorded metrics and the two stages.

use rcap_expr::Dimension::{Instance, Se, Xcc};
use rcap_expr::{Column, DivZero, ErrorKind, Offer, Options, Program, Shape};

use crate::support::Dispatch;

fn l2() -> Dispatch {
    // Die n hits n times in each channel and misses once; die 0 sees no request.
    let die = |cell: usize| (cell / 16) as f64;
    Dispatch::on("gfx942").cells("TCC_HIT", die).cells("TCC_MISS", |cell| die(cell).min(1.0))
}

#[test]
fn bare_counters_are_summed_over_what_is_not_kept() {
    assert_eq!(l2().value("l2_hit_pct"), Ok(80.0));
    let by_die = l2().evaluate("l2_hit_pct", &Options::table().keep([Xcc])).unwrap();
    assert!(by_die[0].is_nan());
    assert_eq!([by_die[1], by_die[3], by_die[7]], [50.0, 75.0, 87.5]);
    assert_eq!(l2().evaluate("TCC_HIT", &Options::table().keep([Instance])), Ok(vec![28.0; 16]));
    assert_eq!(l2().evaluate("TCC_HIT/TCC_HIT_sum", &Options::table().keep([Xcc])).unwrap()[7], 0.25);
    assert_eq!(l2().value("TCC_HIT[112]"), Ok(7.0));
}

#[test]
fn reductions_skip_division_by_zero_but_not_missing_cells() {
    assert_eq!(l2().value("reduce(l2_hit_pct,min)"), Ok(50.0));
    assert_eq!(l2().evaluate("reduce(l2_hit_pct,min)", &Options::table().div_zero(DivZero::Zero)), Ok(vec![0.0]));
    let holed = Dispatch::on("gfx942").cells("TCC_HIT", |cell| if cell == 5 { f64::NAN } else { 1.0 });
    assert!(holed.value("reduce(TCC_HIT/2,max)").unwrap().is_nan());
    assert!(holed.evaluate("TCC_HIT/0", &Options::table().div_zero(DivZero::Zero)).unwrap()[0].is_nan());
    assert!(l2().value("1e308*TCC_HIT").unwrap().is_nan());
}

#[test]
fn unit_counts_follow_the_cells() {
    let busy = |arch| Dispatch::on(arch).cells("GRBM_GUI_ACTIVE", |_| 100.0).cells("SQ_ACTIVE_INST_VALU", |_| 95.0);
    assert_eq!(busy("gfx942").evaluate("valu_util_pct", &Options::table().keep([Xcc])), Ok(vec![10.0; 8]));
    assert_eq!(busy("gfx942").evaluate("SQ_ACTIVE_INST_VALU/CU_NUM", &Options::table().keep([Xcc])), Ok(vec![10.0; 8]));
    assert_eq!(busy("gfx942").value("reduce(gpu_active_cycles,max)"), Ok(100.0));
    assert_eq!(busy("gfx950").evaluate("valu_util_pct", &Options::table().keep([Xcc, Se])), Ok(vec![11.875; 32]));
    let uneven = busy("gfx942").evaluate("valu_util_pct", &Options::table().keep([Se])).unwrap_err();
    assert_eq!(uneven.to_string(), "cu_per_gpu (304) is not spread evenly over SQ counters by SE[0:3]");
    let unlike = l2().cells("SQ_WAVES", |_| 1.0).evaluate("SQ_WAVES/TCC_HIT", &Options::table().keep([Se]));
    assert_eq!(unlike.unwrap_err().kind(), ErrorKind::NotPerCell);
}

#[test]
fn cells_are_read_only_when_a_total_will_not_do() {
    let needs_cells =
        |text, options| l2().compile(text, &options).unwrap().inputs().iter().any(|input| input.needs_cells);
    for text in ["TCC_HIT", "l2_hit_pct", "L2CacheHit", "reduce(TCC_HIT,avr)"] {
        assert!(!needs_cells(text, Options::table()), "{text}");
    }
    assert!(!needs_cells("TCC_HIT", Options::table().keep([Se])));
    assert!(needs_cells("TCC_HIT", Options::table().keep([Xcc])) && needs_cells("TCC_HIT_max", Options::table()));
    assert_eq!(l2().value("TCC_HIT_avr"), Ok(3.5));
}

#[test]
fn a_total_answers_sums_alone() {
    for recorded_as in ["TCC_HIT", "TCC_HIT_sum"] {
        let import = Dispatch::on("gfx942").total(recorded_as, 64.0);
        for text in ["TCC_HIT", "TCC_HIT_sum", "reduce(TCC_HIT,sum)"] {
            assert_eq!(import.value(text), Ok(64.0));
        }
        for text in
            ["TCC_HIT_max", "TCC_HIT_avr", "TCC_HIT[0]", "reduce(TCC_HIT,sum,[DIMENSION_XCC])", "reduce(TCC_HIT+1,sum)"]
        {
            assert_eq!(import.value(text).unwrap_err().kind(), ErrorKind::NeedsCells, "{text}");
        }
        assert_eq!(
            import.evaluate("TCC_HIT", &Options::table().keep([Xcc])).unwrap_err().kind(),
            ErrorKind::NeedsCells
        );
    }
    let cycles = |arch| Dispatch::on(arch).total("GRBM_GUI_ACTIVE", 5.0).total("GRBM_COUNT", 10.0).value("GPU_UTIL");
    assert_eq!(cycles("gfx90a"), Ok(50.0), "one die has one cell");
    assert_eq!(cycles("gfx942").unwrap_err().missing(), ["GRBM_COUNT", "GRBM_GUI_ACTIVE"]);
}

#[test]
fn a_recorded_metric_answers_its_name() {
    let mut import =
        l2().total("L2CacheHit", 42.0).total("Theirs", 7.0).total("MfmaFlops", 9.0).total("TCC_REQ_max", 3.0);
    assert_eq!(import.value("L2CacheHit + Theirs + reduce(TCC_REQ,max)"), Ok(52.0));
    assert_eq!(import.value("l2_hit_pct"), Ok(80.0));
    assert_eq!(import.value("reduce(MfmaFlops,max)").unwrap_err().kind(), ErrorKind::NeedsCells);
    import.definitions.define("L2CacheHit", "1").unwrap();
    assert_eq!(import.value("L2CacheHit"), Ok(1.0));

    let no_agent = Dispatch::on("").total("FETCH_SIZE", 2.0).total("TCC_HIT_sum", 1.0).total("TCC_MISS_sum", 3.0);
    assert_eq!((no_agent.value("hbm_read_bytes"), no_agent.value("l2_hit_pct")), (Ok(2048.0), Ok(25.0)));
    assert_eq!(no_agent.value("ipc").unwrap_err().missing(), ["SQ_BUSY_CU_CYCLES", "SQ_INSTS"]);
}

#[test]
fn estimates_give_way_to_exact_values() {
    let overview = Dispatch::on("gfx90a").total("GRBM_GUI_ACTIVE", 1.0).total("SQ_WAVE_CYCLES", 416.0);
    assert_eq!(overview.value("occupancy_estimate_pct"), Ok(50.0));
    assert_eq!(overview.value("occupancy_pct").unwrap_err().missing(), ["accumulate(SQ_LEVEL_WAVES,HIGH_RES)"]);
    assert_eq!(overview.total("SQ_LEVEL_WAVES_ACCUM", 832.0).value("occupancy_estimate_pct"), Ok(25.0));
}

#[test]
fn terms_can_be_pooled_between_the_stages() {
    let mut dispatch = Dispatch::on("gfx942");
    dispatch.definitions.define("rate", "(A + reduce(B,max)) / duration_ns").unwrap();
    let offers = [Offer::total("A"), Offer::cells("B", Shape::new([(Xcc, 2)]).unwrap())];
    let program =
        Program::compile(&dispatch.definitions, &["rate", "A"], &offers, &dispatch.constants, &Options::table());
    let [Ok(rate), Ok(plain)] = program.metrics() else { panic!() };
    assert!(rate.is_rate && !plain.is_rate && rate.terms.contains(&plain.terms[0]));
    assert_eq!(program.terms().iter().map(|term| term.is_duration).collect::<Vec<_>>(), [false, false, true]);

    let inputs = [Column::Counts(&[10, 30]), Column::Counts(&[1, 5, 7, 2]), Column::Values(&[1.0, 12.0])];
    let terms = program.evaluate_terms(&rate.terms, &inputs, 2).unwrap();
    let means: Vec<[f64; 1]> = terms.iter().map(|term| [(term[0] + term[1]) / 2.0]).collect();
    assert_eq!(program.apply(0, &means.iter().map(|mean| &mean[..]).collect::<Vec<_>>(), 1), Ok(vec![4.0]));

    let one_pass = [inputs[0], Column::Absent, inputs[2]];
    assert!(program.evaluate(&one_pass, 2).unwrap()[0][0].is_nan());
    assert_eq!(program.evaluate(&inputs, 3).unwrap_err().kind(), ErrorKind::Shape);
}

#[test]
fn sums_do_not_wrap() {
    let dispatch = Dispatch::on("gfx942");
    let offers = [Offer::cells("A", Shape::new([(Xcc, 4)]).unwrap())];
    let program = Program::compile(&dispatch.definitions, &["A"], &offers, &dispatch.constants, &Options::table());
    assert_eq!(program.evaluate(&[Column::Counts(&[1 << 63; 4])], 1).unwrap(), [[2f64.powi(65)]]);
    assert_eq!(program.evaluate(&[Column::Counts(&[1 << 61; 4])], 1).unwrap(), [[2f64.powi(63)]]);
}
