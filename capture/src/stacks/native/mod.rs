//! Unwinds the calling thread's native stack.
//!
//! Each thread remembers all that it needs of a return address, and which came after it. So a frame mostly costs one
//! comparison, on which the next frame need not wait. General unwinders take a list of modules that must be kept current,
//! and guess at frames that have no tables.

mod modules;
mod rule;

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use rcap_protocol::stacks::MAX_FRAMES;

pub use self::modules::{Module, Modules};
use self::rule::{Registers, Return, Rule};
use super::hash;
use crate::os::loaded;

/// A thread forgets its steps when it has this many.
const MAX_STEPS: usize = 1 << 14;

pub struct Frame {
    step: u32,
    pub hash: u64,
}

/// What there is to know of an address.
struct Step {
    /// Within the instruction that made the call.
    address: u64,
    module: Arc<Module>,
    /// The index of the step that followed it last time. That is only a guess.
    caller: u32,
    /// Absent where a walk ends.
    rule: Option<Return>,
    /// The same wherever the module is loaded, and different for another that is loaded in its place.
    hash: u64,
    is_hidden: bool,
    may_be_unloaded: bool,
}

pub struct Unwinder {
    steps: Vec<Step>,
    /// By address.
    indices: HashMap<u64, u32>,
    /// The guess at a walk's first step.
    first: u32,
    /// The loader's count, at the last time that it mattered to a step.
    unloads: u64,
    stack: Range<u64>,
}

impl Unwinder {
    pub fn new() -> Self {
        let (steps, indices, first) = Default::default();
        Self { steps, indices, first, unloads: loaded::unloads(), stack: first_stack().unwrap_or_else(own_stack) }
    }

    /// Fills `frames` with this thread's, innermost first, up to the first that lies in `stop_in`.
    pub fn walk(&mut self, modules: &Modules, stop_in: Range<u64>, frames: &mut Vec<Frame>) {
        let Some(innermost) = own_registers() else { return };
        let mut registers = innermost;
        // A coroutine's stack has no known end, so only the frames up to the program's first are trusted there.
        let is_known = self.stack.contains(&registers.sp);
        let (top, limit) = if is_known { (self.stack.end, MAX_FRAMES) } else { (u64::MAX, 1) };
        let readable = registers.sp..top - 7;
        // SAFETY: all is mapped from the stack pointer to the end of the stack.
        let read = |address| readable.contains(&address).then(|| unsafe { (address as *const u64).read_unaligned() });
        if self.steps.len() >= MAX_STEPS {
            self.forget();
        }
        let (mut has_asked_loader, mut callee, mut guess) = (false, None, self.first);
        while frames.len() < limit && !stop_in.contains(&registers.ip) {
            let address = registers.ip.wrapping_sub(1);
            let Some(step) = self.steps.get(guess as usize).filter(|step| step.address == address) else {
                let Some(index) = self.look_up(address, callee, modules) else { return };
                guess = index;
                continue;
            };
            let Step { caller, rule, hash, is_hidden, may_be_unloaded, .. } = *step;
            // Asking takes the loader's lock, which most programs' stacks can do without.
            if may_be_unloaded && !std::mem::replace(&mut has_asked_loader, true) && self.forget_if_unloaded() {
                frames.clear();
                (registers, callee) = (innermost, None);
                continue;
            }
            if !is_hidden {
                frames.push(Frame { step: guess, hash });
            }
            let Some(outer) = rule.and_then(|rule| rule.apply(registers, read)) else { return };
            (registers, callee, guess) = (outer, Some(guess), caller);
        }
    }

    /// The module of a frame of the last walk, and the frame's address in its file.
    pub fn place(&self, frame: &Frame) -> (&Module, u64) {
        let Step { module, address, .. } = &self.steps[frame.step as usize];
        (module, address.wrapping_sub(module.base))
    }

    /// Returns whether anything has been unloaded.
    fn forget_if_unloaded(&mut self) -> bool {
        let unloads = loaded::unloads();
        let has_changed = std::mem::replace(&mut self.unloads, unloads) != unloads;
        if has_changed {
            self.forget();
        }
        has_changed
    }

    #[cold]
    fn forget(&mut self) {
        self.steps.clear();
        self.indices.clear();
    }

    /// Finds the index of a step that was guessed wrongly, and makes it the next guess after `callee`.
    #[inline(never)]
    fn look_up(&mut self, address: u64, callee: Option<u32>, modules: &Modules) -> Option<u32> {
        let index = self.indices.get(&address).copied().or_else(|| self.learn(address, modules))?;
        *callee.map_or(&mut self.first, |callee| &mut self.steps[callee as usize].caller) = index;
        Some(index)
    }

    #[cold]
    fn learn(&mut self, address: u64, modules: &Modules) -> Option<u32> {
        let (module, index) = (modules.holding(address)?, self.steps.len() as u32);
        // SAFETY: the address is that of a frame of this thread.
        let rule = unsafe { module.rule(address) };
        self.steps.push(Step {
            address,
            caller: index + 1,
            rule: if let Some(Rule::Return(rule)) = rule { Some(rule) } else { None },
            hash: hash((&module.path, module.fingerprint, address.wrapping_sub(module.base))),
            is_hidden: module.is_hidden || matches!(rule, Some(Rule::Outermost)),
            may_be_unloaded: module.may_be_unloaded,
            module,
        });
        self.indices.insert(address, index);
        Some(index)
    }
}

/// It must be inlined, since the registers are of no use once their frame has gone.
#[inline(always)]
fn own_registers() -> Option<Registers> {
    cfg_select! {
        target_arch = "x86_64" => {{
            let (ip, sp, bp);
            // SAFETY: this only reads registers.
            unsafe {
                std::arch::asm!(
                    "lea rax, [rip]", "mov rcx, rsp", "mov rdx, rbp",
                    out("rax") ip, out("rcx") sp, out("rdx") bp, options(nomem, nostack, preserves_flags),
                );
            }
            Some(Registers { ip, sp, bp })
        }}
        _ => None,
    }
}

/// The stack that the process began with, if this runs on it and it has a modest limit. For that stack, `own_stack` has the
/// system describe all of the process's memory, which takes milliseconds in a large program.
fn first_stack() -> Option<Range<u64>> {
    /// Linux places no mapping this close below it.
    const GAP: u64 = 64 << 20;
    unsafe extern "C" {
        static __libc_stack_end: u64;
    }
    // SAFETY: the limits are plain data, which the call fills in. The loader set the variable before any of our code ran.
    let (size, end) = unsafe {
        let mut limits: libc::rlimit = std::mem::zeroed();
        libc::getrlimit(libc::RLIMIT_STACK, &mut limits);
        (limits.rlim_cur, __libc_stack_end)
    };
    let stack = end.saturating_sub(size)..end;
    (size <= GAP && stack.contains(&own_registers()?.sp)).then_some(stack)
}

fn own_stack() -> Range<u64> {
    let (mut start, mut size) = (std::ptr::null_mut(), 0);
    // SAFETY: the attributes are plain data, and are used only once they have been filled in.
    unsafe {
        let mut attributes = std::mem::zeroed();
        if libc::pthread_getattr_np(libc::pthread_self(), &mut attributes) == 0 {
            libc::pthread_attr_getstack(&attributes, &mut start, &mut size);
            libc::pthread_attr_destroy(&mut attributes);
        }
    }
    start as u64..start as u64 + size as u64
}
