//! NVIDIA's compiler has two parts. The driver's own OpenCL front end is a library that turns
//! source into PTX and needs no GPU; its entry point is undocumented. CUDA's `ptxas` turns PTX into
//! machine code.

mod front_end;
mod ptx;

use std::path::{Path, PathBuf};

use oclbuild_core::model::architecture::nvidia::{self, capabilities, capability, machine_code};
use oclbuild_core::model::architecture::{Architecture, GpuVendor, Release};
use serde::{Deserialize, Serialize};

use super::search::first_working;
use super::{Backend, OfflineError, OfflineTarget, Output, Search, Toolchain, options, tools};

pub(super) const INSTALL: &str = "install libnvidia-nvvm.so.4 (part of NVIDIA's driver; Debian's \
    libnvidia-nvvm4) and ptxas (part of the CUDA toolkit; conda-forge's cuda-nvcc-tools)";

const LIBRARY: &str = "libnvidia-nvvm.so.4";
const LIBRARY_FOLDERS: &[&str] = &[
    "lib",
    "lib64",
    "lib/x86_64-linux-gnu",
    "lib/x86_64-linux-gnu/nvidia/current",
    "lib/aarch64-linux-gnu",
];
const MAX_REGISTERS: &str = "-cl-nv-maxrregcount=";

/// The front end, and each assembler that was found.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Nvvm {
    library: PathBuf,
    /// The compute capabilities that the front end knows.
    capabilities: Vec<u32>,
    assemblers: Vec<Ptxas>,
}

/// One installation of CUDA's assembler.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Ptxas {
    path: PathBuf,
    /// Its release of CUDA, such as 12.4.131.
    release: Release,
    capabilities: Vec<u32>,
}

impl Ptxas {
    fn at(path: &Path) -> Result<Self, OfflineError> {
        let version = tools::ask(path, &["--version"])?;
        let release = Release::after(", V", &version).filter(|it| it.0.len() >= 2 && it.0[0] >= 11);
        let help = tools::ask(path, &["--help"])?;
        Ok(Self {
            path: path.to_owned(),
            release: release.ok_or(OfflineError::Tool("it is older than CUDA 11".into()))?,
            capabilities: capabilities()
                .filter(|it| help.contains(&format!("'sm_{it}'")))
                .collect(),
        })
    }
}

pub(super) fn find(search: &Search) -> Result<Toolchain, OfflineError> {
    let libraries = search.find(&[LIBRARY.into()], LIBRARY_FOLDERS, &["/usr/local/nvidia"]);
    let (library, known, header) = first_working(libraries, LIBRARY, |library| {
        let (mut known, mut header) = (Vec::new(), None);
        for capability in capabilities() {
            match front_end::compile(library, capability, b"\n", &["-cl-std=CL1.2"]) {
                Ok((code, _)) => {
                    known.push(capability);
                    header = ptx::read_header(&code);
                }
                Err(OfflineError::Rejected(_)) => {}
                Err(error) => return Err(error),
            }
        }
        let header = header.ok_or(OfflineError::Tool("it writes no PTX".into()))?;
        Ok((library.to_owned(), known, header))
    })?;

    let paths = search.programs(&["ptxas"], &["/usr/local/cuda", "/opt/cuda"]);
    let mut assemblers: Vec<_> = paths.iter().flat_map(|it| Ptxas::at(it)).collect();
    if assemblers.is_empty() {
        // This repeats the search only for its error, which names the cause.
        assemblers.push(first_working(paths, "ptxas", Ptxas::at)?);
    }

    let nvvm = Nvvm {
        library,
        capabilities: known,
        assemblers,
    };
    Ok(Toolchain {
        targets: nvvm.targets(&header.0, &header.1),
        backend: Backend::Nvidia(nvvm),
    })
}

/// The fewest of `targets` that serve every card. Machine code runs on later cards of the same
/// major version, so the oldest of each is enough. The newest PTX serves future cards.
pub(super) fn cover(targets: &[OfflineTarget]) -> Vec<&OfflineTarget> {
    let (mut ptx, mut cover): (Vec<_>, Vec<_>) = targets
        .iter()
        .partition(|it| it.architecture.is_intermediate());
    cover.dedup_by_key(|it| capability(&it.architecture.name).map(|it| it / 10));
    cover.extend(ptx.pop());
    cover
}

impl Nvvm {
    pub fn files(&self) -> Vec<&Path> {
        let assemblers = self.assemblers.iter().map(|it| &*it.path);
        [&*self.library].into_iter().chain(assemblers).collect()
    }

