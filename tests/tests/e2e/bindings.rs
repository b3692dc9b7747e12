//! Our bindings against ROCm's own headers: what Rust says of each offset, size and constant becomes an assertion that
//! the C++ compiler checks.

use hsa_sys::abi::{AccessGrant, PitchedPointer, Queue, RootTable, SignalMemory, TableVersion, Times};
use hsa_sys::api::{FUNCTIONS, Table};
use hsa_sys::aqlprofile::{AgentInfo, Event, Packets, Profile};
use hsa_sys::{Packet, abi::SignalHandle, abi::Status};
use rcap_tests::{Rocm, workspace};
use std::mem::offset_of;
use std::process::Command;

const PRELUDE: &str = "
#define AMD_INTERNAL_BUILD
#include <cstddef>
#include <type_traits>
#include <hsa/hsa_api_trace.h>
#include <hsa/amd_hsa_queue.h>
#include <hsa/amd_hsa_signal.h>
#include <hsa/hsa_ven_amd_loader.h>
template <size_t...> struct Sizes {};
template <class R, class... A> Sizes<sizeof(A)...> argument_sizes(R (*)(A...));
";

macro_rules! offsets {
    ($($ours:ident = $theirs:ident { $($field:ident = $their_field:ident),* $(,)? })*) => {
        [$($(format!("offsetof({}, {}) == {}", stringify!($theirs), stringify!($their_field), offset_of!($ours, $field)),)*)*]
    };
}

macro_rules! sizes {
    ($($ours:ident = $theirs:ident),*) => { [$(format!("sizeof({}) == {}", stringify!($theirs), size_of::<$ours>())),*] };
}

/// Each `pub const NAME: uN = VALUE;` of a source file, as a claim about `PREFIX_NAME`.
fn constants(file: &str, prefix: &str) -> Vec<String> {
    let source = std::fs::read_to_string(workspace::root().join("capture/hsa-sys/src").join(file)).unwrap();
    let definitions = source.lines().filter_map(|line| line.strip_prefix("pub const ")?.split_once(": u"));
    let claim = |(name, rest): (&str, &str)| {
        // The header has this one without the prefix.
        let prefix = if name == "MEMORY_TYPE_PINNED" { "" } else { prefix };
        format!("{prefix}{name} == {}", rest.split_once("= ").unwrap().1.trim_end_matches(';'))
    };
    definitions.map(claim).collect()
}

fn runtime_claims(tables: &str) -> Vec<String> {
    let mut claims = constants("abi.rs", "HSA_");
    // An older runtime lacks the last entries of a table, which the library then does not touch.
    for (name, table, offset, arguments) in
        FUNCTIONS.iter().filter(|function| tables.contains(&format!("{}_fn", function.0)))
    {
        let table = if *table == Table::Core { "CoreApiTable" } else { "AmdExtTable" };
        let arguments = format!("{arguments:?}").replace('[', "<").replace(']', ">");
        claims.push(format!("offsetof({table}, {name}_fn) == {offset}"));
        claims.push(format!("std::is_same_v<decltype(argument_sizes({table}::{name}_fn)), Sizes{arguments}>"));
    }
    claims.extend(offsets! {
        Queue = hsa_queue_t { kind = type, base_address = base_address, doorbell_signal = doorbell_signal, size = size }
        Queue = amd_queue_t { write_dispatch_id = write_dispatch_id, read_dispatch_id = read_dispatch_id }
        SignalMemory = amd_signal_t { value = value, start_ts = start_ts, end_ts = end_ts }
        Times = hsa_amd_profiling_dispatch_time_t { start = start, end = end }
        Times = hsa_amd_profiling_async_copy_time_t { start = start, end = end }
        AccessGrant = hsa_amd_memory_access_desc_t { permissions = permissions, agent = agent_handle }
        TableVersion = ApiTableVersion { major_id = major_id, minor_id = minor_id }
        RootTable = HsaApiTable { core = core_, amd_ext = amd_ext_ }
        Packet = hsa_kernel_dispatch_packet_t {
            setup = setup, workgroup_size = workgroup_size_x, grid_size = grid_size_x, kernel_object = kernel_object,
            private_segment_size = private_segment_size, group_segment_size = group_segment_size,
            kernarg_address = kernarg_address, completion_signal = completion_signal,
        }
        Packet = hsa_barrier_and_packet_t { completion_signal = completion_signal }
    });
    claims.extend(sizes!(
        Packet = hsa_kernel_dispatch_packet_t,
        SignalMemory = amd_signal_t,
        PitchedPointer = hsa_pitched_ptr_t,
        AccessGrant = hsa_amd_memory_access_desc_t,
        Status = hsa_status_t
    ));

    unsafe extern "C" fn ignore(_: *const Packet, _: *mut Queue, _: u64) {}
    let (barrier, marker) = (Packet::barrier(0, SignalHandle(7), SignalHandle::NONE), Packet::marker(ignore, 7));
    let place_of_seven = |packet: Packet| packet.words().iter().position(|&word| word == 7).unwrap() * 8;
    let system_scope = "HSA_FENCE_SCOPE_SYSTEM << HSA_PACKET_HEADER_SCACQUIRE_FENCE_SCOPE | HSA_FENCE_SCOPE_SYSTEM << HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE";
    claims.extend([
        format!("offsetof(hsa_barrier_and_packet_t, dep_signal) == {}", place_of_seven(barrier)),
        format!("offsetof(amd_aql_intercept_marker_t, user_data) == {}", place_of_seven(marker)),
        format!("AMD_AQL_FORMAT_INTERCEPT_MARKER == {}", marker.setup),
        format!("HSA_PACKET_TYPE_BARRIER_AND == {}", barrier.header),
        format!("HSA_PACKET_TYPE_KERNEL_DISPATCH == {}", Packet::dispatch(0, 0, 0).header),
        format!("HSA_PACKET_TYPE_INVALID == {}", Packet::INVALID),
        format!("1 << HSA_PACKET_HEADER_BARRIER == {}", Packet::BARRIER),
        format!("({system_scope}) == {}", Packet::SYSTEM_FENCES),
        format!(
            "HSA_STATUS_ERROR == {} && HSA_STATUS_ERROR_OUT_OF_RESOURCES == {}",
            Status::ERROR.0,
            Status::OUT_OF_RESOURCES.0
        ),
        format!("sizeof(hsa_ven_amd_loader_1_01_pfn_t) == {}", size_of::<hsa_sys::Loader>()),
        "HSA_CORE_API_TABLE_MAJOR_VERSION == 2 && HSA_AMD_EXT_API_TABLE_MAJOR_VERSION == 2".into(),
    ]);
    claims
}

