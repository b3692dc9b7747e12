//! `ranalyze timeline` and the summary's opening, on made-up programs.

use rcap_format::CopyDirection::{DeviceToHost, HostToDevice};
use rcap_format::{ProcessId, Source};
use serde_json::{Value, json};

use crate::fixture::script::{MS, Script, US, careless_training};
use crate::fixture::{GPU, Recording, row};
use crate::harness::Folder;

fn timeline(recording: &Recording, flags: &str) -> Value {
    Folder::with(recording).run(&format!("timeline run.rcap --format json {flags}")).json()
}

/// Each finding's label, and the microseconds that it would save.
fn findings(timeline: &Value) -> Vec<(&str, u64)> {
    let list = timeline["findings"].as_array().unwrap().iter();
    list.map(|it| (it["finding"].as_str().unwrap(), it["saving_ns"].as_f64().unwrap() as u64 / US)).collect()
}

fn steps(recording: &Recording) -> Value {
    let steps = &timeline(recording, "")["gpus"][0]["steps"];
    json!([steps["range"], steps["count"], steps["warm_up"], steps["median_ns"].as_f64().map(|ns| ns as u64 / US)])
}

#[test]
fn each_mistake_is_named_with_its_line_and_start_up_is_kept_apart() {
    let timeline = timeline(&careless_training(), "");
    let gpu = &timeline["gpus"][0];
    assert_eq!(steps(&careless_training()), json!(["step", 5, 1, 35_832]));
    assert_eq!(gpu["startup"]["idle_causes_ns"]["host_code"], 500 * MS);
    assert_eq!(gpu["steady"]["span_ns"], 5 * 35_832 * US);
    // The waits hide as much of the loader as they blocked for: about the kernels' 11 ms, and the copy's 0.4.
    let expected =
        [("slow host code", 100_000), ("blocking waits", 56_640), ("allocation", 20_000), ("pageable copies", 4_075)];
    assert_eq!(findings(&timeline), expected);
    let evidence = |at: usize| timeline["findings"][at]["evidence"].as_str().unwrap();
    assert!(evidence(0).ends_with("within the range step/load, before hipMalloc at train.py:10"), "{}", evidence(0));
    assert!(evidence(1).ends_with("hipStreamSynchronize in aten::item at train.py:12"), "{}", evidence(1));
    assert_eq!(timeline["findings"][0]["gain_pct"].as_f64().unwrap().round(), 126.0);

    let gap = &gpu["longest_gaps"][0];
    assert_eq!(
        (&gap["cause"], &gap["in_startup"], &gap["range"]),
        (&json!("host_code"), &json!(true), &json!("step/forward"))
    );
    assert_eq!(gap["previous_call"]["call"], "hipMemcpy");
    assert_eq!(gap["launch"]["stack"], json!(["aten::mm", "main (train.py:11)"]));
    let memory = &gpu["memory"];
    assert_eq!([&memory["peak_bytes"], &memory["final_bytes"], &memory["allocations"]], [4 << 20, 0, 6]);
    assert!(!timeline.to_string().contains("/home/me"));
}

#[test]
fn the_summary_opens_with_the_time_and_the_largest_loss() {
    let folder = Folder::with(&careless_training());
    let summary = folder.run("run.rcap");
    let (opening, _) = summary.out.split_once("\n\n").unwrap();
    for text in
        ["5 steps of 35.8 ms", "start-up 511 ms", "largest loss: slow host code", "train.py:10", "pageable copies"]
    {
        assert!(opening.contains(text), "{text} is not in:\n{opening}");
    }
    let json = folder.run("run.rcap --format json").json();
    assert_eq!(json["priorities"][0]["finding"], "slow host code");
    assert_eq!(json["timeline"]["gpus"][0]["span_ns"], json["gpus"][0]["span_ns"]);
}

/// The finding on waits, if there is one: the microseconds that it would save, and its evidence.
fn waits(script: &mut Script) -> Option<(u64, String)> {
    let timeline = timeline(&script.finish(), "");
    let mut all = ["findings", "minor_findings"].into_iter().flat_map(|key| timeline[key].as_array().unwrap());
    let found = all.find(|it| it["finding"] == "blocking waits")?;
    Some((found["saving_ns"].as_f64().unwrap() as u64 / US, found["evidence"].as_str().unwrap().into()))
}

