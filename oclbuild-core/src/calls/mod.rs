//! The calls with which an application makes programs. The runtime carries them out and records
//! them, and a build precompiles the records, so both must read a call in the same way.

mod record;
mod specialised;
mod text;

pub use self::record::{Call, ENDING, VARIABLE};
pub use self::specialised::{SpecialiseError, specialised_source};
pub use self::text::TextProgram;
use crate::compile::vendor;
use crate::model::Additions;

/// The checked arguments of a call of `specialize`.
pub fn additions(
    defines: impl IntoIterator<Item = (impl AsRef<str>, String)>,
    options: &str,
) -> Result<Additions, String> {
    let words = Vec::from_iter(options.split_whitespace());
    // We flatten the source ourselves, so we have to know of all that changes how it reads.
    let changes_the_source = |word: &str| {
        let prefixes = ["-D", "-U", "-I", "-cl-std="];
        prefixes.iter().any(|it| word.starts_with(it)) || vendor::options_read_files(word)
    };
    if let Some(word) = words.iter().find(|it| changes_the_source(it)) {
        return Err(format!(
            "specialize cannot take the option {word}; give macros as defines, and folders and \
             the version in the build's settings"
        ));
    }
    let mut additions = Additions {
        options: words.join(" "),
        ..Additions::default()
    };
    for (name, value) in defines {
        additions.defines.set(name.as_ref(), &value)?;
    }
    Ok(additions)
}
