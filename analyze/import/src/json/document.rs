//! Walks the outer objects of rocprofv3's JSON, whose long lists are parsed on all cores.

use super::schema::{BufferRecords, Process, Strings};
use crate::cursor::Cursor;
use crate::{Error, limits};

const KEY: &str = "rocprofiler-sdk-tool";

/// Hands each process of the file to `visit`.
pub fn read(cursor: &mut Cursor, mut visit: impl FnMut(Process) -> Result<(), Error>) -> Result<(), Error> {
    let mut count = None;
    cursor.object(|cursor, key| match key {
        KEY if count.is_some() => Err(cursor.error(format_args!("expected the key `{KEY}` only once"))),
        KEY => {
            let count = count.insert(0);
            cursor.each(|cursor| {
                *count += 1;
                cursor.check_length(*count, limits::PROCESSES)?;
                visit(process(cursor)?)
            })
        }
        _ => cursor.skip(),
    })?;
    match (cursor.peek()?, count) {
        (Some(_), _) => Err(cursor.unexpected("the end of the file")),
        (_, None) => Err(cursor.error(format_args!("expected the key `{KEY}`"))),
        _ => Ok(()),
    }
}

/// Reads the lists of an object into the fields that are named as their keys.
macro_rules! lists {
    ($cursor:ident, $key:ident, $target:expr, [$($field:ident),*], $others:expr) => {
        match $key {
            $(stringify!($field) if !$target.$field.is_empty() => {
                Err($cursor.error(format_args!("expected the key `{}` only once", $key)))
            })*
            $(stringify!($field) => $cursor.list(|entry| $target.$field.push(entry)),)*
            _ => $others,
        }
    };
}

fn process(cursor: &mut Cursor) -> Result<Process, Error> {
    let mut process = Process::default();
    cursor.object(|cursor, key| match key {
        "metadata" => cursor.owned().map(|metadata| process.metadata = metadata),
        "agents" => cursor.each(|cursor| {
            cursor.check_length(process.agents.len() + 1, limits::AGENTS)?;
            cursor.owned().map(|agent| process.agents.push(agent))
        }),
        "strings" => strings(cursor, &mut process.strings),
        "callback_records" => {
            cursor.object(|cursor, key| lists!(cursor, key, process, [counter_collection], cursor.skip()))
        }
        "buffer_records" => buffer_records(cursor, &mut process.buffer_records),
        _ => lists!(cursor, key, process, [counters, code_objects, kernel_symbols], cursor.skip()),
    })?;
    Ok(process)
}

fn strings(cursor: &mut Cursor, strings: &mut Strings) -> Result<(), Error> {
    cursor.object(|cursor, key| {
        lists!(
            cursor,
            key,
            strings,
            [buffer_records, marker_api, pc_sample_instructions, pc_sample_comments],
            cursor.skip()
        )
    })
}

fn buffer_records(cursor: &mut Cursor, records: &mut BufferRecords) -> Result<(), Error> {
    cursor.object(|cursor, key| {
        lists!(
            cursor,
            key,
            records,
            [
                kernel_dispatch,
                hip_api,
                hsa_api,
                rccl_api,
                marker_api,
                memory_copy,
                memory_allocation,
                pc_sample_host_trap,
                pc_sample_stochastic
            ],
            cursor.skip()
        )
    })
}