#[test]
fn each_steps_wait_is_blamed_and_not_a_longer_one_before_it() {
    fn step(script: &mut Script, kernel_ns: u64, line: u32) -> &mut Script {
        script.range("step", |it| it.at(1, "").compute(MS).launch("a", kernel_ns).at(line, "").synchronize())
    }
    let mut script = Script::default();
    script.repeat(8, |it, _| step(it, 4 * MS, 2));
    step(&mut script, 100 * MS, 3).repeat(12, |it, _| step(it, 4 * MS, 2));
    let (saving_us, evidence) = waits(&mut script).unwrap();
    assert_eq!(saving_us, 20 * (10 + 1000 + 5));
    assert!(evidence.ends_with("20 calls (1 a step); 95% of it in hipStreamSynchronize at train.py:2"), "{evidence}");
}

#[test]
fn the_first_of_several_waits_in_a_row_is_blamed_and_each_counts_once() {
    let mut script = Script::default();
    script.repeat(11, |it, _| {
        it.range("step", |it| {
            it.compute(2 * MS).launch("a", 10 * MS).at(2, "").synchronize();
            it.at(3, "").repeat(2, |it, _| it.launch("b", 10 * US).synchronize())
        })
    });
    let (_, evidence) = waits(&mut script).unwrap();
    assert!(evidence.ends_with("32 calls (3 a step); 98% of it in hipStreamSynchronize at train.py:2"), "{evidence}");
}

#[test]
fn a_wait_of_start_up_is_not_blamed_for_the_host_code_that_follows() {
    fn load(script: &mut Script) -> &mut Script {
        script.compute(MS).launch("load", 900 * MS).synchronize().compute(300 * MS)
    }
    fn work(script: &mut Script) -> &mut Script {
        script.compute(5 * MS).launch("a", MS)
    }
    assert_eq!(waits(load(&mut Script::default()).repeat(20, |it, _| it.range("step", work))), None);
    assert_eq!(waits(load(&mut Script::default()).repeat(20, |it, _| work(it))), None);
    // Here it waits for the last kernel of start-up, and only its return falls in the steady state.
    let mut script = Script::default();
    script.launch("a", MS).compute(300 * MS).launch("load", 900 * MS).synchronize().repeat(20, |it, _| work(it));
    assert_eq!(waits(&mut script), None);
    // The wait ends the first step, which is a warm-up. It could have hidden the second step's 5 ms, and no more.
    let mut script = Script::default();
    script.range("step", |it| it.launch("a", 900 * MS).synchronize()).repeat(20, |it, _| it.range("step", work));
    assert_eq!(waits(&mut script).unwrap().0, 10 + 5000 + 5);
}

#[test]
fn an_asynchronous_copy_is_a_wait_only_if_it_blocks() {
    let with_copy = |blocked_ns: u64, is_pageable: Option<bool>| {
        waits(Script::default().repeat(10, |script, _| {
            script.range("step", |script| {
                script.compute(MS).launch("a", blocked_ns);
                script.call("hipMemcpyAsync", blocked_ns + 10 * US).call.pageable = is_pageable;
                script
            })
        }))
    };
    assert_eq!(with_copy(20 * US, None), None);
    // The first copy also waits for the latency of a launch, which precedes the span.
    assert_eq!(with_copy(20 * US, Some(true)).unwrap().0, 9 * 20 + 2);
    assert_eq!(with_copy(500 * US, None).unwrap().0, 9 * 500 + 2);
}

#[test]
fn a_gain_that_is_only_the_steady_states_says_so() {
    fn steps(script: &mut Script) -> &mut Script {
        script.repeat(10, |it, _| it.range("step", |it| it.compute(5 * MS).launch("a", MS)))
    }
    fn busy(script: &mut Script) -> &mut Script {
        script.launch("b", 100 * MS).synchronize()
    }
    let says_so = |script: &mut Script| {
        let summary = Folder::with(&script.finish()).run("run.rcap").out;
        assert!(summary.contains("largest loss: slow host code"), "{summary}");
        summary.contains("without, in the steady state)")
    };
    assert!(!says_so(steps(&mut Script::default())));
    assert!(says_so(steps(busy(&mut Script::default()))), "work precedes the steps");
}

#[test]
fn a_gap_of_a_launchs_length_is_not_called_long() {
    let summary = |pause_ns: u64| {
        let pause = |number| if number % 10 == 5 { pause_ns } else { 0 };
        let mut script = Script::default();
        script.repeat(40, |it, number| it.compute(10 * US + pause(number)).launch("a", 3 * US));
        Folder::with(&script.finish()).run("run.rcap").out
    };
    assert!(summary(300 * US).contains("4 long gaps") && !summary(100 * US).contains("long gap"));
}

