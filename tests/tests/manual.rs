//! Follows pages of the manual as a reader would, with real Cargo.
//!
//! | A code block | What happens |
//! |---|---|
//! | `console` | Each `$` line is run, and must print the lines below it in order. `...` is any text. |
//! | `diff` | The file that its first line names is edited. |
//! | Any other | The file that its first line names in a comment is written. |

use std::fs;
use std::path::PathBuf;

use oclbuild_tests::Driver::Oclgrind;
use oclbuild_tests::{Project, Run, built, checkout};

/// A machine with one driver, and the folder in which the reader stands.
struct Reader {
    project: Project,
    folder: PathBuf,
    commands: usize,
}

impl Reader {
    fn write(&self, lines: &[&str]) {
        let name = lines[0].trim_start_matches(['/', '#', ' ']);
        assert!(!name.contains(' '), "{name:?} names no file");
        self.project
            .file(self.folder.join(name), lines.join("\n") + "\n");
    }

    fn edit(&self, lines: &[&str]) {
        let path = self.folder.join(lines[0].strip_prefix("--- ").unwrap());
        let side = |sign| {
            let kept = lines[1..].iter().filter_map(|it| it.strip_prefix(sign));
            Vec::from_iter(kept).join("\n")
        };
        let (text, old) = (fs::read_to_string(&path).unwrap(), side('-'));
        assert_eq!(text.matches(&old).count(), 1, "{old}");
        fs::write(path, text.replace(&old, &side('+'))).unwrap();
    }

    fn run(&mut self, line: &str, shown: &[&str]) {
        if let Some(name) = line.strip_prefix("cd ") {
            self.folder.push(name);
            // With the checkout's versions, the dependencies that other tests have built serve.
            let lock = "Cargo.lock";
            fs::copy(checkout().join(lock), self.folder.join(lock)).unwrap();
            return;
        }
        let words = Vec::from_iter(line.split(' ').map(|word| {
            word.replace("../oclbuild/", &format!("{}/", checkout().display()))
                .replace("$PWD", self.folder.to_str().unwrap())
        }));
        let variables = Vec::from_iter(words.iter().map_while(|it| it.split_once('=')));
        let (program, arguments) = words[variables.len()..].split_first().unwrap();
        let mut command = match &**program {
            "cargo" => self.project.cargo_command(&[]),
            _ => self.project.command(built(program)),
        };
        command.envs(variables).args(arguments);
        let run = Run::of(command.current_dir(&self.folder));
        match shown.first() {
            Some(first) if first.starts_with("error") => run.fails(),
            _ => run.succeeds(),
        };
        let text = run.text();
        let mut printed = text.lines();
        for pattern in shown {
            let is_printed = printed.any(|it| fits(it.trim(), pattern.trim()));
            assert!(is_printed, "`{line}` must print {pattern:?}:\n{text}");
        }
        self.commands += 1;
    }
}

fn fits(line: &str, pattern: &str) -> bool {
    match pattern.split_once("...") {
        Some((start, end)) => line.strip_prefix(start).is_some_and(|it| it.ends_with(end)),
        None => line == pattern,
    }
}

/// Carries out every code block of the page.
fn follow(page: &str) -> Reader {
    let project = Project::new(&[Oclgrind]);
    let mut reader = Reader {
        folder: project.path(""),
        project,
        commands: 0,
    };
    let text = fs::read_to_string(checkout().join("docs").join(page)).unwrap();
    for block in text.split("```").skip(1).step_by(2) {
        let (language, body) = block.trim_end().split_once('\n').unwrap();
        let lines = Vec::from_iter(body.lines());
        match language {
            "console" => {
                for step in lines.chunk_by(|_, next| !next.starts_with("$ ")) {
                    reader.run(step[0].trim().strip_prefix("$ ").unwrap(), &step[1..]);
                }
            }
            "diff" => reader.edit(&lines),
            _ => reader.write(&lines),
        }
    }
    assert!(reader.commands > 3, "{page} has lost its commands");
    reader
}

#[test]
fn the_tutorial_prints_what_it_shows() {
    follow("tutorial.md");
}

#[test]
fn generated_source_is_embedded_as_its_page_says() {
    follow("how-to/generated-source.md");
}

#[test]
fn the_library_of_its_page_serves_a_user_who_builds_with_no_driver() {
    let mut reader = follow("how-to/library.md");
    reader.write(&[
        "// examples/brighten-user.rs",
        "fn main() -> brighten::Result<()> {",
        "    let context = oclbuild_runtime::device::context()?;",
        "    brighten::Filters::new(&context)?.brighten().map(drop)",
        "}",
    ]);
    reader.project.drivers(&[]);
    reader.run("cargo build --example brighten-user", &[]);
    reader.project.drivers(&[Oclgrind]).calls();
    reader.run(
        "OCLBUILD_CACHE_DIR=off cargo run --example brighten-user",
        &[],
    );
    let from_a_binary = ["binary-create", "binary-build", "binary-kernel"];
    assert_eq!(reader.project.calls(), from_a_binary);
}
