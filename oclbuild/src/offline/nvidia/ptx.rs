//! Reads and adjusts the PTX that NVIDIA's front end writes.

use oclbuild_core::model::architecture::Release;

/// The newest version of PTX that CUDA `release` reads. CUDA 11.8 reads 7.8 and 12.4 reads 8.4.
/// CUDA 12.6 brought no new version, so 12.8 reads 8.7.
pub(super) fn newest_version(release: &Release) -> Release {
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

/// The front end's build and its release of CUDA, from the start of its PTX.
pub(super) fn read_header(ptx: &str) -> Option<(String, Release)> {
    let build = ptx.split_once("Compiler Build ID: ")?.1.lines().next()?;
    let version = Release::after("\n.version ", ptx)?.shortened(2)?;
    Some((build.to_owned(), cuda_release(&version)))
}

/// Lowers the version that `ptx` declares to `version`. The front end always declares its newest,
/// and an older assembler refuses that unread. It still refuses any instruction that it lacks.
pub(super) fn no_newer_than(version: &Release, ptx: &str) -> String {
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
pub(super) fn with_readable_metadata(mut ptx: String) -> String {
    let start = ptx.find("\n.metadata_section {");
    if let Some(start) = start.filter(|_| ptx.contains("\"cl_kernel_arg_name\"\n}")) {
        ptx.truncate(start + 1);
    }
    ptx
}

/// The kernel of each declaration and definition in `ptx`, so a name may come twice.
pub(super) fn kernel_names(ptx: &str) -> Vec<String> {
    let entries = ptx
        .lines()
        .filter_map(|line| line.trim_start_matches(".visible ").strip_prefix(".entry "));
    let names = entries.filter_map(|entry| entry.split('(').next());
    names.map(|it| it.trim().to_owned()).collect()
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
        assert_eq!(kernel_names(PTX), ["b", "b", "a"]);
        assert_eq!(read_header(PTX), Some(("CL-1".into(), release("12.4"))));
    }

    #[test]
    fn the_version_of_ptx_is_only_ever_lowered() {
        for (cuda, declared) in [("11.8.89", "7.8"), ("12.2.91", "8.2"), ("12.8.93", "8.4")] {
            let lowered = no_newer_than(&newest_version(&release(cuda)), PTX);
            assert_eq!(lowered, PTX.replace("8.4", declared));
        }
        assert_eq!(newest_version(&release("12.8.93")), release("8.7"));
        assert_eq!(cuda_release(&release("8.7")), release("12.8"));
        assert_eq!(cuda_release(&release("9.0")), release("13.0"));
    }
}
