//! The shared libraries in this process.

use std::ffi::{CStr, CString, c_int, c_void};
use std::ops::Range;

use libc::{Elf64_Phdr, Elf64_Sym, PF_W, PF_X, PT_DYNAMIC, PT_GNU_RELRO, PT_LOAD, dl_phdr_info};

const DT_NULL: u64 = 0;
const DT_HASH: u64 = 4;
const DT_STRTAB: u64 = 5;
const DT_SYMTAB: u64 = 6;
const DT_SONAME: u64 = 14;
const DT_GNU_HASH: u64 = 0x6fff_fef5;
const STT_FUNC: u8 = 2;

/// A library, as the loader describes it during [`visit`].
pub struct Loaded<'a>(&'a dl_phdr_info);

impl Loaded<'_> {
    /// Tells it from any other that is loaded now.
    pub fn base(&self) -> u64 {
        self.0.dlpi_addr
    }

    pub fn path(&self) -> CString {
        // SAFETY: the loader gives a C string.
        unsafe { CStr::from_ptr(self.0.dlpi_name) }.to_owned()
    }

    /// Whether its file's name or its own begins with `prefix`.
    pub fn is_named(&self, prefix: &str) -> bool {
        // SAFETY: the loader gives a C string.
        let path = unsafe { CStr::from_ptr(self.0.dlpi_name) }.to_bytes();
        let names = path.rsplit(|&byte| byte == b'/').next().into_iter().chain(self.soname().map(CStr::to_bytes));
        names.into_iter().any(|name| name.starts_with(prefix.as_bytes()))
    }

    fn soname(&self) -> Option<&CStr> {
        // SAFETY: it lies in the library's table of strings.
        Some(unsafe { CStr::from_ptr(self.table(DT_STRTAB)?.wrapping_add(self.dynamic(DT_SONAME)?) as _) })
    }

    /// The code of each function that it exports. `dladdr` would search all symbols for each.
    pub fn functions(&self) -> impl Iterator<Item = Range<u64>> {
        // SAFETY: the table has that many entries.
        let symbols = (self.table(DT_SYMTAB).zip(self.symbol_count()))
            .map_or(&[][..], |(table, count)| unsafe { std::slice::from_raw_parts(table as *const Elf64_Sym, count) });
        let functions = symbols.iter().filter(|symbol| symbol.st_info & 0xf == STT_FUNC && symbol.st_shndx != 0);
        functions.map(|symbol| {
            let start = self.base().wrapping_add(symbol.st_value);
            start..start + symbol.st_size
        })
    }

    /// Only a hash table tells. In GNU's, the chain that begins last ends with the last symbol.
    fn symbol_count(&self) -> Option<usize> {
        // SAFETY: the loader reads the same words.
        let word = |table: u64, index: usize| unsafe { (table as *const u32).add(index).read() } as usize;
        let Some(table) = self.table(DT_GNU_HASH) else { return Some(word(self.table(DT_HASH)?, 1)) };
        let (bucket_count, first_hashed, buckets) = (word(table, 0), word(table, 1), 4 + 2 * word(table, 2));
        let last_chain =
            (0..bucket_count).map(|bucket| word(table, buckets + bucket)).max()?.checked_sub(first_hashed)?;
        let last = (last_chain..).find(|link| word(table, buckets + bucket_count + link) & 1 == 1)?;
        Some(first_hashed + last + 1)
    }

    /// The value of an entry in its dynamic segment.
    fn dynamic(&self, tag: u64) -> Option<u64> {
        let dynamic = self.extent(self.segments().iter().find(|segment| segment.p_type == PT_DYNAMIC)?);
        // SAFETY: the segment is mapped, and holds pairs of a tag and a value.
        let entries: &[[u64; 2]] =
            unsafe { std::slice::from_raw_parts(dynamic.start as _, (dynamic.end - dynamic.start) as usize / 16) };
        Some(entries.iter().take_while(|entry| entry[0] != DT_NULL).find(|entry| entry[0] == tag)?[1])
    }

    /// The address that such an entry gives. The loader makes it absolute, unless the segment is read-only.
    fn table(&self, tag: u64) -> Option<u64> {
        let is_mapped = |address: &u64| self.loads().any(|segment| self.extent(segment).contains(address));
        let address = self.dynamic(tag)?;
        [address, address.wrapping_add(self.base())].into_iter().find(is_mapped)
    }

    pub fn code(&self) -> impl Iterator<Item = Range<u64>> {
        self.loads().filter(|segment| segment.p_flags & PF_X != 0).map(|segment| self.extent(segment))
    }

    /// The memory that stays writable once it has been relocated.
    pub fn data(&self) -> impl Iterator<Item = Range<u64>> {
        let frozen = self.segments().iter().find(|segment| segment.p_type == PT_GNU_RELRO);
        let frozen_end = frozen.map_or(0, |segment| self.extent(segment).end);
        let writable = self.loads().filter(|segment| segment.p_flags & PF_W != 0).map(|segment| self.extent(segment));
        writable.map(move |extent| extent.start.max(frozen_end)..extent.end).filter(|extent| !extent.is_empty())
    }

    pub fn segments(&self) -> &[Elf64_Phdr] {
        // SAFETY: the loader gives that many.
        unsafe { std::slice::from_raw_parts(self.0.dlpi_phdr, self.0.dlpi_phnum.into()) }
    }

    fn loads(&self) -> impl Iterator<Item = &Elf64_Phdr> {
        self.segments().iter().filter(|segment| segment.p_type == PT_LOAD)
    }

    fn extent(&self, segment: &Elf64_Phdr) -> Range<u64> {
        let start = self.base().wrapping_add(segment.p_vaddr);
        start..start + segment.p_memsz
    }
}

