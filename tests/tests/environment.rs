//! What surrounds a build: the drivers' settings, the loader, the build system and the disk.

use std::os::unix::fs::symlink;
use std::process::Stdio;
use std::{env, fs, thread};

use oclbuild_core::model::Hasher;
use oclbuild_tests::Driver::{Intel, Oclgrind, Pocl, Rusticl};
use oclbuild_tests::{Project, Run, built, bundle_from, download, kernel_source, wait_until};

/// The first device's `Identity::variables`.
fn keyed(project: &Project) -> String {
    let text = project.cli("devices").succeeds().stdout.clone();
    let mut lines = text.lines().map(str::trim);
    let value = lines.find_map(|it| it.strip_prefix("vendor variables"));
    value.unwrap_or_default().trim().to_owned()
}

/// A variable as version 1 packs spell it.
fn word(name: &str, value: &str) -> String {
    let digest = Hasher::new("variable").field(name, value).finish();
    format!("{name}={}", digest.short())
}

#[test]
fn a_vendors_whole_prefix_is_keyed_apart_from_the_harmless() {
    let harmless = "POCL_CACHE_DIR POCL_DEBUG POCL_BINARY_SPECIALIZE_WG NEO_CACHE_DIR AMD_LOG_LEVEL \
                    CL_CONFIG_LOG_FILE GPU_DEVICE_ORDINAL CUDA_HOME OCLGRIND_QUICK";
    for (vendor, names) in [
        (
            "Portable Computing Language",
            "POCL_BITCODE_FINALIZER POCL_EXTRA_BUILD_FLAGS POCL_LLVM_ALWAYS_INLINE POCL_NEW",
        ),
        (
            "Intel",
            "CL_CONFIG_USE_VECTORIZER IGC_ForceOCLSIMDWidth InjectApiBuildOptions NEO_ForceAuxTranslationMode OPENCL_PROGRAM_COMPILE_OPTIONS",
        ),
        ("Intel", "ForceLargeGrfCompilationMode NEOReadDebugKeys"),
        (
            "AMD",
            "AMD_OCL_BUILD_OPTIONS GPU_ENABLE_WGP_MODE HSA_OVERRIDE_GFX_VERSION",
        ),
        ("rusticl", "CLOVER_EXTRA_BUILD_OPTIONS RUSTICL_NEW"),
    ] {
        let mut project = Project::new(&[Oclgrind]);
        project.set("FAULT_VENDOR", vendor);
        harmless.split(' ').for_each(|it| _ = project.set(it, "1"));
        assert_eq!(keyed(&project), "", "{vendor}");
        names.split(' ').for_each(|it| _ = project.set(it, "1"));
        let words = Vec::from_iter(names.split(' ').map(|it| word(it, "1")));
        assert_eq!(keyed(&project), words.join(" "));
    }
}

#[test]
#[ignore = "needs Intel's runtime"]
fn fast_math_in_intels_file_or_variable_gets_a_binary_of_its_own() {
    let mut project = Project::new(&[Intel]);
    let choice = "#ifdef __FAST_RELAXED_MATH__\n#define FAST 1\n#else\n#define FAST 0\n#endif\n";
    project.file(
        "kernels/k.cl",
        choice.to_owned() + &kernel_source("k", "FAST"),
    );
    assert_eq!(keyed(&project), "");
    project.build().succeeds();
    project.set("OPENCL_PROGRAM_COMPILE_OPTIONS", "-cl-fast-relaxed-math");
    project.run(&["k"]).says("k = 1 from Source");
    project.unset("OPENCL_PROGRAM_COMPILE_OPTIONS");

    // An installation of our own, whose file we may edit.
    let (real, own) = (
        download("intel").join("lib/intel-ocl-cpu"),
        project.outside("intel"),
    );
    fs::create_dir(&own).unwrap();
    for entry in fs::read_dir(&real).unwrap().flatten() {
        match entry.file_name().to_str().unwrap() {
            name @ ("libintelocl.so" | "cl.cfg") => {
                _ = fs::copy(entry.path(), own.join(name)).unwrap()
            }
            name => symlink(entry.path(), own.join(name)).unwrap(),
        }
    }
    project.set("LD_LIBRARY_PATH", download("intel").join("lib"));
    project.file(
        "../vendors/Intel.icd",
        own.join("libintelocl.so").to_str().unwrap(),
    );
    project.run(&["k"]).says("k = 0 from Embedded");
    let shipped = fs::read_to_string(real.join("cl.cfg")).unwrap();
    project.file(
        "../intel/cl.cfg",
        shipped.replace("RELAXED_MATH = False", "RELAXED_MATH = True"),
    );
    project
        .run(&["k"])
        .says("k = 1 from Source")
        .says("vendor variables is \"cl.cfg:CL_CONFIG_USE");
    project.build().succeeds().says("intel/cl.cfg\n");
    project.run(&["k"]).says("k = 1 from Embedded");
}

