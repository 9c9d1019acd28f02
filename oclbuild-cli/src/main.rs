//! The `oclbuild` command. `docs/cli.md` is its manual.

mod answer;
mod commands;
mod machine;
mod target;
mod terminal;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::answer::{Answer, Result};
use crate::commands::pack;

/// Checks, packs and inspects OpenCL kernels, and manages their cache
#[derive(Parser)]
#[command(name = "oclbuild", version, after_help = answer::EXIT_CODES)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Print one JSON object on standard output
    #[arg(long, global = true, display_order = 100)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Write a pack of binaries for each device, for builds on other machines
    Pack(pack::Arguments),
}

fn run(command: &Command) -> Result<Answer> {
    match command {
        Command::Pack(arguments) => pack::run(arguments),
    }
}

fn main() -> ExitCode {
    let Arguments { command, json } = Arguments::parse();
    terminal::show_warnings();
    run(&command).unwrap_or_else(Answer::from).deliver(json)
}
