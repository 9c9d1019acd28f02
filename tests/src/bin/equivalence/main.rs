//! Shows that stored binaries compute what their source does, bit for bit, on the device that
//! `OCLBUILD_DEVICE` selects. It needs no Cargo, so it can be carried to a machine with a GPU.
//!
//! ```text
//! equivalence features [--quick]     our own kernels, under each set of options
//! equivalence darktable FOLDER       all of darktable's programs; some kernels are run
//! equivalence targets FOLDER         both, from the offline compiler of the card's vendor
//! equivalence slices FOLDER KEEP     the PTX of each darktable kernel, alone and in its program
//! ```
//!
//! Each kernel runs in three processes with empty driver caches: from source, from the binary
//! that a build embeds, and from the one that `Library::warm` stores.

mod cases;
mod slices;

use std::error::Error;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use oclbuild_core::Environment;
use oclbuild_core::compile::opencl::DeviceId;
use oclbuild_core::format::bundle::Bundle;
use oclbuild_core::format::codec;
use oclbuild_core::format::entry;
use oclbuild_core::model::architecture::GpuVendor;
use oclbuild_core::resolve::Query;
use oclbuild_runtime::device;
use oclbuild_tests::{Run, bundle_from};

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

/// Every option under which `warm` makes a cubin, and then some that act on NVIDIA's back end.
const OPTIONS: &[&str] = &[
    "",
    "-cl-fast-relaxed-math",
    "-cl-std=CL3.0",
    "-cl-std=CL2.0",
    "-cl-denorms-are-zero",
    "-cl-finite-math-only",
    "-cl-fp32-correctly-rounded-divide-sqrt",
    "-cl-mad-enable",
    "-cl-no-signed-zeros",
    "-cl-single-precision-constant",
    "-cl-unsafe-math-optimizations",
    "-w -Werror",
    "-cl-mad-enable -cl-denorms-are-zero -cl-no-signed-zeros -cl-fast-relaxed-math",
    "-cl-opt-disable",
    "-cl-nv-maxrregcount=24",
    "-cl-nv-opt-level=1",
    "-cl-opt-disable -cl-nv-maxrregcount=24",
];

fn main() -> Result {
    let arguments: Vec<String> = env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["features"] => features(OPTIONS),
        ["features", "--quick"] => features(&OPTIONS[..2]),
        ["darktable", folder] => darktable(folder),
        ["targets", folder] => targets(folder),
        ["slices", folder, keep] => darktable_slices(folder, keep.as_ref()),
        ["as-script"] => Ok(oclbuild::Build::new()
            .compile()
            .map_err(|it| format!("{it:#}"))?),
        ["as-application", step] => application(step),
        _ => Err(
            "usage: equivalence features [--quick] | equivalence darktable|targets FOLDER | equivalence slices FOLDER KEEP".into(),
        ),
    }
}

/// How many of [`OPTIONS`] every offline compiler honours.
const PORTABLE: usize = 13;

/// Puts our kernels into `folder`, and returns the settings for a program under each of `options`.
fn lay_out(folder: &Path, options: &[&str]) -> Result<String> {
    fs::write(folder.join("features.cl"), include_str!("features.cl"))?;
    let variant = |options: &&str| {
        format!(
            "[[program]]\nname = \"[{options}]\"\nfiles = [\"features.cl\"]\noptions = [{options:?}]\n"
        )
    };
    Ok(options.iter().map(variant).collect())
}

