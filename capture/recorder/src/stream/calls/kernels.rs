//! What is known of kernels that helps to find their nodes in graphs.

use foldhash::HashMap;
use rcap_protocol::record::{Call, Launch};

use super::captures::Shape;
use super::replays::Submitted;

/// The start of the names of the kernels that HIP launches for itself.
const HIP_PREFIX: &str = "__amd_rocclr_";

/// How many of the latest launches are remembered until their calls arrive.
const RECENT: usize = 1 << 14;

const MAX_FUNCTIONS: usize = 1 << 20;

#[derive(Default)]
pub struct Kernels {
    hips_own: HashMap<u32, Submitted>,
    /// Calls with the kernels that they launched, by the low bits of their ids. It is empty until the first.
    recent: Vec<(u64, u32)>,
    /// The kernel that each of the program's functions last launched.
    functions: HashMap<u64, u32>,
}

impl Kernels {
    pub fn described(&mut self, kernel: u32, symbol: &str) {
        let Some(name) = symbol.strip_prefix(HIP_PREFIX) else { return };
        let kinds = [("fill", Submitted::FillKernel), ("copy", Submitted::CopyKernel)];
        let kind = kinds.into_iter().find(|(word, _)| name.starts_with(word));
        self.hips_own.insert(kernel, kind.map_or(Submitted::OtherKernel, |(_, kind)| kind));
    }

    #[inline(always)]
    pub fn submitted(&self, launch: &Launch) -> Submitted {
        let shape = Shape::new(launch.grid, launch.workgroup.map(u32::from));
        self.hips_own.get(&launch.kernel).copied().unwrap_or(Submitted::Kernel { kernel: launch.kernel, shape })
    }

    /// A kernel was launched outside any graph.
    #[inline]
    pub fn launched(&mut self, launch: &Launch) {
        self.recent.resize(RECENT, (0, 0));
        self.recent[launch.call as usize % RECENT] = (launch.call, launch.kernel);
    }

    /// A call that launches a kernel has returned.
    #[inline]
    pub fn called(&mut self, call: &Call) {
        if let Some(&(id, kernel)) = self.recent.get(call.id as usize % RECENT)
            && id == call.id
            && id != 0
            && self.functions.len() < MAX_FUNCTIONS
            && !self.hips_own.contains_key(&kernel)
        {
            self.functions.insert(call.object, kernel);
        }
    }

    pub fn of_function(&self, function: u64) -> Option<u32> {
        self.functions.get(&function).copied()
    }
}
