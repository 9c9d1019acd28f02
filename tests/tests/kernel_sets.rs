//! Other people's kernels, unchanged, and the check that binaries compute what source does.

use oclbuild_tests::Driver::{Intel, Pocl};
use oclbuild_tests::{Driver, Project, Run, built, download};

fn equivalence(driver: Driver, arguments: &[&str]) -> Run {
    Run::of(
        Project::new(&[driver])
            .command(built("equivalence"))
            .args(arguments),
    )
}

fn darktable(driver: Driver) {
    let run = equivalence(
        driver,
        &["darktable", download("darktable").to_str().unwrap()],
    );
    run.succeeds()
        .says("36 programs embedded")
        .says("6 kernel runs, 0 printed lines: identical");
    // Later releases of darktable have more kernels.
    let (count, _) = run
        .stdout
        .lines()
        .find_map(|line| line.split_once(" kernels, "))
        .unwrap();
    assert!(count.parse::<u32>().unwrap() >= 289, "{run:?}");
}

#[test]
fn heavy_darktable_on_pocl() {
    darktable(Pocl);
}

#[test]
#[ignore = "needs Intel's runtime"]
fn darktable_on_intel() {
    darktable(Intel);
}

#[test]
fn every_kind_of_argument_on_pocl() {
    equivalence(Pocl, &["features", "--quick"])
        .succeeds()
        .says("Cache against Source: 18 kernel runs, 2 printed lines: identical");
}

#[test]
fn hashcat_builds_with_its_computed_includes() {
    let project = Project::new(&[Pocl]);
    let options = "-DKERNEL_STATIC -DINCLUDE_PATH=. -DVENDOR_ID=64 -DDEVICE_TYPE=2 -DLOCAL_MEM_TYPE=2 -DCUDA_ARCH=0 \
                   -DHAS_VPERM=0 -DVECT_SIZE=1 -DDGST_R0=0 -DDGST_R1=3 -DDGST_R2=2 -DDGST_R3=1 -DDGST_ELEM=4 \
                   -DKERN_TYPE=0 -DATTACK_EXEC=11 -DATTACK_KERN=3";
    let file = download("hashcat").join("m00000_a3-pure.cl");
    let config = format!(
        "precompile = 'require'\noptions = ['{options}']\n[defines]\n'XM2S(x)' = '#x'\n'M2S(x)' = 'XM2S(x)'\n\
         [[program]]\nname = 'md5'\nfiles = [{file:?}]\n"
    );
    project
        .file("oclbuild.toml", config)
        .build()
        .succeeds()
        .never_says("otherwise than oclbuild does");
    project
        .run(&["--preload"])
        .succeeds()
        .says(" kernels, 1 programs embedded");
    let bytes = std::fs::read(project.bundle()).unwrap();
    let bundle = oclbuild_core::format::bundle::Bundle::open(&bytes).unwrap();
    assert_eq!(bundle.holders("m00000_sxx").unwrap(), ["md5"]);
}
