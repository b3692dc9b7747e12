//! Reads the calling thread's Python frames without the GIL.
//!
//! Only a thread itself pushes and pops its frames, and they keep their code objects alive. So nothing that is read here
//! can change while the thread is in our hook.

mod layout;
mod object;
mod reuse;

use std::ffi::{CStr, c_char, c_int};
use std::ops::Range;

use rcap_protocol::stacks::MAX_FRAMES;

use self::layout::{BASIC_SIZE, LAYOUTS, Layout, Position, TYPE};
use self::object::Object;
use self::reuse::Reuse;
use super::hash;
use super::loader::{Image, Scope};

const OWNED_BY_GENERATOR: u8 = 1;
/// From this owner on, frames only mark where C entered the interpreter.
const OWNED_BY_INTERPRETER: u8 = 3;

/// From 3.14, the low bits of a frame's reference to its code are a tag.
const TAG_BITS: usize = 3;

pub struct Python {
    layout: &'static Layout,
    code_type: usize,
    /// Present if the layout has no version of code.
    reuse: Option<&'static Reuse>,
    addresses: Range<u64>,
    is_initialized: unsafe extern "C" fn() -> c_int,
    thread_state: unsafe extern "C" fn() -> usize,
    line_at: unsafe extern "C" fn(code: usize, offset: c_int) -> c_int,
}

pub struct Frame {
    code: Object,
    /// In bytes of the bytecode.
    offset: c_int,
    pub hash: u64,
}

pub struct Place {
    pub function: String,
    pub file: String,
    /// 0 if it has none.
    pub line: u32,
}

impl Python {
    /// This process's interpreter if it has one, or why its frames cannot be read.
    pub fn find() -> Option<Result<Self, String>> {
        const EVALUATE: &CStr = c"_PyEval_EvalFrameDefault";
        let has_python = |scope: &Scope| scope.address(EVALUATE).is_some();
        // An application that embeds Python may keep the library to itself.
        let scope = Some(Scope::GLOBAL).filter(has_python).or_else(|| Some(Scope::of_library("libpython3.")?.0))?;
        let image = Image::holding(scope.address(EVALUATE)?.as_ptr() as u64)?;
        // SAFETY: this function of the public interface gives a constant string, and may be called at any time.
        let version =
            unsafe { CStr::from_ptr(scope.function::<unsafe extern "C" fn() -> *const c_char>(c"Py_GetVersion")?()) };
        let version = version.to_string_lossy();
        let version = version.split(' ').next().unwrap_or_default();

        let builds = [(c"_Py_MergeZeroLocalRefcount", "free-threaded"), (c"_Py_NegativeRefcount", "debug")];
        if let Some((_, build)) = builds.into_iter().find(|(symbol, _)| scope.address(symbol).is_some()) {
            return Some(Err(format!("rcap cannot read those of a {build} build of Python ({version})")));
        }
        let Some(layout) = layout::of_version(version) else {
            let [first, .., last] = LAYOUTS.map(|layout| layout.minor);
            return Some(Err(format!("rcap reads those of Python 3.{first} to 3.{last}, and this is {version}")));
        };
        let python = Self::new(scope, layout, image.addresses());
        Some(python.ok_or_else(|| format!("this build of Python {version} is not laid out as the usual ones are")))
    }

    fn new(scope: Scope, layout: &'static Layout, addresses: Range<u64>) -> Option<Self> {
        let code_type = scope.address(c"PyCode_Type")?.as_ptr() as usize;
        // SAFETY: every type object is longer than this, and the functions are those of the public interface.
        unsafe {
            if Object::at(code_type)?.field::<usize>(BASIC_SIZE) != layout.code.size {
                return None;
            }
            Some(Self {
                layout,
                code_type,
                addresses,
                is_initialized: scope.function(c"Py_IsInitialized")?,
                thread_state: scope.function(c"PyGILState_GetThisThreadState")?,
                line_at: scope.function(c"PyCode_Addr2Line")?,
                reuse: if layout.code.version.is_none() { Some(Reuse::watch(Object::at(code_type)?)) } else { None },
            })
        }
    }