fn targets(kernels: &str) -> Result {
    let id = DeviceId(device::context()?.devices()[0]);
    let identity = id.identity(&Environment::read())?;
    let card = id
        .card(&identity)
        .ok_or("no offline compiler serves this device")?;
    println!("{identity}: {card}");
    let mut names = vec![card.vendor.to_string()];
    let mut options = OPTIONS[..PORTABLE].to_vec();
    if card.vendor == GpuVendor::Nvidia {
        options.push("-cl-nv-maxrregcount=24");
        // The oldest PTX is the furthest from the card's own.
        names.extend(card.architectures().last().map(ToString::to_string));
    }
    let settings = |name: &String, rest| format!("targets = [{name:?}]\n{rest}");
    for name in &names {
        let folder = tempfile::tempdir()?;
        compare(
            folder.path(),
            &settings(name, lay_out(folder.path(), &options)?),
            false,
        )?;
    }
    compare(
        tempfile::tempdir()?.path(),
        &settings(&names[0], darktable_settings(kernels)?),
        false,
    )
}

fn features(options: &[&str]) -> Result {
    let folder = tempfile::tempdir()?;
    compare(folder.path(), &lay_out(folder.path(), options)?, true)?;

    fs::write(
        folder.path().join("features.cl"),
        "\n#include \"inner.h\"\nkernel void k() {}\n",
    )?;
    fs::write(
        folder.path().join("inner.h"),
        "\n\nconstant int x = oops;\n",
    )?;
    Run::of(&mut child(folder.path(), &["as-script"])?)
        .fails()
        .says("inner.h:3:18")
        .says("features.cl:2");
    println!("errors point at the original file and line");
    Ok(())
}

fn darktable_settings(kernels: &str) -> Result<String> {
    let kernels = fs::canonicalize(kernels)?;
    Ok(format!(
        "dirs = [{kernels:?}]\n[[program]]\nname = \"diffuse\"\n"
    ))
}

fn darktable(kernels: &str) -> Result {
    compare(
        tempfile::tempdir()?.path(),
        &darktable_settings(kernels)?,
        false,
    )
}

fn darktable_slices(kernels: &str, keep: &Path) -> Result {
    let folder = tempfile::tempdir()?;
    fs::write(
        folder.path().join("oclbuild.toml"),
        darktable_settings(kernels)?,
    )?;
    Run::of(child(folder.path(), &["as-script"])?.env("OCLBUILD_PRECOMPILE", "never")).succeeds();
    slices::compare(&folder.path().join("out/oclbuild/kernels.bundle"), keep)
}

/// This executable in another role, in the crate `folder`, with empty driver caches.
fn child(folder: &Path, arguments: &[&str]) -> Result<Command> {
    let mut command = Command::new(env::current_exe()?);
    let empty = tempfile::tempdir_in(folder)?.keep();
    command.args(arguments).current_dir(folder);
    command
        .env("POCL_CACHE_DIR", &empty)
        .env("CUDA_CACHE_PATH", &empty)
        .env("OCLBUILD_CACHE_DIR", "off");
    command
        .env("CARGO_MANIFEST_DIR", folder)
        .env("CARGO_PKG_NAME", "equivalence");
    command
        .env("OUT_DIR", folder.join("out"))
        .env("OCLBUILD_PRECOMPILE", "require");
    Ok(command)
}

