# What is known of each architecture without asking a GPU. The first entry whose `names` match holds, and `<<` takes
# the rest from another entry. `Architecture` in src/architecture.rs says what each key means. blocks.txt has the
# counter blocks, and gpus.txt a typical product.

- names: [gfx908]
  <<: &single_die_cdna
    <<: &cdna
      simd_per_cu: 4
      shader_arrays_per_engine: 1
      wave_size: 64
      many_vgprs: 96
      clock_tolerance: 1.15
    xcds: one
  l2_channels_per_xcd: 32
  hbm_channel_bits: 128
  default_hbm_channels: 32
  nominal_bandwidths: [{ gbps: 1228.8 }]
  has_one_register_count: true

- names: [gfx90a]
  <<: *single_die_cdna
  l2_channels_per_xcd: 32
  hbm_channel_bits: 128
  default_hbm_channels: 32
  nominal_bandwidths: [{ gbps: 1638.4 }]

- names: [gfx90*]
  <<: *single_die_cdna

- names: [gfx940, gfx941]
  <<: &multi_die_cdna
    <<: *cdna
    xcds: several
    l2_channels_per_xcd: 16
    hbm_channel_bits: 64
    has_infinity_cache: true
    # Eight stacks of 16 channels. An MI300A has six XCDs.
    whole_part: { min_xcds: 6, hbm_channels: 128 }
  cus_per_xcd: [38, 20]

- names: [gfx942]
  <<: *multi_die_cdna
  cus_per_xcd: [38, 20]
  nominal_bandwidths:
    - { gbps: 6144, min_cus: 228, product: MI325 }
    - { gbps: 5324.8, min_cus: 228 }

- names: [gfx950]
  <<: *multi_die_cdna
  cus_per_xcd: [32]
  misread_vgpr_granule: 8
  nominal_bandwidths: [{ gbps: 8000, min_cus: 256 }]

- names: [gfx94*, gfx95*]
  <<: *multi_die_cdna

- names: [gfx9*]
  <<: *cdna

- names: [gfx1151]
  <<: &rdna3
    <<: &rdna
      simd_per_cu: 2
      shader_arrays_per_engine: 2
      wave_size: 32
      xcds: one
      has_infinity_cache: true
    needs_stable_power_level: true
  # 256 bits of LPDDR5X-8000. The 16-CU part has half the bus.
  nominal_bandwidths: [{ gbps: 256, min_cus: 32 }]

- names: [gfx11*]
  <<: *rdna3

- names: [gfx1201]
  <<: *rdna3
  has_accumulators: false
  # 256 bits of GDDR6 at 1,258 MHz. The 48-CU part has a narrower bus.
  nominal_bandwidths: [{ gbps: 644, min_cus: 56 }]

- names: [gfx120*]
  <<: *rdna3
  has_accumulators: false

- names: [rdna]
  <<: *rdna

- names: [gfx12*]
  has_infinity_cache: true
  has_accumulators: false
