//! `simgpu-learn MODEL` prints the model's register map, found by asking the real aqlprofile.
//!
//! To find slot N's select register, request N+1 events twice, the last with id 0 and then 0xffff: one register write
//! differs, in the bits of the event field. Its value registers are the sources of that event's first output word.

mod aqlprofile;

use aqlprofile::{Agent, Block, Event, Streams};
use rcap_simspec::{CounterRegisters, Model, Mux, RegisterMap};
use std::error::Error;

const INDEX_REGISTER: u64 = 0xc200;

/// The library cannot list its blocks, only look one up by name.
const BLOCKS: &str = "CPC CPF GDS GRBM GRBM_SE SPI SQ SQ_CS SX TA TCA TCC TCP TD MCVML2 ATC ATCL2 GCEA RPB SDMA GL1A \
    GL1C GL2A GL2C GCR GUS UMC MMEA CPG RLC CHA CHC GC_UTCL1 GC_UTCL2 GC_VML2 GC_VML2_SPM GCEA_SE GRBMH SQG";

#[derive(Clone, Copy)]
enum Step {
    Write { register: u64, value: u32 },
    Store { register: u64, address: u64 },
}

fn decode(mut words: &[u32]) -> Vec<Step> {
    let wide = |low: u32, high: u32| u64::from(high) << 32 | u64::from(low);
    let mut steps = Vec::new();
    while let Some((packet, rest)) = words.first().and_then(|h| words.split_at_checked((h >> 16 & 0x3fff) as usize + 2))
    {
        words = rest;
        steps.push(match (packet[0] >> 8 & 0xff, &packet[1..]) {
            (0x79, &[register, value, ..]) => Step::Write { register: 0xc000 + u64::from(register & 0xffff), value },
            (0x40, &[control, value, _, low, high]) if control & 15 == 5 => {
                Step::Write { register: wide(low, high), value }
            }
            (0x40, &[_, a, b, low, high]) => Step::Store { register: wide(a, b), address: wide(low, high) },
            _ => continue,
        });
    }
    steps
}

struct Probe<'a> {
    agent: &'a Agent,
    block: &'a Block,
    xccs: u64,
}

impl Probe<'_> {
    fn request(&self, instance: u32, slot: u32, id: u32, flags: u32) -> Option<Streams> {
        let filler = Event { instance, id: 2, flags: 0, block: self.block.id };
        let mut events = vec![filler; slot as usize];
        events.push(Event { id, flags, ..filler });
        self.agent.streams(&events)
    }

    fn compare(&self, instance: u32, slot: u32) -> Option<CounterRegisters> {
        let alone = self.request(instance, 0, 0, 0)?;
        let (zero, ones) = (self.request(instance, slot, 0, 0)?, self.request(instance, slot, 0xffff, 0)?);
        let mut pairs = decode(zero.start).into_iter().zip(decode(ones.start));
        let (select, event_mask) = pairs.by_ref().fold(None, |found, pair| match pair {
            (Step::Write { register, value: a }, Step::Write { value: b, .. }) if a != b => Some((register, a ^ b)),
            _ => found,
        })?;
        let (block, block_id) = (self.block.name.into(), self.block.id);
        let mut found = CounterRegisters { block, block_id, slot, select, event_mask, ..Default::default() };

        let bytes = |streams: &Streams| streams.output.end - streams.output.start;
        let word = zero.output.start + (bytes(&zero) - bytes(&alone)) / self.xccs;
        let read = decode(zero.read);
        for pair in read.windows(2) {
            match *pair {
                [_, Step::Store { register, address }] if address == word + 4 => found.high = Some(register),
                [before, Step::Store { register, address }] if address == word => {
                    (found.low, found.high) = (register, None);
                    found.mux = match before {
                        Step::Write { register, value } if register != INDEX_REGISTER => Some(Mux { register, value }),
                        _ => None,
                    };
                }
                _ => {}
            }
        }
        // One instance was asked for, so several unit numbers mean that the stream walks over WGPs.
        let (mut unit, mut first_unit) = (0, None);
        for step in read {
            match step {
                Step::Write { register: INDEX_REGISTER, value } => unit = value & 0xff,
                Step::Store { register, .. } if register == found.low => {
                    found.per_wgp |= *first_unit.get_or_insert(unit) != unit
                }
                _ => {}
            }
        }
        (found.low != 0).then_some(found)
    }

    /// The library aborts on some slots that it claims to have, so a child process tries first.
    fn slot(&self, instance: u32, slot: u32) -> Option<CounterRegisters> {
        let mut status = -1;
        // SAFETY: this program has one thread, and the child leaves without running exit handlers.
        unsafe {
            let child = libc::fork();
            if child == 0 {
                libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 });
                libc::close(libc::STDERR_FILENO);
                libc::_exit(self.compare(instance, slot).is_none().into());
            }
            libc::waitpid(child, &mut status, 0);
        }
        if status == 0 { self.compare(instance, slot) } else { None }
    }

    /// The event that the library puts in the second slot when asked to accumulate.
    fn accumulator(&self, flags: u32) -> Option<u32> {
        let (streams, second) = (self.request(0, 0, 2, flags)?, self.slot(0, 1)?);
        decode(streams.start).into_iter().find_map(|step| match step {
            Step::Write { register, value } if register == second.select => Some(value & second.event_mask),
            _ => None,
        })
    }

    fn add_to(&self, map: &mut RegisterMap) {
        let first_register = |instance| self.slot(instance, 0).map(|slot| slot.low);
        let own_registers =
            self.block.instances > 1 && first_register(0).zip(first_register(1)).is_some_and(|(a, b)| a != b);
        let accumulators =
            if self.block.name == "SQ" { [1, 2].map(|flags| self.accumulator(flags)) } else { [None; 2] };
        for instance in 0..if own_registers { self.block.instances } else { 1 } {
            for slot in (0..self.block.capacity).map_while(|slot| self.slot(instance, slot)) {
                if map.iter().any(|known| known.select == slot.select || (known.low, known.mux) == (slot.low, slot.mux))
                {
                    break;
                }
                map.push(CounterRegisters { instance: own_registers.then_some(instance), accumulators, ..slot });
            }
        }
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let model: Model = rcap_simspec::from_name(&std::env::args().nth(1).ok_or("usage: simgpu-learn MODEL")?)?;
    let agent = Agent::register(model)?;
    let mut map = RegisterMap::new();
    for block in BLOCKS.split_whitespace().filter_map(|name| agent.block(name)).filter(|block| block.capacity <= 32) {
        Probe { agent: &agent, block: &block, xccs: model.chip().xccs.into() }.add_to(&mut map);
    }
    println!("{}", serde_json::to_string(&map)?);
    Ok(())
}
