//! Limits on input. `docs/build.md` states them for users.

/// Bytes in one source file. The largest of hashcat's has 2.4 MB.
pub const SOURCE_SIZE: usize = 32 << 20;
/// Includes nested inside each other, as in GCC and Clang.
pub const INCLUDE_DEPTH: usize = 200;
/// Times that one file may be open at once, for headers that include themselves on purpose.
pub const RECURSION: usize = 16;
/// Includes inlined into one program.
pub const INCLUSIONS: usize = 20_000;
/// Bytes in one program with its includes inlined.
pub const FLATTENED_SIZE: usize = 64 << 20;
/// Bytes in one stored item, before or after compression.
pub const ENTRY_SIZE: usize = 256 << 20;
/// Tokens that the macros of one directive or declaration may make.
pub const EXPANSION: usize = 2_000_000;
/// Calls of macros nested inside each other's arguments, and parentheses in a condition.
pub const MACRO_NESTING: usize = 256;
/// Classes of device for which one directive, declaration or signature is read.
pub const CASES: usize = 256;
/// Steps taken to combine the conditions of one program.
pub const CONDITIONS: usize = 1_000_000;
/// Combinations in one program's matrix.
pub const COMBINATIONS: usize = 4096;
/// `[[program.when]]` entries of one program.
pub const BRANCHES: usize = 64;
