//! Random nests of conditions choose types, headers and kernels. Built with no driver, they must
//! give on each driver what that driver gives for the original files.
//!
//! `FUZZ_ROUNDS` sets the number of cases, and `FUZZ_SEED` the seed of the first.

mod case;

use std::fmt::Write;

use oclbuild_tests::Driver::{Oclgrind, Pocl, Rusticl};
use oclbuild_tests::{Comparison, Generated, Project};

use crate::case::{Case, FACTS, SCALAR_CODE, SURPRISE};

/// Cases share programs, because most of what a driver spends on a small program is overhead.
const CASES_IN_A_PROGRAM: usize = 10;
/// This bounds the size of the generated Rust, which is searched for each type.
const CASES_IN_A_CRATE: usize = 200;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |it| it.parse().unwrap())
}

fn program_name(cases: &[Case]) -> String {
    format!("p{}/main", cases[0].seed)
}

/// The files of the program that holds `cases`, by their paths in the crate.
fn files(cases: &[Case]) -> Vec<(String, String)> {
    let seed = cases[0].seed;
    let mut main: String = cases.iter().map(|it| it.source.as_str()).collect();
    writeln!(
        main,
        "{SCALAR_CODE}\nkernel void report{seed}(global int *out) {{"
    )
    .unwrap();
    for (index, case) in cases.iter().enumerate() {
        main += &case.report(index * FACTS);
    }
    let headers = cases.iter().flat_map(|it| it.headers.clone());
    let files = [("main.cl".to_owned(), main + "}\n")]
        .into_iter()
        .chain(headers);
    files
        .map(|(name, text)| (format!("kernels/p{seed}/{name}"), text))
        .collect()
}

/// What is wrong with the launchers of `cases`.
fn launcher_faults(cases: &[Case], generated: &Generated, found: &Comparison) -> Vec<String> {
    let mut faults = Vec::new();
    for (case, facts) in cases.iter().zip(found.report.chunks(FACTS)) {
        for (kernel, on_device) in case.layouts_on_device(facts) {
            if found.granted.contains(&kernel) {
                let binding = generated.binding(&program_name(cases), &kernel);
                let in_rust = case::layout_in_rust(generated, &binding.arguments[0]);
                if in_rust != on_device {
                    faults.push(format!(
                        "{kernel} takes {in_rust:?} in Rust, not {on_device:?}"
                    ));
                }
            } else if case.is_settled && found.kernels.contains(&kernel) {
                faults.push(format!(
                    "{kernel} depends on no device, but has no launcher"
                ));
            }
        }
    }
    faults
}

#[test]
fn random_conditions_give_what_the_driver_gives() {
    let first = setting("FUZZ_SEED", 0);
    let seeds = first..first + setting("FUZZ_ROUNDS", 100);
    let cases: Vec<_> = seeds.map(Case::new).collect();
    let (mut kernels, mut granted, mut wrong) = (0, 0, 0);
    for cases in cases.chunks(CASES_IN_A_CRATE) {
        let programs = || cases.chunks(CASES_IN_A_PROGRAM);
        let mut project = Project::new(&[]);
        for (path, text) in programs().flat_map(files) {
            project.file(path, text);
        }
        let build = project.build();
        let seeds = cases[0].seed..=cases[cases.len() - 1].seed;
        assert!(build.status.success(), "seeds {seeds:?}:\n{}", build.text());
        let generated = project.generated();
        project.driver_options(&format!("-D{SURPRISE}=2"));
        for driver in [Oclgrind, Rusticl, Pocl] {
            let comparisons = project
                .drivers(&[driver])
                .compare(programs().map(program_name));
            for (cases, found) in programs().zip(comparisons) {
                // The report's own launcher is not counted.
                kernels += found.kernels.len() - 1;
                granted += found
                    .granted
                    .iter()
                    .filter(|it| !it.starts_with("report"))
                    .count();
                let faults = [launcher_faults(cases, &generated, &found), found.faults].concat();
                if faults.is_empty() {
                    continue;
                }
                let (seed, count) = (cases[0].seed, cases.len());
                println!("WRONG on {driver:?}, FUZZ_SEED={seed} FUZZ_ROUNDS={count}: {faults:#?}");
                if wrong == 0 {
                    for (path, text) in files(cases) {
                        println!("==> {path} <==\n{text}");
                    }
                }
                wrong += 1;
            }
        }
    }
    println!(
        "{} cases; {granted} launchers granted for {kernels} kernels",
        cases.len()
    );
    assert_eq!(wrong, 0, "programs differ from the driver's; see above");
    assert!(granted * 3 >= kernels, "too few launchers were granted");
}
