//! The compute viewer's `code.json`: every instruction of the sampled kernels, with its samples added up.

use std::marker::PhantomData;
use std::path::Path;

use rcap_format::PcMethod;
use serde::de::{Error as _, IgnoredAny, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use crate::cursor::Cursor;
use crate::pc_samples::names::Vocabulary;
use crate::pc_samples::{Address, PcSamples, Sample, Text};
use crate::recording::{Recording, Resources};
use crate::{Error, limits};

/// The header comes after the rows, so they are read by position and it is checked afterwards.
const HEADER: &str = "ISA _ LineNumber Source Codeobj Vaddr Hit Latency Stall Idle PC_Issued PC_Stalled Stall_Reasons";

/// A thread trace has this many of those columns.
const THREAD_TRACE_COLUMNS: usize = 10;

/// Reads a list, and gives up at `LIMIT` of them.
fn at_most<'de, const LIMIT: usize, T: Deserialize<'de>, D: Deserializer<'de>>(list: D) -> Result<Vec<T>, D::Error> {
    struct Limited<T>(usize, PhantomData<T>);

    impl<'de, T: Deserialize<'de>> Visitor<'de> for Limited<T> {
        type Value = Vec<T>;

        fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
            write!(f, "a list of at most {} entries, which is the limit", self.0)
        }

        fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Vec<T>, A::Error> {
            let entries = std::iter::from_fn(|| list.next_element().transpose()).take(self.0 + 1);
            let entries: Vec<T> = entries.collect::<Result<_, _>>()?;
            if entries.len() > self.0 { Err(A::Error::invalid_length(entries.len(), &self)) } else { Ok(entries) }
        }
    }

    list.deserialize_seq(Limited(LIMIT, PhantomData))
}

#[derive(Deserialize)]
#[serde(expecting = "a row of 13 columns")]
struct Row {
    /// After `; `, the symbol of the kernel that begins here.
    instruction: String,
    _unused: IgnoredAny,
    _number: IgnoredAny,
    location: Option<String>,
    code_object: u64,
    offset: u64,
    _hits: IgnoredAny,
    _latency: IgnoredAny,
    _stall: IgnoredAny,
    _idle: IgnoredAny,
    issued: u64,
    stalled: u64,
    /// By rocprofiler-sdk's numbers.
    #[serde(deserialize_with = "at_most::<64, _, _>")]
    reasons: Vec<u64>,
}

/// What the viewer's files of this name hold.
pub enum Listing {
    PcSamples,
    ThreadTrace,
}

/// Goes by the first row, if these first bytes of a JSON file have one.
pub fn recognise(start: &[u8]) -> Option<Listing> {
    let rest = &start[memchr::memmem::find(start, b"\"code\"")? + 6..];
    let rest = rest.trim_ascii_start().strip_prefix(b":")?.trim_ascii_start().strip_prefix(b"[")?;
    let row: Vec<serde_json::Value> = serde_json::Deserializer::from_slice(rest).into_iter().next()?.ok()?;
    let is_listing = row.len() >= 8 && row[0].is_string() && row[5].is_u64();
    is_listing.then_some(if row.len() > THREAD_TRACE_COLUMNS { Listing::PcSamples } else { Listing::ThreadTrace })
}

pub fn read(path: &Path) -> Result<Vec<Recording>, Error> {
    let (mut cursor, mut code, mut header) = (Cursor::open(path)?, Vec::<Row>::new(), Vec::<String>::new());
    cursor.object(|cursor, key| match key {
        "code" => cursor.each(|cursor| {
            cursor.check_length(code.len() + 1, limits::LISTED_INSTRUCTIONS)?;
            cursor.owned().map(|row| code.push(row))
        }),
        "header" => cursor.owned().map(|names| header = names),
        _ => cursor.skip(),
    })?;
    if cursor.peek()?.is_some() {
        return Err(cursor.unexpected("the end of the file"));
    }
    if !header.iter().eq(HEADER.split(' ')) {
        return Err(Error::new(path, format!("expected the header `{HEADER}`")));
    }
    // Host traps say nothing of issue or stall, in whichever column they were counted.
    let has_reasons = code.iter().any(|row| row.reasons.iter().skip(1).any(|&count| count > 0));
    let mut set = PcSamples::new(if has_reasons { PcMethod::Stochastic } else { PcMethod::HostTrap });
    let (mut kernel, mut names) = (None, Vocabulary::default());
    for Row { instruction, location, code_object, offset, issued, stalled, reasons, .. } in code {
        let symbol = instruction.trim().strip_prefix(';').map(str::trim);
        if let Some(symbol) = symbol.filter(|_| issued == 0 && stalled == 0) {
            kernel = Some(set.kernel(symbol, Resources::default()));
            continue;
        }
        let unexplained =
            reasons.iter().try_fold(stalled, |left, &count| left.checked_sub(count)).ok_or_else(|| {
                Error::new(
                    path,
                    format!("expected at most {stalled} stall reasons at address {offset}, as in `PC_Stalled`"),
                )
            })?;
        let site = set.site(Some(Address { code_object, offset }), Some(set.texts.len() as u32));
        set.texts.push(Text::new(&instruction, &location.unwrap_or_default()));
        let listed = Sample { site, kernel, ..Sample::default() };
        set.rows.push(listed);
        let stalls = (0..).zip(reasons).map(|(number, count)| (false, number, count));
        for (has_issued, reason, count) in [(true, 0, issued), (false, 0, unexplained)].into_iter().chain(stalls) {
            if count > 0 {
                let mut sample = Sample { count, ..listed };
                if has_reasons {
                    sample.set_issue(has_issued, None, names.numbered_reason(reason));
                }
                set.rows.push(sample);
            }
        }
    }
    if set.total() == 0 {
        return Err(Error::new(path, "expected PC samples; found instructions that have none"));
    }
    if set.total() > limits::SUMMED_SAMPLES {
        return Err(Error::new(
            path,
            format!("expected at most {} samples, which is the limit", limits::SUMMED_SAMPLES),
        ));
    }
    let mut recording = Recording::new(path, "rocprof-compute-viewer");
    names.warning().into_iter().for_each(|warning| recording.warn(warning));
    recording.pc_samples.push(PcSamples { is_summed: true, ..set });
    Ok(vec![recording])
}
