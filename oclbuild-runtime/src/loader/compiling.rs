//! Compiles a definition in this process, and explains a failure.

use oclbuild_core::cache::Offence;
use oclbuild_core::compile::opencl::{ClProgram, Context, DeviceId, InProcess, failed};
use oclbuild_core::compile::{CompileError, Emit, Job, Output, compile_and_store};
use oclbuild_core::format::codec;
use oclbuild_core::model::{Provenance, Source};
use oclbuild_core::resolve::Query;
use opencl3::error_codes::{CL_BUILD_PROGRAM_FAILURE, CL_INVALID_BINARY};

use super::{Built, Found, Loader};
use crate::definition::Definition;
use crate::error::for_log;
use crate::{Error, Miss, Origin, Result};

impl Loader {
    /// The job that compiles `definition` for the device of `query`. `source` is its text, if the
    /// caller has that already.
    pub(super) fn job(
        &self,
        definition: &Definition,
        source: Option<&Source>,
        query: &Query,
        emit: Emit,
    ) -> Result<Job> {
        let part = definition.part_for(&query.device.identity);
        Ok(Job {
            source: source.map_or_else(|| self.cutting.source(part), |it| Ok(it.clone()))?,
            options: query.options.clone(),
            work_groups: Vec::new(),
            emit,
        })
    }

    /// Carries out `job` in `context` for the devices of `queries`, and counts the binaries stored.
    fn compile(
        &self,
        job: &Job,
        context: &Context,
        queries: &[(DeviceId, Query)],
    ) -> Result<(Output, usize), CompileError> {
        let (mut devices, mut keys) = (Vec::new(), Vec::new());
        for (id, query) in queries {
            devices.push((*id, query.device.digest));
            keys.push((query.device.digest, query.key));
        }
        let compiler = InProcess {
            context,
            devices: &devices,
            vendor: self.vendor,
            is_worker: false,
            compressor: codec::QUICK,
        };
        let cache = self.resolver().cache_for(&queries[0].1).ok();
        compile_and_store(&compiler, job, cache, &keys)
    }

    /// Carries out `job` for one device, in a context that has no other.
    fn compile_alone(
        &self,
        job: &Job,
        on: &(DeviceId, Query),
    ) -> Result<(Output, usize), CompileError> {
        // A GPU in exclusive mode grants no second context, so there the caller's has to serve.
        let own = Context::new(on.0);
        let context = own.as_ref().unwrap_or(&self.context);
        self.compile(job, context, std::slice::from_ref(on))
    }

    /// Compiles `definition`, for which `found` has no binaries.
    pub(super) fn build_from_source(
        &self,
        definition: &Definition,
        Found { origin, source, .. }: Found,
        queries: &[(DeviceId, Query)],
    ) -> Result<Built> {
        log::info!("compiling the program `{}`: {origin}", definition.name);
        // Any other miss means that the cache is off, or that this key is in quarantine, where a new
        // binary under it would be passed over as well.
        let fills_cache = matches!(
            origin,
            Origin::Source {
                cache: Miss::Absent | Miss::Damaged(_),
                ..
            }
        );
        let emit = match fills_cache {
            true => Emit::ProgramAndFreeBinary,
            false => Emit::Program,
        };
        let output = if definition.others.is_empty() {
            let job = self.job(definition, source.as_ref(), &queries[0].1, emit)?;
            let made = self.compile(&job, &self.context, queries);
            made.map_err(|it| self.explain(definition, it))?.0
        } else {
            self.compile_branches(definition, queries)?
        };
        if fills_cache && !self.vendor.fetching_is_free {
            self.store_later(definition, source.as_ref(), queries)?;
        }
        let no_device = || Error::NoDevice(self.device_names());
        Ok(Built {
            program: output.program.ok_or_else(no_device)?,
            origin,
            architecture: None,
            stored_log: None,
            ids: Vec::new(),
            contradictions: output.contradictions,
            device: queries[0].0,
        })
    }

    /// A program has one text for all its devices, but a binary for each. So devices that take
    /// different branches compile alone, and their binaries are joined.
    fn compile_branches(
        &self,
        definition: &Definition,
        queries: &[(DeviceId, Query)],
    ) -> Result<Output> {
        let (mut joined, mut devices, mut binaries) = (Output::default(), Vec::new(), Vec::new());
        for on in queries {
            let job = self.job(definition, None, &on.1, Emit::MachineCode)?;
            let made = self.compile_alone(&job, on);
            let (mut output, _) = made.map_err(|it| self.explain(definition, it))?;
            let no_binary = failed("clGetProgramInfo")(CL_INVALID_BINARY);
            let binary = output.binaries.pop().ok_or(no_binary)?;
            devices.push(on.0);
            binaries.push(codec::decompress(&binary.compressed)?);
            joined.contradictions.append(&mut output.contradictions);
        }
        let options = &queries[0].1.options;
        let program = ClProgram::from_binaries(&self.context, &devices, &binaries, options)?;
        joined.program = Some(program);
        Ok(joined)
    }

    /// The application's error for a compile of `definition` that has failed.
    pub(super) fn explain(&self, definition: &Definition, error: CompileError) -> Error {
        let unit = &definition.record.unit;
        let unlisted = self.identities().find_map(|it| unit.unlisted_version(it));
        let in_build = failed("clBuildProgram");
        let (error, log) = match (error, unlisted) {
            // A driver that lacks the version refuses the option, and says nothing in its log.
            (CompileError::Rejected { log, .. }, Some(version)) if !log.contains(": ") => {
                return self.unsupported(definition, format!("OpenCL C {version}"));
            }
            (CompileError::Rejected { code, log }, _) => (in_build(code), log),
            (CompileError::Call(error), _) => (error, String::new()),
            (other, _) => (in_build(CL_BUILD_PROGRAM_FAILURE), other.to_string()),
        };
        Error::Build {
            program: definition.name.clone(),
            device: self.device_names(),
            error,
            log,
        }
    }

    /// Stores machine code of `definition` for the devices that have none, and counts them.
    pub fn warm(&self, definition: &Definition) -> Result<usize> {
        let (resolver, mut stored) = (self.resolver(), 0);
        let is_machine_code = |it| it > Provenance::Fetched || !self.vendor.has_intermediate();
        for on @ (_, query) in &self.queries(definition).unwrap_or_default() {
            let (Ok(_), Some(quarantine)) = (resolver.cache_for(query), resolver.quarantine) else {
                continue;
            };
            if self.provenance(on).is_some_and(is_machine_code)
                || quarantine.offence(&query.key) == Some(Offence::Crashed)
            {
                continue;
            }
            let job = self.job(definition, None, query, Emit::MachineCode)?;
            match self.compile_alone(&job, on) {
                Ok((_, count)) => {
                    quarantine.release(&query.key);
                    stored += count;
                }
                Err(error @ CompileError::Rejected { .. }) => {
                    return Err(self.explain(definition, error));
                }
                Err(error) => {
                    let (name, why) = (&definition.name, for_log(&error));
                    log::warn!("cannot warm the program `{name}`: {why}");
                }
            }
        }
        Ok(stored)
    }
}
