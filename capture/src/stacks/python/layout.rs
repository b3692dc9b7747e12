//! Where CPython keeps what a walk needs, as offsets in bytes. They are private to it, so each version has its own.
//!
//! They are those of release builds with the GIL, for x86-64, and the tests run an interpreter of each version.

/// `PyObject.ob_type`.
pub const TYPE: usize = 8;
/// `PyTypeObject.tp_basicsize`.
pub const BASIC_SIZE: usize = 32;
/// `PyTypeObject.tp_dealloc`.
pub const DESTRUCTOR: usize = 48;
/// `PyASCIIObject.length`.
pub const LENGTH: usize = 16;
/// `PyASCIIObject.state`.
pub const STRING_STATE: usize = 32;

pub struct Layout {
    pub minor: u32,
    /// The pointers that lead from a thread's state to its innermost frame.
    pub to_frame: &'static [usize],
    pub frame: FrameLayout,
    pub code: CodeLayout,
    /// The sizes of `PyASCIIObject` and `PyCompactUnicodeObject`, which a string's characters follow.
    pub ascii_size: usize,
    pub compact_size: usize,
}

pub struct FrameLayout {
    pub previous: usize,
    pub code: usize,
    pub position: Position,
}

/// How a frame says where it is.
#[derive(Clone, Copy)]
pub enum Position {
    /// As the index of an instruction.
    Index(usize),
    /// As a pointer into the bytecode that follows the code object. Such frames may be the interpreter's own.
    Pointer {
        instruction: usize,
        owner: usize,
        /// In the code object.
        first_traceable: usize,
    },
}

pub struct CodeLayout {
    /// Without the bytecode.
    pub size: usize,
    /// The qualified name, where there is one.
    pub name: usize,
    pub file: usize,
    /// What tells a code object from an earlier one at the same address.
    pub version: Option<usize>,
}

pub const LAYOUTS: [Layout; 5] = [
    Layout {
        minor: 10,
        to_frame: &[24],
        frame: FrameLayout { previous: 24, code: 32, position: Position::Index(96) },
        code: CodeLayout { size: 176, name: 112, file: 104, version: None },
        ascii_size: 48,
        compact_size: 72,
    },
    Layout {
        minor: 11,
        to_frame: &[56, 8],
        frame: FrameLayout {
            previous: 48,
            code: 32,
            position: Position::Pointer { instruction: 56, owner: 69, first_traceable: 168 },
        },
        code: CodeLayout { size: 184, name: 128, file: 112, version: None },
        ascii_size: 48,
        compact_size: 72,
    },
    recent(12, &[56, 0], 70, 192),
    recent(13, &[72], 70, 200),
    recent(14, &[72], 74, 208),
];

const fn recent(minor: u32, to_frame: &'static [usize], owner: usize, code_size: usize) -> Layout {
    let position = Position::Pointer { instruction: 56, owner, first_traceable: code_size - 16 };
    Layout {
        minor,
        to_frame,
        frame: FrameLayout { previous: 8, code: 0, position },
        code: CodeLayout { size: code_size, name: 128, file: 112, version: Some(92) },
        ascii_size: 40,
        compact_size: 56,
    }
}

/// The layout of a version such as `3.12.4`. It is settled with the first release candidate.
pub fn of_version(version: &str) -> Option<&'static Layout> {
    let (minor, patch) = version.strip_prefix("3.")?.split_once('.')?;
    let is_settled = cfg!(target_arch = "x86_64") && !patch.contains(['a', 'b']);
    LAYOUTS.iter().find(|layout| is_settled && minor.parse() == Ok(layout.minor))
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_settled_releases_of_tested_versions_have_a_layout() {
        let minor = |version| super::of_version(version).map(|layout| layout.minor);
        assert_eq!(["3.10.0", "3.11.0rc1", "3.14.2+"].map(minor), [Some(10), Some(11), Some(14)]);
        assert_eq!(["3.9.18", "3.15.0", "3.1.4", "3.14.0a7", "3.13.0b1", "4.10.0", "3.12", ""].map(minor), [None; 8]);
    }
}
