//! `oclbuild warm`: puts into the cache what an application would otherwise compile.

use oclbuild::tool::Outcome;
use oclbuild_core::binary::{About, Grade, Stored};
use oclbuild_core::cache::Class;
use oclbuild_core::key::Digest;
use serde_json::json;

use crate::answer::{Answer, Result, Status};
use crate::machine::{self, Work};
use crate::target::Loaded;
use crate::terminal::{count, size};

/// Tells the farm that a binary needs no compiling, where nobody will look at the binary.
const PLACEHOLDER: Stored = Stored {
    about: About {
        device: Digest([0; 32]),
        grade: Grade::Shippable,
        log: String::new(),
        kernels: Vec::new(),
        contradictions: Vec::new(),
    },
    packed: Vec::new(),
};

pub fn run(work: &Work) -> Result<Answer> {
    let cache = machine::required_cache()?;
    let (bundles, machine) = work.open(Some(cache.clone()))?;
    let embeds = |loaded: &Loaded, key: &Digest| matches!(loaded.bundle().binary(key), Ok(Some(_)));
    let known = |loaded: &Loaded, key: &Digest| embeds(loaded, key).then_some(PLACEHOLDER);
    let results = machine.compile(&bundles, &known, false)?;

    let [mut compiled, mut cached, mut embedded, mut lost] = [0; 4];
    for (loaded, result) in &results.all {
        if let Outcome::Built(_) = result.outcome {
            *match cache.path(Class::Binary, &result.key).exists() {
                _ if embeds(loaded, &result.key) => &mut embedded,
                true if result.reused => &mut cached,
                true => &mut compiled,
                false => &mut lost,
            } += 1;
        }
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
