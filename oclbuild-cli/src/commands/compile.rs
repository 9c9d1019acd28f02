//! `oclbuild compile`: one file to one device's binary, for other build systems.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use oclbuild::stages::{Jobs, LocalDevice, Outcome, Project, analyze, replace_file};
use oclbuild::{Build, Program};
use oclbuild_core::Environment;
use oclbuild_core::compile::{self, vendor::Vendor};
use oclbuild_core::format::codec;
use oclbuild_core::model::architecture::TargetName;
use oclbuild_core::resolve::Shipped;
use serde_json::json;

use super::devices::identity_json;
use crate::answer::{Answer, Result, Status};
use crate::input::OwnedBundle;
use crate::machine::{Choice, Machine};
use crate::terminal::size;
use crate::viewpoint::split_define;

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
    /// An architecture, such as nvidia:sm_80, in place of a device
    #[arg(long, value_name = "NAME", conflicts_with = "emit")]
    target: Option<TargetName>,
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
            let (name, value) = split_define(define);
            build.define(name, value);
        }
        for folder in &self.include {
            build.include(folder);
        }
        for option in &self.options {
            build.option(option);
        }
        Ok(Project::new(&env::current_dir()?, NAME, &build).without_records())
    }
}

fn readable(file: &Path) -> io::Result<()> {
    match fs::metadata(file)?.is_file() {
        true => fs::File::open(file).map(drop),
        false => Err(io::Error::other("it is not a plain file")),
    }
}

pub fn run(arguments: &Arguments, environment: &Environment) -> Result<Answer> {
    let (file, out) = (&arguments.file, &arguments.out);
    let cannot = |verb, path: &Path, error| {
        Status::File.because(format!("cannot {verb} {}: {error}", path.display()))
    };
    readable(file).map_err(|it| cannot("read", file, it))?;
    let jobs = Jobs::new(Some(1));
    let analysis = analyze(&arguments.project()?, &jobs)?;
    if fs::canonicalize(out).is_ok_and(|it| analysis.reads(&it)) {
        let cause = format!("{} is the source file, or is included by it", out.display());
        return Err(Status::Usage.because(cause));
    }
    analysis.report.conclude()?;
    let bundles = [OwnedBundle::new(&analysis.bundle.to_bytes())?];
    let unit = bundles[0].bundle().programs()?.remove(0).1.unit;

    let wants_ptx = arguments.emit == Emit::Ptx;
    let target = arguments.target.as_ref();
    let mut machine = Machine::for_either(target, &arguments.choice, jobs, environment)?;
    let devices = &mut machine.devices;
    devices.sort_by_key(|LocalDevice { listing, .. }| {
        Reverse((
            unit.unlisted_version(&listing.identity).is_none(),
            listing.rank(),
        ))
    });
    let best = devices[0].listing.identity.clone();
    devices.retain(|it| !wants_ptx || Vendor::of(&it.listing.identity).has_intermediate());
    devices.truncate(1);
    let Some(identity) = machine.identities().next() else {
        let cause = format!("--emit ptx needs an NVIDIA device, which {best} is not");
        return Err(Status::NoDevice.because(cause));
    };

    let emit = if wants_ptx {
        compile::Emit::Intermediate
    } else {
        compile::Emit::MachineCode
    };
    let results = machine.compile(&bundles, |_| Ok(Shipped::Nothing), emit)?;
    let stored = match &results.all[0].1.outcome {
        Outcome::Built(stored, _) => stored,
        Outcome::Skipped(lacking) => {
            return Err(Status::NoDevice.because(format!("{identity} lacks {lacking}")));
        }
        Outcome::Failed(_) => {
            return Ok(results.answer(String::new(), json!({})));
        }
    };
    let mut binary = codec::decompress(&stored.compressed)?;
    // The driver ends its text as C does, which editors and assemblers take for binary data.
    let is_ptx = identity
        .offline_target()
        .map_or(wants_ptx, |it| it.architecture.is_intermediate());
    binary.pop_if(|byte| is_ptx && *byte == 0);
    replace_file(out, &binary).map_err(|it| cannot("write", out, it))?;

    let options = unit.options_for(&[identity]);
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
        "kernels": Vec::from_iter(stored.info.kernels.iter().map(|it| &it.name)),
    });
    Ok(results.answer(text, json))
}
