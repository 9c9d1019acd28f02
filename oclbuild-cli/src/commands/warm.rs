//! `oclbuild warm`: puts into the cache what an application would otherwise compile.

use oclbuild::stages::Outcome;
use oclbuild_core::Environment;
use oclbuild_core::cache::FileType;
use oclbuild_core::compile::Emit;
use oclbuild_core::resolve::{Origin, Shipped};
use serde_json::json;

use crate::answer::{Answer, Result, Status};
use crate::machine::{self, Work};
use crate::terminal::{count, size};

pub fn run(work: &Work, environment: &Environment) -> Result<Answer> {
    let cache = machine::required_cache(environment)?;
    let (bundles, _, machine) = work.open(false, None, environment)?;
    let results = machine.compile(
        &bundles,
        |it| Ok(Shipped::Bundle(it.bundle())),
        Emit::MachineCode,
    )?;

    let [mut compiled, mut cached, mut embedded, mut lost] = [0; 4];
    for (_, result) in &results.all {
        *match &result.outcome {
            Outcome::Built(_, Origin::Embedded) => &mut embedded,
            Outcome::Built(..) if !cache.path(FileType::Binary, &result.key).exists() => &mut lost,
            Outcome::Built(_, Origin::Cache { .. }) => &mut cached,
            Outcome::Built(..) => &mut compiled,
            _ => continue,
        } += 1;
    }
    let folder = cache.folder().to_string_lossy();
    let mut answer = results.answer(
        format!("{folder}: {compiled} compiled, {cached} already there, {embedded} embedded\n"),
        json!({ "folder": folder, "compiled": compiled, "cached": cached, "embedded": embedded }),
    );
    if lost > 0 {
        let message = format!(
            "the cache did not keep {}. It cannot be written, or OCLBUILD_CACHE_SIZE ({}) is too small",
            count(lost, "binary"),
            size(cache.limit())
        );
        answer.add_error(Status::File, &message);
    }
    Ok(answer)
}