fn compare(folder: &Path, config: &str, with_warm: bool) -> Result {
    fs::write(folder.join("oclbuild.toml"), config)?;
    let run = |arguments: &[&str], variables: &[(&str, &str)]| -> Result<String> {
        let run = Run::of(child(folder, arguments)?.envs(variables.iter().copied()));
        Ok(run.succeeds().stdout.clone())
    };
    // A build for a foreign processor leaves this machine's devices alone.
    let for_targets = [
        ("PROFILE", "release"),
        ("CARGO_CFG_TARGET_ARCH", "none"),
        ("OCLBUILD_PRECOMPILE", "auto"),
    ];
    let has_targets = config.starts_with("targets");
    run(&["as-script"], if has_targets { &for_targets } else { &[] })?;
    let bytes = fs::read(folder.join("out/oclbuild/kernels.bundle"))?;
    let bundle = Bundle::open(&bytes)?;
    let mut kinds = Vec::new();
    for identity in [bundle.devices()?, bundle.all_targets()?].concat() {
        println!(
            "{identity}, driver {}, {}",
            identity.driver_version, identity.platform_version
        );
        for (_, program) in bundle.programs()? {
            let key = Query::new(&program.unit, &identity.clone().into()).key;
            kinds.extend(bundle.binary(&key)?.map(kind).transpose()?);
        }
    }
    println!("embedded: {}", tally(kinds));
    print!("{}", run(&["as-application", "count"], &[])?);

    let expected = run(
        &["as-application", "Source"],
        &[("OCLBUILD_FROM_SOURCE", "1")],
    )?;
    let check = |origin: &str, found: String| {
        let differing = expected.lines().zip(found.lines()).filter(|(a, b)| a != b);
        differing.for_each(|(source, binary)| println!("DIFFERS\n  {source}\n  {binary}"));
        let runs = found
            .lines()
            .filter(|line| line.contains(" wrote "))
            .count();
        let printed = found.matches("printed 42 text").count();
        let verdict =
            format!("{origin} against Source: {runs} kernel runs, {printed} printed lines");
        (found == expected && runs > 0)
            .then(|| println!("{verdict}: identical"))
            .ok_or(verdict + ": NOT identical")
    };
    check("Embedded", run(&["as-application", "Embedded"], &[])?)?;
    if with_warm {
        let cache = [("OCLBUILD_CACHE_DIR", "cache")];
        run(&["as-script"], &[("OCLBUILD_PRECOMPILE", "never")])?;
        run(&["as-application", "warm"], &cache)?;
        let mut kinds = Vec::new();
        for file in walkdir::WalkDir::new(folder.join("cache")) {
            let path = file?.into_path();
            if path.extension().is_some_and(|it| it == "bin") {
                kinds.push(kind(
                    &entry::decode(&fs::read(path)?[entry::HEADER..])?.compressed,
                )?);
            }
        }
        println!("warmed: {}", tally(kinds));
        check("Cache", run(&["as-application", "Cache"], &cache)?)?;
    }
    Ok(())
}

fn kind(packed: &[u8]) -> Result<&'static str> {
    const CUDA_MACHINE: u8 = 190;
    Ok(match codec::decompress(packed)? {
        elf if elf.starts_with(b"\x7fELF") && elf[18] == CUDA_MACHINE => "cubin",
        text if text.starts_with(b"//") => "PTX",
        _ => "the driver's binary",
    })
}

fn tally(mut kinds: Vec<&str>) -> String {
    kinds.sort_unstable();
    let counts = kinds
        .chunk_by(|a, b| a == b)
        .map(|same| format!("{} x {}", same.len(), same[0]));
    counts.collect::<Vec<_>>().join(", ")
}

/// `step` is `count`, `warm`, or the origin from which every kernel must run.
fn application(step: &str) -> Result {
    let context = device::context()?;
    let library = bundle_from("out/oclbuild/kernels.bundle").load(&context)?;
    if step == "warm" {
        return Ok(library.warm().map(drop)?);
    }
    if step == "count" {
        let (kernels, embedded) = oclbuild_tests::load_everything(&library)?;
        let first = library
            .program_names()
            .next()
            .ok_or("there is no program")?;
        let target = library
            .program(&first)?
            .target()
            .unwrap_or("this device".into());
        println!("{kernels} kernels, {embedded} programs embedded for {target}");
        return Ok(());
    }
    for name in library.program_names() {
        let darktable = cases::DARKTABLE
            .iter()
            .filter(|(program, _)| *program == name);
        let own = cases::FEATURES.iter().filter(|_| name.starts_with('['));
        for (kernel, args) in darktable.map(|(_, case)| case).chain(own) {
            let program = library.program(&name)?;
            let (digest, is_something) = cases::run(&context, &program.kernel(kernel)?, args)?;
            assert!(
                program.origin().to_string().starts_with(step),
                "{program:?}"
            );
            assert!(is_something, "{kernel} wrote only zeros");
            println!("{name} {kernel} wrote {digest}");
        }
    }
    Ok(())
}
