//! The `oclbuild` command. `docs/cli.md` is its manual.

mod answer;
mod commands;
mod input;
mod machine;
mod messages;
#[cfg(feature = "remote")]
mod store;
mod terminal;
mod viewpoint;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use clap_complete::Shell;
use oclbuild_core::Environment;
use serde_json::json;

use crate::answer::{Answer, Result};
use crate::commands::{
    cache, check, clangd, compile, devices, expand, init, inspect, pack, prune, targets, warm,
};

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
    /// Add the dependencies, build.rs and the kernels' module to a crate
    Init(init::Arguments),
    /// List the devices of every driver, with their identity as keyed
    Devices(machine::Choice),
    /// List the targets, the cards that each covers, and whether its compiler is here
    Targets,
    /// Compile every program for every device and target, and show the diagnostics
    Check(check::Arguments),
    /// Print the source and the options that a driver gets for one program
    Expand(expand::Arguments),
    /// Write the compile_commands.json with which clangd reads the kernels
    Clangd(clangd::Arguments),
    /// Compile one file to one device's binary
    Compile(compile::Arguments),
    /// Write a pack of binaries for each device and target, for builds on other machines
    Pack(pack::Arguments),
    /// Show what a crate, an executable or a pack holds, and whether it fits this machine
    Inspect(inspect::Arguments),
    /// Fill this user's cache, so that the application's first start compiles nothing
    Warm(machine::Work),
    /// Delete the recorded calls that no longer fit the crate
    Prune(prune::Arguments),
    /// Look at, tidy or share the cache
    #[command(subcommand)]
    Cache(cache::Command),
    /// Print a shell's completion script
    Completions {
        /// The shell
        shell: Shell,
    },
}

fn completions(shell: Shell) -> Result<Answer> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "oclbuild", &mut script);
    let script = String::from_utf8_lossy(&script).into_owned();
    Ok(Answer::new(script.clone(), json!({ "script": script })))
}

fn run(command: &Command, environment: &Environment) -> Result<Answer> {
    match command {
        Command::Init(arguments) => init::run(arguments),
        Command::Devices(choice) => devices::run(choice, environment),
        Command::Targets => targets::run(environment),
        Command::Check(arguments) => check::run(arguments, environment),
        Command::Expand(arguments) => expand::run(arguments, environment),
        Command::Clangd(arguments) => clangd::run(arguments, environment),
        Command::Compile(arguments) => compile::run(arguments, environment),
        Command::Pack(arguments) => pack::run(arguments, environment),
        Command::Inspect(arguments) => inspect::run(arguments, environment),
        Command::Warm(work) => warm::run(work, environment),
        Command::Prune(arguments) => prune::run(arguments),
        Command::Cache(command) => cache::run(command, environment),
        Command::Completions { shell } => completions(*shell),
    }
}

fn main() -> ExitCode {
    let Arguments { command, json } = Arguments::parse();
    terminal::show_warnings();
    oclbuild::enable_workers();
    run(&command, &Environment::read())
        .unwrap_or_else(Answer::from)
        .deliver(json)
}
