//! The compiler that is a driver in this process.

use super::{ClProgram, Context, DeviceId};
use crate::c::markers::SourceMap;
use crate::compile::vendor::{Finishing, Vendor};
use crate::compile::{CompileError, Compiler, Emit, Job, Output};
use crate::format::codec::{self, Compressor};
use crate::model::{Anchors, Binary, BinaryInfo, Digest, KernelInfo, Provenance};

const ARGUMENT_INFO: &str = "-cl-kernel-arg-info";

/// Compiles for some devices of one context.
pub struct InProcess<'a> {
    /// The context.
    pub context: &'a Context,
    /// The devices, each with its digest. Only the first gets a verified binary.
    pub devices: &'a [(DeviceId, Digest)],
    /// Their vendor.
    pub vendor: &'static Vendor,
    /// Whether this process is a worker, which owns its driver's cache.
    pub is_worker: bool,
    /// What compresses the binaries.
    pub compressor: Compressor,
}

impl InProcess<'_> {
    fn build(&self, text: &[u8], options: &str) -> Result<(ClProgram, String), CompileError> {
        let devices: Vec<_> = self.devices.iter().map(|it| it.0).collect();
        let program = ClProgram::from_source(self.context, text)?;
        let built = program.build(&devices, options);
        let mut logs: Vec<_> = devices.iter().map(|&it| program.log(it)).collect();
        logs.dedup();
        let mut log = logs.join("\n").trim().to_owned();
        if let Some(name) = self.vendor.name_in_logs.filter(|it| log.contains(it)) {
            log = SourceMap::new(text).restore(&log, name);
        }
        let has_choked = self
            .vendor
            .sign_of_bad_argument_info
            .is_some_and(|it| log.contains(it));
        match built {
            Ok(()) => Ok((program, log)),
            Err(_) if has_choked && options.contains(ARGUMENT_INFO) => {
                self.build(text, &options.replace(ARGUMENT_INFO, ""))
            }
            Err(error) if error.is_rejection() => Err(CompileError::Rejected {
                code: error.code,
                log,
            }),
            Err(error) => Err(error.into()),
        }
    }

    /// The best binary of `program` that the driver loads back with the same `kernels`.
    fn finish(
        &self,
        program: &ClProgram,
        kernels: &[KernelInfo],
        job: &Job,
    ) -> Result<Vec<u8>, CompileError> {
        let (device, failed) = (self.devices[0].0, |cause: &str| {
            CompileError::Failed(cause.into())
        });
        let own = program.binaries()?.into_iter().find(|it| it.0 == device);
        let (_, own) = own.ok_or_else(|| failed("the driver gives no binary"))?;
        let load_back = |binary: Vec<u8>| {
            let loaded =
                ClProgram::from_binaries(self.context, &[device], &[&binary], &job.options);
            let found = loaded.and_then(|it| it.kernels());
            let found = found
                .map_err(|it| failed(&format!("the driver's binary does not load back: {it}")))?;
            let is_same = found
                .iter()
                .map(|it| &it.name)
                .eq(kernels.iter().map(|it| &it.name));
            is_same
                .then_some(binary)
                .ok_or_else(|| failed("the driver's binary loads back with other kernels"))
        };
        let finish = self
            .vendor
            .to_machine_code
            .filter(|_| job.emit == Emit::MachineCode);
        let finished = finish.and_then(|finish| {
            finish(&Finishing {
                binary: &own,
                options: &job.options,
                uuid: device.uuid(),
                is_worker: self.is_worker,
                verify: &|binary| load_back(binary).ok(),
            })
        });
        finished.map_or_else(|| load_back(own), Ok)
    }
}

impl Compiler for InProcess<'_> {
    fn compile(&self, job: &Job) -> Result<Output, CompileError> {
        let build = |text: &[u8]| {
            self.is_worker.then(self.vendor.before_worker_build);
            self.build(text, &job.options)
        };
        let ((program, log), contradictions) = job.source.confirm(build)?;
        // One build for several devices does not say which of them contradicts a launcher.
        let is_clear = self.devices.len() == 1 || contradictions.is_empty();
        let (provenance, kernels, binaries) = match job.emit {
            Emit::ProgramAndFreeBinary if self.vendor.fetching_is_free && is_clear => {
                let fetched = program
                    .binaries()
                    .inspect_err(|it| log::warn!("not caching: {it}"));
                (Provenance::Fetched, Vec::new(), fetched.unwrap_or_default())
            }
            Emit::Program | Emit::ProgramAndFreeBinary => {
                (Provenance::Fetched, Vec::new(), Vec::new())
            }
            Emit::Diagnostics => {
                let no_bytes = (self.devices[0].0, Vec::new());
                (Provenance::Fetched, program.kernels()?, vec![no_bytes])
            }
            Emit::Intermediate | Emit::MachineCode => {
                let kernels = program.kernels()?;
                let binary = (self.devices[0].0, self.finish(&program, &kernels, job)?);
                let provenance = if self.is_worker {
                    Provenance::Shippable
                } else {
                    Provenance::Warmed
                };
                (provenance, kernels, vec![binary])
            }
        };
        let describe = |(device, bytes): (DeviceId, Vec<u8>)| {
            let info = BinaryInfo {
                target: self.devices.iter().find(|it| it.0 == device)?.1,
                provenance,
                log: log.clone(),
                anchors: Anchors::default(),
                kernels: kernels.clone(),
                contradictions: contradictions.clone(),
                tested: Vec::new(),
            };
            let compressed = codec::compress(&bytes, self.compressor).ok()?;
            Some(Binary { info, compressed })
        };
        let binaries = binaries.into_iter().filter_map(describe).collect();
        Ok(Output {
            program: Some(program),
            binaries,
            contradictions,
        })
    }
}
