//! NVIDIA's compiler has two parts. The driver's own OpenCL front end is a library that turns
//! source into PTX and needs no GPU; its entry point is undocumented. CUDA's `ptxas` turns PTX into
//! machine code.

use std::ffi::{CStr, CString, c_char, c_int, c_uint};
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};
use std::ptr::null_mut;

use libloading::Library;
use serde::{Deserialize, Serialize};

use super::{OfflineError, OfflineTarget, Output, Programs, Search, Toolchain, options, tools};
use oclbuild_core::compile::opencl::readable;
use oclbuild_core::model::architecture::nvidia::{capabilities, capability, machine_code, ptx};
use oclbuild_core::model::architecture::{Architecture, GpuVendor, Release};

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

/// The front end, and each assembler that was found, oldest first.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Nvvm {
    library: PathBuf,
    /// The compute capabilities that the front end knows.
    capabilities: Vec<u32>,
    assemblers: Vec<Ptxas>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Ptxas {
    path: PathBuf,
    /// Its release of CUDA, such as 12.4.131.
    release: Release,
    capabilities: Vec<u32>,
}

impl Ptxas {
    fn at(path: &Path, scratch: &Path) -> Result<Self, OfflineError> {
        let version = tools::ask(path, &["--version"], scratch)?;
        let release = Release::after(", V", &version).filter(|it| it.0.len() >= 2 && it.0[0] >= 11);
        let help = tools::ask(path, &["--help"], scratch)?;
        Ok(Self {
            path: path.to_owned(),
            release: release.ok_or(OfflineError::Tool("it is older than CUDA 11".into()))?,
            capabilities: capabilities()
                .filter(|it| help.contains(&format!("'sm_{it}'")))
                .collect(),
        })
    }
}

/// The newest PTX that CUDA `release` reads. CUDA 12.6 brought no new version.
fn ptx_version(release: &Release) -> Release {
    Release(match release.0[..] {
        [12, minor @ (6..), ..] => vec![8, minor - 1],
        [major, minor, ..] => vec![major.saturating_sub(4), minor],
        _ => Vec::new(),
    })
}

/// The newest release of CUDA whose front end writes PTX of `version`.
fn cuda_release(version: &Release) -> Release {
    Release(match version.0[..] {
        [8, minor @ (5..)] => vec![12, minor + 1],
        [major, minor] => vec![major + 4, minor],
        _ => Vec::new(),
    })
}

pub(super) fn find(search: &Search, scratch: &Path) -> Result<Toolchain, OfflineError> {
    let libraries = search.find(&[LIBRARY.into()], LIBRARY_FOLDERS, &["/usr/local/nvidia"]);
    let (library, known, header) = tools::first_working(libraries, LIBRARY, |library| {
        let (mut known, mut header) = (Vec::new(), None);
        for capability in capabilities() {
            match front_end(library, capability, b"\n", &["-cl-std=CL1.2"]) {
                Ok((ptx, _)) => {
                    known.push(capability);
                    header = read_header(&ptx);
                }
                Err(OfflineError::Rejected(_)) => {}
                Err(error) => return Err(error),
            }
        }
        let header = header.ok_or(OfflineError::Tool("it writes no PTX".into()))?;
        Ok((library.to_owned(), known, header))
    })?;

    let paths = search.programs(&["ptxas"], &["/usr/local/cuda", "/opt/cuda"]);
    let mut assemblers: Vec<_> = paths.iter().flat_map(|it| Ptxas::at(it, scratch)).collect();
    if assemblers.is_empty() {
        assemblers.push(tools::first_working(paths, "ptxas", |it| {
            Ptxas::at(it, scratch)
        })?);
    }
    assemblers.sort_by(|a, b| a.release.cmp(&b.release));

    let nvvm = Nvvm {
        library,
        capabilities: known,
        assemblers,
    };
    Ok(Toolchain {
        targets: nvvm.targets(&header.0, &header.1),
        programs: Programs::Nvidia(nvvm),
    })
}

