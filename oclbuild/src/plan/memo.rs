//! Keeps in the cache what was read from a text, since build scripts run unoptimised and run again
//! after an edit to any file.

use oclbuild_core::cache::{Cache, Class};
use oclbuild_core::codec;
use oclbuild_core::key::{Digest, Hasher};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The place of one answer.
pub(super) struct Memo<'a> {
    cache: Option<&'a Cache>,
    key: Digest,
}

impl<'a> Memo<'a> {
    /// For what `question` finds in the text that `digest` stands for, with `macros` before it.
    pub fn new(cache: Option<&'a Cache>, question: &str, macros: &str, digest: &Digest) -> Self {
        let key = Hasher::new(question)
            .field("reader", env!("CARGO_PKG_VERSION"))
            .field("macros", macros)
            .field("text", digest.0)
            .finish();
        Self { cache, key }
    }

    pub fn recall<T: DeserializeOwned>(&self) -> Option<T> {
        let bytes = self.cache?.get(Class::Preprocessed, &self.key).ok()?;
        Some(codec::decode(&bytes).ok()?.0)
    }

    pub fn keep(&self, answer: &impl Serialize) {
        if let Some(cache) = self.cache {
            cache.put(Class::Preprocessed, &self.key, &codec::encode(answer));
        }
    }
}
