//! What a file may make a reader do. Each amount is an allowance plus a multiple of the file's length, so that a small
//! file cannot fill memory or take hours, and a large one is never too large. The writer pads a file
//! that compresses too well, so all that it writes can be read. `docs/format.md` lists the amounts.

use rmp::Marker;
use rmp::decode::{self, Bytes};

use crate::Error;

/// The most that one chunk's head may expand to.
pub(crate) const MAX_HEAD_LEN: usize = 64 << 20;

#[derive(Clone, Copy)]
pub(crate) enum Resource {
    /// Bytes of expanded heads and attachments.
    Bytes,
    /// Numbers, strings, lists and maps in heads. An empty map is one byte, and can stand for a record of 200.
    Items,
    Rows,
    /// Counter values.
    Values,
}

/// For each resource: the allowance, what each byte of the file adds to it, and its name in messages.
const RATES: [(u64, u64, &str); 4] = [
    (MAX_HEAD_LEN as u64, 256, "expanded bytes"),
    (1 << 20, 16, "metadata items"),
    (1 << 22, 32, "rows"),
    (1 << 28, 1 << 14, "counter values"),
];

/// What is left of each resource.
pub(crate) struct Budget([u64; 4]);

impl Budget {
    pub fn of_file(len: u64) -> Self {
        let mut budget = Self(RATES.map(|(allowance, ..)| allowance));
        budget.earn(len);
        budget
    }

    /// For one head of at most `len` bytes.
    pub fn of_head(len: usize) -> Self {
        let mut budget = Self::of_file(0);
        budget.0[Resource::Bytes as usize] = len as u64;
        budget
    }

    /// Takes in that the file has grown by `len` bytes.
    pub fn earn(&mut self, len: u64) {
        for (left, (_, per_byte, _)) in self.0.iter_mut().zip(RATES) {
            *left = left.saturating_add(len.saturating_mul(per_byte));
        }
    }

    pub fn left(&self, resource: Resource) -> u64 {
        self.0[resource as usize]
    }

    /// The bytes by which the file would have to grow to afford `amount`.
    pub fn shortfall(&self, resource: Resource, amount: u64) -> u64 {
        amount.saturating_sub(self.left(resource)).div_ceil(RATES[resource as usize].1)
    }

    pub fn spend(&mut self, resource: Resource, amount: u64) -> Result<(), Error> {
        let (_, _, name) = RATES[resource as usize];
        let too_many = || Error::damaged(format_args!("more {name} than a file of this length can hold"));
        self.0[resource as usize] = self.left(resource).checked_sub(amount).ok_or_else(too_many)?;
        Ok(())
    }
}

/// The items in some MessagePack, as far as it is whole. What is wrong with it is left for its decoder to say.
pub(crate) fn count_items(mut packed: &[u8]) -> u64 {
    let mut count = 0;
    while let Some(rest) = after_item(packed) {
        (packed, count) = (rest, count + 1);
    }
    count
}

/// The members of a list or a map follow it as items of their own.
fn after_item(packed: &[u8]) -> Option<&[u8]> {
    use Marker::*;
    let mut bytes = Bytes::new(packed);
    let skipped = match Marker::from_u8(*packed.first()?) {
        FixStr(_) | Str8 | Str16 | Str32 => decode::read_str_len(&mut bytes).ok()?,
        Bin8 | Bin16 | Bin32 => decode::read_bin_len(&mut bytes).ok()?,
        FixExt1 | FixExt2 | FixExt4 | FixExt8 | FixExt16 | Ext8 | Ext16 | Ext32 => {
            decode::read_ext_meta(&mut bytes).ok()?.size
        }
        U8 | I8 => 2,
        U16 | I16 | Array16 | Map16 => 3,
        U32 | I32 | F32 | Array32 | Map32 => 5,
        U64 | I64 | F64 => 9,
        _ => 1,
    };
    bytes.remaining_slice().get(skipped as usize..)
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_kind_of_item_counts_once() {
        let bytes = serde_bytes::ByteBuf::from([0x90; 300]);
        let packed = rmp_serde::to_vec(&(200u8, u64::MAX, -1.5f64, "é".repeat(200), bytes, vec![(); 20])).unwrap();
        assert_eq!(super::count_items(&packed), 1 + 6 + 20);
    }
}
