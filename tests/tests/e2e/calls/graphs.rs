//! The nodes of graphs, traced to the calls that were captured.

use super::recorded::Recorded;
use super::{TIMING, record};
use crate::steering::{spawn, steer};
use rcap_tests::{Bed, Rocm};
use std::collections::BTreeMap;

/// For each graph of `calls graphs`, its kernels' workgroups with their nodes. The fill has 0.
const NODES: [&[(u32, Option<u32>)]; 3] = [
    &[(0, Some(1)), (10, Some(0)), (10, Some(2)), (11, Some(3))],
    &[(20, Some(0)), (20, Some(4)), (21, Some(1)), (22, None), (22, None)],
    &[(30, None)],
];

#[track_caller]
fn every_launch_has_its_nodes(run: &Recorded) {
    run.all_work_has_its_call();
    let launches = run.named("hipGraphLaunch");
    assert_eq!(launches.len(), 6);
    for (index, launch) in launches.iter().enumerate() {
        let kernels = run.kernels.iter().filter(|kernel| kernel.row.correlation == launch.correlation);
        let mut nodes = Vec::new();
        for kernel in kernels.filter(|kernel| !kernel.name.contains("initHeap")) {
            assert!(launch.call.graph.is_some() && kernel.row.graph == launch.call.graph, "{kernel:?}");
            nodes.push((if kernel.name.contains("fill") { 0 } else { kernel.workgroups[0] }, kernel.row.node));
        }
        // Those of one size stay in the order of their launches.
        nodes.sort_by_key(|&(workgroups, _)| workgroups);
        assert_eq!(nodes, NODES[index / 2]);
        assert_eq!(launches.iter().filter(|other| other.call.graph == launch.call.graph).count(), 2);
    }
}

#[test]
fn each_node_is_traced_to_its_captured_call_or_to_none() {
    for (rocm, options) in [(Rocm::V7, ""), (Rocm::V6, TIMING)] {
        let run = record(&Bed::new().rocm(rocm), options, "graphs");
        every_launch_has_its_nodes(&run);
        let captured = run.calls.iter().filter(|call| call.event.call.captured && call.event.call.node.is_some());
        let captured: BTreeMap<_, _> =
            captured.map(|call| ((call.event.call.graph, call.event.call.node), call)).collect();
        assert_eq!(captured.len(), 11);
        for kernel in run.kernels.iter().filter(|kernel| kernel.row.node.is_some()) {
            let call = captured[&(kernel.row.graph, kernel.row.node)];
            assert_eq!(call.name, if kernel.name.contains("fill") { "hipMemsetAsync" } else { "hipLaunchKernel" });
            assert_eq!(kernel.row.node_stack, call.event.stack);
        }
    }
}

#[test]
fn kernels_of_one_shape_are_told_apart_by_their_functions_also_after_an_update() {
    let bed = Bed::new();
    let mut rcap = spawn(&bed, TIMING, "calls", "updated_graph");
    rcap.line("ready");
    // The recorder finds the first launches and the graph's all at once, as it does whenever the program is quick.
    rcap.signal(rcap.pid(), libc::SIGSTOP);
    rcap.send(b"\n");
    rcap.line("done");
    rcap.signal(rcap.pid(), libc::SIGCONT);
    let output = rcap.wait().success();
    assert!(!output.stderr.contains("warning"), "{output}");
    let run = Recorded::open(&bed, "run.rcap");
    let graph = run.named("hipGraphInstantiate")[0].call.graph;
    let replayed = run.programs_kernels().filter(|kernel| kernel.row.graph == graph);
    let mut nodes: Vec<_> =
        replayed.map(|kernel| (kernel.workgroups[0], kernel.name.contains("empty"), kernel.row.node)).collect();
    nodes.sort();
    assert_eq!(nodes, [(2, false, Some(0)), (2, true, Some(1)), (3, false, Some(0)), (3, true, Some(1))]);
}

#[test]
fn graphs_that_were_captured_before_the_start_have_their_nodes() {
    let bed = Bed::new();
    let mut rcap = spawn(&bed, "--set timing --paused --keep-last 1h", "calls", "graphs wait");
    rcap.line("captured");
    steer(&bed, "start", rcap.pid());
    rcap.send(b"\n");
    rcap.wait().success();
    let run = Recorded::open(&bed, "run.rcap");
    every_launch_has_its_nodes(&run);
    assert!(run.calls.len() == 7 && run.allocations.is_empty(), "{:?}", run.calls);
}
