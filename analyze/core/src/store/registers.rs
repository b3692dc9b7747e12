//! Register counts that were decoded wrongly from kernel descriptors.

use std::borrow::Cow;
use std::collections::BTreeMap;

use rcap_expr::Architecture;
use rcap_format::{Kernel, KernelId, Metadata};

use crate::message::{Code, Message};

/// A capture's kernels with their register counts corrected, and a note if a tool had misreported them.
pub(super) fn corrected(metadata: &Metadata) -> (Cow<'_, BTreeMap<KernelId, Kernel>>, Option<Message>) {
    let kernels = &metadata.kernels;
    let mut archs = metadata.agents.values().filter(|agent| agent.gpu.is_some()).map(|agent| agent.arch.as_str());
    // Kernels do not say which GPU they were built for, so a host with several kinds gets only the rule for padding.
    let arch = archs.next().filter(|&first| archs.all(|arch| arch == first)).unwrap_or_default();
    let architecture = Architecture::of(arch);

    // A right total is a whole number of granules. If any kernel's is not, the tool misread them all.
    let was_misread = architecture.misread_vgpr_granule.is_some_and(|granule| {
        kernels.values().all(|kernel| kernel.accum_vgprs.unwrap_or(0) == 0)
            && kernels
                .values()
                .filter_map(|kernel| kernel.vgprs)
                .all(|vgprs| vgprs % (granule / 2) == 0 && vgprs <= 32 * granule)
            && kernels.values().filter_map(|kernel| kernel.vgprs).any(|vgprs| vgprs % granule != 0)
            && kernels.values().any(|kernel| kernel.accum_vgprs.is_some())
    });
    let is_copied = |kernel: &Kernel| {
        architecture.has_one_register_count && kernel.vgprs.is_some() && kernel.accum_vgprs == kernel.vgprs
    };
    if !was_misread && !kernels.values().any(|kernel| is_copied(kernel) || is_padding(kernel)) {
        return (Cow::Borrowed(kernels), None);
    }
    let (mut kernels, mut note) = (kernels.clone(), None);
    for kernel in kernels.values_mut() {
        if was_misread {
            kernel.vgprs = kernel.vgprs.map(|vgprs| 2 * vgprs);
            kernel.accum_vgprs = None;
            note =
                Some("half of each kernel's VGPRs and none of its AGPRs, so `vgprs` is doubled and includes any AGPRs");
        } else if is_copied(kernel) {
            kernel.accum_vgprs = None;
            note = Some(
                "each kernel's VGPRs as its AGPRs too, so `accum_vgprs` is null and `vgprs` is the larger of the two",
            );
        } else if is_padding(kernel) {
            kernel.accum_vgprs = Some(0);
        }
    }
    (
        Cow::Owned(kernels),
        note.map(|fault| Message::note(Code::CorrectedRegisters, format!("on {arch}, AMD's tool recorded {fault}"))),
    )
}

/// From gfx90a on, VGPRs are counted in fours and the total in eights, and the AGPRs are worked out as the difference.
fn is_padding(kernel: &Kernel) -> bool {
    kernel.accum_vgprs == Some(4) && kernel.vgprs.is_some_and(|vgprs| vgprs % 8 == 4)
}