#[test]
fn cargo_is_told_of_a_driver_with_a_bare_name_and_of_its_variables() {
    let mut project = Project::with_two_programs(&[Rusticl]);
    project
        .set("RUSTICL_NEW", "1")
        .build()
        .succeeds()
        .says("cargo:rerun-if-env-changed=RUSTICL_NEW\n")
        .says("cargo:rerun-if-env-changed=RUSTICL_CL_VERSION\n")
        .says("cargo:rerun-if-changed=/etc/ld.so.cache\n")
        .says("/libRusticlOpenCL.so.1.0.0\n");
}

#[test]
fn an_old_crate_builds_and_notices_links_that_are_pointed_elsewhere() {
    let project = Project::new(&[]);
    project.application("mod kernels { oclbuild_runtime::include_kernels!(); }\nfn main() {}");
    let manifest = fs::read_to_string(project.path("Cargo.toml")).unwrap();
    project
        .file(
            "Cargo.toml",
            manifest.replace("\"2024\"", "\"2021\"\nrust-version = \"1.75\""),
        )
        .file("oclbuild.toml", "include = ['include', 'loose']")
        .file(
            "kernels/k.cl",
            "#include <a.h>\n#include <b.h>\n".to_owned() + &kernel_source("k", 1),
        )
        .file("one/a.h", "")
        .file("two/a.h", "")
        .file("loose/other.h", "");
    let point = |link: &str, target: &str| {
        let _ = fs::remove_file(project.path(link));
        symlink(target, project.path(link)).unwrap();
    };
    let reruns = || {
        project
            .cargo(&["build"])
            .succeeds()
            .stderr
            .contains("Compiling t-")
    };
    point("include", "current");
    point("current", "one");
    point("loose/b.h", "../one/a.h");
    assert_eq!([reruns(), reruns()], [true, false]);
    for (link, target) in [
        ("current", "two"),
        ("include", "one"),
        ("loose/b.h", "../two/a.h"),
    ] {
        point(link, target);
        assert_eq!([reruns(), reruns()], [true, false], "{link}");
    }
}

/// Windows takes the same way where it may not make links.
#[test]
fn other_build_systems_get_no_links_and_still_hear_of_a_first_configuration() {
    let project = Project::with_two_programs(&[]);
    let root = project.outside("crate");
    project
        .build()
        .succeeds()
        .says(&format!("cargo:rerun-if-changed={}\n", root.display()));
    let mut files = walkdir::WalkDir::new(project.outside("out")).into_iter();
    assert!(files.all(|it| !it.unwrap().path_is_symlink()));
    Run::of(project.script().env("OUT_DIR", root.join("target")))
        .says("cargo:rerun-if-changed=oclbuild.toml\n")
        .never_says("oclbuild-packs");
}

#[test]
#[ignore = "needs conda's loader"]
fn a_loader_with_its_own_vendor_folder_decides_the_drivers() {
    let mut project = Project::with_two_programs(&[]);
    symlink(download("intel").join("lib"), project.path("conda")).unwrap();
    project.unset("OCL_ICD_VENDORS");
    for (name, value) in [
        ("OPENCL_DYLIB_PATH", "conda/libOpenCL.so.1"),
        ("LD_LIBRARY_PATH", "conda"),
    ] {
        project
            .set(name, value)
            .cli("devices")
            .says("libintelocl.so")
            .never_says("pocl");
        assert_eq!(project.build().succeeds().warnings(), "");
        project.run(&["one"]).says("one = 1 from Embedded");
        project.unset(name);
    }
}

