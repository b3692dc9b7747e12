//! A process's PC samples, from schema 3.1 on.

use foldhash::HashMap;
use rcap_format::PcMethod;
use rusqlite::Row as Fields;
use rusqlite::types::{Type, ValueRef};

use super::tables::Tables;
use super::{Links, Sql, text, unsigned};
use crate::pc_samples::names::Vocabulary;
use crate::pc_samples::{Address, Load, PcSamples, Sample, Text};
use crate::recording::Recording;

impl Tables<'_> {
    pub(super) fn read_pc_samples(&self, links: &Links, recording: &mut Recording) -> Sql<()> {
        let (mut texts, mut text_at) = (Vec::new(), HashMap::default());
        self.each("disassembly_data", "code_object_id, code_object_offset, instruction, comment", |row| {
            text_at.extend(address(row, 0)?.map(|address| (address, texts.len() as u32)));
            texts.push(Text::new(&text(row, 2)?, &text(row, 3)?));
            Ok(())
        })?;
        let agent = |id: Option<i64>| links.agents.get(&id?).copied();
        let (mut sets, mut names) =
            ([PcMethod::HostTrap, PcMethod::Stochastic].map(PcSamples::new), Vocabulary::default());
        let columns = "code_object_id, code_object_offset, timestamp?, dispatch_id, agent_id?, exec_mask, wave_issued, \
            inst_type, stall_reason, wave_count";
        self.each("gpu_pc_sample", columns, |row| {
            let (address, issued) = (address(row, 0)?, row.get::<_, Option<bool>>(6)?);
            let set = &mut sets[usize::from(issued.is_some())];
            let site = set.site(address, address.and_then(|address| text_at.get(&address).copied()));
            let mut sample = Sample::new(site, unsigned(row, 2)?, unsigned(row, 3)?);
            (sample.agent, sample.exec_mask) = (agent(row.get(4)?), mask(row, 5)?);
            sample.state.resident_waves = row.get(9)?;
            if let Some(issued) = issued {
                let [kind, reason] = [unsigned(row, 7)?, unsigned(row, 8)?].map(|number| number.unwrap_or(0));
                sample.set_issue(issued, names.numbered_kind(kind), names.numbered_reason(reason));
            }
            set.rows.push(sample);
            Ok(())
        })?;
        for mut set in sets.into_iter().filter(|set| !set.rows.is_empty()) {
            self.each("info_code_object", "id, uri, load_base, load_size, agent_id", |row| {
                let [id, base, size] =
                    [unsigned(row, 0)?, unsigned(row, 2)?, unsigned(row, 3)?].map(|it| it.unwrap_or(0));
                let load = Load {
                    uri: Some(text(row, 1)?),
                    range: base..base.saturating_add(size),
                    agent: agent(row.get(4)?),
                };
                set.loads.insert(id, load);
                Ok(())
            })?;
            recording.pc_samples.push(PcSamples { texts: texts.clone(), ..set });
        }
        names.warning().into_iter().for_each(|warning| recording.warn(warning));
        Ok(())
    }
}

/// The code object in the column `first`, and the offset in the one after it.
fn address(row: &Fields, first: usize) -> Sql<Option<Address>> {
    Ok(unsigned(row, first)?.zip(unsigned(row, first + 1)?).and_then(|(id, offset)| Address::new(id, offset)))
}

/// The tool writes a mask as text, since SQLite's integers are signed.
fn mask(row: &Fields, column: usize) -> Sql<Option<u64>> {
    if !matches!(row.get_ref(column)?, ValueRef::Text(_)) {
        return unsigned(row, column);
    }
    let text = text(row, column)?;
    let mask = text.strip_prefix("0x").map_or_else(|| text.parse(), |digits| u64::from_str_radix(digits, 16));
    mask.map(Some).map_err(|error| rusqlite::Error::FromSqlConversionFailure(column, Type::Text, error.into()))
}
