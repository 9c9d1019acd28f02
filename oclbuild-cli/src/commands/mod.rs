//! One file for each command: its arguments, its work and its answer.

pub mod pack;
