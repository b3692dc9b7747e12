//! Applications that are too large for CI: `cargo xtask test --large-applications`.

use super::{Job, compare};
use rcap_tests::{Application, Model};
use std::collections::BTreeSet;

#[test]
fn a_rocblas_gemm_is_recorded() {
    let arguments = "-f gemm -r s -m 1024 -n 1024 -k 1024 -i 20";
    Job::new(Application::RocBlas, &[Model::Mi300x], arguments).is_recorded(|bed, _| {
        assert_eq!(bed.table(["run.rcap"]).kernel("Cijk_").len(), 22, "two calls warm up");
    });
}

/// Its kernel's name contains that of one of our own.
#[test]
fn a_rocblas_axpy_is_recorded() {
    Job::new(Application::RocBlas, &[Model::Rx7900xtx], "-f axpy -r s -n 1000000").is_recorded(|bed, _| {
        assert!(!bed.table(["run.rcap"]).kernel("saxpy").is_empty());
    });
}

#[test]
fn cupy_is_recorded_with_its_ranges() {
    Job::new(Application::CuPy, &[Model::Mi300x], "").is_recorded(|bed, _| {
        let table = bed.table(["run.rcap"]);
        let products: Vec<_> = table.kernel("Cijk_").iter().map(|row| row.text("range")).collect();
        assert_eq!(products, ["forward"; 5]);
        assert!(compare::copy_table(bed).rows().filter(|copy| copy.text("range") == "load").count() >= 5);
    });
}

#[test]
fn tritons_autotuner_is_recorded() {
    Job::new(Application::Triton, &[Model::Mi300x], "").is_recorded(|bed, _| {
        let table = bed.table(["run.rcap"]);
        let launches = table.kernel("matmul_kernel");
        let variants: BTreeSet<_> = launches.iter().map(|row| row.text("code_object_hash")).collect();
        assert_eq!((launches.len(), variants.len()), (3 * 11 + 20, 3));
    });
}
