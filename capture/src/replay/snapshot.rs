//! Sends a dispatch's code, arguments and memory to the recorder, and after it has run, what it changed.

use hsa_sys::{Packet, Transfer};
use rcap_protocol::record::{Message, Part, ReplayBlocker, SnapshotPiece};
use rcap_protocol::replay::{PIECE_LEN, SnapshotHead};
use xxhash_rust::xxh3::xxh3_64;

use super::memory::{Location, Region};
use super::tools::{self, PAGE, Tools};
use crate::context::Context;
use crate::dispatch::{DispatchPlan, Queue};

pub struct Snapshot {
    context: &'static Context,
    /// Each region with a hash of each of its pages.
    regions: Vec<(Region, Vec<u64>)>,
}

impl Snapshot {
    /// # Safety
    /// Until [`finish`](Self::finish), the regions must stay allocated.
    pub unsafe fn begin(
        queue: &Queue,
        tools: &mut Tools,
        plan: &DispatchPlan,
        packet: &Packet,
        arguments: &[u8],
        regions: &[Region],
    ) -> Result<Self, ReplayBlocker> {
        let context = queue.context();
        let code = queue.context().code.at(packet.kernel_object).ok_or(ReplayBlocker::UnknownCode)?;
        let image = code.image.ok_or(ReplayBlocker::UnknownCode)?;
        if queue.proxy.is_cooperative() {
            return Err(ReplayBlocker::Cooperative);
        }
        if packet.has_clusters() {
            return Err(ReplayBlocker::Clusters);
        }
        context.channel.message(&Message::SnapshotBegins(Box::new(SnapshotHead {
            dispatch: plan.id.map_or(0, u64::from),
            node: queue.device().node.number,
            symbol: plan.kernel.symbol.clone(),
            grid: packet.grid(),
            workgroup: packet.workgroup_size,
            dimensions: packet.dimensions(),
            lds_bytes: packet.group_segment_size,
            scratch_bytes: packet.private_segment_size,
            arguments: arguments.to_vec(),
            code: code.addresses,
            regions: regions
                .iter()
                .map(|region| (region.addresses.clone(), !matches!(region.location, Location::Device(_))))
                .collect(),
        })));
        let mut snapshot = Self { context, regions: Vec::new() };
        snapshot.send(Part::Code, 0, &image)?;
        for region in regions {
            let mut hashes = Vec::new();
            for piece in Transfer::pieces(region.addresses.clone()) {
                // SAFETY: as the caller promises.
                let bytes = unsafe { tools.read(region, piece.clone()) }.map_err(|_| ReplayBlocker::RuntimeFailed)?;
                let mut page_hashes = bytes.chunks(PAGE as usize).map(xxh3_64);
                hashes.extend((piece.start..piece.end).step_by(PAGE as usize).map(|_| page_hashes.next().unwrap_or(0)));
                // What is not sent is zero.
                for run in
                    tools::differing_runs(bytes.len(), |page| bytes[page].iter().fold(0, |any, byte| any | byte) != 0)
                {
                    snapshot.send(Part::Before, piece.start + run.start as u64, &bytes[run])?;
                }
            }
            snapshot.regions.push((region.clone(), hashes));
        }
        Ok(snapshot)
    }

    pub fn finish(self, tools: &mut Tools) -> Result<(), ReplayBlocker> {
        for (region, hashes) in &self.regions {
            let hashes_of_pieces = hashes.chunks((Transfer::PIECE / PAGE) as usize);
            for (piece, hashes) in Transfer::pieces(region.addresses.clone()).zip(hashes_of_pieces) {
                // SAFETY: as promised to `begin`.
                let bytes = unsafe { tools.read(region, piece.clone()) }.map_err(|_| ReplayBlocker::RuntimeFailed)?;
                for run in tools::differing_runs(bytes.len(), |page| {
                    hashes[page.start / PAGE as usize] != xxh3_64(&bytes[page])
                }) {
                    self.send(Part::After, piece.start + run.start as u64, &bytes[run])?;
                }
            }
        }
        Ok(())
    }

    fn send(&self, part: Part, address: u64, bytes: &[u8]) -> Result<(), ReplayBlocker> {
        for (address, piece) in (address..).step_by(PIECE_LEN).zip(bytes.chunks(PIECE_LEN)) {
            // The program's memory is too much to keep until the recorder is back.
            if self.context.control.gap_start_ns().is_some() {
                return Err(ReplayBlocker::RecorderStalled);
            }
            self.context.channel.send(&SnapshotPiece { address, part: part as u32, unused: 0 }, piece);
        }
        Ok(())
    }
}
