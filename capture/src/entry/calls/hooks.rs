//! The functions that we put into HIP's and RCCL's tables. One signature serves all: six words in registers, and more on
//! the stack. Each hook is bound to one slot of one copy of a library.

use std::arch::naked_asm;
use std::hint::cold_path;
use std::mem::MaybeUninit;
use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use rcap_protocol::calls::{Effect, Function, FunctionId, MAX_STACK_WORDS, NO_RESULT, REGISTER_WORDS};

use crate::calls::{Arguments, Begun, Membership, Surroundings, UsualCall};
use crate::entry::globals::{active_runtime, with_recording};
use crate::os::{fault, process};
use crate::recording::Recording;

/// It is passed in memory, so it lies over whatever arguments the caller has put on the stack.
#[repr(C)]
struct Stack(MaybeUninit<[u64; MAX_STACK_WORDS]>);

type Entry = unsafe extern "C-unwind" fn(u64, u64, u64, u64, u64, u64, Stack) -> u64;
type ShortEntry = unsafe extern "C-unwind" fn(u64, u64, u64, u64, u64, u64, u64, u64) -> u64;

/// `ncclCommUserRank` and `ncclCommCount`.
pub type Query = unsafe extern "C" fn(u64, *mut u32) -> u32;

struct Binding {
    id: FunctionId,
    /// A copy, so that a call finds it beside the rest.
    function: Function,
    is_plain: bool,
    /// What the slot held: the library's own function, or another tool's.
    next: usize,
    queries: Option<[Query; 2]>,
}

const ROW: usize = 32;

macro_rules! hooks {
    ($($row:literal)*) => {
        [$(hooks!($row: 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31)),*]
    };
    ($row:literal: $($column:literal)*) => { [$(hook::<{ $row * ROW + $column }>),*] };
}

/// Enough for two copies of HIP and several of RCCL.
static HOOKS: [[Entry; ROW]; 16] = hooks!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);
static BINDINGS: [OnceLock<Binding>; 16 * ROW] = [const { OnceLock::new() }; 16 * ROW];
static BOUND: AtomicUsize = AtomicUsize::new(0);

/// How many more slots can be hooked.
pub fn spare() -> usize {
    BINDINGS.len().saturating_sub(BOUND.load(Relaxed))
}

/// Puts a hook in front of what `slot` holds.
///
/// # Safety
/// The slot must be that of `function`, and `queries` its library's.
pub unsafe fn install(slot: &AtomicUsize, id: FunctionId, function: &'static Function, queries: Option<[Query; 2]>) {
    let _ = slot.fetch_update(AcqRel, Acquire, |next| {
        let index = (next != 0).then(|| BOUND.fetch_add(1, Relaxed))?;
        let binding = Binding { id, function: *function, is_plain: function.effect.is_plain(), next, queries };
        BINDINGS.get(index)?.set(binding).ok()?;
        Some(HOOKS[index / ROW][index % ROW] as usize)
    });
}

/// Jumps to [`traced`], with its own index in a floating-point register, which no function of ours uses. A call would cost
/// 18 ns more: under a launch the stack is already as deep as the processor can predict returns for.
#[unsafe(naked)]
unsafe extern "C-unwind" fn hook<const INDEX: usize>(_: u64, _: u64, _: u64, _: u64, _: u64, _: u64, _: Stack) -> u64 {
    naked_asm!(
        ".cfi_startproc",
        "mov eax, {index}",
        "movd xmm0, eax",
        "jmp {traced}",
        ".cfi_endproc",
        index = const INDEX,
        traced = sym traced,
    )
}

/// # Safety
/// These must be the arguments of the function that is bound to the index whose bits are in `index`.
unsafe extern "C-unwind" fn traced(a: u64, b: u64, c: u64, d: u64, e: u64, f: u64, index: f32, stack: Stack) -> u64 {
    let (registers, stack) = (&[a, b, c, d, e, f], (&raw const stack).cast());
    let binding = BINDINGS[index.to_bits() as usize % BINDINGS.len()].wait();
    // SAFETY: as the caller promises.
    let arguments = unsafe { Arguments::new(&binding.function, registers, stack) };
    if binding.is_plain
        && let Some(call) = UsualCall::begin(binding.id, arguments)
    {
        // SAFETY: as the caller promises.
        let result = unsafe { forward(binding.next, arguments) };
        call.end(result as u32);
        return result;
    }
    cold_path();
    // SAFETY: as the caller promises.
    unsafe { traced_in_full(binding, registers, stack) }
}

/// # Safety
/// As for [`traced`].
#[inline(never)]
unsafe fn traced_in_full(binding: &'static Binding, registers: &[u64; REGISTER_WORDS], stack: *const u64) -> u64 {
    // SAFETY: as the caller promises.
    let arguments = unsafe { Arguments::new(&binding.function, registers, stack) };
    if matches!(binding.function.effect, Effect::CreateStream | Effect::Prepare) {
        super::look_for_libraries();
    }
    let begin = |recording: &'static Recording| Some((recording, recording.calls.begin(binding.id, arguments)?));
    let call = if fault::is_interrupted() { None } else { with_recording(begin).flatten() };
    let mut open = Open { call, binding, arguments, generation: process::generation(), result: NO_RESULT };
    // SAFETY: as the caller promises.
    let result = unsafe { forward(binding.next, arguments) };
    open.result = result as u32;
    result
}

/// Calls `next` with a copy of the arguments. A function ignores the words that it does not take.
///
/// # Safety
/// They must be the arguments of `next`.
#[inline(always)]
unsafe fn forward(next: usize, arguments: Arguments) -> u64 {
    if let Some([a, b, c, d, e, f, g, h]) = arguments.if_few() {
        // SAFETY: as the caller promises.
        return unsafe { std::mem::transmute::<usize, ShortEntry>(next)(a, b, c, d, e, f, g, h) };
    }
    cold_path();
    let [a, b, c, d, e, f, stack @ ..] = arguments.all();
    // SAFETY: as the caller promises.
    unsafe { std::mem::transmute::<usize, Entry>(next)(a, b, c, d, e, f, Stack(MaybeUninit::new(stack))) }
}

/// Ends the call when it is dropped, so also when an exception or a cancellation leaves it.
struct Open<'a> {
    call: Option<(&'static Recording, Begun)>,
    binding: &'a Binding,
    arguments: Arguments<'a>,
    generation: u32,
    result: u32,
}

impl Drop for Open<'_> {
    fn drop(&mut self) {
        if let Some((recording, begun)) = &self.call
            && self.generation == process::generation()
        {
            recording.channel.shield(|| recording.calls.end(begun, self.result, self.arguments, self.binding));
        }
    }
}

impl Surroundings for Binding {
    fn owner(&self, address: u64) -> Option<u32> {
        let runtime = active_runtime()?;
        Some(runtime.gpu(runtime.copies.gpu_owning(address)?)?.device.node.number)
    }

    fn membership(&self, communicator: u64) -> Option<Membership> {
        let [rank, ranks] = self.queries?.map(|query| {
            let mut answer = 0;
            // SAFETY: a collective has just succeeded on this communicator.
            (unsafe { query(communicator, &mut answer) } == 0).then_some(answer)
        });
        Some(Membership { rank: rank?, ranks: ranks? })
    }
}
