//! Intel's `ocloc`, which runs the GPU driver's own compiler, IGC.

use std::path::{Path, PathBuf};

use elf::ElfBytes;
use elf::endian::LittleEndian;
use serde::{Deserialize, Serialize};

use super::search::first_working;
use super::{Backend, OfflineError, OfflineTarget, Output, SAMPLE, Search, Toolchain};
use super::{options, tools, unreadable};
use oclbuild_core::compile::opencl::readable;
use oclbuild_core::model::Hasher;
use oclbuild_core::model::architecture::intel::is_heapless;
use oclbuild_core::model::architecture::{GpuVendor, Release};

pub(super) const INSTALL: &str =
    "install ocloc (Debian's and Ubuntu's intel-ocloc, or intel-opencl-icd in older releases)";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Ocloc {
    path: PathBuf,
    /// Whether it has a choice of addressing modes. Older ones know only `bindful`.
    has_address_modes: bool,
}

pub(super) fn find(search: &Search) -> Result<Toolchain, OfflineError> {
    first_working(search.programs(&["ocloc"], &[]), "ocloc", |path| {
        // Older versions fail after they have printed their help.
        let help = tools::command(path).args(["compile", "--help"]).output();
        let help = help.map(|it| readable(&it.stdout)).unwrap_or_default();
        let query = |name: &str| {
            tools::ask(path, &["query", name])?;
            tools::take(name).map(|it| readable(&it))
        };
        let release = Release::parse(&query("OCL_DRIVER_VERSION")?);
        let release = release.ok_or(OfflineError::Tool("it reports no version".into()))?;
        let ocloc = Ocloc {
            path: path.to_owned(),
            has_address_modes: help.contains("-stateful_address_mode"),
        };
        let mut known = GpuVendor::Intel.architectures();
        known.retain(|it| lists_device(&help, &it.name));
        let first = known
            .first()
            .ok_or(OfflineError::Tool("it knows no card".into()))?;

        // IGC is a package of its own, so it must be in the key. Some builds of it report no
        // revision, but a sample of its output tells them apart.
        let sample = ocloc.compile(&first.name, SAMPLE, "")?.binary;
        let igc = Hasher::new("igc")
            .field("revision", query("IGC_REVISION").unwrap_or_default())
            .field("sample", sample)
            .finish();
        let targets = known.into_iter().map(|architecture| OfflineTarget {
            architecture,
            compiler: format!("ocloc {release} (IGC {})", igc.short()),
            oldest_driver: release.clone(),
        });
        Ok(Toolchain {
            targets: targets.collect(),
            backend: Backend::Intel(ocloc),
        })
    })
}

/// Whether the `help` of `ocloc compile` has `name` among the devices that it accepts.
fn lists_device(help: &str, name: &str) -> bool {
    let lists = help
        .lines()
        .filter_map(|line| line.split_once("<device_type> can be:"));
    lists
        .flat_map(|(_, list)| list.split([',', ' ']))
        .any(|it| it == name)
}

impl Ocloc {
    pub fn files(&self) -> Vec<&Path> {
        vec![&self.path]
    }

    pub fn compile(&self, name: &str, text: &[u8], options: &str) -> Result<Output, OfflineError> {
        let is_honoured =
            |it: &str| matches!(it, "-cl-opt-disable" | "-cl-uniform-work-group-size");
        let options = options::checked(options, is_honoured)?.join(" ");
        tools::write("program.cl", text)?;
        let mut command = tools::command(&self.path);
        command.args([
            "compile",
            "-file",
            "program.cl",
            "-device",
            name,
            "--format",
            "zebin",
        ]);
        command.args(["-output", "program.bin", "-output_no_suffix"]);
        // With the intermediate form in it, the driver would take a binary that does not fit, and
        // spend seconds compiling it anew.
        command.arg("-exclude_ir");
        // The OpenCL driver takes only this mode, which is not the default for newer cards.
        if self.has_address_modes && !is_heapless(name) {
            command.args(["-stateful_address_mode", "bindful"]);
        }
        if !options.is_empty() {
            command.args(["-options", &options]);
        }
        let is_noise = |line: &str| {
            let starts = [
                "Build succeeded",
                "Build failed",
                "Command was",
                "Compilation from IR",
            ];
            starts.iter().any(|it| line.starts_with(it))
        };
        // The exit code is OpenCL's CL_BUILD_PROGRAM_FAILURE, which Unix cuts to a byte.
        let log = match tools::run(&mut command, |code, _| code as i8 == -11) {
            Err(OfflineError::Rejected(log)) if log.contains("images should not be used") => {
                Err(OfflineError::Lacks("images".into()))
            }
            Err(OfflineError::Rejected(log)) => {
                Err(OfflineError::Rejected(tools::without(&log, is_noise)))
            }
            result => result,
        }?;
        // Newer versions add a suffix although they are told not to.
        let take = |file| tools::take(file);
        let binary = take("program.bin.bin").or_else(|_| take("program.bin"))?;
        Ok(Output {
            kernels: kernel_names(&binary).map_err(unreadable)?,
            log: tools::without(&log, is_noise),
            binary,
        })
    }
}

/// Each kernel has a section of its own. One more holds the functions that kernels share.
fn kernel_names(binary: &[u8]) -> Result<Vec<String>, elf::ParseError> {
    let file = ElfBytes::<LittleEndian>::minimal_parse(binary)?;
    let mut kernels = Vec::new();
    if let (Some(sections), Some(names)) = file.section_headers_with_strtab()? {
        for section in sections {
            let kernel = names.get(section.sh_name as usize)?.strip_prefix(".text.");
            let kernel = kernel.filter(|it| *it != "Intel_Symbol_Table_Void_Program");
            kernels.extend(kernel.map(str::to_owned));
        }
    }
    Ok(kernels)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn devices_are_whole_words_of_either_list() {
        let help = "-device dg1\n  <device_type> can be: tgllp, mtl-u, adl-s or\n <device_type> can be: dg2";
        let listed = ["tgllp", "adl-s", "dg2", "mtl", "dg1"].map(|it| lists_device(help, it));
        assert_eq!(listed, [true, true, true, false, false]);
    }
}