fn aqlprofile_claims() -> Vec<String> {
    let mut claims = constants("aqlprofile.rs", "AQLPROFILE_");
    claims.extend(offsets! {
        AgentInfo = aqlprofile_agent_info_v1_t {
            xccs = xcc_num, shader_engines = se_num, compute_units = cu_num, arrays_per_engine = shader_arrays_per_se,
            domain = domain, location = location_id,
        }
        Event = aqlprofile_pmc_event_t { instance = block_index, id = event_id, flags = flags, block = block_name }
        Profile = aqlprofile_pmc_profile_t { events = events, count = event_count }
        Packets = aqlprofile_pmc_aql_packets_t { start = start_packet, stop = stop_packet, read = read_packet }
    });
    claims.extend(sizes!(
        AgentInfo = aqlprofile_agent_info_v1_t,
        Event = aqlprofile_pmc_event_t,
        Profile = aqlprofile_pmc_profile_t,
        Packets = aqlprofile_pmc_aql_packets_t
    ));
    claims
}

fn compile(rocm: Rocm, claims: impl Fn(&str) -> Vec<String>, extra_header: &str) -> anyhow::Result<String> {
    let root = rocm.stack().unwrap().root;
    let headers = root.join(if rocm == Rocm::V7 { "usr/include" } else { "include" });
    let claims = claims(&std::fs::read_to_string(headers.join("hsa/hsa_api_trace.h")).unwrap());
    let source = tempfile::Builder::new().suffix(".cpp").tempfile().unwrap();
    let assertions: String = claims.iter().map(|claim| format!("static_assert(({claim}));\n")).collect();
    std::fs::write(source.path(), format!("{PRELUDE}{extra_header}\n{assertions}")).unwrap();
    workspace::read(
        Command::new("g++").args(["-std=c++17", "-fsyntax-only", "-w", "-idirafter"]).arg(headers).arg(source.path()),
    )
}

#[test]
fn the_bindings_agree_with_the_headers_of_both_runtimes() {
    for rocm in Rocm::ALL {
        let claims = |tables: &str| {
            let claims = runtime_claims(tables);
            assert!(claims.len() > 2 * FUNCTIONS.len(), "few functions were found in the header");
            claims
        };
        compile(rocm, claims, "").unwrap_or_else(|error| panic!("{rocm:?}: {error}"));
    }
    compile(Rocm::V7, |_| aqlprofile_claims(), "#include <aqlprofile-sdk/aql_profile_v2.h>")
        .unwrap_or_else(|error| panic!("{error}"));
}

#[test]
fn a_wrong_offset_would_be_noticed() {
    let error = compile(Rocm::V7, |_| vec!["offsetof(amd_signal_t, value) == 16".into()], "").unwrap_err();
    assert!(error.to_string().contains("static assertion failed"), "{error}");
}
