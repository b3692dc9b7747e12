//! The functions of HIP and RCCL whose calls are recorded: where each lies in its library's dispatch table, what it does,
//! and which of its arguments matter.

mod hip;
mod rccl;

use bytemuck::{Pod, Zeroable};

/// A library that sends every call through a table of function pointers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Api {
    Hip,
    Rccl,
}

impl Api {
    pub const ALL: [Self; 2] = [Self::Hip, Self::Rccl];

    pub fn functions(self) -> impl Iterator<Item = (FunctionId, &'static Function)> {
        let (first, functions) = match self {
            Self::Hip => (0, hip::FUNCTIONS),
            Self::Rccl => (hip::FUNCTIONS.len() as u16, rccl::FUNCTIONS),
        };
        (first..).map(FunctionId).zip(functions)
    }
}

/// A function of either library.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct FunctionId(pub u16);

impl FunctionId {
    pub const COUNT: usize = hip::FUNCTIONS.len() + rccl::FUNCTIONS.len();

    #[inline]
    pub fn get(self) -> Option<&'static Function> {
        let index = usize::from(self.0);
        hip::FUNCTIONS.get(index).or_else(|| rccl::FUNCTIONS.get(index - hip::FUNCTIONS.len()))
    }

    #[inline]
    pub fn api(self) -> Api {
        if usize::from(self.0) < hip::FUNCTIONS.len() { Api::Hip } else { Api::Rccl }
    }
}

/// What a function does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Launch,
    LaunchGraph,
    Transfer,
    /// Sets elements of this many bytes.
    Fill(u8),
    Wait,
    /// Asks whether work has finished.
    Poll,
    RecordEvent,
    /// Makes a stream wait for an event.
    AwaitEvent,
    /// Puts something on a stream that is neither a kernel nor a copy.
    Enqueue,
    Allocate(MemoryKind),
    Free,
    /// Makes memory that exists already known to HIP.
    Register(MemoryKind),
    Unregister,
    SetDevice,
    CreateStream,
    DestroyStream,
    /// Loads code, or does other slow work that changes nothing that we follow.
    Prepare,
    BeginCapture,
    /// Changes what the next captured node depends on.
    UpdateCapture,
    EndCapture,
    CloneGraph,
    EditGraph,
    /// Edits a graph that the call does not name.
    EditNode,
    DestroyGraph,
    Instantiate,
    UpdateExecutable,
    EditExecutable,
    DestroyExecutable,
    Collective(Operation),
    StartGroup,
    EndGroup,
    /// Joins the communicator that a unique id stands for.
    JoinCommunicator,
    /// Makes all ranks of a communicator in this process.
    CreateCommunicators,
    SplitCommunicator,
    ShrinkCommunicator,
    DestroyCommunicator,
}

impl Effect {
    /// Whether its calls become rows and tell the recorder nothing else, unless they are captured or made by RCCL.
    pub const fn is_plain(self) -> bool {
        use Effect::*;
        matches!(self, Launch | Wait | Poll | RecordEvent | AwaitEvent | Enqueue | SetDevice)
    }

    /// Whether its calls are too brief to be worth a stack.
    pub const fn is_brief(self) -> bool {
        use Effect::*;
        matches!(self, Poll | RecordEvent | AwaitEvent | SetDevice | StartGroup)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryKind {
    Device,
    Pinned,
    Managed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    AllReduce,
    AllGather,
    ReduceScatter,
    AllToAll,
    Broadcast,
    Reduce,
    Gather,
    Scatter,
    Send,
    Receive,
}

/// What an argument means to us.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Parameter {
    /// Nothing. It takes one word.
    Any,
    Stream,
    /// The event, kernel, graph or communicator that the call is about.
    Object,
    /// Points to where the call puts what it makes.
    Made,
    /// Points to as many communicators as the [`Value`](Self::Value) says.
    MadeList,
    /// A 32-bit number: a device, flags, a peer or a colour.
    Value,
    /// The memory that is written or freed, and that which is read.
    Target,
    Source,
    /// The same, where the function says on which side they lie.
    HostTarget,
    HostSource,
    DeviceTarget,
    DeviceSource,
    /// An array or a symbol on the device, which has no address.
    OpaqueTarget,
    OpaqueSource,
    /// The graph that an executable one is updated from.
    Template,
    /// A `hipMemcpyKind`.
    Direction,
    /// A factor of the call's bytes, and a pointer to one.
    Count,
    Pitch,
    /// An `ncclDataType_t`, whose size is another factor.
    DataType,
    /// Points to the sizes of a batch of copies, whose number follows.
    Sizes,
    /// `dim3`s: the number of workgroups, and the size of each.
    Groups,
    GroupSize,
    /// One dimension of the same, and of a grid in work-items.
    GroupsAlong,
    GroupSizeAlong,
    ItemsAlong,
    /// A `hipExtent` in bytes, and one in elements that we do not know.
    Extent,
    ArrayExtent,
    /// A `hipPitchedPtr`.
    PitchedTarget,
    IpcHandle,
    UniqueId,
    /// Point to `hipLaunchConfig_t` or its twin, `hip_Memcpy2D`, `HIP_MEMCPY3D`, `hipMemcpy3DParms` and
    /// `hipMemcpy3DPeerParms`.
    LaunchConfig,
    Copy2d,
    Copy3d,
    Copy3dParms,
    Copy3dPeerParms,
}

/// The arguments of a call are seen as words: those of the six registers, and then those on the stack.
pub const REGISTER_WORDS: usize = 6;
pub const MAX_STACK_WORDS: usize = 16;

impl Parameter {
    pub const fn words(self) -> usize {
        match self {
            Self::Groups | Self::GroupSize => 2,
            Self::Extent | Self::ArrayExtent => 3,
            Self::PitchedTarget => 4,
            Self::IpcHandle => 8,
            Self::UniqueId => 16,
            _ => 1,
        }
    }
}

/// Places arguments by the x86-64 System V rules. No function of ours takes a floating-point one.
struct Placement {
    registers: usize,
    stack: usize,
}

impl Placement {
    const START: Self = Self { registers: 0, stack: 0 };

