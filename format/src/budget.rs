//! What a file may make a reader do. Each amount is an allowance plus a multiple of the file's length, so that a small
//! file cannot fill memory or take hours, and a large one is never too large. `docs/format.md` lists them.

use rmp::Marker;
use rmp::decode::{self, Bytes};

use crate::Error;

/// The most that one chunk's head may expand to.
pub(crate) const MAX_HEAD_LEN: usize = 64 << 20;

pub(crate) struct Budget {
    /// Bytes of expanded heads.
    pub head_bytes: Amount,
    /// Numbers, strings, lists and maps in heads. An empty map is one byte, and can stand for a record of 200.
    pub head_items: Amount,
    pub rows: Amount,
    /// Counter values.
    pub values: Amount,
}

pub(crate) struct Amount {
    left: u64,
    what: &'static str,
}

impl Budget {
    pub fn of_file(len: u64) -> Self {
        let amount = |allowance: u64, per_byte, what| Amount {
            left: len.saturating_mul(per_byte).saturating_add(allowance),
            what,
        };
        Self {
            head_bytes: amount(MAX_HEAD_LEN as u64, 256, "expanded bytes"),
            head_items: amount(1 << 20, 16, "facts"),
            rows: amount(1 << 22, 32, "rows"),
            values: amount(1 << 28, 1 << 14, "counter values"),
        }
    }

    /// For one head of at most `len` bytes.
    pub fn of_head(len: usize) -> Self {
        let mut budget = Self::of_file(0);
        budget.head_bytes.left = len as u64;
        budget
    }
}

impl Amount {
    pub fn left(&self) -> u64 {
        self.left
    }

    pub fn spend(&mut self, amount: u64) -> Result<(), Error> {
        let too_many = || Error::damaged(format_args!("more {} than a file of this length can hold", self.what));
        self.left = self.left.checked_sub(amount).ok_or_else(too_many)?;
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
