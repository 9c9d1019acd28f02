//! The build step as Cargo runs it: environment in, files and directives out.
//!
//! Directives have one colon. Cargo refuses two from a crate whose `rust-version` is below 1.77.

mod embed;
mod output;
mod policy;
mod targets;
mod watch;

use std::collections::BTreeSet;
use std::io::Write;
use std::path::Path;
use std::sync::Mutex;
use std::{fs, thread};

use anyhow::{Context, Result, anyhow, bail, ensure};
use oclbuild_core::Environment;
use oclbuild_core::cache::{Cache, Unusable};
use oclbuild_core::compile::Emit;
use oclbuild_core::compile::vendor::Vendor;
use oclbuild_core::format::bundle::Bundle;
use oclbuild_core::format::codec;
use oclbuild_core::model::Selector;
use oclbuild_workers::{LOADER_VARIABLES, LocalDevice, Workers};

use self::output::Output;
use self::policy::Policy;
use self::watch::Watch;
use crate::analyze::analyze;
use crate::config::{self, Build, Precompile, Project};
use crate::diagnostics::Report;
use crate::jobs::Jobs;
use crate::packs;
use crate::precompile::Precompiler;
use crate::targets::OfflineCompilers;

impl Build {
    /// Runs the build step. Call it from `build.rs`.
    pub fn compile(&self) -> Result<()> {
        crate::enable_workers();
        run(self, &Environment::read())
    }
}

fn run(build: &Build, environment: &Environment) -> Result<()> {
    // Cargo sets these for every build script, and itself reruns the script when they change.
    let from_cargo = |name| {
        environment
            .path(name)
            .with_context(|| format!("{name} is not set; call oclbuild from build.rs"))
    };
    let (root, out_dir) = (from_cargo("CARGO_MANIFEST_DIR")?, from_cargo("OUT_DIR")?);
    let output = Output::new(&out_dir, claim_name(build.0.name.as_deref())?)?;
    let mut bare = Project::new(
        &root,
        &from_cargo("CARGO_PKG_NAME")?.to_string_lossy(),
        build,
    );
    bare.out_dir = Some(out_dir.clone());
    let project = bare.configured()?;
    let mut watch = Watch::new(&root, &out_dir, environment);
    watch.paths(project.config_file());
    watch.binary_sources([config::RECORDS.into()]);
    // Cargo calls every profile that inherits from `dev` "debug".
    let is_debug = environment.text("PROFILE") == "debug";
    let policy @ Policy { mode, .. } = Policy::new(&project, is_debug, &mut watch)?;
    let jobs = Jobs::from_cargo(environment.text("NUM_JOBS").parse().ok());

    let listed = project.devices(is_debug)?;
    let wants_devices = policy.wants_devices(&listed, environment);
    let names = project.targets()?;
    let compiles_targets = !names.is_empty()
        && !is_debug
        && policy.is_author
        && matches!(mode, Precompile::Auto | Precompile::Require);
    let machine = (wants_devices || compiles_targets)
        .then(|| start_workers(&project, &jobs, &mut watch))
        .transpose()?;
    // A GPU's driver takes as long to start as the sources take to read.
    let (mut devices, mut problems) = (Vec::new(), Vec::new());
    let mut analysis = thread::scope(|scope| {
        if let Some((workers, selector)) = machine.as_ref().filter(|_| wants_devices) {
            scope.spawn(|| (devices, problems) = workers.select(selector));
        }
        analyze(&project, &jobs)
    })?;
    let left_out = policy.choose(&mut devices, &listed);
    watch.sources(&analysis);
    let mut report = std::mem::take(&mut analysis.report);
    if analysis.bundle.files.is_empty()
        && !root.join(config::RECORDS).exists()
        && !report.has_errors()
    {
        warn("found no .cl file");
    }

    let mut packs = Vec::new();
    if policy.embeds() {
        watch.binary_sources([packs::FOLDER.into()]);
        for path in packs::files_in(&root.join(packs::FOLDER)) {
            match packs::read(&path) {
                Ok(pack) => packs.push((path, pack)),
                Err(error) => report.add_message(policy.is_strict(), &error.to_string()),
            }
        }
    }
    if packs.is_empty() && mode == Precompile::Locked && policy.is_author {
        report.add_message(
            false,
            &format!(
                "there is no pack in {}, so only source is embedded",
                packs::FOLDER
            ),
        );
    }
    let bytes = analysis.bundle.to_bytes();
    let sources = Bundle::open(&bytes)?;
    let shipped = packs::shipped(packs.iter().map(|it| &it.1), &sources)?;

    let (mut compiled, mut probes) = (Vec::new(), Vec::new());
    if let Some((workers, _)) = &machine {
        if wants_devices {
            watch.binary_sources(workers.registry().paths.iter().cloned());
        }
        if compiles_targets {
            let compilers = OfflineCompilers {
                workers,
                jobs: &jobs,
                environment,
            };
            let packed = targets::packed(sources, &shipped)?;
            devices.extend(targets::stand_ins(
                &names,
                &compilers,
                &packed,
                (policy, &mut watch, &mut report),
            ));
        }
        watch.binary_sources(devices.iter().flat_map(|it| it.driver_files.clone()));
        let cache = Cache::open(&project.settings.cache.or_from(environment));
        if let Err(why @ Unusable::NotPrivate(_)) = &cache {
            warn(&format!("not using the kernel cache: {why}"));
        }
        let emit = match mode {
            Precompile::Check => Emit::Diagnostics,
            _ => Emit::MachineCode,
        };
        let precompiler = Precompiler {
            workers,
            jobs: &jobs,
            cache: cache.as_ref().ok(),
            environment,
            emit,
        };
        compiled = precompiler.run(sources, &shipped, &devices, &|_| {})?;
        probes = precompiler.probes(&shipped, &devices);
    }
    let (mut results, stale) = embed::from_packs(sources, (&packs, &shipped), &compiled, policy)?;
    results.append(&mut compiled);
    if !sources.units()?.is_empty() {
        problems
            .iter()
            .for_each(|it| report.add_message(policy.is_strict(), it));
        if results.is_empty() && names.is_empty() {
            report_no_binaries(policy, &listed, &left_out, &mut report);
        }
    }
    let (mut bundle, outcomes) = embed::embed(&analysis, &sources, results, policy)?;
    targets::add_probes(&mut bundle, &probes, &shipped, (policy, &mut report));
    report.append(outcomes);
    report.append(stale);
    warn(&report.conclude()?);

    let reloads = project.settings.reload == Some(true) && is_debug;
    let has_launchers = project.settings.launchers != Some(false);
    output.write(&bundle, &analysis, has_launchers, reloads.then_some(&bare))?;
    watch.emit(&output.path("watch"));
    Ok(())
}