#[test]
fn a_relative_path_to_the_library_reaches_the_workers() {
    let mut project = Project::with_two_programs(&[]);
    symlink("/usr/lib/oclgrind", project.path("lib")).unwrap();
    project
        .unset("OCL_ICD_VENDORS")
        .set("OPENCL_DYLIB_PATH", "lib/liboclgrind-rt.so");
    assert_eq!(project.build().succeeds().warnings(), "");
    project.run(&["one"]).says("one = 1 from Embedded");
}

#[test]
fn leaving_main_during_a_load_is_no_crash_but_a_drivers_exit_is() {
    const BUNDLE: &str = "TEST_BUNDLE";
    if let Some(path) = env::var_os(BUNDLE) {
        let context = oclbuild_runtime::device::context().unwrap();
        let library = bundle_from(path).load(&context).unwrap();
        thread::spawn(move || library.preload());
        let calls = || fs::read_to_string(env::var("FAULT_CALLS").unwrap()).unwrap();
        return wait_until("it loads", || calls().contains("binary-build"));
    }
    let project = Project::with_two_programs(&[Oclgrind]);
    project.build().succeeds();
    for _ in 0..4 {
        project.calls();
        let mut command = project.command(env::current_exe().unwrap());
        command
            .env(BUNDLE, project.bundle())
            .env("FAULTS", "binary-build=hang");
        Run::of(command.args(["--exact", thread::current().name().unwrap()])).says("1 passed");
    }
    project.run(&["--preload"]).says("2 programs embedded");
    for _ in 0..2 {
        Run::of(project.probe(&["one"]).env("FAULTS", "binary-build=exit")).exits(1);
    }
    project.run(&["one"]).says("earlier starts died");
}

#[test]
fn a_device_with_one_context_gets_every_binary() {
    for (driver, vendor) in [
        (Oclgrind, "NVIDIA CUDA"),
        (Pocl, "Portable Computing Language"),
    ] {
        let mut project = Project::with_two_programs(&[driver]);
        project.file(
            "oclbuild.toml",
            "[[program]]\nname = 'one'\nwork-groups = [[1]]",
        );
        project.set("FAULT_EXCLUSIVE", project.outside("context"));
        project.set("FAULT_VENDOR", vendor).set("NUM_JOBS", "4");
        assert_eq!(project.build().succeeds().warnings(), "");
        project.run(&["--preload"]).says("2 programs embedded");
        project
            .set("OCLBUILD_CACHE_DIR", project.outside("other"))
            .build_as("never")
            .succeeds();
        project.run(&["--warm"]).says("warmed 2");
    }
}

#[test]
fn the_next_run_clears_what_a_killed_one_left_and_nothing_else() {
    let project = Project::with_two_programs(&[Oclgrind]);
    let litter = || {
        let entries = fs::read_dir(project.outside("home")).unwrap().flatten();
        entries
            .filter(|it| it.file_name().to_string_lossy().starts_with(".oclbuild-"))
            .count()
    };
    let mut command = project.cli_command("check");
    let mut stuck = command
        .env("FAULTS", "source-build=hang")
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    wait_until("the driver hangs", || project.count("source-build") > 0);
    project.cli("check").succeeds();
    let while_alive = litter();
    stuck.kill().and_then(|()| stuck.wait()).unwrap();
    assert_eq!([while_alive, litter()], [1, 1]);

    let (cut_short, users) = (
        "oclbuild-packs/.oclbuild-0123456789ab.tmp",
        "oclbuild-packs/.oclbuild-notes",
    );
    project
        .file(cut_short, "x")
        .file(users, "x")
        .cli("pack")
        .succeeds();
    assert_eq!(litter(), 0);
    assert!(!project.path(cut_short).exists() && project.path(users).exists());
}

#[test]
fn a_full_temporary_folder_is_not_blamed_on_the_program() {
    let project = Project::with_two_programs(&[Pocl]);
    project.build_as("never").succeeds();
    // A limit on file size fails each write as a full disk does.
    for blocks in [0, 1, 8] {
        let line = format!("trap '' XFSZ; ulimit -f {blocks}; exec \"$0\" check \"$1\"");
        let mut full = project.command("bash");
        full.env("TMPDIR", project.outside("home"))
            .args(["-c", &line]);
        Run::of(full.arg(built("oclbuild")).arg(project.bundle()))
            .exits(3)
            .says("File too large");
    }
}
