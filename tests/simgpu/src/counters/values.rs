//! What one counter holds at one location.

use super::activity::Tally;
use super::events::{self, Definition, Spread};
use crate::kernels::Quantity;
use crate::{Gpu, host::Host};
use rcap_simspec::{CounterMode, CounterRegisters, Fault, Model, truth::Location};
use std::collections::BTreeMap;

/// `SQ_WAVES`, which is always modelled on a Radeon. An impossible value would be taken for a desktop's work.
const WAVES_EVENT: u32 = 4;

#[derive(Clone, Copy)]
pub struct Event {
    pub id: u32,
    /// 0, or 1 or 2 if the event is integrated at low or high resolution.
    pub accumulate: u32,
}

pub struct Values {
    model: Model,
    mode: CounterMode,
    dead: bool,
    cycles_per_us: u64,
    /// By block id and event.
    definitions: BTreeMap<(u32, u32), Option<&'static Definition>>,
    deals: BTreeMap<(u32, Spread), Deal>,
}

impl Values {
    pub fn new(host: &Host, gpu: Gpu) -> Values {
        let (machine, model) = (&host.machine, host.model(gpu));
        let rated = u64::from(model.chip().engine_mhz);
        let actual = if machine.has(Fault::Throttled) { rated / 2 } else { rated };
        Values {
            model,
            mode: machine.counters,
            dead: machine.has(Fault::DeadCounters) || (model.is_rdna() && machine.has(Fault::AutoPowerLevel)),
            cycles_per_us: if machine.has(Fault::InflatedCycles) { actual * 10 } else { actual },
            definitions: BTreeMap::new(),
            deals: BTreeMap::new(),
        }
    }

    /// `own_count` is the number of kernels seen by a block that ignores the global start and stop.
    pub fn at(
        &mut self,
        slot: &CounterRegisters,
        event: Event,
        at: Location,
        tally: &Tally,
        own_count: Option<u64>,
        is_limited: bool,
    ) -> u64 {
        let at = if slot.block == "SQ" { answering_wgp(self.model, at) } else { at };
        let mut work = if matches!(slot.block.as_str(), "SQ" | "SPI") { tally.enabled } else { tally.all };
        if self.dead {
            return 0;
        }
        let is_radeon_waves = self.model.is_rdna() && (slot.block.as_str(), event.id) == ("SQ", WAVES_EVENT);
        if self.mode == CounterMode::Distinct && !is_radeon_waves {
            return signature(slot, event, at) * own_count.unwrap_or(work[Quantity::Kernels]);
        }
        let model = self.model;
        let definition = self.definitions.entry((slot.block_id, event.id));
        let Some(definition) = *definition.or_insert_with(|| events::find(model, &slot.block, event.id)) else {
            return 0;
        };
        if is_limited && definition.counts_matrix_instructions() {
            return 0;
        }
        work[Quantity::Cycles] = tally.ns * self.cycles_per_us / 1000;
        work[Quantity::BusyCycles] = tally.busy_ns * self.cycles_per_us / 1000;
        // An accumulator at low resolution adds on every fourth cycle. RDNA has no other kind.
        let total = definition.total(&work) / if event.accumulate == 1 && !model.is_rdna() { 4 } else { 1 };
        let deal = self.deals.entry((slot.block_id, definition.spread));
        deal.or_insert_with(|| Deal::new(&units(model, &slot.block), definition.spread)).share(at, total)
    }
}

/// Selecting a WGP that is fused off reads the working one before it, or the GPU's first.
fn answering_wgp(model: Model, at: Location) -> Location {
    if model.has_wgp(at.se, at.sa, at.wgp) {
        return at;
    }
    let working = units(model, "SQ");
    working.iter().copied().filter(|&unit| unit < at).max().unwrap_or(working[0])
}

/// Differs for every event and location, is never 0, and fits a 32-bit counter.
fn signature(slot: &CounterRegisters, event: Event, at: Location) -> u64 {
    let unit = if slot.per_wgp { at.wgp << 2 | at.instance } else { at.instance };
    let place = unit | at.sa << 6 | at.se << 7 | at.xcc << 10;
    1 + u64::from(place | event.id << 13 | slot.block_id << 23 | event.accumulate << 29)
}

/// The units of a block that are not fused off.
fn units(model: Model, block: &str) -> Vec<Location> {
    let chip = model.chip();
    let (engines, cus) = (chip.engines / chip.xccs, chip.cus / chip.xccs);
    let wgps = chip.cus_per_array / 2;
    let [ses, sas, wgps, instances] = match (block, model.die()) {
        ("SQ", Model::Rx7900xtx | Model::Rx9070xt) => [engines, 2, wgps, 1],
        ("SQ" | "SPI", _) => [engines, 1, 1, 1],
        ("TA" | "TD" | "TCP", Model::Rx9070xt) => [engines, 2, wgps, 2],
        ("TCP", Model::Rx7900xtx) => [engines, 2, 1, chip.cus_per_array],
        ("TA" | "TD" | "TCP", _) => {
            // One per CU. Where engines cannot have equally many, the last ones have fewer.
            let unit = |xcc, cu| Location { xcc, se: cu % engines, instance: cu / engines, ..Location::default() };
            return (0..cus).flat_map(|cu| (0..chip.xccs).map(move |xcc| unit(xcc, cu))).collect();
        }
        ("TCC" | "GL2C", _) => [1, 1, 1, chip.l2_channels_per_xcc],
        ("TCA", _) => [1, 1, 1, 2],
        _ => [1, 1, 1, 1],
    };
    let unit = |mut number: u32| {
        let mut digit = |base: u32| {
            let lowest = number % base;
            number /= base;
            lowest
        };
        Location { xcc: digit(chip.xccs), se: digit(ses), sa: digit(sas), wgp: digit(wgps), instance: digit(instances) }
    };
    let works = |unit: &Location| block != "SQ" || model.has_wgp(unit.se, unit.sa, unit.wgp);
    (0..chip.xccs * ses * sas * wgps * instances).map(unit).filter(works).collect()
}

/// Shares a total among units as one deals cards, with some units sitting out the last rounds. The shares add up
/// exactly, and none falls when the total grows, which a sampler would take for a reset.
struct Deal {
    cards: u64,
    /// The places in the deck that go to each unit.
    hands: BTreeMap<Location, Vec<u64>>,
}

impl Deal {
    fn new(units: &[Location], spread: Spread) -> Deal {
        let (fewest, most, salt) = match spread {
            Spread::Each => return Deal { cards: 1, hands: units.iter().map(|&unit| (unit, vec![0])).collect() },
            Spread::Shared => (30, 32, 1),
            Spread::Uneven => (27, 32, 2),
        };
        let mut deal = Deal { cards: 0, hands: BTreeMap::new() };
        for round in 0..most {
            for (number, &unit) in (1u64..).zip(units) {
                let noise = (number * salt).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40;
                if round < fewest + noise % (most - fewest + 1) {
                    deal.hands.entry(unit).or_default().push(deal.cards);
                    deal.cards += 1;
                }
            }
        }
        deal
    }

    fn share(&self, unit: Location, total: u64) -> u64 {
        self.hands.get(&unit).map_or(0, |hand| {
            total / self.cards * hand.len() as u64 + hand.partition_point(|&card| card < total % self.cards) as u64
        })
    }
}
