//! Finds a kernel's name. A loaded code object keeps its ELF header and dynamic symbols in device memory.

use super::{REGISTRY, StandIn, runtime};
use crate::device::Space;
use rcap_simspec::truth::identifier;
use std::{collections::BTreeMap, sync::Arc};

const PAGE: u64 = 4096;
const EM_AMDGPU: u16 = 224;
const PT_DYNAMIC: u32 = 2;
const DT_HASH: u64 = 4;
const DT_STRTAB: u64 = 5;
const DT_SYMTAB: u64 = 6;

pub struct Code {
    /// Without `.kd`. ROCr's own copy kernels have no ELF and so no name.
    pub name: Option<String>,
    pub stand_in: &'static StandIn,
    /// The code object, and the index of the kernel's symbol in it.
    symbol: Option<(Image, u64)>,
}

#[derive(Clone, Copy)]
struct Image {
    base: u64,
    symbols: u64,
    strings: u64,
    count: u64,
}

impl Image {
    fn holding(memory: Space, address: u64) -> Option<Image> {
        let floor = memory.executable_base(address);
        let is_header =
            |at: &u64| memory.read::<[u8; 4]>(*at) == *b"\x7fELF" && memory.read::<u16>(at + 18) == EM_AMDGPU;
        let base = (floor / PAGE..=address / PAGE).rev().map(|page| page * PAGE).find(is_header)?;
        let (headers, count) = (base + memory.read::<u64>(base + 32), memory.read::<u16>(base + 56));
        let mut segments = (0..u64::from(count)).map(|index| headers + index * 56);
        let dynamic = base + memory.read::<u64>(segments.find(|&at| memory.read::<u32>(at) == PT_DYNAMIC)? + 16);
        let entries =
            (0..).map(|index| memory.read::<[u64; 2]>(dynamic + index * 16)).take_while(|entry| entry[0] != 0);
        let table = |tag| entries.clone().find(|entry| entry[0] == tag).map(|entry| base + entry[1]);
        let count = memory.read::<u32>(table(DT_HASH)? + 4).into();
        Some(Image { base, symbols: table(DT_SYMTAB)?, strings: table(DT_STRTAB)?, count })
    }

    fn address(self, memory: Space, symbol: u64) -> u64 {
        self.base + memory.read::<u64>(self.symbols + symbol * 24 + 8)
    }

    fn name(self, memory: Space<'_>, symbol: u64) -> &[u8] {
        let name = memory.c_string(self.strings + u64::from(memory.read::<u32>(self.symbols + symbol * 24)));
        name.strip_suffix(b".kd").unwrap_or(name)
    }
}

impl Code {
    fn load(memory: Space, descriptor: u64) -> Code {
        let symbol = Image::holding(memory, descriptor).and_then(|image| {
            Some((image, (0..image.count).find(|&symbol| image.address(memory, symbol) == descriptor)?))
        });
        let name = symbol.map(|(image, symbol)| String::from_utf8_lossy(image.name(memory, symbol)).into_owned());
        let stand_in = name.as_ref().map_or(&runtime::NAMELESS, |name| {
            let name = identifier(name);
            REGISTRY.iter().copied().flatten().find(|known| known.name == name).unwrap_or(&StandIn::DEFAULT)
        });
        Code { name, stand_in, symbol }
    }

    /// Code is unloaded, and other code takes its address.
    fn is_still_at(&self, memory: Space, descriptor: u64) -> bool {
        self.symbol.zip(self.name.as_ref()).is_some_and(|((known, symbol), name)| {
            memory.executable_base(descriptor) <= known.base
                && known.address(memory, symbol) == descriptor
                && known.name(memory, symbol) == name.as_bytes()
        })
    }

    /// Where its ELF file's address 0 was loaded.
    pub fn load_base(&self) -> Option<u64> {
        self.symbol.map(|(image, _)| image.base)
    }

    pub fn variable(&self, memory: Space, name: &str) -> u64 {
        let found = self.symbol.and_then(|(image, _)| {
            let symbol = (0..image.count).find(|&symbol| image.name(memory, symbol) == name.as_bytes())?;
            Some(image.address(memory, symbol))
        });
        found.unwrap_or_else(|| fault!("the kernel's code object has no variable {name}"))
    }
}

/// The kernels that a queue has run, by the address of their descriptors.
#[derive(Default)]
pub struct CodeCache(BTreeMap<u64, Arc<Code>>);

impl CodeCache {
    pub fn find(&mut self, memory: Space, descriptor: u64) -> Arc<Code> {
        if let Some(code) = self.0.get(&descriptor).filter(|code| code.is_still_at(memory, descriptor)) {
            return code.clone();
        }
        let code = Arc::new(Code::load(memory, descriptor));
        self.0.insert(descriptor, code.clone());
        code
    }
}
