//! Reading the arguments of a call.

use std::hint::{cold_path, select_unpredictable};

use rcap_protocol::calls::{
    Details, Effect, Function, MAX_STACK_WORDS, Parameter, REGISTER_WORDS, UNKNOWN_BYTES, side,
};
use rcap_protocol::record::HOST;

use hsa_sys::hip::{self, Copy2d, Copy3d, Copy3dParms, Copy3dPeerParms, LaunchConfig};

/// The size of each `ncclDataType_t`.
const ELEMENT_BYTES: [u64; 12] = [1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1];

/// The arguments that the program gave to `function`. The upper half of a 32-bit one's word may hold anything.
#[derive(Clone, Copy)]
pub struct Arguments<'a> {
    pub function: &'static Function,
    registers: &'a [u64; REGISTER_WORDS],
    stack: *const u64,
}

impl<'a> Arguments<'a> {
    /// # Safety
    /// These must be the arguments of a call of `function` that has not returned to the program.
    #[inline]
    pub unsafe fn new(function: &'static Function, registers: &'a [u64; REGISTER_WORDS], stack: *const u64) -> Self {
        Self { function, registers, stack }
    }

    /// `index` is one that the function's description gives.
    #[inline(always)]
    fn word(&self, index: usize) -> u64 {
        debug_assert!(index < REGISTER_WORDS + usize::from(self.function.stack_words));
        let first = select_unpredictable(
            index < REGISTER_WORDS,
            self.registers.as_ptr(),
            self.stack.wrapping_sub(REGISTER_WORDS),
        );
        // SAFETY: the caller of the function has put that word there.
        unsafe { first.wrapping_add(index).read() }
    }

    pub fn first(&self) -> u64 {
        self.registers[0]
    }

    /// All words and perhaps some more, if there are at most two on the stack, as for most functions.
    #[inline(always)]
    pub fn if_few(&self) -> Option<[u64; REGISTER_WORDS + 2]> {
        let [a, b, c, d, e, f] = *self.registers;
        // SAFETY: a call leaves the stack aligned to two words, with the caller's own frame above. A wider read would
        // straddle two stores that have just been made, and stall.
        let [g, h] = [0, 1].map(|index| unsafe { self.stack.add(index).read_volatile() });
        (self.function.stack_words <= 2).then_some([a, b, c, d, e, f, g, h])
    }

    /// All words, and then zeros.
    #[inline(always)]
    pub fn all(&self) -> [u64; REGISTER_WORDS + MAX_STACK_WORDS] {
        let count = REGISTER_WORDS + usize::from(self.function.stack_words);
        std::array::from_fn(|index| if index < count { self.word(index) } else { 0 })
    }

    #[inline(always)]
    pub fn object(&self) -> u64 {
        let word = self.function.object;
        select_unpredictable(word.is_some(), self.word(word.unwrap_or(0).into()), 0)
    }

    /// The handle of the stream that the call works on, if it has one that we can know.
    #[inline(always)]
    pub fn stream(&self) -> Option<u64> {
        let function = self.function;
        if let Some(word) = function.stream {
            return Some(self.word(word.into()));
        }
        cold_path();
        match function.launch_config {
            // SAFETY: HIP reads it too, unless it is null.
            Some(word) => unsafe { self.pointee::<LaunchConfig>(word.into()) }.map(|config| config.stream),
            None => matches!(function.effect, Effect::Transfer | Effect::Fill(_)).then_some(0),
        }
    }

    /// # Safety
    /// The word must be null, or point to a `T`.
    #[inline]
    unsafe fn pointee<T>(&self, word: usize) -> Option<T> {
        let pointer = self.word(word) as *const T;
        // SAFETY: as the caller promises.
        (!pointer.is_null()).then(|| unsafe { pointer.read_unaligned() })
    }

    fn dim3(&self, word: usize) -> [u32; 3] {
        [self.word(word) as u32, (self.word(word) >> 32) as u32, self.word(word + 1) as u32]
    }

    /// What the arguments say once the call has returned. Pointers are followed only if it has succeeded.
    pub fn details(&self, has_succeeded: bool) -> Details {
        let mut reading = Reading::default();
        for (parameter, word) in self.function.placed() {
            self.read_value(parameter, word, &mut reading);
            if has_succeeded {
                // SAFETY: the library has just read or written the same.
                unsafe { self.follow_pointer(parameter, word, &mut reading) };
            }
        }
        if let Effect::Fill(element_bytes) = self.function.effect {
            reading.multiply(element_bytes.into());
        }
        reading.finish()
    }

    /// The communicators that a call which has succeeded made together.
    pub fn made_list(&self, count: u32) -> &[u8] {
        let list = self.function.placed().find(|&(parameter, _)| parameter == Parameter::MadeList);
        // SAFETY: the library has just written that many handles there.
        list.map_or(&[], |(_, word)| unsafe {
            std::slice::from_raw_parts(self.word(word) as *const u8, count as usize * size_of::<u64>())
        })
    }

