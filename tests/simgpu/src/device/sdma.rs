//! A DMA engine's ring. Its pointers and doorbell count bytes and never wrap.

use super::{Bus, Engine, Pitched, Ring, Space};
use crate::clock;
use rcap_simspec::Model;
use rcap_simspec::truth::{Record, Transfer};
use std::sync::atomic::Ordering::SeqCst;

const NOP: u8 = 0;
const COPY: u8 = 1;
const FENCE: u8 = 5;
const TRAP: u8 = 6;
const POLL: u8 = 8;
const ATOMIC_ADD: u8 = 10;
const FILL: u8 = 11;
const TIMESTAMP: u8 = 13;
const CACHE_CONTROL: u8 = 17;
const COPY_LINEAR: u8 = 0;
const COPY_BOX: u8 = 4;
/// Without this bit a poll is about a register, which is how ROCr flushes the host data path.
const POLL_MEMORY: u32 = 1 << 31;

const COPY_SETUP_NS: u64 = 5000;
const COPY_BYTES_PER_NS: u64 = 50;

pub struct SdmaQueue {
    ring: Ring,
    model: Model,
    read: u64,
    written: u64,
    /// When the next command starts.
    free_ns: u64,
    was_idle: bool,
}

/// The command at the head of the ring. ROCr pads with no-ops, so that none wraps.
#[derive(Clone, Copy)]
struct Command<'a> {
    space: Space<'a>,
    model: Model,
    address: u64,
}

/// What a copy command moves. A linear one is a box of one row.
struct Move {
    to: Pitched,
    from: Pitched,
    extents: [u64; 3],
    dwords: u64,
}

impl Move {
    fn bytes(&self) -> u64 {
        self.extents.iter().product()
    }
}

impl Command<'_> {
    fn dword(self, index: u64) -> u32 {
        self.space.read(self.address + index * 4)
    }

    fn wide(self, index: u64) -> u64 {
        self.space.read(self.address + index * 4)
    }

    fn opcode(self) -> u8 {
        self.dword(0) as u8
    }

    fn field(self, index: u64, shift: u32, bits: u32) -> u64 {
        u64::from(self.dword(index)) >> shift & ((1 << bits) - 1)
    }

    fn copy(self) -> Move {
        match self.field(0, 8, 8) as u8 {
            COPY_LINEAR => {
                let [from, to] = [3, 5].map(|at| Pitched { start: self.wide(at), row_bytes: 0, slice_bytes: 0 });
                Move { to, from, extents: [self.field(1, 0, 30) + 1, 1, 1], dwords: 7 }
            }
            COPY_BOX => self.box_copy(),
            _ => fault!("DMA command {:#x} is not modelled", self.dword(0)),
        }
    }

    /// Widths and pitches count elements, less one. RDNA 4 divides the same words in another way.
    fn box_copy(self) -> Move {
        let is_gfx12 = self.model.chip().gfx_target_version >= 120_000;
        let (xy_bits, z_bits, pitch_shift, slice_bits) = if is_gfx12 { (16, 14, 16, 32) } else { (14, 11, 13, 28) };
        let element = 1 << self.field(0, 29, 3);
        let xyz = |at| [self.field(at, 0, xy_bits), self.field(at, 16, xy_bits), self.field(at + 1, 0, z_bits)];
        let [from, to] = [1, 6].map(|at| {
            let row_bytes = (self.field(at + 3, pitch_shift, 32) + 1) * element;
            let slice_bytes = (self.field(at + 4, 0, slice_bits) + 1) * element;
            let [x, y, z] = xyz(at + 2);
            Pitched { start: self.wide(at) + x * element + y * row_bytes + z * slice_bytes, row_bytes, slice_bytes }
        });
        let [width, rows, slices] = xyz(11).map(|last| last + 1);
        Move { to, from, extents: [width * element, rows, slices], dwords: 13 }
    }

    fn is_blocked(self) -> bool {
        self.opcode() == POLL
            && self.dword(0) & POLL_MEMORY != 0
            && self.space.atomic_u32(self.wide(1)).load(SeqCst) & self.dword(4) != self.dword(3)
    }
}

impl SdmaQueue {
    pub fn new(ring: Ring, model: Model) -> SdmaQueue {
        SdmaQueue { ring, model, read: 0, written: 0, free_ns: 0, was_idle: true }
    }

    fn head<'a>(&self, space: Space<'a>) -> Command<'a> {
        Command { space, model: self.model, address: self.ring.base + self.read % self.ring.bytes }
    }
}

impl Engine for SdmaQueue {
    fn doorbell_rung(&mut self, _: Space, written: u64, _: u64) {
        self.written = self.written.max(written);
    }

    fn next_step(&mut self, space: Space, now: u64) -> Option<u64> {
        if self.read >= self.written || self.head(space).is_blocked() {
            self.was_idle = true;
            return None;
        }
        if std::mem::take(&mut self.was_idle) {
            self.free_ns = self.free_ns.max(now);
        }
        // A copy takes effect at its end.
        let command = self.head(space);
        let lasts =
            if command.opcode() == COPY { COPY_SETUP_NS + command.copy().bytes() / COPY_BYTES_PER_NS } else { 0 };
        Some(self.free_ns + lasts)
    }

    fn step(&mut self, bus: &mut Bus, at: u64) {
        let (space, command) = (bus.space, self.head(bus.space));
        let dwords = match command.opcode() {
            NOP => 1 + u64::from(command.dword(0) >> 16 & 0x3fff),
            COPY => {
                let copy = command.copy();
                let (pid, gpu, bytes) = (bus.host.pid, space.gpu.0, copy.bytes());
                space.copy_box(copy.to, copy.from, copy.extents);
                let (from, to) = (Some(space.place(copy.from.start)), space.place(copy.to.start));
                bus.host.log(|| {
                    Record::Transfer(Transfer { pid, gpu, bytes, from, to, start_ns: self.free_ns, end_ns: at })
                });
                copy.dwords
            }
            FENCE => {
                space.atomic_u32(command.wide(1)).store(command.dword(3), SeqCst);
                4
            }
            TRAP => {
                // The event is gone if the signal's owner was quick.
                _ = bus.events.raise(command.dword(1) & 0xfff_ffff);
                2
            }
            POLL => 6,
            ATOMIC_ADD => {
                space.atomic_u64(command.wide(1)).fetch_add(command.wide(3), SeqCst);
                8
            }
            FILL => {
                let bytes = u64::from(command.dword(4) & 0x3fff_fffc) + 4;
                space.fill(command.wide(1), &command.dword(3).to_le_bytes(), bytes);
                5
            }
            TIMESTAMP => {
                space.write(command.wide(1), clock::gpu_ticks(space.gpu, at));
                3
            }
            CACHE_CONTROL => 5,
            _ => fault!("DMA command {:#x} is not modelled", command.dword(0)),
        };
        self.free_ns = at;
        self.read += dwords * 4;
        space.atomic_u64(self.ring.read_pointer).store(self.read, SeqCst);
    }
}
