//! Exits that come from a signal handler, at the worst moment.

use crate::expect::in_every_mode;
use rcap_tests::Process;
use std::time::Duration;

#[test]
fn an_exit_from_a_handler_that_interrupted_the_library_does_not_hang() {
    in_every_mode(|bed, mode| {
        let code_objects = bed.code_objects("hsa_kernels");
        let mut command = bed.record_command(mode.options(), "exit_in_handler", [&*code_objects]);
        Process::spawn(&mut command, false).patience(Duration::from_secs(30)).wait().code(7);
        assert_eq!(bed.table(["run.rcap"]).kernel("spin_for").len(), 1);
    });
}
