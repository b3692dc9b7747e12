//! The executable and libraries that native frames lie in.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use rcap_protocol::stacks::{PT_GNU_EH_FRAME, Segment, fingerprint};

use super::rule::{Rule, UnwindTables};
use crate::os::loaded;
use crate::os::lock::Mutex;
use crate::stacks::loader::Image;

/// Frames in these say nothing of who made a call.
const HIDDEN: [&str; 7] =
    ["libamdhip64", "libhsa-runtime64", "librccl", "libc.so", "libc-2.", "libpthread", "ld-linux"];

pub struct Module {
    pub path: String,
    /// How far it has been moved from the addresses in its file.
    pub base: u64,
    pub fingerprint: u64,
    pub is_hidden: bool,
    pub may_be_unloaded: bool,
    segments: Vec<Segment>,
}

#[derive(Default)]
pub struct Modules(Mutex<Known>);

#[derive(Default)]
struct Known {
    /// The loader's count when these were read. After an unload, another module may have the same base.
    unloads: u64,
    by_base: HashMap<u64, Arc<Module>>,
}

impl Modules {
    /// The module with the code of one of this thread's frames. Generated code has none.
    pub fn holding(&self, address: u64) -> Option<Arc<Module>> {
        let (image, unloads) = (Image::holding(address)?, loaded::unloads());
        let mut known = self.0.lock();
        if known.unloads != unloads {
            *known = Known { unloads, by_base: HashMap::default() };
        }
        Some(known.by_base.entry(image.base).or_insert_with(|| Module::new(image, address).into()).clone())
    }
}

/// # Safety
/// The addresses must be within a loaded segment of a module that stays loaded while the bytes are used.
unsafe fn bytes<'a>(base: u64, addresses: Range<u64>) -> &'a [u8] {
    let start = base.wrapping_add(addresses.start) as *const u8;
    // SAFETY: as the caller promises.
    unsafe { std::slice::from_raw_parts(start, (addresses.end - addresses.start) as usize) }
}

impl Module {
    fn new(image: Image, address: u64) -> Self {
        let is_own = image.addresses().contains(&(Self::new as *const () as u64));
        let Image { name, base, segments, may_be_unloaded, .. } = image;
        let name = name.to_string_lossy();
        // The program may have changed its folder since it gave the loader a relative name.
        let path = if name.starts_with('/') { None } else { mapped_file(address) }.unwrap_or_else(|| name.into_owned());
        let file = path.rsplit('/').next().unwrap_or_default();
        Self {
            // SAFETY: the module has a frame on this thread.
            fingerprint: fingerprint(&segments, |_, addresses| Some(unsafe { bytes(base, addresses) })),
            is_hidden: is_own || HIDDEN.iter().any(|name| file.starts_with(name)),
            may_be_unloaded: may_be_unloaded && !is_own,
            path,
            base,
            segments,
        }
    }

    /// How to leave the frame that is at `address`.
    ///
    /// # Safety
    /// The module must have a frame on this thread.
    pub unsafe fn rule(&self, address: u64) -> Option<Rule> {
        let index = self.segments.iter().find(|segment| segment.kind == PT_GNU_EH_FRAME)?;
        let read_from = |start: u64| {
            let end = Segment::holding(&self.segments, &(start..start.checked_add(1)?))?.addresses.end;
            // SAFETY: as the caller promises.
            Some(unsafe { bytes(self.base, start..end) })
        };
        UnwindTables::new(index.addresses.start, read_from)?.rule(address.wrapping_sub(self.base))
    }
}

/// The file that is mapped at an address.
fn mapped_file(address: u64) -> Option<String> {
    // The program itself comes first, and the system takes long to describe all the rest.
    let maps = BufReader::with_capacity(1024, File::open("/proc/self/maps").ok()?);
    maps.split(b'\n').map_while(Result::ok).find_map(|line| {
        let line = String::from_utf8_lossy(&line);
        let (start, end) = line.split_once(' ')?.0.split_once('-')?;
        let addresses = u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?;
        let path = &line[line.find('/').filter(|_| addresses.contains(&address))?..];
        Some(path.strip_suffix(" (deleted)").unwrap_or(path).to_owned())
    })
}