#[test]
fn short_kernels_are_launch_bound_unless_a_graph_launches_them() {
    let eager = Script::default().repeat(101, |script, _| script.compute(15 * US).launch("tiny", 3 * US)).finish();
    assert_eq!(findings(&timeline(&eager, "")), [("launch-bound", 1700)]);
    let graphs = Script::default().repeat(10, |script, _| script.compute(15 * US).graph(1, 100, 3 * US)).finish();
    assert_eq!(findings(&timeline(&graphs, "")), []);
    Folder::with(&graphs).run("timeline run.rcap").says("nothing outside the kernels");
}

#[test]
fn data_that_crosses_the_bus_in_every_step_leads_with_calls_or_without() {
    let mut script = Script::default();
    script.repeat(10, |script, _| {
        script.copy(HostToDevice, 8 << 20, false).launch("stencil", 100 * US).copy(DeviceToHost, 8 << 20, false)
    });
    let mut recording = script.finish();
    for _ in 0..2 {
        let timeline = timeline(&recording, "");
        assert_eq!(findings(&timeline)[0].0, "repeated copies");
        assert!(timeline["findings"][0]["next_step"].as_str().unwrap().starts_with("keep the data on the GPU"));
        recording.events.clear();
    }
}

#[test]
fn a_host_that_is_ahead_is_not_blamed() {
    let mut recording = Recording::new();
    recording.call("hipLaunchKernel", 0, 10, 1);
    recording.call("hipLaunchKernel", 10, 20, 2);
    recording.call("hipDeviceSynchronize", 20, 9 * MS, 3);
    let rows = [row(1, "a", 0, &[]).at(100, MS).launched_by(1), row(2, "a", 0, &[]).at(8 * MS, 9 * MS).launched_by(2)];
    recording.add(Source::default(), &rows);
    assert_eq!(findings(&timeline(&recording, "")), [("queued work held back", 7000)]);
}

#[test]
fn polling_is_waiting_and_a_captured_launch_is_not_launching() {
    let mut script = Script::default();
    script.launch("a", US).compute(3 * US).call("hipEventQuery", 700).call.result = Some(600);
    script.call("hipLaunchKernel", 90).call.captured = true;
    let causes = &timeline(&script.launch("a", US).finish(), "")["gpus"][0]["idle_causes_ns"];
    assert_eq!([&causes["in_wait"], &causes["in_other_call"], &causes["in_other_launch"]], [700, 90, 0]);
}

#[test]
fn steps_are_found_however_the_program_marks_them() {
    fn work(script: &mut Script) -> &mut Script {
        script.launch("a", 983 * US).synchronize()
    }
    let run = |times, body: fn(&mut Script, u64) -> &mut Script| steps(&Script::default().repeat(times, body).finish());
    assert_eq!(run(4, |it, n| it.range(&format!("ProfilerStep#{n}"), work)), json!(["ProfilerStep#N", 4, 0, 1000]));
    assert_eq!(run(4, |it, n| it.range(&format!("iteration {}", 9 + n), work)), json!(["iteration N", 4, 0, 1000]));
    assert_eq!(run(4, |it, _| it.range("load", work).range("forward", work)), json!(["load", 4, 0, 2000]));
    assert_eq!(run(4, |it, _| it.range("zero", work).range("Adam.step", work)), json!(["zero", 4, 0, 2000]));
    assert_eq!(
        run(2, |it, _| it.range("epoch", |it| it.repeat(3, |it, _| it.range("batch", work)))),
        json!(["epoch/batch", 6, 0, 1000])
    );
    assert_eq!(run(5, |it, n| it.graph(n as u32 % 4 / 3, 1, 983 * US).synchronize()), json!([null, 5, 0, 1000]));
    // Piecewise graphs: one for the start of the model, and one that each layer launches.
    let pieces = run(4, |it, _| it.graph(0, 1, 983 * US).repeat(5, |it, _| it.graph(1, 1, MS)).synchronize());
    assert_eq!(pieces, json!([null, 4, 0, 6000]));

    let none = json!([null, null, null, null]);
    assert_eq!(run(4, |it, n| it.range(&format!("phase{n}"), work)), none);
    let mut script = Script::default();
    script.repeat(3, |it, _| it.range("upload", work)).compute(MS).repeat(100, |it, _| work(it));
    assert_eq!(steps(&script.finish()), none, "a range that holds little of the work is no step");
}

