//! AQL packets.

use bytemuck::{Pod, Zeroable};

use crate::abi::{MarkerCallback, SignalHandle};

const TYPE_VENDOR: u16 = 0;
const TYPE_INVALID: u16 = 1;
const TYPE_KERNEL_DISPATCH: u16 = 2;
const TYPE_BARRIER_AND: u16 = 3;

const FORMAT_PM4: u8 = 1;
const FORMAT_BARRIER_VALUE: u8 = 2;
const FORMAT_EXT_KERNEL_DISPATCH: u8 = 3;
const FORMAT_MARKER: u8 = 0xFE;

/// Any AQL packet, under the field names of a kernel dispatch. All kinds keep their header and signal in these places.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Packet {
    pub header: u16,
    pub setup: u16,
    pub workgroup_size: [u16; 3],
    reserved0: u16,
    /// An extended dispatch has its clusters here: see [`grid`](Self::grid).
    pub grid_size: [u32; 3],
    pub private_segment_size: u32,
    pub group_segment_size: u32,
    pub kernel_object: u64,
    pub kernarg_address: u64,
    /// Reserved, but for an extended dispatch.
    dependency: SignalHandle,
    pub completion_signal: SignalHandle,
}

/// How `hsa_amd_ext_kernel_dispatch_packet_t` states its grid.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Clusters {
    count_x: u32,
    count_y: u16,
    count_z: u16,
    /// In workgroups.
    size: [u8; 3],
    performance_hints: u8,
}

const _: () = assert!(size_of::<Packet>() == 64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PacketKind {
    /// An ordinary kernel dispatch, or the extended one with which HIP launches everything on gfx1250.
    Dispatch,
    /// Asks the runtime for a callback, and never reaches the GPU.
    Marker,
    /// A vendor packet of a format that we do not know. It may launch a kernel.
    Unknown,
    /// Barriers and command buffers.
    Other,
}

impl Packet {
    /// Header bit: start only when all earlier packets of the queue are complete.
    pub const BARRIER: u16 = 0x100;
    /// Header bits: acquire and release at system scope.
    pub const SYSTEM_FENCES: u16 = 0x1400;
    /// Header bits: the scopes of both fences.
    pub const FENCE_MASK: u16 = 0x1e00;
    /// The header of a slot that holds no packet.
    pub const INVALID: u16 = TYPE_INVALID;

    /// A barrier-AND packet that holds its queue until `dependency`, if any, is 0, and then decrements `completion`.
    pub fn barrier(flags: u16, dependency: SignalHandle, completion: SignalHandle) -> Self {
        Self::from_words([u64::from(TYPE_BARRIER_AND | flags), dependency.0, 0, 0, 0, 0, 0, completion.0])
    }

    /// A one-dimensional kernel dispatch, with no header flags yet.
    pub fn dispatch(kernel_object: u64, grid: u32, workgroup: u16) -> Self {
        let (grid_size, workgroup_size) = ([grid, 1, 1], [workgroup, 1, 1]);
        Self { header: TYPE_KERNEL_DISPATCH, setup: 1, grid_size, workgroup_size, kernel_object, ..Self::default() }
    }

    /// A marker, whose callback learns the hardware queue behind an intercept queue.
    pub fn marker(callback: MarkerCallback, user_data: u64) -> Self {
        Self::from_words([u64::from(FORMAT_MARKER) << 16, callback as usize as u64, user_data, 0, 0, 0, 0, 0])
    }

    /// The same packet with other flags in its header.
    pub fn with_flags(self, flags: u16) -> Self {
        Self { header: self.header & 0xff | flags, ..self }
    }

    pub fn with_completion(self, completion_signal: SignalHandle) -> Self {
        Self { completion_signal, ..self }
    }

    pub fn kind(&self) -> PacketKind {
        match (self.header & 0xff, self.setup as u8) {
            (TYPE_KERNEL_DISPATCH, _) | (TYPE_VENDOR, FORMAT_EXT_KERNEL_DISPATCH) => PacketKind::Dispatch,
            (TYPE_VENDOR, FORMAT_MARKER) => PacketKind::Marker,
            (TYPE_VENDOR, FORMAT_PM4 | FORMAT_BARRIER_VALUE) => PacketKind::Other,
            (TYPE_VENDOR, _) => PacketKind::Unknown,
            _ => PacketKind::Other,
        }
    }

    /// Whether it starts only when all earlier packets of its queue are complete.
    pub fn has_barrier_bit(&self) -> bool {
        self.header & Self::BARRIER != 0
    }

    fn clusters(&self) -> Option<Clusters> {
        (self.header & 0xff == TYPE_VENDOR).then(|| bytemuck::cast(self.grid_size))
    }

    /// A dispatch's extent in work-items.
    pub fn grid(&self) -> [u32; 3] {
        let Some(clusters) = self.clusters() else { return self.grid_size };
        let counts = [clusters.count_x, clusters.count_y.into(), clusters.count_z.into()];
        let per_cluster = |axis: usize| u32::from(clusters.size[axis]) * u32::from(self.workgroup_size[axis]);
        std::array::from_fn(|axis| counts[axis].saturating_mul(per_cluster(axis)))
    }

    /// How many dimensions a dispatch's grid has.
    pub fn dimensions(&self) -> u16 {
        if self.clusters().is_some() { self.setup >> 8 } else { self.setup }
    }

    /// Whether a dispatch groups its workgroups into clusters, which an ordinary packet cannot express.
    pub fn has_clusters(&self) -> bool {
        self.clusters().is_some_and(|clusters| clusters.size != [1; 3])
    }

    /// Takes out the signal that an extended dispatch waits for before it starts, so that a barrier can wait instead.
    pub fn take_dependency(&mut self) -> SignalHandle {
        if self.clusters().is_some() { std::mem::take(&mut self.dependency) } else { SignalHandle::NONE }
    }

    pub fn from_words(words: [u64; 8]) -> Self {
        bytemuck::cast(words)
    }

    pub fn words(&self) -> [u64; 8] {
        bytemuck::cast(*self)
    }
}
