//! The build step as Cargo runs it: environment in, files and directives out.
//!
//! Directives have one colon. Cargo refuses two from a crate whose `rust-version` is below 1.77.

mod output;
mod watch;

use std::collections::BTreeSet;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;
use std::{env, fs, thread};

use anyhow::{Context, Result, anyhow, bail, ensure};
use oclbuild_core::bundle::Bundle;
use oclbuild_core::cache::{Cache, Unusable};
use oclbuild_core::codec;
use oclbuild_core::selector::{self, Selector};
use oclbuild_core::vendor::Vendor;

use self::output::Output;
use self::watch::Watch;
use crate::embed::{Embedder, Policy};
use crate::farm::{self, Farm};
use crate::jobs::Jobs;
use crate::pack::Pack;
use crate::plan::Project;
use crate::{Build, Precompile, config};

/// A variable that Cargo sets for every build script, and itself reruns the script for.
fn from_cargo(name: &str) -> Result<std::ffi::OsString> {
    env::var_os(name).with_context(|| format!("{name} is not set; call oclbuild from build.rs"))
}

pub(crate) fn run(build: &Build) -> Result<()> {
    let root = PathBuf::from(from_cargo("CARGO_MANIFEST_DIR")?);
    let out_dir = PathBuf::from(from_cargo("OUT_DIR")?);
    let output = Output::new(&out_dir, claim_name(build.0.name.as_deref())?)?;
    let mut bare = Project::new(
        &root,
        &from_cargo("CARGO_PKG_NAME")?.to_string_lossy(),
        build,
    );
    bare.out_dir = Some(out_dir.clone());
    let project = bare.configured()?;
    let settings = &project.settings;

    let mut watch = Watch::new(&root, &out_dir);
    watch.paths(project.config_file());
    let policy = policy(&project, &mut watch)?;
    let mode = policy.mode;
    let jobs = Jobs::from_cargo(env::var("NUM_JOBS").ok().and_then(|it| it.parse().ok()));
    let cache = match (mode != Precompile::Locked).then(|| Cache::open(&settings.cache)) {
        Some(Err(why @ Unusable::NotPrivate(_))) => {
            warn(&format!("not using the kernel cache: {why}"));
            None
        }
        opened => opened.and_then(Result::ok),
    };

    let mut machine = None;
    if mode == Precompile::Require || mode == Precompile::Auto && !is_cross_build() {
        let (selector, timeout) = driver_choices(&mut watch)?;
        let timeout = timeout.or(settings.timeout);
        let farm = Farm::new(jobs.clone(), cache.clone(), timeout, Some(&out_dir))?;
        machine = Some((farm, selector));
    }
    // A GPU's driver takes as long to start as the sources take to read.
    let mut selection = None;
    let mut plan = thread::scope(|scope| {
        if let Some((farm, selector)) = &machine {
            scope.spawn(|| selection = Some((&*farm, farm.select(selector))));
        }
        project.survey(&jobs)
    })?;
    watch.plan(&plan);
    if let Some((farm, (devices, _))) = &selection {
        let files = devices.iter().flat_map(|it| &it.driver_files);
        watch.binary_sources(files.chain(farm.registration_paths()).cloned());
    }
    if plan.draft.files.is_empty() && !plan.report.has_errors() {
        warn("found no .cl file");
    }
    if mode == Precompile::Never {
        warn(&plan.report.conclude()?);
    } else {
        let sources = plan.draft.to_bytes();
        let has_programs = !plan.draft.programs.is_empty();
        let mut embedder = Embedder::new(&mut plan, Bundle::open(&sources)?, policy);
        watch.binary_sources([Pack::FOLDER.into()]);
        embedder.add_packs(&root.join(Pack::FOLDER))?;
        if let Some((farm, selection)) = selection.filter(|_| has_programs) {
            embedder.add_devices(farm, selection)?;
        }
        warn(&embedder.finish()?);
    }

    // Cargo calls every profile that inherits from `dev` "debug".
    let reloads =
        settings.reload == Some(true) && env::var("PROFILE").is_ok_and(|it| it == "debug");
    output.write(&plan, reloads.then_some(&bare))?;
    watch.emit(&output.path("watch"));
    Ok(())
}