/// Like [`visit`], in the order of loading, for as long as `each` returns true.
pub fn visit_while(mut each: &mut dyn FnMut(&Loaded) -> bool) {
    unsafe extern "C" fn callback(info: *mut dl_phdr_info, _size: usize, each: *mut c_void) -> c_int {
        // SAFETY: the loader's description, and the closure below.
        c_int::from(!unsafe { (*each.cast::<&mut dyn FnMut(&Loaded) -> bool>())(&Loaded(&*info)) })
    }
    // SAFETY: the closure outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(callback), (&raw mut each).cast()) };
}

/// `each` runs under a lock of the loader's, and must not call that.
pub fn visit(mut each: impl FnMut(&Loaded)) {
    visit_while(&mut |library| {
        each(library);
        true
    });
}

/// How many libraries have ever been loaded.
pub fn count() -> u64 {
    let mut count = 0;
    visit_while(&mut |library| {
        count = library.0.dlpi_adds;
        false
    });
    count
}

/// How many have ever been unloaded.
pub fn unloads() -> u64 {
    let mut count = 0;
    visit_while(&mut |library| {
        count = library.0.dlpi_subs;
        false
    });
    count
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_functions_of_a_library_are_those_that_the_loader_knows() {
        const RTLD_DL_SYMENT: i32 = 1;
        let mut functions = Vec::new();
        visit(|library| functions.extend(library.functions().filter(|_| library.is_named("libc.so"))));
        for function in [libc::getpid as *const (), libc::qsort as _, libc::posix_spawn as _, libc::fflush as _] {
            let found = functions.iter().find(|code| code.start == function as u64).unwrap();
            // SAFETY: the loader describes a symbol that is mapped.
            let size = unsafe {
                let (mut info, mut entry) = (std::mem::zeroed(), std::ptr::null_mut());
                libc::dladdr1(function.cast(), &mut info, &mut entry, RTLD_DL_SYMENT);
                (*entry.cast::<Elf64_Sym>()).st_size
            };
            assert_eq!(found.end - found.start, size);
        }
    }
}
