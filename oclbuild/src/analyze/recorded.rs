//! Adds a variant to the bundle for each recorded call, and finds the records that are stale.

use std::collections::BTreeSet;

use oclbuild_core::c;
use oclbuild_core::calls::TextProgram;
use oclbuild_core::format::bundle::{Bundle, BundleData, ProgramRecord, SourceRecord, crate_of};
use oclbuild_core::format::codec;
use oclbuild_core::model::Additions;

use super::discover::Candidate;
use super::programs::Programs;
use super::signature;
use super::variants::BranchSet;
use crate::config::{Arguments, RECORDS, Record};
use crate::error::Result;
use crate::jobs::Jobs;

/// Adds to `bundle` the calls that `records` hold, and warns of those that no longer fit it.
pub(super) fn add(
    records: Vec<Record>,
    programs: &mut Programs,
    bundle: &mut BundleData,
    jobs: &Jobs,
) -> Result<()> {
    // A program that is left out for an error would make its records look stale.
    if programs.report.has_errors() {
        return Ok(());
    }
    let records = own(records, bundle);
    add_specialised(&records, programs, bundle, jobs)?;
    add_compiled(&records, bundle, jobs)?;
    for (file, cause) in &bundle.stale_records {
        let message = format!(
            "the record {RECORDS}/{file} is stale: {cause}; `oclbuild prune EXECUTABLE` deletes it"
        );
        programs.report.add_message(false, &message);
    }
    Ok(())
}

/// The records that are about `bundle`. Those of another crate become stale, and those of this
/// crate's other bundles are left to them.
fn own(mut records: Vec<Record>, bundle: &mut BundleData) -> Vec<Record> {
    records.retain(|record| {
        let owner = crate_of(&record.bundle);
        if owner != crate_of(&bundle.head.id) {
            let cause = format!("it is a call into the crate `{owner}`");
            bundle.stale_records.insert(record.file.clone(), cause);
        }
        record.bundle == bundle.head.id
    });
    records
}

/// Adds the calls of `specialize`.
fn add_specialised(
    records: &[Record],
    programs: &Programs,
    bundle: &mut BundleData,
    jobs: &Jobs,
) -> Result<()> {
    let mut names = BTreeSet::new();
    for record in records {
        if let Arguments::Specialize(_) = record.arguments {
            names.insert(record.program.clone());
        }
    }
    // Program by program, so that each one's files are searched for macros only once.
    for program in &names {
        let calls = Vec::from_iter(records.iter().filter_map(|it| match &it.arguments {
            Arguments::Specialize(additions) if it.program == *program => {
                Some((&it.file, additions))
            }
            _ => None,
        }));
        let mut candidates = programs.candidates.iter();
        let candidate = candidates.find(|it| it.name == *program);
        let Some(candidate) = candidate.filter(|_| programs.proposals.contains_key(program)) else {
            let cause = format!("there is no program `{program}`");
            let stale = calls.iter().map(|it| (it.0.clone(), cause.clone()));
            bundle.stale_records.extend(stale);
            continue;
        };
        let mut given = BTreeSet::new();
        given.extend(calls.iter().flat_map(|it| it.1.defines.names()).cloned());
        let unknown = candidate.unmentioned(given.iter().collect(), programs.disk);
        let sets = jobs.map(&calls, |it| read(candidate, it.1, &unknown, programs));
        for ((file, additions), set) in calls.into_iter().zip(sets) {
            let name = additions.variant_of(program);
            match set {
                Err(cause) => drop(bundle.stale_records.insert(file.clone(), cause)),
                // The matrix or another record already has this variant.
                Ok(_) if bundle.sources.contains_key(&name) => {}
                Ok(set) if !is_embedded(&set, bundle) => {
                    let cause = "it includes a file that the program does not name".to_owned();
                    bundle.stale_records.insert(file.clone(), cause);
                }
                Ok(mut set) => {
                    for it in set.branches.iter_mut().chain([&mut set.plain]) {
                        it.record.recorded_in = Some(format!("{RECORDS}/{file}"));
                    }
                    set.store(&name, bundle)?;
                }
            }
        }
    }
    Ok(())
}

