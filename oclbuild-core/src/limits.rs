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
