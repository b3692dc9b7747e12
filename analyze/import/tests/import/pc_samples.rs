//! PC samples from databases, and from files that are damaged or were saved again.

use rcap_format::{InstructionType, PcSample, StallReason};

use crate::database::{PROCESS, database};
use crate::support::*;

const CSV: &str = "77_pc_sampling_stochastic.csv";
const FULL_MASK: &str = "18446744073709551615";

fn csv() -> String {
    text(&format!("pc-samples/{CSV}"))
}

fn samples(run: &Imported) -> Vec<PcSample> {
    run.0.chunks::<PcSample>().iter().flat_map(|chunk| run.0.read(chunk).unwrap()).collect()
}

fn instructions(run: &Imported) -> Vec<Option<String>> {
    let text = |sample: PcSample| {
        let (hash, address) = (run.0.metadata().code_objects[&sample.code_object?].hash, sample.address?);
        let code = rcap_code::CodeReader::new(&run.0).functions_at(hash, [address]).unwrap();
        code.instruction(address).unwrap().1.text.as_deref().map(String::from)
    };
    samples(run).into_iter().map(text).collect()
}

#[test]
fn a_database_has_both_methods_and_the_text_of_some_instructions() {
    let script = (PROCESS.to_owned() + &text("77_pc_samples.sql")).replace('@', "_g");
    let run = Folder::new().with("77_results.db", database(&script)).run();
    let found = samples(&run).into_iter().map(|sample| {
        (
            sample.address,
            sample.exec_mask,
            sample.state.issued,
            sample.state.instruction_type,
            sample.state.stall_reason,
        )
    });
    let expected = [
        (Some(4120), Some(3), None, None, None),
        (Some(4112), Some(u64::MAX), Some(false), None, Some(StallReason::WaitCount)),
        (Some(4116), Some(0xffff), Some(true), Some(InstructionType::Valu), None),
    ];
    assert_eq!(found.collect::<Vec<_>>(), expected);
    assert_eq!(instructions(&run), [None, Some("s_waitcnt vmcnt(0)".into()), None]);
    assert_says(&refusal("a.db", database(&script.replace("'65535'", "'all'"))), "invalid digit");
}

#[test]
fn masks_that_a_spreadsheet_rounded_are_unknown() {
    for rounded in ["1.84467E+19", "18446744073709500000", "18446744073709600000", "1.8446744073709552e+19"] {
        let run = Folder::new().with(CSV, csv().replace(FULL_MASK, rounded)).run();
        assert_says(&run.warnings(), "execution masks are rounded");
        assert_eq!(samples(&run).iter().map(|sample| sample.exec_mask).collect::<Vec<_>>(), [None; 5], "{rounded}");
    }
    let run = Folder::new().with(CSV, csv().replace(",65535,", ",65535.0,")).run();
    assert_eq!((samples(&run)[2].exec_mask, run.warnings()), (Some(0xffff), String::new()));
}

#[test]
fn other_blanks_round_and_in_instructions_change_nothing() {
    for (name, original) in [(CSV, csv()), ("code.json", text("code.json"))] {
        let changed = original.replace("s_waitcnt vm", " s_waitcnt\u{a0}vm").replace("\"; _Z", "\" ; _Z");
        assert_ne!(changed, original);
        let [found, expected] = [changed, original].map(|text| Folder::new().with(name, text).run());
        assert_eq!((instructions(&found), samples(&found)), (instructions(&expected), samples(&expected)), "{name}");
        assert_eq!(found.0.metadata().kernels, expected.0.metadata().kernels, "{name}");
    }
}

#[test]
fn a_reason_of_a_later_release_is_null_with_a_warning() {
    let run = Folder::new().with(CSV, csv().replace("BARRIER_WAIT", "NEW_WAIT")).run();
    assert_says(&run.warnings(), "such as `NEW_WAIT`");
    assert_eq!((samples(&run)[3].state.issued, samples(&run)[3].state.stall_reason), (Some(false), None));
}

#[test]
fn damage_is_named() {
    let (json, listing) = (text("pc-samples/77_results.json"), text("code.json"));
    for (name, text, cause) in [
        (CSV, csv().replace(",65535,", ",-1,"), "line 4: expected a mask of 64 bits in column `Exec_Mask`"),
        (CSV, csv().replace("4,1,\"ROC", "4,7,\"ROC"), "line 4: expected 0 or 1 in column `Wave_Issued_Instruction`"),
        (CSV, csv().replace("Wave_Issued_Instruction", "Other"), "expected a column `Wave_Issued_Instruction`"),
        (CSV, csv() + ",,,,,,,,,37\n", "line 7: expected a time in column `Sample_Timestamp`"),
        (CSV, csv().lines().next().unwrap().to_owned(), "expected a sample after the header"),
        ("a.json", json.replace("\"inst_index\":2", "\"inst_index\":3"), "instruction 3 in the list"),
        ("a.json", json[..json.len() - 100].to_owned(), "the file is cut short"),
        ("code.json", listing.replace(",42,", ",41,"), "expected at most 41 stall reasons at address 4104"),
        ("code.json", listing.replace("PC_Issued", "Issued"), "expected the header"),
        (
            "code.json",
            r#"{"code":[["s_nop 0",0,1,"",2,4096,1,4,0,0]]}"#.to_owned(),
            "a thread trace, which is not read",
        ),
    ] {
        assert_says(&refusal(name, text), cause);
    }
}

#[test]
fn random_samples_come_back_with_their_instructions_from_either_format() {
    let mut random = fastrand::Rng::with_seed(19);
    for _ in 0..20 {
        let texts: Vec<String> = (0..random.usize(1..30)).map(|_| format!("v_op v{}, \"é\"", random.u8(..9))).collect();
        let rows: Vec<_> = (0..random.u64(1..200))
            .map(|row| (1000 + row, random.u64(..) >> random.u32(..64) | 1, random.usize(..texts.len())))
            .collect();
        let mut table = "Sample_Timestamp,Exec_Mask,Dispatch_Id,Instruction,Instruction_Comment\n".to_owned();
        let mut records = Vec::new();
        for &(time, mask, index) in &rows {
            table += &format!("{time},{mask},1,\"{}\",\n", texts[index].replace('"', "\"\""));
            let pc = serde_json::json!({"code_object_id": 1 + index % 3, "code_object_offset": index / 3 * 8});
            let record = serde_json::json!({"pc": pc, "timestamp": time, "exec_mask": mask, "dispatch_id": 1});
            records.push(serde_json::json!({"record": record, "inst_index": index}));
        }
        let process = serde_json::json!({
            "strings": {"pc_sample_instructions": texts},
            "buffer_records": {"pc_sample_host_trap": records},
        });
        let document = serde_json::json!({"rocprofiler-sdk-tool": [process]}).to_string();
        let expected: Vec<_> = rows.iter().map(|&(time, mask, index)| (time, mask, texts[index].clone())).collect();
        let both = Folder::new().with("a.csv", &table).with("b.json", &document);
        for folder in [Folder::new().with("a.csv", &table), Folder::new().with("b.json", &document), both] {
            let run = folder.run();
            let found = samples(&run).into_iter().zip(instructions(&run));
            let found = found.map(|(sample, text)| (sample.time_ns.unwrap(), sample.exec_mask.unwrap(), text.unwrap()));
            assert_eq!(found.collect::<Vec<_>>(), expected);
        }
    }
}
