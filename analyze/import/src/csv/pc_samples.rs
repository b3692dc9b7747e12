//! rocprofv3's tables of PC samples. They have each instruction's text, but no address, kernel or GPU.

use std::path::Path;

use foldhash::HashMap;
use rcap_format::PcMethod;

use super::header as field;
use super::number::is_missing;
use super::sheet::Sheet;
use super::times::{SPREADSHEET_DIGITS, Times};
use crate::Error;
use crate::pc_samples::names::Vocabulary;
use crate::pc_samples::{PcSamples, Sample, Text};
use crate::readings::Value;
use crate::recording::Recording;

pub fn read_pc_samples(path: &Path) -> Result<Vec<Recording>, Error> {
    let mut sheet = Sheet::open(path)?;
    let time = sheet.required(field::SAMPLE_TIME, "Sample_Timestamp")?;
    let instruction = sheet.required(field::INSTRUCTION, "Instruction")?;
    let dispatch = sheet.required(field::DISPATCH, "Dispatch_Id")?;
    let [comment, kind, reason, waves] =
        ["instructioncomment", "instructiontype", "stallreason", "wavecount"].map(|field| sheet.column(field));
    let issued = match kind.or(reason) {
        Some(_) => Some(sheet.required(field::ISSUED, "Wave_Issued_Instruction")?),
        None => sheet.column(field::ISSUED),
    };
    let mut masks = Masks::new(sheet.required(field::EXEC_MASK, "Exec_Mask")?);
    let mut set = PcSamples::new(if issued.is_some() { PcMethod::Stochastic } else { PcMethod::HostTrap });
    let (mut times, mut names) = (Times::default(), Vocabulary::default());
    // Each site, by its two cells.
    let (mut sites, mut key) = (HashMap::<Vec<u8>, u32>::default(), Vec::new());
    while sheet.advance()? {
        key.clear();
        key.extend(sheet.bytes(Some(instruction)).iter().chain(&[0]).chain(sheet.bytes(comment)));
        let site = sites.get(&key).copied().unwrap_or_else(|| {
            let text = Text::new(&sheet.text(Some(instruction)), &sheet.text(comment));
            // In code that the tool does not know, the instruction is empty, and the comment says so.
            let text = (!text.instruction.is_empty()).then(|| {
                set.texts.push(text);
                set.texts.len() as u32 - 1
            });
            *sites.entry(key.clone()).or_insert(set.site(None, text))
        });
        let time_ns = times.stamp(&mut sheet, Some(time))?.ok_or_else(|| sheet.unexpected(time, "a time"))?.0;
        let mut sample = Sample::new(site, Some(time_ns), sheet.whole(Some(dispatch))?);
        sample.exec_mask = masks.read(&mut sheet)?;
        sample.state.resident_waves = sheet.whole(waves)?;
        if let Some(column) = issued {
            let has_issued = sheet.whole::<u64>(issued)?.filter(|&flag| flag <= 1);
            let has_issued = has_issued.ok_or_else(|| sheet.unexpected(column, "0 or 1"))? == 1;
            sample.set_issue(has_issued, names.kind(&sheet.text(kind)), names.reason(&sheet.text(reason)));
        }
        set.rows.push(sample);
    }
    if set.rows.is_empty() {
        let cause = "expected a sample after the header, found the end of the file";
        return Err(Error::at(path, sheet.line().max(2), cause));
    }

    let mut recording = Recording::new(path, "rocprofv3 CSV");
    if masks.were_rounded() {
        set.rows.iter_mut().for_each(|row| row.exec_mask = None);
        recording.warn(
            "execution masks are rounded, which a spreadsheet does on saving; active lanes are unknown without the \
             tool's own file",
        );
    }
    names.warning().into_iter().for_each(|warning| recording.warn(warning));
    recording.pc_samples.push(set);
    times.review(&mut recording);
    Ok(vec![recording])
}

/// Reads execution masks, which use all 64 bits and so do not survive a float or a spreadsheet.
struct Masks {
    column: usize,
    saw_float: bool,
    /// How many are longer than a spreadsheet's numbers, and how many of those have only zeros beyond that length.
    long: u64,
    long_and_round: u64,
}

impl Masks {
    fn new(column: usize) -> Self {
        Self { column, saw_float: false, long: 0, long_and_round: 0 }
    }

    fn read(&mut self, sheet: &mut Sheet) -> Result<Option<u64>, Error> {
        let cell = sheet.bytes(Some(self.column));
        if let Some(mask) = str::from_utf8(cell).ok().and_then(|text| text.parse::<u64>().ok()) {
            if let Some(rest) = cell.get(SPREADSHEET_DIGITS..).filter(|rest| !rest.is_empty()) {
                self.long += 1;
                self.long_and_round += u64::from(rest.iter().all(|&digit| digit == b'0'));
            }
            return Ok(Some(mask));
        }
        let (is_absent, has_exponent) = (is_missing(cell), cell.iter().any(|byte| b"eE".contains(byte)));
        match sheet.value(self.column)? {
            _ if is_absent => Ok(None),
            Value::Whole(mask) if !has_exponent && mask < 10u64.pow(SPREADSHEET_DIGITS as u32) => Ok(Some(mask)),
            value if value.real() >= 0.0 && value.real().fract() == 0.0 => {
                self.saw_float = true;
                Ok(None)
            }
            _ => Err(sheet.unexpected(self.column, "a mask of 64 bits")),
        }
    }

    fn were_rounded(&self) -> bool {
        self.saw_float || self.long > 0 && self.long_and_round == self.long
    }
}