/// The front end's build and its release of CUDA, from the start of its PTX.
fn read_header(ptx: &str) -> Option<(String, Release)> {
    let build = ptx.split_once("Compiler Build ID: ")?.1.lines().next()?;
    let version = Release::after("\n.version ", ptx)?.shortened(2)?;
    Some((build.to_owned(), cuda_release(&version)))
}

/// The oldest machine code of each major version, and the newest PTX.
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

    /// The oldest assembler that knows `capability`, since it sets the oldest driver.
    fn assembler(&self, capability: u32) -> Option<&Ptxas> {
        self.assemblers
            .iter()
            .find(|it| it.capabilities.contains(&capability))
    }

    /// The capability to ask of the front end. PTX for an older card assembles for a newer one.
    fn front_end_capability(&self, capability: u32) -> Option<u32> {
        self.capabilities
            .iter()
            .copied()
            .rfind(|&it| it <= capability)
    }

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
                name: ptx(it),
            },
            compiler: front_end.clone(),
            oldest_driver: release.clone(),
        });
        assembled.chain(intermediate).collect()
    }

    pub fn compile(
        &self,
        name: &str,
        text: &[u8],
        options: &str,
        scratch: &Path,
    ) -> Result<Output, OfflineError> {
        let is_limit = |it: &str| {
            it.strip_prefix(MAX_REGISTERS)
                .is_some_and(|it| it.parse::<u8>().is_ok())
        };
        let options = options::checked(options, is_limit)?;
        let unknown = || OfflineError::Tool(format!("NVIDIA's compiler does not know {name}"));
        let capability = capability(name).ok_or_else(unknown)?;
        let asked = self.front_end_capability(capability).ok_or_else(unknown)?;
        let (code, log) = front_end(&self.library, asked, text, &options)?;
        let code = with_readable_metadata(code);
        let kernels = kernel_names(&code);
        // The driver applies the limit on registers to PTX, from the options that it is loaded with.
        if name == ptx(capability) {
            let binary = (code + "\0").into_bytes();
            return Ok(Output {
                binary,
                log,
                kernels,
            });
        }

        let ptxas = self.assembler(capability).ok_or_else(unknown)?;
        let code = no_newer_than(&ptx_version(&ptxas.release), &code);
        tools::write(&scratch.join("program.ptx"), code.as_bytes())?;
        let mut command = tools::command(&ptxas.path, scratch);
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
            binary: tools::take(&scratch.join("program.cubin"))?,
            log: format!("{log}\n{remarks}").trim().to_owned(),
            kernels,
        })
    }
}

/// Lowers the version that `ptx` declares to `version`. The front end always declares its newest,
/// and an older assembler refuses that unread. It still refuses any instruction that it lacks.
fn no_newer_than(version: &Release, ptx: &str) -> String {
    match Release::after("\n.version ", ptx).filter(|declared| declared > version) {
        Some(declared) => ptx.replacen(
            &format!("\n.version {declared}"),
            &format!("\n.version {version}"),
            1,
        ),
        None => ptx.to_owned(),
    }
}

/// Drops the argument info, which ends the text, if a kernel has no arguments. No assembler can
/// parse the empty lists that the front end then writes.
fn with_readable_metadata(mut ptx: String) -> String {
    let start = ptx.find("\n.metadata_section {");
    if let Some(start) = start.filter(|_| ptx.contains("\"cl_kernel_arg_name\"\n}")) {
        ptx.truncate(start + 1);
    }
    ptx
}

fn kernel_names(ptx: &str) -> Vec<String> {
    let entries = ptx
        .lines()
        .filter_map(|line| line.trim_start_matches(".visible ").strip_prefix(".entry "));
    let names = entries.filter_map(|entry| entry.split('(').next());
    let mut names: Vec<_> = names.map(|it| it.trim().to_owned()).collect();
    // A kernel that another one calls is declared before it is defined.
    names.sort_unstable();
    names.dedup();
    names
}