    /// The oldest assembler that knows `capability`. No driver that is older than the assembler
    /// gets its binaries, so the oldest one serves the most machines.
    fn assembler(&self, capability: u32) -> Option<&Ptxas> {
        let all = self.assemblers.iter();
        let able = all.filter(|it| it.capabilities.contains(&capability));
        able.min_by_key(|it| &it.release)
    }

    /// The capability to ask of the front end. PTX for an older card assembles for a newer one.
    fn front_end_capability(&self, capability: u32) -> Option<u32> {
        self.capabilities
            .iter()
            .copied()
            .rfind(|&it| it <= capability)
    }

    /// The targets of this compiler, whose front end has this `build` id and `release` of CUDA.
    fn targets(&self, build: &str, release: &Release) -> Vec<OfflineTarget> {
        let front_end = format!("NVVM {release} ({build})");
        let vendor = GpuVendor::Nvidia;
        let assembled = capabilities().filter_map(|capability| {
            self.front_end_capability(capability)?;
            let ptxas = &self.assembler(capability)?.release;
            let name = machine_code(capability);
            Some(OfflineTarget {
                architecture: Architecture { vendor, name },
                compiler: format!("{front_end}, ptxas {ptxas}"),
                oldest_driver: ptxas.shortened(2)?.max(release.clone()),
            })
        });
        let intermediate = self.capabilities.iter().map(|&it| OfflineTarget {
            architecture: Architecture {
                vendor,
                name: nvidia::ptx(it),
            },
            compiler: front_end.clone(),
            oldest_driver: release.clone(),
        });
        assembled.chain(intermediate).collect()
    }

    pub fn compile(&self, name: &str, text: &[u8], options: &str) -> Result<Output, OfflineError> {
        let is_limit = |it: &str| {
            it.strip_prefix(MAX_REGISTERS)
                .is_some_and(|it| it.parse::<u8>().is_ok())
        };
        let options = options::checked(options, is_limit)?;
        let unknown = || OfflineError::Tool(format!("NVIDIA's compiler does not know {name}"));
        let capability = capability(name).ok_or_else(unknown)?;
        let asked = self.front_end_capability(capability).ok_or_else(unknown)?;
        let (code, log) = front_end::compile(&self.library, asked, text, &options)?;
        let code = ptx::with_readable_metadata(code);
        let kernels = ptx::kernel_names(&code);
        // The driver applies the limit on registers to PTX, from the options that it is loaded with.
        if name == nvidia::ptx(capability) {
            let binary = (code + "\0").into_bytes();
            return Ok(Output {
                binary,
                log,
                kernels,
            });
        }

        let ptxas = self.assembler(capability).ok_or_else(unknown)?;
        let code = ptx::no_newer_than(&ptx::newest_version(&ptxas.release), &code);
        tools::write("program.ptx", code.as_bytes())?;
        let mut command = tools::command(&ptxas.path);
        // Without this option the first variable of an address space would equal NULL.
        command.args([
            "--reserve-null-pointer",
            "-arch",
            name,
            "program.ptx",
            "-o",
            "program.cubin",
        ]);
        if let Some(limit) = options
            .iter()
            .rev()
            .find_map(|it| it.strip_prefix(MAX_REGISTERS))
        {
            command.args(["-maxrregcount", limit]);
        }
        let remarks = tools::run(&mut command, |_, log| {
            log.contains("ptxas error") || log.contains("Unresolved extern")
        })?;
        Ok(Output {
            binary: tools::take("program.cubin")?,
            log: format!("{log}\n{remarks}").trim().to_owned(),
            kernels,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn release(text: &str) -> Release {
        Release::parse(text).unwrap()
    }

    #[test]
    fn the_cover_has_one_binary_for_each_major_version_from_the_oldest_assembler() {
        let ptxas = |version, known: std::ops::RangeInclusive<u32>| Ptxas {
            path: PathBuf::new(),
            release: release(version),
            capabilities: capabilities().filter(|it| known.contains(it)).collect(),
        };
        let nvvm = Nvvm {
            library: PathBuf::new(),
            capabilities: capabilities().filter(|&it| it <= 90).collect(),
            assemblers: vec![ptxas("13.0.88", 75..=120), ptxas("11.8.89", 50..=90)],
        };
        let targets = nvvm.targets("CL-1", &release("12.4"));
        let describe =
            |it: &OfflineTarget| format!("{} {}", it.architecture.name, it.oldest_driver);
        let cover: Vec<_> = cover(&targets).into_iter().map(describe).collect();
        assert_eq!(
            cover.join(", "),
            "sm_50 12.4, sm_60 12.4, sm_70 12.4, sm_80 12.4, sm_90 12.4, sm_100 13.0, sm_120 13.0, compute_90 12.4"
        );
    }
}