    /// The first word of the next argument.
    const fn next(&mut self, parameter: Parameter) -> usize {
        let words = parameter.words();
        if words <= 2 && self.registers + words <= REGISTER_WORDS {
            self.registers += words;
            self.registers - words
        } else {
            self.stack += words;
            REGISTER_WORDS + self.stack - words
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Function {
    pub name: &'static str,
    /// Its index among the table's pointers.
    pub slot: usize,
    pub effect: Effect,
    pub parameters: &'static [Parameter],
    /// Whether stream 0 means the thread's own, as in the `_spt` functions.
    pub is_per_thread: bool,
    pub stack_words: u8,
    /// The words of the arguments that every call needs.
    pub stream: Option<u8>,
    pub object: Option<u8>,
    pub launch_config: Option<u8>,
}

impl Function {
    const fn new(slot: usize, name: &'static str, effect: Effect, parameters: &'static [Parameter]) -> Self {
        let (mut placement, mut index) = (Placement::START, 0);
        let (mut stream, mut object, mut launch_config) = (None, None, None);
        while index < parameters.len() {
            let word = Some(placement.next(parameters[index]) as u8);
            match parameters[index] {
                Parameter::Stream => stream = word,
                Parameter::Object => object = word,
                Parameter::LaunchConfig => launch_config = word,
                _ => {}
            }
            index += 1;
        }
        assert!(placement.stack <= MAX_STACK_WORDS);
        let (is_per_thread, stack_words) =
            (matches!(name.as_bytes(), [.., b'_', b's', b'p', b't']), placement.stack as u8);
        Self { name, slot, effect, parameters, is_per_thread, stack_words, stream, object, launch_config }
    }

    /// Each parameter with its first word.
    #[inline]
    pub fn placed(&self) -> impl Iterator<Item = (Parameter, usize)> {
        let mut placement = Placement::START;
        self.parameters.iter().map(move |&parameter| (parameter, placement.next(parameter)))
    }
}

/// Defines `FUNCTIONS` from groups of `slot name(parameters)` that share an effect.
macro_rules! functions {
    ($($effect:expr => { $($slot:literal $name:ident($($parameter:ident)*))* })*) => {
        pub(super) const FUNCTIONS: &[super::Function] = &[$($(
            super::Function::new($slot, stringify!($name), $effect, &[$(super::Parameter::$parameter),*]),
        )*)*];
    };
}
use functions;

/// In place of a number of bytes.
pub const UNKNOWN_BYTES: u64 = u64::MAX;

/// The values of [`Details::from`] and [`Details::to`].
pub mod side {
    pub const UNKNOWN: u16 = 0;
    pub const HOST: u16 = 1;
    pub const DEVICE: u16 = 2;
}

/// What follows a [`Call`](crate::record::Call) on which the recorder's picture of the program depends. Such calls go
/// through the main ring, so that they arrive in order. The handles of a [`Parameter::MadeList`] follow it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Details {
    pub target: u64,
    /// Also a [`Parameter::Template`], or the hash of a [`Parameter::UniqueId`].
    pub source: u64,
    pub bytes: u64,
    pub made: u64,
    /// In work-items, and all zeros if it is not known.
    pub grid: [u32; 3],
    pub workgroup: [u32; 3],
    pub value: u32,
    pub from: u16,
    pub to: u16,
    /// The thread's current device, and the node of the GPU that owns new memory, or [`HOST`](crate::record::HOST).
    pub device: u32,
    pub owner: u32,
    /// The communicator's. Its size is 0 if they are not known.
    pub rank: u32,
    pub ranks: u32,
}

/// `hipErrorNotReady` and `ncclInProgress`, which are no failures.
pub const NOT_READY: u32 = 600;
const IN_PROGRESS: u32 = 7;

/// In place of a result: the call has not returned, or an exception left it.
pub const NO_RESULT: u32 = u32::MAX;

/// Whether a call with this result did what it was asked to.
#[inline]
pub fn has_succeeded(function: FunctionId, result: u32) -> bool {
    result == 0 || (result == IN_PROGRESS && function.api() == Api::Rccl)
}

/// Whether `hipStreamEndCapture` with this result has ended the capture. One that fails does so too, unless it was
/// called on the wrong stream or thread.
pub fn ends_capture(result: u32) -> bool {
    const UNMATCHED: u32 = 903;
    const WRONG_THREAD: u32 = 908;
    !matches!(result, UNMATCHED | WRONG_THREAD)
}
