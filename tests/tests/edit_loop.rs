//! What an edit costs: comments and layout compile nothing, and mode `check` makes no binary.

use std::fs;

use oclbuild_tests::Driver::{Oclgrind, Pocl};
use oclbuild_tests::{Project, Run, download, kernel_source};

const MANIFEST: &str = "[package]\nname = \"app\"\n";

/// Runs the build script as Cargo does for a release.
fn release(project: &Project) -> Run {
    Run::of(project.script().env("PROFILE", "release"))
}

#[test]
fn a_comment_in_darktables_header_compiles_nothing_and_keeps_its_pack() {
    let mut project = Project::new(&[Oclgrind]);
    project.file("Cargo.toml", MANIFEST);
    let mut header = String::new();
    for name in ["common.h", "gaussian.cl", "sharpen.cl"] {
        let text = fs::read_to_string(download("darktable").join(name)).unwrap();
        project.file(format!("kernels/{name}"), &text);
        header.extend((name == "common.h").then_some(text));
    }
    project.cli("pack").succeeds().says("2 new");
    let pack = project.only_pack();
    project.calls();

    let edited = header.replacen("darktable", "Darktable,\n   with a line more", 1);
    project.file("kernels/common.h", edited + "\n// The end.\n");
    project.cli("pack").succeeds().says("unchanged");
    assert_eq!(project.only_pack(), pack);
    project.set("OCLBUILD_PRECOMPILE", "locked");
    assert_eq!(project.build().succeeds().warnings(), "");
    project.run(&["--preload"]).says("2 programs embedded");
    assert_eq!(project.count("source-build"), 0);

    project.file("kernels/common.h", header + "typedef int new;\n");
    project.build().fails().says("is stale");
}

#[test]
fn layout_that_the_code_can_see_is_compiled_again() {
    let project = Project::new(&[Oclgrind]);
    let expect = |source: &str, value: i32, compiles: usize| {
        project.file("kernels/k.cl", source).build().succeeds();
        assert_eq!(project.count("source-build"), compiles, "{source}");
        let line = format!("k = {value} from Embedded");
        project.run(&["k"]).says(&line);
    };
    project.file("kernels/see.h", "#define HERE __LINE__\n");
    let line = "#include \"see.h\"\n".to_owned() + &kernel_source("k", "HERE");
    expect(&line, 2, 1);
    expect(&format!("{line}// Nothing moves.\n"), 2, 0);
    expect(&format!("// All moves.\n{line}"), 3, 1);

    project.file("kernels/see.h", "#define SIZE(x) sizeof(#x)\n");
    let size = |text| line.replace("HERE", text);
    expect(&size("SIZE(a+b)"), 4, 1);
    expect(&format!("// All moves.\n{}", size("SIZE(a+b)")), 4, 0);
    expect(&size("SIZE(a + b)"), 6, 1);

    project.file("oclbuild.toml", "options = ['-Werror']\n");
    expect(&size("5"), 5, 1);
    expect(&size(" 5"), 5, 1);
}

#[test]
fn a_define_given_at_run_time_can_see_lines_too() {
    let project = Project::new(&[Oclgrind]);
    let source =
        "#ifndef VALUE\n#define VALUE 0\n#endif\n".to_owned() + &kernel_source("k", "VALUE");
    for (blank, line) in [("", 4), ("\n", 5)] {
        project.file("kernels/k.cl", format!("{blank}{source}"));
        project.build().succeeds();
        let run = project.run(&["--specialize=k VALUE=__LINE__", "tuned:k"]);
        run.says(&format!("k = {line} from Source"));
    }
}

#[test]
fn a_stored_warning_names_todays_line() {
    for driver in [Oclgrind, Pocl] {
        let project = Project::new(&[driver]);
        project.file("Cargo.toml", MANIFEST);
        project.file(
            "kernels/half.h",
            "int half_of(int x) { x == 2; return x / 2; }\n",
        );
        let source =
            "#include \"half.h\"\n/* /* */\n".to_owned() + &kernel_source("k", "half_of(4)");
        project
            .file("kernels/k.cl", &source)
            .build()
            .succeeds()
            .says("half.h:1:24")
            .says("within block comment");
        project.cli("pack").succeeds();
        project.calls();

        let moved = "// Halves.\nint half_of(int x)\n{\n    x == 2;\n    return x / 2;\n}\n";
        project
            .file("kernels/half.h", moved)
            .file("kernels/k.cl", source.replace("/* /*", "/*"));
        project.cli("check").succeeds().says("half.h:4:7");
        for mode in ["auto", "check", "locked"] {
            let run = project.build_as(mode);
            run.succeeds()
                .says("half.h:4:7")
                .never_says("within block comment");
        }
        assert_eq!(project.count("source-build"), 0);
    }
}

