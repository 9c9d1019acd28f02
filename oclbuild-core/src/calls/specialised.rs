//! The source of an embedded program under the further defines of a call of `specialize`.

use crate::c::SourceError;
use crate::format::bundle::Bundle;
use crate::format::codec::FormatError;
use crate::model::{Defines, Source, Unit};

/// Why a program cannot take the defines of a call.
#[derive(Debug, thiserror::Error)]
pub enum SpecialiseError {
    /// The program has no use for one of them, which is probably misspelt.
    #[error("the program `{program}` never mentions {name}")]
    Unmentioned {
        /// The program, as the caller named it.
        program: String,
        /// The macro.
        name: String,
    },
    /// Its source has a fault under them.
    #[error(transparent)]
    Source(SourceError),
    /// The bundle is damaged.
    #[error(transparent)]
    Format(#[from] FormatError),
}

/// Flattens `item` of `bundle` again. `unit` is its unit with the `further` defines applied, and
/// `base` is the name by which the caller knows it.
pub fn specialised_source(
    bundle: &Bundle,
    (item, base): (&str, &str),
    unit: &Unit,
    further: &Defines,
) -> Result<Source, SpecialiseError> {
    let record = bundle.source_record(item)?;
    let (replay, defines) = (bundle.replay(&record.includes)?, unit.defines.file());
    if let Some(name) = further.names().find(|it| !replay.mentions(it, &defines)) {
        let (program, name) = (base.to_owned(), name.clone());
        return Err(SpecialiseError::Unmentioned { program, name });
    }
    let explain = |mut error: SourceError| {
        if error.cause.starts_with("cannot find the include") {
            error.cause += "; a define decides which files are included, and only those that \
                the build could name are embedded, so add a [[program]] variant with this value, or add it to a matrix";
        }
        SpecialiseError::Source(error)
    };
    let flattened = replay.flatten(unit).map_err(explain)?;
    if let Some(fault) = flattened.likely_fault() {
        return Err(explain(fault.clone()));
    }
    let mut assertions = record.assertions;
    assertions.unshadow(&flattened);
    assertions.is_specialised = true;
    let text = flattened.text(&unit.defines);
    Ok(Source { text, assertions })
}
