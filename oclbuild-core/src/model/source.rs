//! A program as a compiler gets it: its text, and what the compiler is to confirm about it.

use serde::{Deserialize, Serialize};

/// One fact that launchers rely on, as C declarations that compile only if it holds.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Assertion {
    /// The kernels whose launchers rely on it.
    pub kernels: Vec<String>,
    /// What to say if it fails.
    pub cause: String,
    /// The operand of an `#if` that holds wherever one of those kernels exists, or nothing.
    pub guard: String,
    /// The part that needs only standard C.
    pub plain: String,
    /// The part that needs Clang's builtins.
    pub exact: String,
    /// What stands in for both in a specialised program, if that may differ in a harmless way.
    pub specialised: Option<String>,
}

/// The assertions of one program.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Assertions {
    /// Words in them that the program may have made macros.
    pub shadowed: Vec<String>,
    /// The assertions.
    pub list: Vec<Assertion>,
    /// Whether the program has been given further defines at run time.
    pub is_specialised: bool,
}

/// A program as a compiler gets it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Source {
    /// Its flattened text.
    pub text: Vec<u8>,
    /// What to confirm about it.
    pub assertions: Assertions,
}