#[test]
fn check_reports_errors_from_one_device_and_embeds_nothing() {
    let project = Project::new(&[Oclgrind, Pocl]);
    project.file(
        "oclbuild.toml",
        "devices = ['oclgrind']\n[profile.dev]\nprecompile = 'check'\n",
    );
    project.file("kernels/k.cl", kernel_source("k", 1));
    project.file("kernels/other.cl", kernel_source("other", 2));
    assert_eq!(project.build().succeeds().warnings(), "");
    assert_eq!(
        project
            .calls()
            .iter()
            .filter(|it| it.contains("binary") || *it == "source-build")
            .collect::<Vec<_>>(),
        ["source-build"; 2]
    );

    project.file("kernels/k.cl", kernel_source("k", "missing"));
    project
        .build()
        .fails()
        .says("kernels/k.cl:1:43")
        .says("on Oclgrind")
        .never_says("pthread");
    assert_eq!(project.count("source-build"), 1);

    project.file("kernels/k.cl", kernel_source("k", 1));
    project.build().succeeds();
    assert_eq!(project.count("source-build"), 0);
    project
        .drivers(&[Oclgrind])
        .run(&["k"])
        .says("k = 1 from Source");
    release(&project).succeeds();
    project.run(&["k"]).says("k = 1 from Embedded");
    project.build().succeeds();
    project.run(&["k"]).says("k = 1 from Cache");

    assert_eq!(project.drivers(&[]).build().succeeds().warnings(), "");
}

#[test]
fn check_takes_another_device_for_a_program_that_the_first_skips() {
    let project = Project::new(&[Oclgrind, Pocl]);
    let settings = "precompile = 'check'\ndevices = ['pocl']\n\
                    [[program]]\nname = 'k'\nrequires = [{ device = 'Oclgrind' }]\n";
    project.file("oclbuild.toml", settings);
    project.file("kernels/k.cl", kernel_source("k", "missing"));
    project.build().fails().says("on Oclgrind");

    // Whoever merely depends on the crate is spared the compile.
    project.file(".cargo-checksum.json", "{}").calls();
    assert_eq!(project.build().succeeds().warnings(), "");
    assert_eq!(project.calls(), [""; 0]);
}

#[test]
fn a_release_holds_only_the_devices_that_the_file_names() {
    let mut project = Project::new(&[Oclgrind, Pocl]);
    project.file("kernels/k.cl", kernel_source("k", 1));
    let embedded = |project: &Project| {
        let bytes = fs::read(project.bundle()).unwrap();
        let bundle = oclbuild_core::format::bundle::Bundle::open(&bytes).unwrap();
        let devices = bundle.devices().unwrap().into_iter();
        Vec::from_iter(devices.map(|it| it.platform_name))
    };
    project.file(
        "oclbuild.toml",
        "[profile.release]\ndevices = ['nvidia', 'Oclgrind']\n",
    );
    assert_eq!(release(&project).succeeds().warnings(), "");
    assert_eq!(embedded(&project), ["Oclgrind"]);
    project.build().succeeds();
    assert_eq!(embedded(&project).len(), 2);

    // The variable with which CI picks its device cannot bring that device into a release.
    project.set("OCLBUILD_DEVICE", "pocl");
    release(&project)
        .succeeds()
        .says("`devices` leaves out all that are here: pthread");
    assert_eq!(embedded(&project), [""; 0]);

    project.file("oclbuild.toml", "devices = []\n");
    assert_eq!(release(&project).succeeds().warnings(), "");
    assert_eq!(embedded(&project), [""; 0]);
    project.set("OCLBUILD_PRECOMPILE", "require");
    release(&project).fails().says("`devices` is empty");
}

#[test]
fn a_wrong_profile_or_device_names_its_line() {
    let project = Project::new(&[]);
    for (line, cause) in [
        ("[profile.debug]", "a profile is `dev` or `release`"),
        ("profile.dev.timeout = 3", "unknown field `timeout`"),
        ("profile.dev = 'check'", "a table such as [profile.dev]"),
        ("profile.dev.precompile = 'chek'", "unknown variant `chek`"),
        ("profile.dev.devices = ['']", "leave the list empty"),
        ("devices = 'gpu'", "expected a sequence"),
    ] {
        project.file("oclbuild.toml", format!("# Settings\n{line}\n"));
        project.build().fails().says("oclbuild.toml:2").says(cause);
    }
}
