//! `oclbuild compile`: one file to one device's binary, for other build systems.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use anyhow::Context;
use oclbuild::tool::{self, Found, Jobs, Outcome, Project};
use oclbuild::{Build, Program};
use oclbuild_core::codec;
use oclbuild_core::vendor::Vendor;
use serde_json::json;

use super::devices::identity_json;
use crate::answer::{Answer, Result, Status};
use crate::machine::{self, Choice, Machine};
use crate::target::{Loaded, refuse_faults};
use crate::terminal::size;

#[derive(clap::Args)]
pub struct Arguments {
    /// The OpenCL C source
    file: PathBuf,
    /// Where to write the binary
    #[arg(short, long, value_name = "OUT")]
    out: PathBuf,
    /// Define a macro
    #[arg(short = 'D', value_name = "NAME[=VALUE]")]
    define: Vec<String>,
    /// Look up includes in a folder
    #[arg(short = 'I', value_name = "DIR")]
    include: Vec<PathBuf>,
    /// The OpenCL C version, or `highest`
    #[arg(long, value_name = "VERSION", default_value = "CL1.2")]
    std: String,
    /// What to write
    #[arg(long, value_enum, default_value = "binary")]
    emit: Emit,
    #[command(flatten)]
    choice: Choice,
    /// Further compiler options
    #[arg(last = true)]
    options: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Emit {
    /// Machine code, wherever the driver allows
    Binary,
    /// NVIDIA's intermediate text
    Ptx,
}

const NAME: &str = "program";

impl Arguments {
    fn project(&self) -> Result<Project> {
        let mut build = Build::new();
        // A named bundle reads no `oclbuild.toml`.
        build.name(NAME).std(&self.std);
        let name = self.file.file_stem().unwrap_or_default().to_string_lossy();
        build.program(Program::new(name).file(&self.file));
        for define in &self.define {
            let (name, value) = define.split_once('=').unwrap_or((define, "1"));
            build.define(name, value);
        }
        for folder in &self.include {
            build.include(folder);
        }
        for option in &self.options {
            build.option(option);
        }
        Ok(Project::new(&env::current_dir()?, NAME, &build))
    }
}

fn readable(file: &Path) -> io::Result<()> {
    match fs::metadata(file)?.is_file() {
        true => fs::File::open(file).map(drop),
        false => Err(io::Error::other("it is not a plain file")),
    }
}

pub fn run(arguments: &Arguments) -> Result<Answer> {
    let (file, out) = (&arguments.file, &arguments.out);
    readable(file).with_context(|| format!("cannot read {}", file.display()))?;
    let (jobs, cache) = (Jobs::new(Some(1)), machine::optional_cache());
    let project = arguments.project()?;
    let (loaded, faults) = Loaded::survey(&project, &jobs)?;
    if let Ok(existing) = fs::canonicalize(out)
        && project.survey(&jobs)?.reads(&existing)
    {
        let cause = format!("{} is the source file, or is included by it", out.display());
        return Err(Status::Usage.because(cause));
    }
    refuse_faults(&faults)?;
    let bundles = [loaded];
    let recipe = bundles[0].bundle().programs()?.remove(0).1.recipe;

    let wants_ptx = arguments.emit == Emit::Ptx;
    let mut machine = Machine::open(&arguments.choice, jobs, cache)?;
    let devices = &mut machine.devices;
    devices.sort_by_key(|Found { listing, .. }| {
        Reverse((
            recipe.unlisted_version(&listing.identity).is_none(),
            listing.rank(),
        ))
    });
    let best = devices[0].listing.identity.clone();
    devices.retain(|it| {
        !wants_ptx || Vendor::of(&it.listing.identity.platform_name) == Vendor::Nvidia
    });
    devices.truncate(1);
    let Some(identity) = machine.identities().next() else {
        let cause = format!("--emit ptx needs an NVIDIA device, which {best} is not");
        return Err(Status::NoDevice.because(cause));
    };

    let results = machine.compile(&bundles, &|_, _| None, wants_ptx)?;
    let stored = match &results.all[0].1.outcome {
        Outcome::Built(stored) => stored,
        Outcome::Skipped(lacking) => {
            return Err(Status::NoDevice.because(format!("{identity} lacks {lacking}")));
        }
        Outcome::Rejected(_) | Outcome::Failed(_) => {
            return Ok(results.answer(String::new(), json!({})));
        }
    };
    let mut binary = codec::unpack(&stored.packed)?;
    // The driver ends its text as C does, which editors and assemblers take for binary data.
    binary.pop_if(|byte| wants_ptx && *byte == 0);
    tool::replace_file(out, &binary).with_context(|| format!("cannot write {}", out.display()))?;

    let options = recipe.options_for(&[identity]);
    let text = format!(
        "{}: {} for {identity}; load it with the options \"{options}\"\n",
        out.display(),
        size(binary.len() as u64),
    );
    let json = json!({
        "path": out.to_string_lossy(),
        "size": binary.len(),
        "device": identity_json(identity),
        "options": options,
        "kernels": Vec::from_iter(stored.about.kernels.iter().map(|it| &it.name)),
    });
    Ok(results.answer(text, json))
}