/// The devices and the time limit that variables ask for. Also watches the variables of drivers.
fn driver_choices(watch: &mut Watch) -> Result<(Selector, Option<Duration>)> {
    let loader = farm::LOADER_VARIABLES.into_iter().map(str::to_owned);
    watch.variables(loader.chain(Vendor::all_variables()));
    let selector = Selector::parse(&watch.variable(selector::VARIABLE).unwrap_or_default());
    let timeout = watch.variable("OCLBUILD_TIMEOUT").map(|text| {
        let limit = config::time_limit(text.parse().unwrap_or(0.0));
        limit.map_err(|cause| anyhow!("OCLBUILD_TIMEOUT is {text:?}, but {cause}"))
    });
    Ok((selector, timeout.transpose()?))
}

/// The stem of a bundle's files, which no earlier bundle of this build script has.
fn claim_name(name: Option<&str>) -> Result<String> {
    static TAKEN: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    let is_plain = |it: char| it.is_alphanumeric() || matches!(it, '-' | '_');
    let stem = match name {
        None => "kernels".to_owned(),
        Some(name) if !name.is_empty() && name.chars().all(is_plain) => format!("kernels-{name}"),
        Some(name) => bail!("a bundle's name has letters, digits, `-` and `_`; {name:?} does not"),
    };
    let is_new = TAKEN
        .lock()
        .is_ok_and(|mut taken| taken.insert(stem.clone()));
    ensure!(
        is_new,
        "this build script has already made this bundle; tell them apart with Build::name"
    );
    Ok(stem)
}

fn policy(project: &Project, watch: &mut Watch) -> Result<Policy> {
    // What Cargo leaves in a crate that it has packaged, downloaded, checked out or vendored.
    let root = &project.root;
    let manifest = fs::read_to_string(root.join("Cargo.toml")).unwrap_or_default();
    let is_author = !(manifest.starts_with("# THIS FILE IS AUTOMATICALLY GENERATED BY CARGO")
        || root.join(".cargo-checksum.json").exists()
        || root
            .ancestors()
            .any(|folder| folder.join(".cargo-ok").exists()));
    let mode = match watch
        .variable("OCLBUILD_PRECOMPILE")
        .map(|it| it.to_lowercase())
        .as_deref()
    {
        _ if watch.variable("DOCS_RS").is_some() => Precompile::Never,
        Some("auto") => Precompile::Auto,
        Some("require") => Precompile::Require,
        Some("never") => Precompile::Never,
        Some("locked") => Precompile::Locked,
        Some(other) => {
            bail!("OCLBUILD_PRECOMPILE is {other:?}; use auto, require, never or locked")
        }
        // An author's `require` is about the author's machine.
        None => match project.settings.precompile.unwrap_or_default() {
            Precompile::Require if !is_author => Precompile::Auto,
            mode => mode,
        },
    };
    Ok(Policy { mode, is_author })
}

/// Whether the application cannot run on this machine, so that its devices are of no interest.
fn is_cross_build() -> bool {
    let differs = |name, ours| env::var(name).is_ok_and(|theirs| theirs != ours);
    differs("CARGO_CFG_TARGET_ARCH", env::consts::ARCH)
        || differs("CARGO_CFG_TARGET_OS", env::consts::OS)
}

/// Shows `text`. Each line gets its own directive, so none of it can become another.
fn warn(text: &str) {
    for line in text.lines() {
        println!(
            "cargo:warning={}",
            line.replace(|it: char| it.is_control() && it != '\t', " ")
        );
    }
}

/// Serves `Library::reload`: writes a bundle of today's sources to standard output.
pub(crate) fn replan(request: &Path) -> Result<()> {
    let request =
        fs::read(request).with_context(|| format!("cannot read {}", request.display()))?;
    let project = codec::decode::<Project>(&request)?.0.configured()?;
    let plan = project.survey(&Jobs::new(None))?;
    plan.report.conclude()?;
    let mut stdout = std::io::stdout();
    Ok(stdout
        .write_all(&plan.draft.to_bytes())
        .and_then(|()| stdout.flush())?)
}
