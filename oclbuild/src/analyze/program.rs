//! Flattens one program and reads its kernels.

use std::collections::BTreeSet;
use std::sync::Arc;

use oclbuild_core::c::predefined::Assumptions;
use oclbuild_core::c::{self, Flattener, Recorder, SearchPath, SourceError, SourceFile};
use oclbuild_core::format::bundle::{KernelPlace, ProgramRecord, SourceRecord};
use oclbuild_core::format::codec;
use oclbuild_core::model::Assertions;
use oclbuild_core::model::Unit;

use super::Disk;
use super::discover::Candidate;
use crate::analyze::signature::{self, Interface};

pub(super) struct ProgramAnalysis {
    pub record: ProgramRecord,
    /// Its [`SourceRecord`], compressed.
    pub source: Vec<u8>,
    pub interface: Interface,
    /// Every file that it could include.
    pub files: Vec<Arc<SourceFile>>,
    /// Those that a plausible device reads.
    pub read: Vec<Arc<SourceFile>>,
    /// A fault that only a device which surprises us escapes.
    pub likely_fault: Option<SourceError>,
}

pub(super) fn read(
    candidate: &Candidate,
    roots: &[Arc<SourceFile>],
    disk: &Disk,
) -> Result<ProgramAnalysis, SourceError> {
    let flags = &candidate.flags;
    let mut unit = Unit {
        defines: flags.defines.clone(),
        standard: flags.standard,
        options: flags.options.join(" "),
        requires: candidate.requires.clone(),
        ..Unit::default()
    };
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
    let program = flattener.flatten(roots)?;
    let (includes, files) = recorder.finish(roots);
    let interface = signature::read(&program, &c::outline(&program)?);
    let mut assertions = Assertions {
        list: signature::assertions(&interface.kernels),
        ..Assertions::default()
    };
    assertions.unshadow(&program);

    let required = interface.kernels.iter().flat_map(|it| &it.required_sizes);
    unit.work_groups = Vec::from_iter(BTreeSet::from_iter(
        required.chain(&candidate.work_groups).copied(),
    ));
    let kernels = interface
        .kernels
        .iter()
        .map(|it| (it.name.clone(), it.fingerprint()));
    let kernels = kernels
        .chain(interface.unexpected.iter().map(|it| (it.clone(), 0)))
        .collect();
    unit.source = includes.digest(&files, &kernels);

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
            unexpected: interface.unexpected.iter().cloned().collect(),
            weight: interface.kernels.len() * 10_000
                + read.iter().map(|it| it.text.len()).sum::<usize>(),
        },
        // Its size is bounded by the limit on the flattened text.
        source: codec::compress(&codec::encode(&source), crate::compress).unwrap_or_default(),
        interface,
        files,
        read,
        likely_fault,
    })
}