/// Compiles `text` to PTX, with the options that the driver adds, and returns that and the log.
fn front_end(
    library: &Path,
    capability: u32,
    text: &[u8],
    options: &[&str],
) -> Result<(String, String), OfflineError> {
    type Text = *mut c_char;
    type Compile = unsafe extern "C" fn(
        *const *const u8,
        c_uint,
        *const usize,
        *const c_char,
        *mut Text,
        *mut Text,
    ) -> c_int;
    type Free = unsafe extern "C" fn(Text);

    let standard = options
        .iter()
        .rev()
        .find_map(|it| it.strip_prefix("-cl-std="));
    let options = format!(
        "-cl-nv-cstd={} -cl-nv-arch sm_{capability} -nv-m64 -cl-nv-use-sust-p {}",
        standard.unwrap_or("CL1.2"),
        options.join(" ")
    );
    let options = CString::new(options).map_err(|_| OfflineError::Option("\\0".into()))?;
    let failed = |error: libloading::Error| {
        let cause = std::error::Error::source(&error).map(ToString::to_string);
        OfflineError::Tool(cause.unwrap_or_else(|| error.to_string()))
    };
    let (mut log, mut ptx) = (null_mut(), null_mut());
    // SAFETY: the types are those with which the driver calls these functions, and each pointer is
    // to a live local. Both results are null or C strings, which are copied before they are freed.
    // The library is never unloaded, as it registers handlers for the end of the process.
    let (status, log, ptx) = unsafe {
        let library = ManuallyDrop::new(Library::new(library).map_err(failed)?);
        let compile = library
            .get::<Compile>("NvCliCompileProgram")
            .map_err(failed)?;
        let free_log = library.get::<Free>("NvCliCompileLogFree").map_err(failed)?;
        let free_ptx = library
            .get::<Free>("NvCliCompiledProgramFree")
            .map_err(failed)?;
        let status = compile(
            &text.as_ptr(),
            1,
            &text.len(),
            options.as_ptr(),
            &mut log,
            &mut ptx,
        );
        let take = |text: Text, free: Free| {
            (!text.is_null()).then(|| {
                let bytes = CStr::from_ptr(text).to_bytes().to_vec();
                free(text);
                bytes
            })
        };
        (status, take(log, *free_log), take(ptx, *free_ptx))
    };
    // The front end says this of every kernel.
    let is_noise = |line: &str| line.contains("is a kernel, so overriding noinline attribute");
    let log = tools::without(&readable(&log.unwrap_or_default()), is_noise);
    match ptx.filter(|_| status == 0) {
        Some(ptx) => Ok((String::from_utf8_lossy(&ptx).into_owned(), log)),
        None => Err(OfflineError::Rejected(log)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PTX: &str = "//\n// Compiler Build ID: CL-1\n\n.version 8.4\n.target sm_50\n\
        .entry b\n(\n);\n.func helper(\n)\n.entry b(\n)\n.visible .entry a()\n";

    fn release(text: &str) -> Release {
        Release::parse(text).unwrap()
    }

    #[test]
    fn ptx_gives_its_kernels_and_its_maker() {
        assert_eq!(kernel_names(PTX), ["a", "b"]);
        assert_eq!(read_header(PTX), Some(("CL-1".into(), release("12.4"))));
    }

    #[test]
    fn the_version_of_ptx_is_only_ever_lowered() {
        for (cuda, declared) in [("11.8.89", "7.8"), ("12.2.91", "8.2"), ("12.8.93", "8.4")] {
            let lowered = no_newer_than(&ptx_version(&release(cuda)), PTX);
            assert_eq!(lowered, PTX.replace("8.4", declared));
        }
        assert_eq!(ptx_version(&release("12.8.93")), release("8.7"));
        assert_eq!(cuda_release(&release("8.7")), release("12.8"));
        assert_eq!(cuda_release(&release("9.0")), release("13.0"));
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
            assemblers: vec![ptxas("11.8.89", 50..=90), ptxas("13.0.88", 75..=120)],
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
