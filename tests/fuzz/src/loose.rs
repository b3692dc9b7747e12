//! Captures and snapshots without their lengths, compression and checksums, which a fuzzer would never get past.
//!
//! A loose file is chunks, apart by one mark. Each is its kind and its head, then its columns, apart by another.

use serde_json::Value;

use crate::split;

pub const CHUNK: &[u8] = b"\xfe\xfdCH";
pub const COLUMN: &[u8] = b"\xfe\xfdCO";

fn checked(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    bytes
}

fn compress(bytes: &[u8]) -> Vec<u8> {
    zstd::bulk::compress(bytes, 1).unwrap()
}

/// The file that a loose one stands for.
pub fn seal(magic: [u8; 8], loose: &[u8]) -> Vec<u8> {
    let mut file = checked([&magic[..], &rcap_format::VERSION.to_le_bytes()].concat());
    for chunk in split(loose, CHUNK) {
        let parts: Vec<&[u8]> = split(chunk, COLUMN).collect();
        let (Some((kind, head)), columns) = (parts[0].split_at_checked(4), &parts[1..]) else { continue };
        let (mut head, mut tail) = (head.to_vec(), Vec::new());
        // A short map has its length in its first byte, and gets one more entry.
        if let Some(marker @ 0x80..=0x8e) = head.first_mut().filter(|_| !columns.is_empty()) {
            *marker += 1;
            tail = compress(&columns.concat());
            let lens: Vec<usize> = columns.iter().map(|column| column.len()).collect();
            head.extend(rmp_serde::to_vec("blobs").unwrap());
            head.extend(rmp_serde::to_vec(&[(tail.len(), crc32fast::hash(&tail), lens)]).unwrap());
        }
        let head = compress(&head);
        let numbers = [head.len() as u32, tail.len() as u32, crc32fast::hash(&head)].map(u32::to_le_bytes);
        file.extend([checked([b"\xd1RCK", kind, numbers.as_flattened()].concat()), head, tail].concat());
    }
    file
}

/// The loose form of a sound file.
pub fn loosen(file: &[u8]) -> Vec<u8> {
    let (mut rest, mut chunks) = (&file[16..], Vec::new());
    while let Some(frame) = rest.split_off(..24) {
        let len = |at: usize| u32::from_le_bytes(frame[at..at + 4].try_into().unwrap()) as usize;
        let [head, tail] = [8, 12].map(|at| rest.split_off(..len(at)).unwrap());
        if &frame[4..8] == b"PAD " {
            // A loose file has no raw tails, so the bytes that pay for what follows go into an unknown chunk's head.
            let noise =
                (0..tail.len() as u32 / 2).flat_map(|index| crc32fast::hash(&index.to_le_bytes()).to_le_bytes());
            chunks.push(b"PAD ".iter().copied().chain(noise).collect());
            continue;
        }
        let [mut head, tail] = [head, tail].map(expand);
        if !tail.is_empty() {
            let mut fields: Value = rmp_serde::from_slice(&head).unwrap();
            let blobs = fields.as_object_mut().unwrap().remove("blobs").unwrap();
            head = rmp_serde::to_vec(&fields).unwrap();
            let mut tail = &tail[..];
            for len in blobs.as_array().unwrap().iter().flat_map(|blob| blob[2].as_array().unwrap()) {
                head.extend([COLUMN, tail.split_off(..len.as_u64().unwrap() as usize).unwrap()].concat());
            }
        }
        chunks.push([&frame[4..8], &head].concat());
    }
    chunks.join(CHUNK)
}

fn expand(frames: &[u8]) -> Vec<u8> {
    if frames.is_empty() { Vec::new() } else { zstd::decode_all(frames).unwrap() }
}
