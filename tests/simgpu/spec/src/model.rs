//! The simulated products. Figures are typical of each product, not read from a card.

use serde::{Deserialize, Serialize};

/// A GPU that can be simulated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Model {
    Mi210,
    Mi300x,
    Rx7900xtx,
    Rx9070xt,
    /// The die of the RX 7900 XTX, with 70 of its 96 compute units.
    W7800,
}

/// The shape and speed of a [`Model`]. Engine and CU counts are totals over all XCCs.
#[derive(Debug)]
pub struct Chip {
    pub product: &'static str,
    pub gfx: &'static str,
    pub gfx_target_version: u32,
    pub device_id: u32,
    pub firmware: u32,
    pub xccs: u32,
    pub engines: u32,
    pub arrays_per_engine: u32,
    pub cus: u32,
    /// Including those that are fused off.
    pub cus_per_array: u32,
    /// On RDNA, a bit for each WGP that is fused off, by engine and array.
    pub fused_wgps: &'static [[u8; 2]],
    pub simds_per_cu: u32,
    pub waves_per_simd: u32,
    pub wave_size: u32,
    pub engine_mhz: u32,
    pub memory_mhz: u32,
    pub memory_width_bits: u32,
    pub memory_gbps: u32,
    pub vram_gib: u64,
    pub l2_kib: u32,
    pub l2_channels_per_xcc: u32,
    pub line_bytes: u32,
    /// Half-precision matrix FLOP per CU and cycle.
    pub matrix_rate: u32,
    pub xgmi_engines: u32,
}

impl Model {
    /// One of each architecture.
    pub const ALL: [Model; 4] = [Model::Mi210, Model::Mi300x, Model::Rx7900xtx, Model::Rx9070xt];

    pub fn chip(self) -> &'static Chip {
        match self {
            Model::Mi210 => &MI210,
            Model::Mi300x => &MI300X,
            Model::Rx7900xtx => &RX7900XTX,
            Model::Rx9070xt => &RX9070XT,
            Model::W7800 => &W7800,
        }
    }

    /// The one of [`Model::ALL`] that has the same die, and so the same registers and events.
    pub fn die(self) -> Model {
        if self == Model::W7800 { Model::Rx7900xtx } else { self }
    }

    pub fn has_wgp(self, se: u32, sa: u32, wgp: u32) -> bool {
        self.chip().fused_wgps.get(se as usize).is_none_or(|arrays| arrays[sa as usize] >> wgp & 1 == 0)
    }

    pub fn is_rdna(self) -> bool {
        matches!(self.die(), Model::Rx7900xtx | Model::Rx9070xt)
    }

    /// The name that ROCm reports, by which a simulated capture can be told from a real one.
    pub fn product_name(self) -> String {
        format!("{} (simulated)", self.chip().product)
    }
}

const MI210: Chip = Chip {
    product: "AMD Instinct MI210",
    gfx: "gfx90a",
    gfx_target_version: 90010,
    device_id: 0x740f,
    firmware: 92,
    xccs: 1,
    engines: 8,
    arrays_per_engine: 1,
    cus: 104,
    cus_per_array: 14,
    fused_wgps: &[],
    simds_per_cu: 4,
    waves_per_simd: 8,
    wave_size: 64,
    engine_mhz: 1700,
    memory_mhz: 1600,
    memory_width_bits: 4096,
    memory_gbps: 1638,
    vram_gib: 64,
    l2_kib: 8192,
    l2_channels_per_xcc: 32,
    line_bytes: 64,
    matrix_rate: 1024,
    xgmi_engines: 3,
};

const MI300X: Chip = Chip {
    product: "AMD Instinct MI300X",
    gfx: "gfx942",
    gfx_target_version: 90402,
    device_id: 0x74a1,
    firmware: 177,
    xccs: 8,
    engines: 32,
    cus: 304,
    cus_per_array: 10,
    engine_mhz: 2100,
    memory_mhz: 1300,
    memory_width_bits: 8192,
    memory_gbps: 5325,
    vram_gib: 192,
    l2_kib: 4096,
    l2_channels_per_xcc: 16,
    line_bytes: 128,
    matrix_rate: 2048,
    xgmi_engines: 14,
    ..MI210
};

const RX7900XTX: Chip = Chip {
    product: "AMD Radeon RX 7900 XTX",
    gfx: "gfx1100",
    gfx_target_version: 110000,
    device_id: 0x744c,
    firmware: 550,
    xccs: 1,
    engines: 6,
    arrays_per_engine: 2,
    cus: 96,
    cus_per_array: 8,
    fused_wgps: &[],
    simds_per_cu: 2,
    waves_per_simd: 16,
    wave_size: 32,
    engine_mhz: 2500,
    memory_mhz: 1249,
    memory_width_bits: 384,
    memory_gbps: 960,
    vram_gib: 24,
    l2_kib: 6144,
    l2_channels_per_xcc: 24,
    line_bytes: 128,
    matrix_rate: 512,
    xgmi_engines: 0,
};

const RX9070XT: Chip = Chip {
    product: "AMD Radeon RX 9070 XT",
    gfx: "gfx1201",
    gfx_target_version: 120001,
    device_id: 0x7550,
    firmware: 2700,
    engines: 4,
    cus: 64,
    engine_mhz: 2460,
    memory_mhz: 1258,
    memory_width_bits: 256,
    memory_gbps: 644,
    vram_gib: 16,
    l2_kib: 8192,
    l2_channels_per_xcc: 32,
    matrix_rate: 1024,
    ..RX7900XTX
};

/// Which units are fused off differs from card to card. These are a whole engine, and gaps at every place in an array.
const W7800: Chip = Chip {
    product: "AMD Radeon PRO W7800",
    device_id: 0x745e,
    cus: 70,
    fused_wgps: &[[0b0010, 0], [0, 0b0100], [0b1111, 0b1111], [0b1000, 0], [0, 0b0001], [0b0010, 0]],
    memory_width_bits: 256,
    memory_gbps: 576,
    vram_gib: 32,
    ..RX7900XTX
};
