//! The traces of torch.profiler.

use rcap_format::{Collective, CollectiveOperation, Event, EventKind, Reading};
use serde_json::{Value, json};

use crate::support::*;

const WORK: [&str; 8] = [
    "1500..1750 early 0/0 gpu=2 stream=0",
    "5000..7001 gemm 512/256 gpu=2 stream=0 in ProfilerStep#3",
    "13000..19000 ncclDevKernel_Generic 2048/256 gpu=2 stream=4 in ProfilerStep#3",
    "34000..35000 node 0/0 gpu=2 stream=0 graph=0 node=1 in ProfilerStep#3",
    "44000..45000 node 0/0 gpu=2 stream=0 graph=0 node=1 in ProfilerStep#3",
    "22000..23000 host_to_device bytes=128 gpu=2 stream=0 in ProfilerStep#3",
    "32000..33000 fill gpu=2 stream=0 graph=0 node=0 in ProfilerStep#3",
    "42000..43000 fill gpu=2 stream=0 graph=0 node=0 in ProfilerStep#3",
];

fn trace() -> String {
    text("kineto.json")
}

fn import(bytes: impl AsRef<[u8]>) -> Imported {
    Folder::new().with("trace.json", bytes).run()
}

#[test]
fn calls_get_their_stacks_and_arguments_and_work_its_range_and_graph() {
    let run = import(trace());
    let linear = "> step@train.py:12 > forward@torch/nn/modules/linear.py:124 > linear > aten::addmm[32,64][8][8]";
    assert_eq!(
        run.calls(),
        [
            &format!("2400 hipMalloc bytes=2048 {linear}"),
            &format!("3001 hipExtModuleLaunchKernel stream=0 {linear}"),
            "11000 hipExtLaunchKernel stream=4 > step@train.py:12 > record_param_comms",
            "20000 hipMemcpyAsync stream=0 bytes=128 to=32 from=16 pageable=1 host_to_device > step@train.py:12",
            "30000 hipGraphLaunch stream=0 graph=0 > step@train.py:12",
            "40000 hipGraphLaunch stream=0 graph=0 > step@train.py:12",
        ]
    );
    assert_eq!(run.work(), WORK);
    let [sum] = run.all_of::<Collective>()[..] else { panic!("expected one collective") };
    assert_eq!((sum.operation, sum.bytes, sum.sequence), (CollectiveOperation::ReduceScatter, Some(2048), Some(9)));
    assert_eq!((sum.rank, sum.size, sum.correlation), (Some(1), Some(4), Some(6)));
    assert_eq!(run.all_of::<Event>().iter().filter(|event| matches!(event.kind, EventKind::Operator(_))).count(), 2);
    assert_eq!(run.all_of::<Reading>().iter().map(|reading| reading.value).collect::<Vec<_>>(), [512.0, 2048.0]);
    assert_eq!((run.gpu().arch.as_str(), run.ranks(), run.warnings()), ("gfx942", vec![(Some(1), "")], String::new()));
}

#[test]
fn the_forms_of_other_releases_and_of_files_saved_again_give_the_same() {
    let (original, expected) = (trace(), import(trace()).calls());
    let mut json: Value = serde_json::from_str(&original).unwrap();
    fastrand::Rng::with_seed(5).shuffle(json["traceEvents"].as_array_mut().unwrap());
    json.sort_all_objects();
    let older = [
        ("\"kernel\"", "\"Kernel\""),
        ("cuda_runtime", "Runtime"),
        ("cpu_op", "Operator"),
        ("\"user_annotation", "\"Operator"),
        ("\"tid\": 77", "\"tid\": \"77\""),
    ];
    let (before_name, after_name) = original.split_once("threading").unwrap();
    let swapped = original.replace("[512, 1, 1], \"block\": [256", "[256, 1, 1], \"block\": [512");
    let forms: [Vec<u8>; 10] = [
        original.replace("\"AMD Instinct MI300X\"", "null").into(),
        gzip(&original),
        format!("{json:#}").into(),
        format!("\u{feff}{}", original.replace('\n', "\r\n")).into(),
        older.iter().fold(original.clone(), |text, (new, old)| text.replace(new, old)).into(),
        original.replace("0.128", "inf").into(),
        original.replace("\n  ],", ",\n  ],").into(),
        [before_name.as_bytes(), b"\xff\x01", after_name.as_bytes()].concat(),
        swapped.replace("[8, 1, 1], \"block\": [256", "[256, 1, 1], \"block\": [2048").into(),
        json!({"traceEvents": json["traceEvents"]}).to_string().into(),
    ];
    for (index, form) in forms.into_iter().enumerate() {
        let run = import(form);
        assert_eq!(
            (run.work(), run.calls(), run.warnings()),
            (WORK.map(String::from).into(), expected.clone(), String::new()),
            "{index}"
        );
    }
}

