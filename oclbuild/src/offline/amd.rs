//! Compiles for AMD's cards with clang and ROCm's device libraries, as AMD's own runtime does.

use std::path::{Path, PathBuf};

use elf::ElfBytes;
use elf::endian::LittleEndian;
use serde::{Deserialize, Serialize};

use super::search::first_working;
use super::{Backend, OfflineError, OfflineTarget, Output, SAMPLE, Search, Toolchain};
use super::{options, tools, unreadable};
use oclbuild_core::model::Hasher;
use oclbuild_core::model::architecture::amd::has_images;
use oclbuild_core::model::architecture::{GpuVendor, Release};

pub(super) const INSTALL: &str = "install clang 17 or newer with its lld, and the ROCm device \
    libraries for that version (ROCm's rocm-llvm and rocm-device-libs, or Debian's clang-17, \
    lld-17 and rocm-device-libs-17)";

const CLANGS: &[&str] = &[
    "clang", "clang-17", "clang-18", "clang-19", "clang-20", "clang-21", "clang-22",
];
const TARGET: &str = "--target=amdgcn-amd-amdhsa";
const BITCODE: &str = "amdgcn/bitcode";

/// clang links only the library functions that the source names, and later turns `printf` into a
/// call of one that it does not name.
const PRINTF_SUPPORT: &str = "global char *__printf_alloc(uint);\n\
    global char *__oclbuild_printf_alloc(uint size) { return __printf_alloc(size); }\n";

/// A clang that can compile for AMD's cards.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Clang {
    path: PathBuf,
    /// The folder of the device libraries.
    libraries: PathBuf,
}

/// The build number of the first AMD runtime that was made with this major version of LLVM. For
/// LLVM 17, 18 and 19 that is ROCm 5.7, 6.2 and 6.4. A newer LLVM needs a later runtime than those.
fn oldest_driver(llvm: u32) -> Option<Release> {
    let build = match llvm {
        ..17 => return None,
        17 => 3590,
        18 => 3625,
        19 => 3649,
        20.. => 3650,
    };
    Some(Release(vec![build, 0]))
}

pub(super) fn find(search: &Search) -> Result<Toolchain, OfflineError> {
    let clangs = search.programs(CLANGS, &["/opt/rocm/llvm"]);
    first_working(clangs, "clang", |path| with_clang(path, search))
}

/// The toolchain that the clang at `path` makes with the first device libraries that suit it.
fn with_clang(path: &Path, search: &Search) -> Result<Toolchain, OfflineError> {
    let ask = |arguments: &[&str]| tools::ask(path, arguments);
    let version = ask(&["--version"])?;
    let llvm = Release::after("clang version ", &version);
    let oldest_driver = llvm.and_then(|it| oldest_driver(it.0[0]));
    let oldest_driver =
        oldest_driver.ok_or(OfflineError::Tool("it is older than clang 17".into()))?;
    let version = version.lines().next().unwrap_or_default();
    let processors = ask(&[TARGET, "-nogpulib", "--print-supported-cpus"])?;

    // ROCm's own clang keeps the libraries among its resources.
    let mut search = search.clone();
    search.path.insert(0, ask(&["-print-resource-dir"])?.into());
    let subfolders = ["lib", "lib/x86_64-linux-gnu"];
    let folders = search.find(&[BITCODE.into()], &subfolders, &["/opt/rocm"]);
    let what = "the folder of ROCm's device libraries";
    first_working(folders, what, |libraries| {
        let mut known = GpuVendor::Amd.architectures();
        known.retain(|it| {
            let library = it.name.replace("gfx", "oclc_isa_version_") + ".bc";
            processors.split_whitespace().any(|word| word == it.name)
                && libraries.join(library).exists()
        });
        let first = known
            .first()
            .ok_or(OfflineError::Tool("it knows no card".into()))?;
        let clang = Clang {
            path: path.to_owned(),
            libraries: libraries.to_owned(),
        };
        clang.compile(&first.name, SAMPLE, "")?;

        // The libraries report no version, so their contents go into the key.
        let mut hasher = Hasher::new("device libraries");
        for name in ["opencl.bc", "ocml.bc", "ockl.bc"] {
            hasher.field(name, tools::read(&libraries.join(name))?);
        }
        let compiler = format!("{version}, device libraries {}", hasher.finish().short());
        let targets = known.into_iter().map(|architecture| OfflineTarget {
            architecture,
            compiler: compiler.clone(),
            oldest_driver: oldest_driver.clone(),
        });
        Ok(Toolchain {
            targets: targets.collect(),
            backend: Backend::Amd(clang),
        })
    })
}

impl Clang {
    pub fn files(&self) -> Vec<&Path> {
        vec![&self.path, &self.libraries]
    }

    pub fn compile(&self, name: &str, text: &[u8], options: &str) -> Result<Output, OfflineError> {
        let options = options::checked(options, |it| it == "-cl-uniform-work-group-size")?;
        tools::write("program.cl", text)?;
        let mut command = tools::command(&self.path);
        command.args([
            "--no-default-config",
            "-fno-crash-diagnostics",
            "-x",
            "cl",
            "-O3",
            TARGET,
        ]);
        command.args([&format!("-mcpu={name}"), "-mcode-object-version=5"]);
        let mut libraries = std::ffi::OsString::from("--rocm-device-lib-path=");
        libraries.push(&self.libraries);
        command.arg(libraries);
        // The runtime defines these two macros itself.
        command.arg("-D__OPENCL_VERSION__=200");
        command.args(has_images(name).then_some("-D__IMAGE_SUPPORT__=1"));
        if text.windows(6).any(|it| it == b"printf") {
            tools::write("printf.h", PRINTF_SUPPORT.as_bytes())?;
            command.args(["-include", "printf.h"]);
        }
        command
            .args(options)
            .args(["program.cl", "-o", "program.hsaco"]);
        let is_rejection = |_, log: &str| log.contains("error: ") && !log.contains("Stack dump:");
        let log = tools::run(&mut command, is_rejection)?;
        let binary = tools::take("program.hsaco")?;
        Ok(Output {
            kernels: kernel_names(&binary).map_err(unreadable)?,
            log,
            binary,
        })
    }
}

/// Each kernel has a descriptor, whose symbol is the kernel's name and `.kd`.
fn kernel_names(binary: &[u8]) -> Result<Vec<String>, elf::ParseError> {
    let file = ElfBytes::<LittleEndian>::minimal_parse(binary)?;
    let mut kernels = Vec::new();
    if let Some((symbols, names)) = file.dynamic_symbol_table()? {
        for symbol in symbols {
            let kernel = names.get(symbol.st_name as usize)?.strip_suffix(".kd");
            kernels.extend(kernel.map(str::to_owned));
        }
    }
    Ok(kernels)
}
