//! The C front end: it turns a program's files into the one text that a driver gets, and reads
//! the declarations from which launchers are made. It never answers a question that only the
//! device can answer; it follows both branches instead.
//!
//! Take this program, with `wide.h` and `narrow.h` each defining the type `cell`:
//!
//! ```c
//! #ifdef cl_khr_fp64
//! #define CELL "wide.h"
//! #else
//! #define CELL "narrow.h"
//! #endif
//! #include CELL
//! kernel void fill(global cell *out) { *out = 1; }
//! ```
//!
//! 1. [`lexer`] and [`SourceFile`] split each file into code and directives, once.
//! 2. [`Flattener`] walks the directives. Nothing defines `cl_khr_fp64`, so `defined(cl_khr_fp64)`
//!    becomes an atom of the program's [`logic`], and both branches are entered. The history of
//!    `CELL` gets two definitions, each with the devices that reach it.
//! 3. The include is expanded once for each class of device that can tell the definitions apart,
//!    which gives two headers. Both are inlined, and the device chooses between them by a mark
//!    that follows each definition. All else is copied as written:
//!
//!    ```c
//!    #ifdef cl_khr_fp64
//!    #define CELL "wide.h"
//!    #define __oclbuild_took_CELL 1
//!    ...
//!    #if __oclbuild_took_CELL == 1
//!    typedef double cell;
//!    #elif __oclbuild_took_CELL == 2
//!    typedef float cell;
//!    #endif
//!    ```
//!
//! 4. [`outline()`] expands the code outside function bodies. It finds two typedefs of `cell`, each
//!    for some devices, and the kernel `fill` for all of them.
//! 5. The build reads `fill` once for each `cell`. The two readings differ, so `fill` gets no
//!    launcher. Had they agreed, it would get one, and the device's compiler would confirm it.

mod anchor;
mod define;
mod digest;
pub mod directive;
pub mod evaluate;
mod expand;
mod file;
mod flatten;
mod includes;
pub mod lexer;
pub mod logic;
mod macros;
pub mod markers;
mod outline;
pub mod paths;
pub mod predefined;
mod reach;
pub mod slice;

use std::fmt;

pub use self::file::{SourceFile, stays_on_its_line};
pub use self::flatten::{Flattened, Flattener, Output, Piece, join};
pub use self::includes::{Files, IncludeGraph, Includes, Lookup, Recorder, Replay, SearchPath};
pub use self::macros::{Macro, Macros};
pub use self::outline::{Declaration, Placed, outline, takes_arguments};

/// A line of a source file.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Location {
    /// The file's relative name.
    pub file: String,
    /// The line, counted from 1.
    pub line: u32,
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

/// A fault in the source that we find without a driver.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{at}: {cause}")]
#[non_exhaustive]
pub struct SourceError {
    /// Where it is.
    pub at: Location,
    /// What is wrong.
    pub cause: String,
    /// The includes that led there, innermost first.
    pub included_from: Vec<Location>,
}

const TOO_INTRICATE: &str = "its conditions are over the limit of what can be followed";