/// The fixture's events of some categories, with no header, as a filter such as `jq` leaves them.
fn only(categories: &[&str]) -> String {
    let mut json: Value = serde_json::from_str(&trace()).unwrap();
    json["traceEvents"].as_array_mut().unwrap().retain(|event| categories.iter().any(|&it| event["cat"] == it));
    json!({"traceEvents": json["traceEvents"]}).to_string()
}

#[test]
fn kernels_alone_are_a_trace() {
    let run = import(only(&["kernel"]));
    assert_eq!(run.work().len(), 5);
}

#[test]
fn a_trace_of_the_host_alone_says_how_to_record_the_gpu() {
    assert_says(&import(only(&["cpu_op", "user_annotation"])).warnings(), "ProfilerActivity.CUDA");
    assert_eq!(import(only(&["cpu_op", "cuda_runtime"])).warnings(), "");
}

#[test]
fn an_event_that_is_not_json_is_left_out_with_a_warning() {
    let run = import(trace().replace("threading.py", "{\"device\": \"cpu\"}"));
    assert_eq!(run.work(), WORK);
    assert_says(&run.warnings(), "not valid JSON are left out: 1, the first ending on line 11");
}

#[test]
fn each_fault_has_its_own_message() {
    let original = trace();
    let list = |event: &str, count| format!("{{\"schemaVersion\": 1, \"traceEvents\": [{}]}}", event.repeat(count));
    let call = r#"{"ph": "X", "cat": "cuda_runtime", "pid": PID, "ts": 1, "dur": 1, "args": {"correlation": 1}},"#;
    let event =
        |category, ts: u32, dur| json!({"ph": "X", "cat": category, "name": ts.to_string(), "ts": ts, "dur": dur});
    let staggered: String =
        (0..200).map(|at| format!("{},{},", event("cpu_op", at, 500), event("cuda_runtime", 500 + at, 0))).collect();
    let cases = [
        (list(&staggered, 1), "at most 16 stacks for each event"),
        (original[..original.len() / 2].to_owned(), "the file is cut short"),
        (original.replace("3.001,", "\"soon\","), "line 20: expected microseconds in an event's `ts`, found `soon`"),
        (original.replace("\"numSms\": 304", "\"numSms\": \"many\""), "invalid type: string \"many\""),
        (original.replace("\"rank\": 1", "\"rank\": []"), "line 4: expected a rank and the size of its job"),
        (original.repeat(2), "expected the end of the file"),
        (list("", 0), "found a trace without any"),
        (list("7,", 1), "expected an event, found `7,]}`"),
        (list(&(call.replace("PID", "1") + &call.replace("PID", "2")), 1), "give the file of each rank"),
        (list("{x},", 10_002), "at most 10000 malformed events"),
        (
            list(&(0..17_000).map(|pid| call.replace("PID", &pid.to_string())).collect::<String>(), 1),
            "at most 16384 processes",
        ),
        (list(&format!("{{\"name\": \"{}", "x".repeat(18 << 20)), 1), "to end within 16 MiB"),
    ];
    for (text, expected) in cases {
        assert_says(&refusal("trace.json", text), expected);
    }
    assert_says(&refusal("trace.json.gz", gzip(list("{},", 600_000))), "events in a file of this length");
}

#[test]
fn other_files_in_chromes_format_are_passed_over() {
    let of_rocprof = r#"{"traceEvents": [{"ph": "X", "name": "k", "pid": 4, "ts": "1", "dur": "2"}]}"#;
    assert_eq!(Folder::copy_of("trace").with("results.json", of_rocprof).run().warnings(), "");
}

