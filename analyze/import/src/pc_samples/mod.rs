//! A process's PC samples, as one file tells of them.

pub mod names;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use rcap_format::{DispatchId, Interval, Note, PcMethod, WaveState};

use crate::agents::AgentNumber;
use crate::recording::{IndexSet, Recording, Resources, cover, file_name};

/// An instruction's address in a code object, which has the file's own number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address {
    pub code_object: u64,
    pub offset: u64,
}

impl Address {
    /// The tools give the number 0 to code that they do not know, such as the runtime's copy kernels.
    pub fn new(code_object: u64, offset: u64) -> Option<Self> {
        (code_object > 0).then_some(Self { code_object, offset })
    }
}

/// An instruction and its place in the source, as the tool printed them. Either may be empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Text {
    pub instruction: Arc<str>,
    pub location: Arc<str>,
}

impl Text {
    /// Text that went through a web page or an editor has other blanks than the tool's.
    pub fn new(instruction: &str, location: &str) -> Self {
        Self { instruction: instruction.trim().replace('\u{a0}', " ").into(), location: location.trim().into() }
    }
}

/// Where samples fell. CSV files give only the text, and a database may give only the address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Site {
    pub address: Option<Address>,
    /// Its index in [`PcSamples::texts`].
    pub text: Option<u32>,
}

#[derive(Clone, Copy, Default)]
pub struct Sample {
    /// Its index in [`PcSamples::sites`].
    pub site: u32,
    /// How many it stands for. With 0 it only lists an instruction of its kernel.
    pub count: u64,
    pub time_ns: Option<u64>,
    pub dispatch: Option<DispatchId>,
    /// Its index in [`PcSamples::kernels`].
    pub kernel: Option<u32>,
    pub agent: Option<AgentNumber>,
    pub exec_mask: Option<u64>,
    pub workgroup: Option<[u32; 3]>,
    pub state: WaveState,
}

/// What a file says of a code object.
#[derive(Clone, Default)]
pub struct Load {
    pub uri: Option<String>,
    pub range: Range<u64>,
    pub agent: Option<AgentNumber>,
}

/// The samples of one method.
#[derive(Clone, Default)]
pub struct PcSamples {
    pub method: PcMethod,
    pub rows: Vec<Sample>,
    pub sites: IndexSet<Site>,
    pub texts: Vec<Text>,
    pub kernels: IndexSet<(String, Resources)>,
    /// By the file's numbers.
    pub loads: HashMap<u64, Load>,
    /// The first instruction of each kernel in a sampled code object, with its index in `kernels`.
    pub entries: BTreeMap<Address, u32>,
    /// Whether the rows are sums, over a listing that has every instruction.
    pub is_summed: bool,
    /// Whether they are of another run of the program than their recording's dispatches, so that their times are not kept.
    pub is_of_another_run: bool,
}

impl Sample {
    /// One sample. The tools write 0 for a dispatch that they do not know.
    pub fn new(site: u32, time_ns: Option<u64>, dispatch: Option<u64>) -> Self {
        Self { site, count: 1, time_ns, dispatch: dispatch.filter(|&id| id > 0).map(DispatchId), ..Self::default() }
    }

    /// The tools fill in both the type and the reason, though only one has a meaning.
    pub fn set_issue(&mut self, issued: bool, kind: names::Type, reason: names::Reason) {
        self.state.issued = Some(issued);
        (self.state.instruction_type, self.state.stall_reason) = if issued { (kind, None) } else { (None, reason) };
    }
}

impl PcSamples {
    pub fn new(method: PcMethod) -> Self {
        Self { method, ..Self::default() }
    }

    pub fn site(&mut self, address: Option<Address>, text: Option<u32>) -> u32 {
        self.sites.insert_full(Site { address, text }).0 as u32
    }

    pub fn kernel(&mut self, name: &str, resources: Resources) -> u32 {
        self.kernels.insert_full((name.to_owned(), resources)).0 as u32
    }

    pub fn total(&self) -> u64 {
        self.rows.iter().fold(0, |total, row| total.saturating_add(row.count))
    }

    pub fn span(&self) -> Option<Interval> {
        let times = self.rows.iter().filter_map(|row| row.time_ns).filter(|_| !self.is_of_another_run);
        times.map(|time_ns| Interval::new(time_ns, time_ns)).reduce(cover)
    }

