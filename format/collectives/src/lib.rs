//! Which kernels are collectives. They wait for their peers on other GPUs, so `rcap` never holds one back, and
//! `ranalyze` does not judge one by its counters.
//!
//! A kernel is a collective when an identifier in its demangled name begins with one of a list of names, as whole
//! words: `nccl` matches `ncclDevKernel_Generic` and `nccl::reduce`, but neither `syncClusters` nor `ncclient`.
//!
//! ```
//! use rcap_collectives::Collectives;
//!
//! let rule = Collectives::new(&Collectives::changes(&["halo_exchange".into()], &["ncclUnpack".into()]));
//! assert!(rule.matches("void solver::halo_exchange<double>(double*)"));
//! assert!(rule.matches("ncclDevKernel_Generic_2(ncclDevKernelArgsStorage<4096ul>)"));
//! assert!(!rule.matches("ncclUnpack(float*)"));
//! ```
#![forbid(unsafe_code)]
#![deny(missing_docs)]

/// The names that are known without being asked for.
pub const BUILT_IN: &[&str] = &[
    "nccl",
    "rccl",
    "msccl",
    "mscclpp",
    "rocshmem",
    // The custom all-reduces of vLLM, SGLang and AITER.
    "cross_device_reduce",
    "quickreduce",
    // PyTorch's own, which moved from the first namespace to its symmetric memory.
    "intra_node_comm",
    "one_shot_all_reduce",
    "two_shot_all_reduce",
];

/// In a list of changes, this comes before a name that is removed.
const REMOVED: char = '-';

/// The built-in names, with a user's changes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Collectives {
    added: Vec<String>,
    removed: Vec<String>,
}

impl Collectives {
    /// Applies a list from [`changes`](Self::changes). A removed name wins over any that the kernel also matches.
    pub fn new(changes: &[String]) -> Self {
        let mut rule = Self::default();
        for change in changes {
            match change.strip_prefix(REMOVED) {
                Some(name) => rule.removed.push(name.to_owned()),
                None => rule.added.push(change.clone()),
            }
        }
        rule
    }

    /// The names of `--collective` and `--not-collective` as one list, which is how a capture stores them.
    pub fn changes(added: &[String], removed: &[String]) -> Vec<String> {
        added.iter().cloned().chain(removed.iter().map(|name| format!("{REMOVED}{name}"))).collect()
    }

    /// Checks a name that a user gave, for use as a parser of command-line values.
    pub fn parse_name(name: &str) -> Result<String, String> {
        let name = name.trim();
        let is_identifier = |part: &str| !part.is_empty() && part.chars().all(is_in_identifier);
        if name.split("::").all(is_identifier) {
            Ok(name.to_owned())
        } else {
            Err("give the name of a kernel or a namespace, such as halo_exchange, with no pattern or arguments".into())
        }
    }

    /// Whether the kernel of this name is a collective. A name that could not be demangled may be given as it is.
    pub fn matches(&self, kernel: &str) -> bool {
        let names = || BUILT_IN.iter().copied().chain(self.added.iter().map(String::as_str));
        let removed = || self.removed.iter();
        identifier_starts(kernel).any(|rest| names().any(|name| begins_with_words(rest, name)))
            && !identifier_starts(kernel).any(|rest| removed().any(|name| begins_with_words(rest, name)))
    }
}

fn is_in_identifier(character: char) -> bool {
    character.is_alphanumeric() || matches!(character, '_' | '$')
}

/// The rest of `kernel` from the start of each identifier. In a mangled name, an identifier follows its length.
fn identifier_starts(kernel: &str) -> impl Iterator<Item = &str> {
    let is_mangled = kernel.starts_with("_Z");
    let before = std::iter::once(' ').chain(kernel.chars());
    let starts = kernel
        .char_indices()
        .zip(before)
        .filter(move |&(_, before)| if is_mangled { before.is_ascii_digit() } else { !is_in_identifier(before) });
    starts.map(|((index, _), _)| &kernel[index..])
}

/// Case and leading underscores do not matter. A lower-case letter after the name would continue its last word.
fn begins_with_words(text: &str, name: &str) -> bool {
    // Most identifiers differ from a name in the first letter.
    if text.bytes().zip(name.bytes()).take(1).any(|(a, b)| a != b'_' && b != b'_' && !a.eq_ignore_ascii_case(&b)) {
        return false;
    }
    let (text, name) = (text.trim_start_matches('_'), name.trim_start_matches('_'));
    let Some((head, rest)) = text.split_at_checked(name.len()) else { return false };
    !name.is_empty()
        && head.eq_ignore_ascii_case(name)
        && (name.ends_with('_') || !rest.starts_with(char::is_lowercase))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_kernels_of_communication_libraries_are_collectives() {
        for kernel in [
            "ncclDevKernel_Generic_2(ncclDevKernelArgsStorage<4096ul>)",
            "_Z23ncclDevKernel_Generic_224ncclDevKernelArgsStorageILm4096EE.kd",
            "ncclKernel_SendRecv_RING_SIMPLE_Sum_int8_t",
            "void rccl_main_kernel<1, false>(ncclDevComm*, unsigned long, ncclWork*)",
            "mscclKernel_Sum_half_LL_false(ncclDevComm*, mscclAlgo*, mscclWork*)",
            "void mscclpp::allreduce2<float>(float*)",
            "exchange(rocshmem::rocshmem_ctx, int*)",
            "void vllm::cross_device_reduce_1stage<__hip_bfloat16, 8>(vllm::RankData*)",
            "void quickreduce::allreduce_prototype_twoshot<half>(half const*)",
            "void c10d::intra_node_comm::oneShotAllReduceKernel<8u, true>(c10::BFloat16*)",
            "_ZN4c10d15intra_node_comm22oneShotAllReduceKernelILj8ELb1EEEvPN3c108BFloat16E",
            "void (anonymous namespace)::two_shot_all_reduce_kernel_inplace<float, 16, 8>(float**)",
            "__rocshmem_barrier_all",
            "NCCLAllReduce",
        ] {
            assert!(Collectives::default().matches(kernel), "{kernel}");
        }
    }

    #[test]
    fn letters_inside_other_words_do_not_make_a_collective() {
        for kernel in [
            "syncClusters(int*)",
            "_Z12syncClustersPi.kd",
            "void srcClamp<float>(float*)",
            "asyncClear",
            "funcCleanup",
            "ncclient_step",
            "quickreducer",
            "größe_rccl",
            "",
        ] {
            assert!(!Collectives::default().matches(kernel), "{kernel}");
        }
    }

    #[test]
    fn names_are_added_and_removed() {
        let rule = Collectives::new(&Collectives::changes(&["mpi::halo".into()], &["rocshmem".into()]));
        let kernels = ["mpi::halo_x(int)", "mpi::halogen()", "halo()", "rocshmem::put(ncclDevComm*)", "ncclKernel"];
        assert_eq!(kernels.map(|kernel| rule.matches(kernel)), [true, false, false, false, true]);
    }

    #[test]
    fn patterns_are_refused_as_names() {
        assert_eq!(Collectives::parse_name(" mpi::halo "), Ok("mpi::halo".into()));
        for name in ["", "halo.*", "-halo", "halo(int)", "a:b"] {
            assert!(Collectives::parse_name(name).is_err(), "{name}");
        }
    }
}
