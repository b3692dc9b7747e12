//! Which GPU an agent's number stands for, where a hidden GPU makes nodes and logical nodes differ.

use rcap_import::{AgentIndex, Options};

use crate::support::*;

/// Agent 2 is the large GPU by node, and the `other` one by logical node.
fn ambiguous(other: &str, resident_waves: u64) -> Folder {
    let agents = format!(
        "Node_Id,Logical_Node_Id,Agent_Type,Simd_Count,Max_Waves_Per_Simd,Name,Product_Name\n\
         0,0,CPU,0,0,cpu,cpu\n2,1,GPU,192,16,gfx1100,Large\n3,2,GPU,{other}\n"
    );
    let counters = format!(
        "Dispatch_Id,Agent_Id,Grid_Size,Kernel_Name,Counter_Name,Counter_Value\n\
         1,Agent 2,64,k,GRBM_GUI_ACTIVE,1000\n1,Agent 2,64,k,SQ_WAVE_CYCLES,{resident_waves}000\n"
    );
    Folder::new().with("1_agent_info.csv", agents).with("1_counter_collection.csv", counters)
}

const SMALL: &str = "4,16,gfx1036,Small";

#[test]
fn a_gpu_that_cannot_hold_the_counted_waves_is_ruled_out() {
    let run = ambiguous(SMALL, 1536).run();
    assert_eq!((run.gpu().product.as_str(), run.warnings().as_str()), ("Large", ""));
    assert_says(&run.remarks(), "agent 2 is taken for GPU 0 (Large), since GPU 1 (Small) cannot hold the waves");
}

#[test]
fn otherwise_the_default_is_taken_and_the_other_reading_named() {
    let unlike = ambiguous(SMALL, 60).run();
    assert_eq!(unlike.gpu().product, "Small");
    assert_says(&unlike.warnings(), "that is GPU 0 (Large), so give --agent-index absolute");
    let alike = ambiguous("192,16,gfx1100,Large", 1536).run();
    assert_eq!((alike.gpu().gpu, alike.warnings().as_str()), (Some(1), ""));
    assert_says(&alike.remarks(), "give --agent-index absolute");
}

#[test]
fn the_user_can_choose() {
    for (index, waves, product) in [(AgentIndex::Absolute, 60, "Large"), (AgentIndex::Relative, 1536, "Small")] {
        let run = ambiguous(SMALL, waves).run_with(|options| options.agent_index = Some(index));
        assert_eq!((run.gpu().product.as_str(), run.0.metadata().notes.len()), (product, 0));
    }
    let (folder, mut options) = (ambiguous(SMALL, 60), Options::default());
    options.agent_index = Some(AgentIndex::TypeRelative);
    let error = rcap_import::read_with(&[folder.path("")], &options).err().unwrap();
    assert_says(&error.detail(), "its dispatches did not all run on GPUs");
}

#[test]
fn every_pass_is_numbered_as_the_one_that_tells() {
    let telling = ambiguous(SMALL, 1536);
    let file = |name: &str| std::fs::read_to_string(telling.path(name)).unwrap();
    let (agents, counters) = (file("1_agent_info.csv"), file("1_counter_collection.csv"));
    let folder = Folder::new()
        .with("pmc_1/1_agent_info.csv", &agents)
        .with("pmc_1/1_counter_collection.csv", counters.replace("SQ_", "X_"));
    let run = folder.with("pmc_2/2_agent_info.csv", agents).with("pmc_2/2_counter_collection.csv", counters).run();
    let nodes: Vec<_> =
        run.0.dispatch_chunks().iter().map(|chunk| run.0.metadata().agents[&chunk.source().agent].node).collect();
    assert_eq!(nodes, [2, 2]);
}