    /// The same for the same samples, in any format and order.
    pub fn fingerprint(&self) -> [u64; 2] {
        let mark = |row: &Sample| row.time_ns.unwrap_or(row.count.wrapping_mul(u64::from(row.site) + 1));
        [self.total(), self.rows.iter().map(mark).fold(0, u64::wrapping_add)]
    }

    /// Of two files with the same samples, the one for which this is greater says more.
    fn richness(&self) -> (u64, bool, bool) {
        let has = |test: fn(&Site) -> bool| self.sites.iter().any(test);
        (self.total(), has(|site| site.text.is_some()), has(|site| site.address.is_some()))
    }
}

impl Recording {
    pub fn shares_pc_samples_with(&self, other: &Self) -> bool {
        let timed = || self.pc_samples.iter().filter(|own| own.span().is_some());
        other.pc_samples.iter().any(|theirs| timed().any(|own| own.fingerprint() == theirs.fingerprint()))
    }

    /// Takes the samples from another file of the same process. Those of a method that is here already are the same
    /// again, so only one file's are kept.
    pub fn absorb_pc_samples(&mut self, other: &mut Self) {
        for theirs in std::mem::take(&mut other.pc_samples) {
            let Some(own) = self.pc_samples.iter_mut().find(|own| own.method == theirs.method) else {
                self.pc_samples.push(theirs);
                continue;
            };
            let (own_total, total) = (own.total(), theirs.total());
            if theirs.richness() > own.richness() {
                *own = theirs;
            }
            if total != own_total {
                self.notes.push(Note::warning(format!(
                    "{} has {total} PC samples, but another file of its process has {own_total}; the fuller one is read",
                    file_name(&other.path)
                )));
            }
        }
    }

    /// Gives the samples that lack them the kernel and GPU of their dispatch, or else of their address.
    pub fn tie_pc_samples(&mut self) {
        let mut sets = std::mem::take(&mut self.pc_samples);
        let mut went_by_address = false;
        for set in &mut sets {
            let mut kernels = HashMap::default();
            for at in 0..set.rows.len() {
                let Sample { site, dispatch, kernel: None, agent, .. } = set.rows[at] else { continue };
                let row = dispatch.and_then(|id| self.rows.binary_search_by_key(&id, |row| row.dispatch.id).ok());
                let (kernel, found_agent) = match (row.map(|row| &self.rows[row]), set.sites[site as usize].address) {
                    (Some(row), _) => {
                        let (name, resources) = self.kernel_info(row.launch.kernel);
                        let kernel = kernels.entry(row.launch.kernel).or_insert_with(|| set.kernel(name, resources));
                        (Some(*kernel), Some(row.agent))
                    }
                    (None, Some(address)) => {
                        let entry = set.entries.range(Address { offset: 0, ..address }..=address).next_back();
                        went_by_address |= entry.is_some();
                        (entry.map(|(_, &kernel)| kernel), set.loads.get(&address.code_object).and_then(|it| it.agent))
                    }
                    (None, None) => (None, None),
                };
                (set.rows[at].kernel, set.rows[at].agent) = (kernel, found_agent.or(agent));
            }
        }
        self.pc_samples = sets;
        if went_by_address && self.rows.is_empty() {
            self.notes.push(Note::remark(
                "with no kernel trace, each PC sample is given to the last kernel that begins before its address, which \
                 is wrong for a function that was not inlined; add --kernel-trace to rocprofv3 to avoid that",
            ));
        }
    }

    /// Takes the samples of another recording, in which each row has a counterpart here or none.
    pub fn adopt_pc_samples(&mut self, other: &mut Self, counterparts: &[Option<usize>], is_of_another_run: bool) {
        other.tie_pc_samples();
        let pairs = other.rows.iter().zip(counterparts).filter_map(|(row, at)| Some((row, &self.rows[(*at)?])));
        let (mut ids, mut agents) = (HashMap::default(), HashMap::default());
        for (theirs, own) in pairs {
            ids.insert(theirs.dispatch.id, own.dispatch.id);
            agents.insert(theirs.agent, own.agent);
        }
        for mut set in std::mem::take(&mut other.pc_samples) {
            if self.pc_samples.iter().any(|own| own.fingerprint() == set.fingerprint()) {
                continue;
            }
            for row in &mut set.rows {
                row.dispatch = row.dispatch.and_then(|id| ids.get(&id).copied());
                row.agent = row.agent.and_then(|agent| agents.get(&agent).copied());
            }
            set.loads.values_mut().for_each(|load| load.agent = None);
            set.is_of_another_run |= is_of_another_run;
            self.pc_samples.push(set);
        }
    }
}
