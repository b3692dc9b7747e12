//! `pmc_groups` and `pmc_group_interval` in an input file.

use rcap_tests::Bed;

fn with_input(setting: &str) -> Bed {
    let bed = Bed::new();
    let input = format!("jobs:\n- pmc_groups: [[SQ_WAVES], [SPI_CSN_WAVE]]\n  {setting}\n");
    std::fs::write(bed.path("jobs.yaml"), input).unwrap();
    bed
}

/// For each dispatch, the group that counted it: A or B.
fn groups(bed: &Bed, options: &[&str], steps: &str) -> String {
    bed.record(["-i", "jobs.yaml"].into_iter().chain(options.iter().copied()), "puppet", steps.split(' '));
    let table = bed.table(["run.rcap", "-m", "SQ_WAVES,SPI_CSN_WAVE"]);
    let group = |row: rcap_tests::Row| match (row.is_null("SQ_WAVES"), row.is_null("SPI_CSN_WAVE")) {
        (false, true) => 'A',
        (true, false) => 'B',
        (true, true) => '-',
        (false, false) => '*',
    };
    table.rows().map(group).collect()
}

#[test]
fn each_group_counts_as_many_dispatches_of_the_gpu_as_the_interval_says() {
    let bed = with_input("pmc_group_interval: 3");
    assert_eq!(groups(&bed, &[], "empty:2 run:5 empty:3 sync"), "AAABBBAAAB");
    assert_eq!(groups(&bed, &["--kernel", "spin_for"], "run:2 empty:2 run:3 sync"), "AA--ABB");
    assert_eq!(groups(&with_input("pmc_group_interval: 1"), &[], "run:4 sync"), "ABAB");
}

#[test]
fn without_an_interval_each_kernel_and_shape_goes_through_all_groups() {
    assert_eq!(groups(&with_input(""), &[], "empty:1 run:1 empty:1 run:1 empty:1 sync"), "AABAA");
}

#[test]
fn an_interval_that_cannot_be_obeyed_is_reported() {
    let bed = with_input("pmc_group_interval: 3");
    let dry_run =
        |options: &[&str]| bed.rcap(["run", "--dry-run", "-i", "jobs.yaml"].into_iter().chain(options.iter().copied()));
    dry_run(&[]).success().prints("the pass changes after 3 dispatches");
    dry_run(&["--replay", "kernel"]).success().says("pmc_group_interval has no effect with --replay kernel");
    dry_run(&["--sample", "10ms"]).success().says("pmc_group_interval has no effect with --sample");
    let two = with_input("pmc_group_interval: 3\n- {pmc_groups: [[GRBM_COUNT], [TCC_HIT]], pmc_group_interval: 2}");
    two.rcap(["run", "--dry-run", "-i", "jobs.yaml"]).code(125).says("sets pmc_group_interval to 3 and to 2");
}
