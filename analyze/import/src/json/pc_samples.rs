//! The PC samples in rocprofv3's JSON. Each is packed as it is parsed.

use std::collections::BTreeSet;

use rcap_format::{PcMethod, Pipe, Pipes};
use serde::Deserialize;

use super::schema::{CodeObject, Handle, Size, Strings, Symbol};
use crate::agents::AgentNumber;
use crate::pc_samples::names::Vocabulary;
use crate::pc_samples::{Address, Load, PcSamples, Sample, Text};
use crate::recording::Recording;

#[derive(Deserialize)]
pub struct Entry {
    record: Record,
    /// Its index in the lists of instructions and of comments; -1 in code that the tool does not know.
    inst_index: Option<i64>,
}

#[derive(Deserialize)]
struct Record {
    pc: Pc,
    timestamp: u64,
    exec_mask: u64,
    dispatch_id: u64,
    hw_id: Option<HardwareId>,
    wrkgrp_id: Option<Size>,
    wave_in_grp: Option<u8>,
    /// The rest is in stochastic samples only.
    wave_issued: Option<u8>,
    #[serde(default)]
    inst_type: String,
    wave_cnt: Option<u8>,
    #[serde(default)]
    snapshot: Snapshot,
}

#[derive(Deserialize)]
struct Pc {
    code_object_id: u64,
    code_object_offset: u64,
}

#[derive(Deserialize)]
struct HardwareId {
    chiplet: Option<u8>,
    shader_engine_id: Option<u8>,
    shader_array_id: Option<u8>,
    cu_or_wgp_id: Option<u8>,
    simd_id: Option<u8>,
    wave_id: Option<u8>,
}

macro_rules! snapshot {
    ($($pipe:ident $issued:ident $stalled:ident,)*) => {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Snapshot {
            stall_reason: String,
            dual_issue_valu: Option<u8>,
            $($issued: Option<u8>, $stalled: Option<u8>,)*
        }

        impl Snapshot {
            /// The pipes that issued, and those that stalled.
            fn pipes(&self) -> [Option<Pipes>; 2] {
                [[$((Pipe::$pipe, self.$issued)),*], [$((Pipe::$pipe, self.$stalled)),*]].map(|flags| {
                    let set = flags.iter().filter(|(_, flag)| *flag == Some(1)).map(|&(pipe, _)| pipe);
                    flags.iter().any(|(_, flag)| flag.is_some()).then(|| set.collect())
                })
            }
        }
    };
}

snapshot! {
    Valu arb_state_issue_valu arb_state_stall_valu,
    Matrix arb_state_issue_matrix arb_state_stall_matrix,
    Lds arb_state_issue_lds arb_state_stall_lds,
    LdsDirect arb_state_issue_lds_direct arb_state_stall_lds_direct,
    Scalar arb_state_issue_scalar arb_state_stall_scalar,
    Texture arb_state_issue_vmem_tex arb_state_stall_vmem_tex,
    Flat arb_state_issue_flat arb_state_stall_flat,
    Export arb_state_issue_exp arb_state_stall_exp,
    Misc arb_state_issue_misc arb_state_stall_misc,
    Branch arb_state_issue_brmsg arb_state_stall_brmsg,
}

/// One of the two lists of samples.
#[derive(Default)]
pub struct Samples {
    set: PcSamples,
    names: Vocabulary,
}

/// The parts of a process that its samples refer to.
pub struct Context<'a> {
    pub strings: &'a Strings,
    pub code_objects: &'a [CodeObject],
    pub symbols: &'a [Symbol],
    pub agent: &'a dyn Fn(Handle) -> Option<AgentNumber>,
}

impl Samples {
    pub fn is_empty(&self) -> bool {
        self.set.rows.is_empty()
    }

    pub fn push(&mut self, Entry { record, inst_index }: Entry) {
        let address = Address::new(record.pc.code_object_id, record.pc.code_object_offset);
        let text = inst_index.filter(|&index| index >= 0).map(|index| u32::try_from(index).unwrap_or(u32::MAX));
        let mut sample = Sample::new(self.set.site(address, text), Some(record.timestamp), Some(record.dispatch_id));
        (sample.exec_mask, sample.workgroup) = (Some(record.exec_mask), record.wrkgrp_id.map(|id| id.extents()));
        let (state, snapshot) = (&mut sample.state, record.snapshot);
        (state.wave_in_workgroup, state.resident_waves) = (record.wave_in_grp, record.wave_cnt);
        if let Some(id) = record.hw_id {
            (state.xcc, state.se, state.sa) = (id.chiplet, id.shader_engine_id, id.shader_array_id);
            (state.cu, state.simd, state.wave_slot) = (id.cu_or_wgp_id, id.simd_id, id.wave_id);
        }
        state.dual_issue = snapshot.dual_issue_valu.map(|flag| flag != 0);
        [state.pipes_issued, state.pipes_stalled] = snapshot.pipes();
        if let Some(issued) = record.wave_issued {
            sample.set_issue(
                issued != 0,
                self.names.kind(&record.inst_type),
                self.names.reason(&snapshot.stall_reason),
            );
        }
        self.set.rows.push(sample);
    }

    /// Adds them to their process, with the texts, code objects and kernels that they refer to.
    pub fn finish(self, method: PcMethod, context: &Context, recording: &mut Recording) -> Result<(), String> {
        let mut set = PcSamples { method, ..self.set };
        if set.rows.is_empty() {
            return Ok(());
        }
        let Strings { pc_sample_instructions: instructions, pc_sample_comments: comments, .. } = context.strings;
        let last = set.sites.iter().filter_map(|site| site.text).max();
        if let Some(index) = last.filter(|&index| index as usize >= instructions.len() && !instructions.is_empty()) {
            return Err(format!("expected a PC sample's instruction {index} in the list `pc_sample_instructions`"));
        }
        let text = |(index, instruction): (usize, &String)| {
            Text::new(instruction, comments.get(index).map_or("", String::as_str))
        };
        set.texts = instructions.iter().enumerate().map(text).collect();

        let sampled: BTreeSet<u64> = set.sites.iter().filter_map(|site| Some(site.address?.code_object)).collect();
        for object in context.code_objects.iter().filter(|object| sampled.contains(&object.code_object_id)) {
            let range = object.load_base..object.load_base.saturating_add(object.load_size);
            let agent = object.agent_id.or(object.rocp_agent).and_then(context.agent);
            set.loads.insert(object.code_object_id, Load { uri: object.uri.clone(), range, agent });
        }
        for symbol in context.symbols {
            let Some((code_object, entry)) = symbol.code_object_id.zip(symbol.entry()) else { continue };
            if let Some(offset) = set.loads.get(&code_object).and_then(|load| entry.checked_sub(load.range.start)) {
                let kernel = set.kernel(symbol.name(), symbol.resources());
                set.entries.insert(Address { code_object, offset }, kernel);
            }
        }
        self.names.warning().into_iter().for_each(|warning| recording.warn(warning));
        recording.pc_samples.push(set);
        Ok(())
    }
}
