//! Compiles a definition in this process, and explains a failure.

use oclbuild_core::cache::Offence;
use oclbuild_core::compile::opencl::{ClProgram, Context, DeviceId, InProcess, failed};
use oclbuild_core::compile::{CompileError, Emit, Job, Output, compile_and_store};
use oclbuild_core::format::codec;
use oclbuild_core::model::Provenance;
use oclbuild_core::resolve::{Candidate, Query};

use super::Loader;
use crate::definition::Definition;
use crate::{CallError, Error, Result};

impl Loader {
    pub(super) fn job(&self, definition: &Definition, query: &Query, emit: Emit) -> Result<Job> {
        Ok(Job {
            source: self
                .cutting
                .source(definition.part_for(&query.device.identity))?,
            options: query.options.clone(),
            work_groups: Vec::new(),
            emit,
        })
    }

    pub(super) fn compile(
        &self,
        definition: &Definition,
        context: &Context,
        queries: &[(DeviceId, Query)],
        emit: Emit,
    ) -> Result<Result<(Output, usize), CompileError>> {
        let first = &queries[0].1;
        let job = self.job(definition, first, emit)?;
        let each = queries
            .iter()
            .map(|(id, it)| ((*id, it.device.digest), (it.device.digest, it.key)));
        let (devices, keys): (Vec<_>, Vec<_>) = each.unzip();
        let compiler = InProcess {
            context,
            devices: &devices,
            vendor: self.vendor,
            is_worker: false,
            compressor: codec::QUICK,
        };
        Ok(compile_and_store(
            &compiler,
            &job,
            self.resolver().cache_for(first).ok(),
            &keys,
        ))
    }

    /// A program has one text for all its devices, but a binary for each. So devices that take
    /// different branches compile alone, and their binaries are joined.
    pub(super) fn compile_apart(
        &self,
        definition: &Definition,
        queries: &[(DeviceId, Query)],
    ) -> Result<Result<Output, CompileError>> {
        let (mut joined, mut binaries) = (Output::default(), Vec::new());
        for pair in queries.chunks(1) {
            let alone = Context::new(pair[0].0);
            let context = alone.as_ref().unwrap_or(&self.context);
            let mut output = match self.compile(definition, context, pair, Emit::MachineCode)? {
                Ok((output, _)) => output,
                Err(error) => return Ok(Err(error)),
            };
            let no_binary = || failed("clGetProgramInfo")(opencl3::error_codes::CL_INVALID_BINARY);
            let binary = output.binaries.pop().ok_or_else(no_binary)?;
            binaries.push(codec::decompress(&binary.compressed)?);
            joined.contradictions.append(&mut output.contradictions);
        }
        let (devices, options) = (
            Vec::from_iter(queries.iter().map(|it| it.0)),
            &queries[0].1.options,
        );
        joined.program = Some(ClProgram::from_binaries(
            &self.context,
            &devices,
            &binaries,
            options,
        )?);
        Ok(Ok(joined))
    }

    pub(super) fn explain(&self, definition: &Definition, error: CompileError) -> Error {
        let (program, device, call) = (
            definition.name.clone(),
            self.device_names(),
            "clBuildProgram",
        );
        let unit = &definition.record.unit;
        let unlisted = self
            .devices
            .iter()
            .find_map(|it| unit.unlisted_version(&it.1.identity));
        let (error, log) = match (error, unlisted) {
            // Such a driver has refused the option, and says nothing in its log.
            (CompileError::Rejected { log, .. }, Some(version)) if !log.contains(": ") => {
                return self.unsupported(definition, format!("OpenCL C {version}"));
            }
            (CompileError::Rejected { code, log }, _) => (CallError { call, code }, log),
            (CompileError::Call(error), _) => (error, String::new()),
            (other, _) => (
                CallError {
                    call,
                    code: opencl3::error_codes::CL_BUILD_PROGRAM_FAILURE,
                },
                other.to_string(),
            ),
        };
        Error::Build {
            program,
            device,
            error,
            log,
        }
    }

    /// Stores machine code of `definition` for the devices that have none, and counts them.
    pub fn warm(&self, definition: &Definition) -> Result<usize> {
        let (resolver, mut stored) = (self.resolver(), 0);
        let is_final = |it: Candidate| {
            it.info.provenance > Provenance::Fetched || !self.vendor.has_intermediate()
        };
        for pair in self.queries(definition).unwrap_or_default().chunks(1) {
            let (id, query) = &pair[0];
            let (Ok(_), Some(quarantine)) = (resolver.cache_for(query), resolver.quarantine) else {
                continue;
            };
            let (found, _) = resolver.resolve(query, |it| self.probed(it, &pair[0]).map(is_final));
            if found == Some(true) || quarantine.offence(&query.key) == Some(Offence::Crashed) {
                continue;
            }
            // A GPU in exclusive mode grants no second context, so the caller's has to serve.
            let alone = Context::new(*id);
            match self.compile(
                definition,
                alone.as_ref().unwrap_or(&self.context),
                pair,
                Emit::MachineCode,
            )? {
                Ok((_, count)) => {
                    quarantine.release(&query.key);
                    stored += count;
                }
                Err(error @ CompileError::Rejected { .. }) => {
                    return Err(self.explain(definition, error));
                }
                Err(error) => log::warn!("cannot warm the program `{}`: {error}", definition.name),
            }
        }
        Ok(stored)
    }
}
