//! Flattens one program and reads its kernels.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use oclbuild_core::c::predefined::Assumptions;
use oclbuild_core::c::{
    self, Files, Flattened, Flattener, IncludeGraph, Recorder, SearchPath, SourceError, SourceFile,
};
use oclbuild_core::format::bundle::{KernelPlace, ProgramRecord, SourceRecord};
use oclbuild_core::format::codec;
use oclbuild_core::model::{Additions, Assertions, Unit};

use super::Disk;
use super::discover::Candidate;
use crate::analyze::signature::{self, Interface, Kernel, Unbound};

pub(super) struct ProgramAnalysis {
    pub record: ProgramRecord,
    /// Its [`SourceRecord`], compressed.
    pub source: Vec<u8>,
    pub interface: Interface,
    pub proposal: Proposal,
    /// Every file that it could include.
    pub files: Vec<Arc<SourceFile>>,
    /// Those that a plausible device reads.
    pub read: Vec<Arc<SourceFile>>,
    /// A fault that only a device which surprises us escapes.
    pub likely_fault: Option<SourceError>,
}

/// The kernels as a program's launchers know them.
pub(super) type Proposal = Arc<[Kernel]>;

/// One way to build a program.
#[derive(Clone, Copy)]
pub(super) struct Choice<'a> {
    /// The `when` that applies, if one does.
    pub branch: Option<usize>,
    pub additions: &'a Additions,
}

/// The files that a program could include, and which include leads to which.
pub(super) type Reachable = (IncludeGraph, Vec<Arc<SourceFile>>);

fn flatten(
    candidate: &Candidate,
    Choice { branch, additions }: Choice,
    disk: &Disk,
) -> (Unit, Result<Flattened, SourceError>, Reachable) {
    let settings = &candidate.settings;
    let flags = branch.map_or(&settings.flags, |it| &settings.branches[it]);
    let mut unit = Unit {
        defines: flags.defines.clone(),
        standard: flags.standard,
        options: Vec::from_iter(flags.cpp.iter().chain(&flags.options).cloned()).join(" "),
        requires: settings.requires.clone(),
        scope: settings.scope.clone(),
        ..Unit::default()
    };
    unit.scope.branch = branch;
    additions.apply(&mut unit);
    let search = SearchPath {
        files: disk,
        folders: &flags.search,
    };
    let recorder = Recorder::new(&search);
    let flattener = Flattener {
        includes: &recorder,
        defines: &unit.defines,
        assumptions: &Assumptions::of(&unit),
        driver_may_read: false,
    };
    let roots = Vec::from_iter(candidate.files.iter().filter_map(|it| disk.open(it)));
    let program = flattener.flatten(&roots);
    (unit, program, recorder.finish(&roots))
}

/// What `candidate` could include, whether or not it has a fault.
pub(super) fn reachable(candidate: &Candidate, disk: &Disk) -> Reachable {
    let (branch, additions) = (None, &candidate.first_values());
    flatten(candidate, Choice { branch, additions }, disk).2
}

/// We do not read C++, so its kernels go by name only, and a driver has to find those that we miss.
fn leave_to_the_driver(interface: &mut Interface, program: &Flattened) {
    for kernel in &mut interface.kernels {
        kernel.binding = Err(Unbound::Inexpressible("it is C++ for OpenCL".to_owned()));
    }
    interface.has_kernels |= program.files.iter().any(|file| {
        let mut words = file.code.iter().map(|it| it.bytes(&file.text));
        words.any(|it| matches!(&*it, b"kernel" | b"__kernel"))
    });
}

/// Reads one `choice` of `candidate`, whose files must open. If `like` is given, the launchers are
/// those of another choice, and the compiler is to confirm that they fit this one too.
pub(super) fn read(
    candidate: &Candidate,
    choice: Choice,
    like: Option<&Proposal>,
    disk: &Disk,
) -> Result<ProgramAnalysis, SourceError> {
    let (mut unit, program, (includes, files)) = flatten(candidate, choice, disk);
    let program = program?;
    let mut interface = signature::read(&program, &c::outline(&program)?);
    program.check_conditions()?;
    if unit.is_cpp() {
        leave_to_the_driver(&mut interface, &program);
    }
    let own = interface.kernels.iter();
    let proposal = like
        .cloned()
        .unwrap_or_else(|| interface.kernels[..].into());
    // Where our own reading suits the launchers, it is enough that the compiler confirms that.
    let to_confirm = match like {
        Some(like) if !signature::launchers_fit(like, &interface.kernels) => like,
        _ => &interface.kernels[..],
    };
    let mut assertions = Assertions {
        list: signature::assertions(to_confirm),
        is_specialised: like.is_some(),
        ..Assertions::default()
    };
    assertions.unshadow(&program);

    let required = interface.kernels.iter().flat_map(|it| &it.required_sizes);
    unit.work_groups = Vec::from_iter(BTreeSet::from_iter(
        required.chain(&candidate.settings.work_groups).copied(),
    ));
    let mut kernels = BTreeMap::from_iter(
        proposal
            .iter()
            .map(|it| (it.name.clone(), it.fingerprint())),
    );
    for name in own.clone().map(|it| &it.name).chain(&interface.unexpected) {
        kernels.entry(name.clone()).or_insert(0);
    }
    let sizes = own.filter_map(|it| Some((it.name.clone(), it.required_size?)));
    let (source, code) = includes.digests(&files, &kernels);
    (unit.source, unit.code) = (source, Some(code));

    let readers = program.files.iter().zip(&program.readers);
    let read = Vec::from_iter(
        readers
            .filter(|it| program.logic.is_plausible(*it.1))
            .map(|it| it.0.clone()),
    );
    let likely_fault = program.likely_fault().cloned();
    let source = SourceRecord {
        files: program.files.iter().map(|it| it.name.to_string()).collect(),
        pieces: program.pieces,
        includes,
        assertions,
        declarations: Vec::from_iter(interface.kernels.iter().map(|it| KernelPlace {
            name: it.name.clone(),
            file: it.file.clone(),
            line: it.line,
            is_conditional: it.condition.is_some(),
        })),
    };
    Ok(ProgramAnalysis {
        record: ProgramRecord {
            unit,
            kernels,
            sizes: sizes.collect(),
            unexpected: interface.unexpected.iter().cloned().collect(),
            weight: interface.kernels.len() * 10_000
                + read.iter().map(|it| it.text.len()).sum::<usize>(),
            ..ProgramRecord::default()
        },
        // Its size is bounded by the limit on the flattened text.
        source: codec::compress(&codec::encode(&source), crate::compress).unwrap_or_default(),
        interface,
        proposal,
        files,
        read,
        likely_fault,
    })
}
