//! Hooking each copy of HIP and RCCL that the process loads.
//!
//! Nothing announces a library, so we look when we are loaded, when the program looks a function up by name, when HSA
//! starts, and at HIP's set-up calls. The first two catch the call that starts HSA.

mod hooks;

use std::ffi::CString;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use rcap_protocol::calls::Api;

use super::globals::active_runtime;
use crate::calls::table::{Signature, Table};
use crate::os::own_time::OwnTime;
use crate::os::{fault, loaded, process};
use crate::recording;

#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = {
    extern "C" fn at_load() {
        look_for_libraries();
    }
    at_load
};

struct Search {
    /// The bases of the libraries that have been dealt with.
    known: Vec<u64>,
    /// They wait for a runtime, since a process that never uses a GPU has nothing to be warned of.
    warnings: Vec<String>,
}

/// It is never waited for: its holder calls the loader, whose lock the waiting thread may hold.
static SEARCH: Mutex<Search> = Mutex::new(Search { known: Vec::new(), warnings: Vec::new() });

/// The loader's count of libraries at the last search that left nothing to do.
static SETTLED_AT: AtomicU64 = AtomicU64::new(0);

struct Library {
    api: Api,
    base: u64,
    path: CString,
    data: Vec<Range<u64>>,
}

/// Hooks the libraries that have been loaded since the last time.
#[cold]
pub fn look_for_libraries() {
    let count = loaded::count();
    if SETTLED_AT.load(Relaxed) != count
        && !fault::is_interrupted()
        && let Ok(mut search) = SEARCH.try_lock()
        && fault::catch(|| search.run()).unwrap_or(true)
    {
        SETTLED_AT.store(count, Relaxed);
    }
}

impl Search {
    /// Returns whether nothing is left to do until another library is loaded.
    fn run(&mut self) -> bool {
        let (mut found, mut has_amd_profiler) = (Vec::new(), false);
        loaded::visit(|library| {
            has_amd_profiler |= library.is_named("librocprofiler-sdk.so");
            let api = Api::ALL.into_iter().find(|&api| library.is_named(Signature::of(api).file_prefix));
            if let Some(api) = api.filter(|_| !self.known.contains(&library.base())) {
                found.push(Library { api, base: library.base(), path: library.path(), data: library.data().collect() });
            }
        });
        let runtime = active_runtime();
        // Filling a table starts AMD's profiler, which the program may want to configure first.
        if has_amd_profiler && runtime.is_none() {
            return false;
        }
        if !found.is_empty() {
            let _own = OwnTime::begin();
            process::prepare();
            let is_wanted = recording::read_plan().is_ok_and(|plan| plan.is_some_and(|plan| plan.calls));
            for library in found {
                self.known.push(library.base);
                self.warnings.extend(is_wanted.then(|| library.hook().err()).flatten());
            }
        }
        if let Some(runtime) = runtime {
            self.warnings.drain(..).for_each(|text| runtime.context.channel.warn(text));
        }
        self.warnings.is_empty()
    }
}

impl Library {
    /// An error is a warning for the user.
    fn hook(&self) -> Result<(), String> {
        let (name, path) = (Signature::of(self.api).name, self.path.to_string_lossy());
        let refusal = |cause: &str| format!("the calls of {name} ({path}) are not recorded, because {cause}");
        // SAFETY: that is the library's memory.
        let found = unsafe { Table::find(self.api, &self.path, self.base, &self.data) };
        let Some(table) = found.map_err(|cause| refusal(&cause))? else { return Ok(()) };

        let functions = self.api.functions().filter(|(_, function)| function.slot < table.slots.len());
        let judged: Vec<_> =
            functions.map(|(id, function)| (id, function, table.agrees(function.name, function.slot))).collect();
        let moved: Vec<_> =
            judged.iter().filter(|(.., agrees)| *agrees == Some(false)).map(|(_, function, _)| function.name).collect();
        // A stub may also seem to agree by chance, so many that do not discredit all.
        if moved.len() > judged.len() / 4 {
            return Err(refusal("its dispatch table is not laid out as rcap expects; look for a newer rcap"));
        }
        if judged.len() > hooks::spare() {
            return Err(refusal("the process has loaded too many copies of it"));
        }
        let queries =
            ["ncclCommUserRank", "ncclCommCount"].map(|name| table.export(name).filter(|_| self.api == Api::Rccl));
        // SAFETY: both take a communicator and a place for the answer.
        let queries =
            queries[0].zip(queries[1]).map(|pair| unsafe { std::mem::transmute::<[usize; 2], _>(pair.into()) });
        for (id, function, _) in judged.into_iter().filter(|(.., agrees)| agrees.unwrap_or(moved.is_empty())) {
            // SAFETY: the table is the library's own, and its stubs confirm the slot or contradict none.
            unsafe { hooks::install(&table.slots[function.slot], id, function, queries) };
        }
        if moved.is_empty() {
            return Ok(());
        }
        Err(format!(
            "some calls of {name} ({path}) are not recorded, because they are not where rcap expects them in its dispatch table: {}; look for a newer rcap",
            moved.join(", ")
        ))
    }
}
