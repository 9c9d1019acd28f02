//! Writes down the calls that make programs, for the next build to precompile.

use oclbuild_core::calls::Call;
use oclbuild_workers::replace_file;

use crate::Library;

impl Library {
    /// Records `call`, which has succeeded, if `OCLBUILD_RECORD` names a folder. A call that cannot
    /// be recorded is only logged, since the application has its program.
    pub(crate) fn record(&self, call: Call) {
        let Some(folder) = &self.loader.records else {
            return;
        };
        let Some(Ok(head)) = self.loader.bundle.map(|it| it.head()) else {
            return log::warn!("not recording a call: its library has no bundle to embed it in");
        };
        let options = call.options();
        if options.split_whitespace().any(names_a_path) {
            return log::warn!("not recording a call whose options name a path: {options}");
        }
        let (name, text) = call.record(&head.id);
        let path = folder.join(name);
        if !std::fs::read(&path).is_ok_and(|it| it == text.as_bytes())
            && let Err(error) = replace_file(&path, text.as_bytes())
        {
            log::warn!("cannot write the record {}: {error}", path.display());
        }
    }
}

/// Whether `option` ties a call to this machine. A slash in a define is taken for a division.
fn names_a_path(option: &str) -> bool {
    let is_absolute = |it: &str| std::path::Path::new(it).is_absolute() && it.len() > 1;
    option.starts_with("-I") || option.split(['=', '"']).any(is_absolute)
}