#[test]
fn without_steps_a_slow_start_ends_with_the_last_new_kernel() {
    let program = |compile_ns: u64| {
        let mut script = Script::default();
        script
            .launch("a", MS)
            .compute(compile_ns)
            .launch("b", MS)
            .repeat(20, |it, _| it.launch("a", MS).launch("b", MS));
        timeline(&script.finish(), "")
    };
    let slow = program(300 * MS);
    assert_eq!((&slow["gpus"][0]["startup"]["kernels"], findings(&slow)), (&json!(2), vec![]));
    assert_eq!(program(0)["gpus"][0]["startup"], Value::Null);
}

#[test]
fn the_filters_choose_work_and_never_turn_other_work_into_idle_time() {
    let recording = careless_training();
    let gpu = |flags: &str| timeline(&recording, flags)["gpus"][0].clone();
    let relu = gpu("--kernel relu");
    assert_eq!([&relu["span_ns"], &relu["idle_ns"], &relu["copies"]], [6 * MS, 0, 0]);
    let [whole, load, forward] =
        ["", "--range load", "--range forward"].map(|flags| gpu(flags)["span_ns"].as_u64().unwrap());
    assert_eq!(load + forward, whole);
    assert_eq!(gpu("--time 530ms..531ms")["busy_ns"], MS);
    Folder::with(&recording).run("timeline run.rcap --gpu 5").warns("the filters match nothing");
}

#[test]
fn the_gaps_of_a_serialised_run_are_the_profilers() {
    let mut recording = careless_training();
    recording.run().serialised = true;
    let timeline = timeline(&recording, "");
    assert_eq!(timeline["gpus"][0]["idle_causes_ns"]["profiler"], timeline["gpus"][0]["idle_ns"]);
    assert_eq!(timeline["messages"][0]["code"], "not_the_programs_timeline");
    assert_eq!((&timeline["gpus"][0]["steps"], findings(&timeline)), (&Value::Null, vec![]));
}

#[test]
fn a_stretch_that_was_not_recorded_is_not_idle_time() {
    let launches = |ids: std::ops::Range<u64>| ids.map(|id| row(id, "a", 900 * US, &[])).collect::<Vec<_>>();
    let mut recording = Recording::new();
    // The pause lies between batches that are neither the first nor the last.
    for first in [1, 11, 21, 31, 541, 551, 561, 571] {
        recording.add(Source::default(), &launches(first..first + 10));
    }
    assert_eq!(timeline(&recording, "")["gpus"][0]["unrecorded_ns"], 0, "another tool's numbers may have holes");
    recording.run().tool = "rcap 0.1.0".into();
    let gpu = &timeline(&recording, "")["gpus"][0];
    assert_eq!([&gpu["unrecorded_ns"], &gpu["idle_ns"]], [500_100 * US, 78 * 100 * US]);
    Folder::with(&recording).run("run.rcap").says("idle for 7.80 ms of 79.8 ms").warns("leaves out 500 ms");
}

#[test]
fn processes_that_share_a_gpu_fill_each_others_gaps() {
    let mut recording = Recording::of(Vec::new(), &[row(1, "a", 0, &[]).at(0, 100), row(2, "a", 0, &[]).at(300, 400)]);
    recording.process(1).pid = Some(101);
    recording.add(Source::new(ProcessId(1), GPU, None), &[row(1, "b", 0, &[]).at(50, 250).launched_by(1)]);
    // The other process's call has the same id.
    recording.call("hipLaunchKernel", 0, 5, 1);
    let gpu = &timeline(&recording, "")["gpus"][0];
    assert_eq!(
        [&gpu["span_ns"], &gpu["idle_causes_ns"]["unknown"], &gpu["launch_delay"]],
        [&json!(400), &json!(50), &Value::Null]
    );
}

#[test]
fn ranges_have_quantiles_of_their_own_and_obey_the_filters() {
    let folder = Folder::with(&careless_training());
    let ranges = |flags: &str| {
        folder.csv(&format!("table run.rcap --by range {flags}")).columns("range,calls,median_wall_ns,wall_ns")
    };
    assert!(ranges("").starts_with("step/forward,6,10000,500060000 step,6,35832000,"), "{}", ranges(""));
    assert_eq!(
        ranges("--launches 2-"),
        "step/forward,5,10000,50000 step,5,35832000,179160000 step/load,5,23815000,119075000"
    );
    assert_eq!(ranges("--kernel gemm --launches 1"), "step/forward,1,500010000,500010000");
    let p99 = folder.csv("table run.rcap --by range --range forward").columns("p99_wall_ns");
    assert_eq!(p99.parse::<f64>().unwrap().round(), 475_010_000.0);
}
