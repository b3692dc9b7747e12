use rcap_expr::{Architecture, Constants, Gpu, Xcds};

#[test]
fn parts_and_partitions_are_known_by_their_compute_units() {
    let xcds = [304.0, 228.0, 80.0, 38.0, 100.0].map(|cus| Architecture::of("gfx942").xcds_with(cus));
    assert_eq!(xcds, [Some(8.0), Some(6.0), Some(4.0), Some(1.0), None]);
    assert_eq!(Architecture::of("gfx90a").xcds_with(104.0), None);
    assert_eq!([8.0, 4.0].map(|xcds| Architecture::of("gfx950").hbm_channels_with(xcds)), [Some(128.0), None]);
}

#[test]
fn a_whole_instinct_part_has_a_nominal_bandwidth() {
    let gbps = |arch, product, cus| Architecture::of(arch).nominal_hbm_gbps(product, cus);
    assert_eq!(gbps("GFX942:sramecc+", "AMD Instinct MI325X", 304.0), Some(6144.0));
    assert_eq!(gbps("gfx942", "", 228.0), Some(5324.8));
    assert_eq!([gbps("gfx942", "MI325X", 38.0), gbps("gfx1100", "", 96.0)], [None, None]);
}

#[test]
fn every_typical_gpu_agrees_with_its_architecture() {
    for gpu in Gpu::all_typical() {
        let (architecture, constants) = (Architecture::of(&gpu.arch), Constants::new(&gpu.arch));
        assert_eq!(constants.get("simd_arrays_per_engine"), Some(gpu.sa_per_se.into()), "{}", gpu.arch);
        match architecture.xcds.unwrap() {
            Xcds::One => assert_eq!((gpu.xcc, constants.get("num_xcd")), (1, Some(1.0)), "{}", gpu.arch),
            Xcds::Several => assert_eq!(architecture.xcds_with(gpu.cu.into()), Some(gpu.xcc.into()), "{}", gpu.arch),
        }
        if let Some(l2) = gpu.block("TCC") {
            assert_eq!(
                architecture.l2_channels_per_xcd,
                Some(l2.shape.cells() as f64 / f64::from(gpu.xcc)),
                "{}",
                gpu.arch
            );
        }
    }
}

#[test]
fn nothing_is_assumed_of_an_unknown_architecture() {
    for arch in ["", "gfx1300"] {
        let architecture = Architecture::of(arch);
        assert_eq!((architecture.wave_size, architecture.xcds, architecture.has_infinity_cache), (None, None, false));
    }
}