/// Whether `bundle` already holds every file of `set`. A record must not bring a file into the
/// executable that the settings leave out.
fn is_embedded(set: &BranchSet, bundle: &BundleData) -> bool {
    let mut files = set.plain.files.iter();
    files.all(|it| bundle.files.contains_key(&*it.name))
}

/// The variant that a call makes, or why `specialize` would now refuse the call.
fn read(
    candidate: &Candidate,
    additions: &Additions,
    unknown: &[&String],
    programs: &Programs,
) -> std::result::Result<BranchSet, String> {
    let (program, template) = (&candidate.name, candidate.template());
    if let Some(name) = additions.defines.names().find(|it| unknown.contains(it)) {
        return Err(format!("the program `{program}` never mentions {name}"));
    } else if let Some(name) = template.missing(&additions.defines).first() {
        return Err(format!("it lacks the parameter {name} of `{program}`"));
    }
    let nearest = template.nearest(&additions.defines).variant_of(program);
    let like = programs.proposals.get(&nearest);
    let set = BranchSet::read(candidate, additions, like, programs.disk);
    let set = set.map_err(|it| it.to_string())?;
    match &set.plain.likely_fault {
        Some(fault) => Err(fault.to_string()),
        None => Ok(set),
    }
}

/// Adds the calls of `compile`, whose includes are looked up among the files of `bundle`.
fn add_compiled(records: &[Record], bundle: &mut BundleData, jobs: &Jobs) -> Result<()> {
    let calls = Vec::from_iter(records.iter().filter_map(|it| match &it.arguments {
        Arguments::Compile { source, options } => Some((it, source, options)),
        Arguments::Specialize(_) => None,
    }));
    if calls.is_empty() {
        return Ok(());
    }
    let bytes = bundle.to_bytes();
    let headers = (Some(Bundle::open(&bytes)?), &bundle.head.search[..]);
    let read = jobs.map(&calls, |(record, source, options)| {
        let program = TextProgram::new(&record.program, source, options, headers);
        match program.map_err(|it| it.to_string())? {
            it if it.reads_files => Err("it includes a file that the bundle lacks".to_owned()),
            it => {
                let outline = c::outline(&it.flattened).unwrap_or_default();
                let kernels = signature::read(&it.flattened, &outline).kernels.into_iter();
                let sizes = kernels.filter_map(|it| Some((it.name, it.required_size?)));
                Ok((
                    it.unit,
                    sizes.collect(),
                    it.flattened.files,
                    it.flattened.pieces,
                ))
            }
        }
    });
    for ((Record { file, program, .. }, ..), read) in calls.into_iter().zip(read) {
        let (unit, sizes, files, pieces) = match read {
            Ok(parts) => parts,
            Err(cause) => {
                bundle.stale_records.insert(file.clone(), cause);
                continue;
            }
        };
        // Many records may give one program name to different texts, so the record's file names it.
        let name = format!("{RECORDS}/{file}");
        let mut names = Vec::from_iter(files.iter().map(|it| it.name.to_string()));
        for (text, own) in files.iter().zip(&mut names) {
            if *own == format!("<{program}>") {
                own.clone_from(&name);
                let compressed = codec::compress(&text.text, crate::compress)?;
                bundle.files.insert(name.clone(), compressed);
            }
        }
        let source = SourceRecord {
            files: names,
            pieces,
            ..SourceRecord::default()
        };
        let record = ProgramRecord {
            unit,
            sizes,
            weight: files.iter().map(|it| it.text.len()).sum(),
            recorded_in: Some(name.clone()),
            ..ProgramRecord::default()
        };
        let source = codec::compress(&codec::encode(&source), crate::compress)?;
        bundle.sources.insert(name.clone(), source);
        bundle.variants.insert(name, record);
    }
    Ok(())
}
