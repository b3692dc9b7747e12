//! Writes a Llama of four small layers in llama.cpp's file format. Its weights are zero, as no kernel reads them here.

use anyhow::Result;
use std::{fs::File, io::Write, path::Path};

const LAYERS: u32 = 4;
const WIDTH: u32 = 512;
const HIDDEN: u32 = 1024;
const HEADS: u32 = 8;
const KEY_HEADS: u32 = 2;
const VOCABULARY: u32 = 1024;

const VERSION: u32 = 3;
const ALIGNMENT: u64 = 32;
const VALUE_U32: u32 = 4;
const VALUE_F32: u32 = 6;
const VALUE_STRING: u32 = 8;
const TENSOR_F32: u32 = 0;
/// Blocks of 32 weights in 34 bytes.
const TENSOR_Q8_0: u32 = 8;

fn string(text: &str) -> Vec<u8> {
    [&(text.len() as u64).to_le_bytes(), text.as_bytes()].concat()
}

fn settings() -> Vec<Vec<u8>> {
    let entry = |key: &str, kind: u32, value: &[u8]| [&string(key), &kind.to_le_bytes()[..], value].concat();
    let mut entries = vec![
        entry("general.architecture", VALUE_STRING, &string("llama")),
        entry("tokenizer.ggml.model", VALUE_STRING, &string("none")),
        entry("llama.attention.layer_norm_rms_epsilon", VALUE_F32, &1e-5f32.to_le_bytes()),
    ];
    let numbers = [
        ("vocab_size", VOCABULARY),
        ("context_length", 2048),
        ("block_count", LAYERS),
        ("embedding_length", WIDTH),
        ("feed_forward_length", HIDDEN),
        ("attention.head_count", HEADS),
        ("attention.head_count_kv", KEY_HEADS),
        ("rope.dimension_count", WIDTH / HEADS),
    ];
    entries.extend(numbers.map(|(key, value)| entry(&format!("llama.{key}"), VALUE_U32, &value.to_le_bytes())));
    entries
}

/// Each tensor's name and extents, the columns first.
fn tensors() -> Vec<(String, Vec<u32>)> {
    let keys = WIDTH / HEADS * KEY_HEADS;
    let outer: [(_, &[_]); _] =
        [("token_embd", &[WIDTH, VOCABULARY]), ("output_norm", &[WIDTH]), ("output", &[WIDTH, VOCABULARY])];
    let layer: [(_, &[_]); _] = [
        ("attn_norm", &[WIDTH]),
        ("attn_q", &[WIDTH, WIDTH]),
        ("attn_k", &[WIDTH, keys]),
        ("attn_v", &[WIDTH, keys]),
        ("attn_output", &[WIDTH, WIDTH]),
        ("ffn_norm", &[WIDTH]),
        ("ffn_gate", &[WIDTH, HIDDEN]),
        ("ffn_up", &[WIDTH, HIDDEN]),
        ("ffn_down", &[HIDDEN, WIDTH]),
    ];
    let named = |prefix: &str, (name, extents): (&str, &[u32])| (format!("{prefix}{name}.weight"), extents.to_vec());
    let layers = (0..LAYERS).flat_map(|number| layer.map(|tensor| named(&format!("blk.{number}."), tensor)));
    outer.map(|tensor| named("", tensor)).into_iter().chain(layers).collect()
}

pub fn write(path: &Path) -> Result<()> {
    let (settings, tensors) = (settings(), tensors());
    let mut header = [*b"GGUF", VERSION.to_le_bytes()].concat();
    header.extend([tensors.len(), settings.len()].map(|count| (count as u64).to_le_bytes()).as_flattened());
    header.extend(settings.concat());
    let mut data_bytes = 0u64;
    for (name, extents) in tensors {
        let weights = u64::from(extents.iter().product::<u32>());
        let (kind, bytes) =
            if extents.len() == 1 { (TENSOR_F32, weights * 4) } else { (TENSOR_Q8_0, weights / 32 * 34) };
        header.extend(string(&name));
        header.extend((extents.len() as u32).to_le_bytes());
        header.extend(extents.into_iter().flat_map(|extent| u64::from(extent).to_le_bytes()));
        header.extend(kind.to_le_bytes());
        header.extend(data_bytes.to_le_bytes());
        data_bytes += bytes.next_multiple_of(ALIGNMENT);
    }
    let mut file = File::create(path)?;
    file.write_all(&header)?;
    Ok(file.set_len((header.len() as u64).next_multiple_of(ALIGNMENT) + data_bytes)?)
}