    /// Those of the interpreter's own code.
    pub fn addresses(&self) -> Range<u64> {
        self.addresses.clone()
    }

    #[inline]
    fn innermost_frame(&self) -> Option<Object> {
        // SAFETY: these functions need no GIL. An interpreter that ends frees the states of its daemon threads, though
        // not their frames, once it no longer counts as initialised. So what was read is used only if it still does.
        unsafe {
            let if_running = |object: Option<Object>| object.filter(|_| (self.is_initialized)() != 0);
            let state = if_running(Object::at((self.thread_state)()))?;
            self.layout.to_frame.iter().try_fold(state, |object, &offset| if_running(object.pointer(offset)))
        }
    }

    /// Adds this thread's frames, innermost first.
    pub fn walk(&self, frames: &mut Vec<Frame>) {
        // Each version gets a loop of its own, with its offsets as constants.
        let [a, b, c, d, e] = &LAYOUTS;
        match self.layout.minor {
            minor if minor == a.minor => self.walk_as(a, frames),
            minor if minor == b.minor => self.walk_as(b, frames),
            minor if minor == c.minor => self.walk_as(c, frames),
            minor if minor == d.minor => self.walk_as(d, frames),
            _ => self.walk_as(e, frames),
        }
    }

    #[inline(always)]
    fn walk_as(&self, layout: &Layout, frames: &mut Vec<Frame>) {
        let mut next = self.innermost_frame();
        while let Some(frame) = next
            && frames.len() < MAX_FRAMES
        {
            // SAFETY: it is one of this thread's frames.
            unsafe {
                if let Some(read) = self.read(layout, frame) {
                    frames.push(read);
                }
                next = frame.pointer(layout.frame.previous);
            }
        }
    }

    /// Leaves out the frames that Python's own tracebacks do.
    ///
    /// # Safety
    /// `frame` must be one of this thread's.
    #[inline(always)]
    unsafe fn read(&self, version: &Layout, frame: Object) -> Option<Frame> {
        let Layout { frame: layout, code: code_layout, .. } = version;
        // SAFETY: as the caller promises. What a frame executes is an object, though not always one of code.
        unsafe {
            let code = || {
                Object::at(frame.field::<usize>(layout.code) & !TAG_BITS)
                    .filter(|code| code.field::<usize>(TYPE) == self.code_type)
            };
            let (code, offset) = match layout.position {
                Position::Index(index) => (code()?, frame.field::<c_int>(index).wrapping_mul(2)),
                Position::Pointer { instruction, owner, first_traceable } => {
                    let owner = frame.field::<u8>(owner);
                    if owner >= OWNED_BY_INTERPRETER {
                        return None;
                    }
                    let code = code()?;
                    let offset = frame.field::<usize>(instruction).wrapping_sub(code.address() + code_layout.size);
                    let offset = offset as c_int;
                    if owner != OWNED_BY_GENERATOR && offset >> 1 < code.field(first_traceable) {
                        return None;
                    }
                    (code, offset)
                }
            };
            // The address of a code object that has been freed is soon used again, so it does not identify one.
            let number: u32 = match code_layout.version {
                Some(field) => code.field(field),
                None => self.reuse?.version(code),
            };
            Some(Frame { code, offset, hash: hash((code.address(), offset, number)) })
        }
    }

    /// # Safety
    /// The frame must still be on this thread's stack.
    pub unsafe fn describe(&self, frame: &Frame) -> Place {
        // SAFETY: as the caller promises. Python's own fault handler asks for lines without the GIL too.
        unsafe {
            let text = |field| frame.code.pointer(field).map(|text| text.decode(self.layout));
            Place {
                function: text(self.layout.code.name).unwrap_or_default(),
                file: text(self.layout.code.file).unwrap_or_default(),
                line: (self.line_at)(frame.code.address(), frame.offset).try_into().unwrap_or(0),
            }
        }
    }
}