fn of_rank(rank: u32, gpu: u32, later_ns: u64) -> String {
    let text = trace().replace("\"rank\": 1", &format!("\"rank\": {rank}"));
    let text = text.replace("\"device\": 2", &format!("\"device\": {gpu}"));
    text.replace("1700000000000000000", &(1_700_000_000_000_000_000 + later_ns).to_string())
}

#[test]
fn ranks_are_one_run_on_one_time_axis_and_later_traces_another() {
    let hour_ns = 3_600_000_000_000;
    let files = [
        ("b", of_rank(0, 2, 0)),
        ("a", of_rank(1, 3, 500)),
        ("c", of_rank(0, 2, hour_ns)),
        ("d", of_rank(1, 3, hour_ns)),
    ];
    let runs = files.iter().fold(Folder::new(), |folder, (name, text)| folder.with(name, text)).runs();
    assert_eq!(runs.iter().map(Imported::ranks).collect::<Vec<_>>(), [[(Some(0), ""), (Some(1), "")]; 2]);
    let early: Vec<String> = runs[0].work().into_iter().filter(|line| line.contains("early")).collect();
    assert_eq!(early, ["1500..1750 early 0/0 gpu=2 stream=0", "2000..2250 early 0/0 gpu=3 stream=0"]);
}

#[test]
fn hosts_are_told_by_the_trace_or_its_name_or_by_a_gpu_that_comes_again() {
    let ranks = [of_rank(0, 2, 0), of_rank(1, 3, 0), of_rank(2, 2, 0)];
    let unnamed = (0..3).fold(Folder::new(), |folder, at| folder.with(format!("{at}.json"), &ranks[at])).run();
    assert_eq!(
        unnamed.ranks().iter().map(|it| it.1).collect::<Vec<_>>(),
        [0, 0, 2].map(|rank| format!("(host of rank {rank})"))
    );
    assert_eq!(unnamed.0.metadata().agents.len(), 3);
    let stated = ranks[2].replace("\"traceName\"", "\"host_name\": \"node9\", \"traceName\"");
    let named = Folder::new().with("node-1_77.1758927066.pt.trace.json", &ranks[0]).with("b.json", stated).run();
    assert_eq!(named.ranks(), [(Some(0), "node-1"), (Some(2), "node9")]);
}

/// The files are longer than the reader's buffer, and their scopes overlap in every way.
#[test]
fn the_stack_of_a_call_is_every_scope_of_its_thread_that_covers_it() {
    for seed in 0..3 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut span = |longest| {
            let start = random.u64(1..20_000);
            (random.u32(1..3), start, start + random.u64(..longest), random.usize(..3000))
        };
        let mut scopes: Vec<_> = (0..600).map(|_| span(400)).collect();
        let calls: Vec<_> = (0..400).map(|_| span(20)).collect();
        let event = |category: &str, name: String, &(thread, start, end, padding): &(u32, u64, u64, usize)| {
            let arguments = json!({"padding": "},{".repeat(padding / 3)});
            json!({"ph": "X", "cat": category, "name": name, "pid": 1, "tid": thread, "ts": start, "dur": end - start, "args": arguments})
        };
        let name = |&(_, start, end, _): &(u32, u64, u64, usize)| format!("{start}-{end}");
        let of_scopes =
            scopes.iter().map(|scope| event(["cpu_op", "python_function"][scope.3 % 2], name(scope), scope));
        let events: Vec<Value> =
            of_scopes.chain(calls.iter().map(|call| event("cuda_runtime", "hipFree".into(), call))).collect();
        let run = import(json!({"schemaVersion": 1, "traceEvents": events}).to_string());

        scopes.sort_by_key(|&(_, start, end, _)| (start, std::cmp::Reverse(end)));
        let imported: Vec<Event> =
            run.all_of::<Event>().into_iter().filter(|event| matches!(event.kind, EventKind::Call(_))).collect();
        assert_eq!(imported.len(), calls.len());
        for Event { thread, time, stack, .. } in imported {
            let covers = |scope: &&(u32, u64, u64, usize)| {
                scope.0 == thread.0 && scope.1 * 1000 <= time.start_ns && scope.2 * 1000 >= time.end_ns
            };
            assert_eq!(run.stack(stack), scopes.iter().filter(covers).map(name).collect::<Vec<_>>(), "seed {seed}");
        }
    }
}
