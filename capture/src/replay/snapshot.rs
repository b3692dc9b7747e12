//! Sends a dispatch's code, arguments and memory to the recorder, and after it has run, what it changed.

use hsa_sys::{Packet, Transfer};
use rcap_protocol::record::{Message, Obstacle, Part, SnapshotPiece};
use rcap_protocol::replay::{PIECE_LEN, SnapshotHead};
use xxhash_rust::xxh3::xxh3_64;

use super::memory::{Memory, Place, Region};
use super::tools::{self, PAGE, Tools};
use crate::flight::Ticket;
use crate::link::Link;
use crate::queue::Queue;

pub struct Snapshot {
    link: &'static Link,
    /// Each region with a hash of each of its pages.
    regions: Vec<(Region, Vec<u64>)>,
}

impl Snapshot {
    /// # Safety
    /// Until [`finish`](Self::finish), the regions must stay allocated.
    pub unsafe fn begin(
        queue: &Queue,
        memory: &Memory,
        tools: &mut Tools,
        (ticket, packet, arguments): (&Ticket, &Packet, &[u8]),
        regions: &[Region],
    ) -> Result<Self, Obstacle> {
        let link = queue.runtime.link;
        let code = memory.code_at(packet.kernel_object).ok_or(Obstacle::UnknownCode)?;
        let image = code.image.ok_or(Obstacle::UnknownCode)?;
        if queue.proxy.is_cooperative() {
            return Err(Obstacle::Cooperative);
        }
        link.message(&Message::SnapshotBegins(Box::new(SnapshotHead {
            dispatch: ticket.id.map_or(0, u64::from),
            node: queue.gpu.node.number,
            symbol: ticket.kernel.symbol.clone(),
            grid: packet.grid_size,
            workgroup: packet.workgroup_size,
            dimensions: packet.setup,
            lds_bytes: packet.group_segment_size,
            scratch_bytes: packet.private_segment_size,
            arguments: arguments.to_vec(),
            code: code.addresses,
            regions: regions
                .iter()
                .map(|region| (region.addresses.clone(), !matches!(region.place, Place::Device(_))))
                .collect(),
        })));
        let mut snapshot = Self { link, regions: Vec::new() };
        snapshot.send(Part::Code, 0, &image);
        for region in regions {
            let mut hashes = Vec::new();
            for piece in Transfer::pieces(region.addresses.clone()) {
                // SAFETY: as the caller promises.
                let bytes = unsafe { tools.read(region, piece.clone()) }.map_err(|_| Obstacle::RuntimeFailed)?;
                let mut page_hashes = bytes.chunks(PAGE as usize).map(xxh3_64);
                hashes.extend((piece.start..piece.end).step_by(PAGE as usize).map(|_| page_hashes.next().unwrap_or(0)));
                // What is not sent is zero.
                for run in
                    tools::differing_runs(bytes.len(), |page| bytes[page].iter().fold(0, |any, byte| any | byte) != 0)
                {
                    snapshot.send(Part::Before, piece.start + run.start as u64, &bytes[run]);
                }
            }
            snapshot.regions.push((region.clone(), hashes));
        }
        Ok(snapshot)
    }

    pub fn finish(self, tools: &mut Tools) -> Result<(), Obstacle> {
        for (region, hashes) in &self.regions {
            let hashes_of_pieces = hashes.chunks((Transfer::PIECE / PAGE) as usize);
            for (piece, hashes) in Transfer::pieces(region.addresses.clone()).zip(hashes_of_pieces) {
                // SAFETY: as promised to `begin`.
                let bytes = unsafe { tools.read(region, piece.clone()) }.map_err(|_| Obstacle::RuntimeFailed)?;
                for run in tools::differing_runs(bytes.len(), |page| {
                    hashes[page.start / PAGE as usize] != xxh3_64(&bytes[page])
                }) {
                    self.send(Part::After, piece.start + run.start as u64, &bytes[run]);
                }
            }
        }
        Ok(())
    }

    fn send(&self, part: Part, address: u64, bytes: &[u8]) {
        for (address, piece) in (address..).step_by(PIECE_LEN).zip(bytes.chunks(PIECE_LEN)) {
            self.link.send(&SnapshotPiece { address, part: part as u32, unused: 0 }, piece);
        }
    }
}