    #[inline]
    fn read_value(&self, parameter: Parameter, word: usize, reading: &mut Reading) {
        let (value, details) = (self.word(word), &mut reading.details);
        match parameter {
            Parameter::Value => details.value = value as u32,
            Parameter::Target | Parameter::PitchedTarget => details.target = value,
            Parameter::Source | Parameter::Template => details.source = value,
            Parameter::HostTarget => (details.target, details.to) = (value, side::HOST),
            Parameter::HostSource => (details.source, details.from) = (value, side::HOST),
            Parameter::DeviceTarget => (details.target, details.to) = (value, side::DEVICE),
            Parameter::DeviceSource => (details.source, details.from) = (value, side::DEVICE),
            Parameter::OpaqueTarget => details.to = side::DEVICE,
            Parameter::OpaqueSource => details.from = side::DEVICE,
            Parameter::Direction => reading.direct(value as u32),
            Parameter::Count => reading.multiply(value),
            Parameter::DataType => {
                reading.multiply(ELEMENT_BYTES.get(value as u32 as usize).copied().unwrap_or(UNKNOWN_BYTES));
            }
            Parameter::Extent => (word..word + 3).for_each(|side| reading.multiply(self.word(side))),
            Parameter::Groups => reading.groups = Some(self.dim3(word)),
            Parameter::GroupSize => details.workgroup = self.dim3(word),
            Parameter::GroupsAlong => push(reading.groups.get_or_insert_default(), value),
            Parameter::GroupSizeAlong => push(&mut details.workgroup, value),
            Parameter::ItemsAlong => push(&mut details.grid, value),
            Parameter::UniqueId => {
                let id = &self.all()[word..word + parameter.words()];
                details.source = xxhash_rust::xxh3::xxh3_64(bytemuck::cast_slice(id));
            }
            Parameter::Pitch => reading.awaits_pitch = true,
            _ => {}
        }
    }

    /// # Safety
    /// The call must have succeeded.
    #[inline]
    unsafe fn follow_pointer(&self, parameter: Parameter, word: usize, reading: &mut Reading) -> Option<()> {
        // SAFETY: each parameter points to the type that is read, or is null.
        unsafe {
            match parameter {
                Parameter::Made => reading.details.made = self.pointee(word)?,
                Parameter::Pitch => {
                    reading.multiply(self.pointee(word)?);
                    reading.awaits_pitch = false;
                }
                Parameter::Sizes if self.word(word) != 0 => {
                    let sizes = std::slice::from_raw_parts(self.word(word) as *const u64, self.word(word + 1) as usize);
                    reading.multiply(sizes.iter().fold(0, |all, &size| size.saturating_add(all)));
                }
                Parameter::LaunchConfig => {
                    let config: LaunchConfig = self.pointee(word)?;
                    (reading.groups, reading.details.workgroup) = (Some(config.groups), config.group_size);
                }
                Parameter::Copy2d => reading.describe(self.pointee::<Copy2d>(word)?.transfer()),
                Parameter::Copy3d => reading.describe(self.pointee::<Copy3d>(word)?.transfer()),
                Parameter::Copy3dParms => reading.describe(self.pointee::<Copy3dParms>(word)?.transfer()),
                Parameter::Copy3dPeerParms => reading.describe(self.pointee::<Copy3dPeerParms>(word)?.transfer()),
                _ => {}
            }
        }
        Some(())
    }
}

/// Appends the next of three dimensions.
fn push(sizes: &mut [u32; 3], word: u64) {
    *sizes = [sizes[1], sizes[2], word as u32];
}

#[derive(Default)]
struct Reading {
    details: Details,
    bytes: Option<u64>,
    /// A factor of the bytes is missing, as the call failed.
    awaits_pitch: bool,
    groups: Option<[u32; 3]>,
}

impl Reading {
    fn multiply(&mut self, factor: u64) {
        self.bytes = Some(self.bytes.unwrap_or(1).saturating_mul(factor));
    }

    /// Takes from a `hipMemcpyKind` the sides that are not known yet.
    fn direct(&mut self, kind: u32) {
        let Some((from, to)) = hip::sides(kind) else { return };
        for (known, is_device) in [(&mut self.details.from, from), (&mut self.details.to, to)] {
            if *known == side::UNKNOWN {
                *known = side_code(Some(is_device));
            }
        }
    }

    fn describe(&mut self, transfer: hip::Transfer) {
        let details = &mut self.details;
        (details.source, details.from) = (transfer.from.address, side_code(transfer.from.is_device));
        (details.target, details.to) = (transfer.to.address, side_code(transfer.to.is_device));
        self.bytes = transfer.bytes;
    }

    fn finish(self) -> Details {
        let mut details = self.details;
        if let Some(groups) = self.groups {
            details.grid = [0, 1, 2].map(|axis| groups[axis].saturating_mul(details.workgroup[axis]));
        }
        Details { bytes: self.bytes.filter(|_| !self.awaits_pitch).unwrap_or(UNKNOWN_BYTES), owner: HOST, ..details }
    }
}

fn side_code(is_device: Option<bool>) -> u16 {
    match is_device {
        Some(true) => side::DEVICE,
        Some(false) => side::HOST,
        None => side::UNKNOWN,
    }
}
