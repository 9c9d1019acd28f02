//! Shows that stored binaries compute what their source does, bit for bit, on the device that
//! `OCLBUILD_DEVICE` selects. It needs no Cargo, so it can be carried to a machine with a GPU.
//!
//! ```text
//! equivalence features [--quick]     our own kernels, under each set of options
//! equivalence darktable FOLDER       all of darktable's programs; some kernels are run
//! ```
//!
//! Each kernel runs in three processes with empty driver caches: from source, from the binary
//! that a build embeds, and from the one that `Library::warm` stores.

mod cases;

use std::error::Error;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use oclbuild_core::format::bundle::Bundle;
use oclbuild_core::format::codec;
use oclbuild_core::format::entry;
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
        ["as-script"] => Ok(oclbuild::Build::new()
            .compile()
            .map_err(|it| format!("{it:#}"))?),
        ["as-application", step] => application(step),
        _ => Err("usage: equivalence features [--quick] | equivalence darktable FOLDER".into()),
    }
}

fn features(options: &[&str]) -> Result {
    let folder = tempfile::tempdir()?;
    fs::write(
        folder.path().join("features.cl"),
        include_str!("features.cl"),
    )?;
    let variant = |options: &&str| {
        format!(
            "[[program]]\nname = \"[{options}]\"\nfiles = [\"features.cl\"]\noptions = [{options:?}]\n"
        )
    };
    compare(
        folder.path(),
        &options.iter().map(variant).collect::<String>(),
        true,
    )?;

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

fn darktable(kernels: &str) -> Result {
    let kernels = fs::canonicalize(kernels)?;
    compare(
        tempfile::tempdir()?.path(),
        &format!("dirs = [{kernels:?}]\n[[program]]\nname = \"diffuse\"\n"),
        false,
    )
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
    run(&["as-script"], &[])?;
    let bytes = fs::read(folder.join("out/oclbuild/kernels.bundle"))?;
    let bundle = Bundle::open(&bytes)?;
    let mut kinds = Vec::new();
    for identity in bundle.devices()? {
        println!("{identity}, driver {}", identity.driver_version);
        for (_, program) in bundle.programs()? {
            let key = program.unit.key(
                &program.unit.options_for(&[&identity]),
                &oclbuild_core::model::Target::Device(identity.digest()),
            );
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
        println!("{kernels} kernels, {embedded} programs embedded");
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
