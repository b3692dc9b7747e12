//! Limits on input. Anything past them is refused with [`ErrorKind::Limit`](crate::ErrorKind::Limit).

/// Bytes in one formula.
pub const FORMULA_BYTES: usize = 64 << 10;
/// Parentheses and function calls inside one another, in one formula.
pub const NESTING: usize = 100;
/// Levels of operations and metrics inside one another, once every metric is expanded.
pub const DEPTH: usize = 500;
/// Distinct operations in one expanded metric.
pub const OPERATIONS: usize = 100_000;
/// Intermediate values that one expanded metric computes for one dispatch.
pub const VALUES: usize = 16 << 20;
/// Bytes of expanded formula that an explanation shows.
pub const EXPANSION_BYTES: usize = 64 << 10;
/// Cells of one counter.
pub const CELLS: usize = 1 << 16;
/// Bytes in a definition file or a counter input file.
pub const FILE_BYTES: usize = 16 << 20;
/// Bytes of a file's definitions, once each is written out for its architectures.
pub const DEFINITION_BYTES: usize = 128 << 20;