/// Says why a bundle that should have had binaries has none, unless this is a machine with no driver.
fn report_no_binaries(
    policy: Policy,
    listed: &[Selector],
    left_out: &[LocalDevice],
    report: &mut Report,
) {
    let cause = match left_out {
        [] if listed.is_empty() => "`devices` is empty and there is no pack".to_owned(),
        [] => "there is no OpenCL device and no pack".to_owned(),
        _ => {
            let names = Vec::from_iter(left_out.iter().map(|it| it.device.identity.to_string()));
            format!(
                "`devices` leaves out all that are here: {}",
                names.join(", ")
            )
        }
    };
    if policy.mode == Precompile::Require {
        report.add_message(true, &format!("precompiling is required, but {cause}"));
    } else if policy.is_author && !left_out.is_empty() {
        report.add_message(false, &format!("only source is embedded, since {cause}"));
    }
}

/// The workers, and the devices that a variable asks for. Also watches the variables of drivers.
fn start_workers(project: &Project, jobs: &Jobs, watch: &mut Watch) -> Result<(Workers, Selector)> {
    let environment = watch.environment;
    let of_drivers = Vendor::all_variables(environment).chain(LOADER_VARIABLES);
    of_drivers.for_each(|it| _ = watch.variable(it));
    let selector = Selector::parse(&watch.variable(Selector::VARIABLE).unwrap_or_default());
    let timeout = watch.variable("OCLBUILD_TIMEOUT").map(|text| {
        let limit = oclbuild_workers::time_limit(text.parse().unwrap_or(0.0));
        limit.map_err(|cause| anyhow!("OCLBUILD_TIMEOUT is {text:?}, but {cause}"))
    });
    let timeout = timeout.transpose()?.or(project.settings.timeout);
    Ok((
        Workers::new(
            jobs.most(),
            timeout,
            project.out_dir.as_deref(),
            environment,
        )?,
        selector,
    ))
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
pub(crate) fn read_again(request: &Path) -> Result<()> {
    let request =
        fs::read(request).with_context(|| format!("cannot read {}", request.display()))?;
    let project = codec::decode::<Project>(&request)?.0.configured()?;
    let analysis = analyze(&project, &Jobs::new(None))?;
    analysis.report.conclude()?;
    let mut stdout = std::io::stdout();
    Ok(stdout
        .write_all(&analysis.bundle.to_bytes())
        .and_then(|()| stdout.flush())?)
}
