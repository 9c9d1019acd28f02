//! How much of a program's layout can change its binary, and so must be in its key.

use serde::{Deserialize, Serialize};

use super::Digest;

/// What a compiler's result can depend on. Each level includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Detail {
    /// The tokens and directives, and nothing of what lies between them.
    Tokens,
    /// Whether a token has space before it, which `#` keeps in the string that it makes.
    Spacing,
    /// The line that each token stands on.
    Lines,
    /// Every byte.
    Text,
}

impl Detail {
    /// The words through which code can see where it stands.
    pub const WORDS: [(&str, Self); 8] = [
        ("__LINE__", Self::Lines),
        ("__FILE__", Self::Lines),
        ("__FILE_NAME__", Self::Lines),
        ("__builtin_LINE", Self::Lines),
        ("__builtin_FILE", Self::Lines),
        ("__builtin_FILE_NAME", Self::Lines),
        ("__builtin_COLUMN", Self::Text),
        ("__builtin_source_location", Self::Text),
    ];

    /// The beginnings of options under which every byte counts. Debug info holds columns or the
    /// text itself, a warning about a comment can be made an error, and C++ has raw strings, in
    /// which we would take text for a comment.
    const OPTIONS: [&str; 7] = [
        "-g",
        "-s",
        "-profiling",
        "-nv-line-info",
        "-Werror",
        "-pedantic-errors",
        "-cl-std=CLC++",
    ];

    /// What a macro or an option with this text lets the compiler see. This is a search for
    /// substrings, which can only err towards more.
    pub(super) fn seen_by_macro(text: &str) -> Self {
        let words = Self::WORDS.iter().filter(|it| text.contains(it.0));
        let makes_strings = ["#", "%:", "??="].iter().any(|it| text.contains(it));
        let least = if makes_strings {
            Self::Spacing
        } else {
            Self::Tokens
        };
        words.map(|it| it.1).fold(least, Self::max)
    }

    /// What the compiler `options` let it see.
    pub(super) fn seen_by_options(options: &str) -> Self {
        let sees_text = |word: &str| {
            let word = word.trim_start_matches(['"', '\'']);
            Self::OPTIONS.iter().any(|it| word.starts_with(it))
        };
        match options.split_whitespace().any(sees_text) {
            true => Self::Text,
            false => Self::seen_by_macro(options),
        }
    }
}

/// The digests of a program's source at each [`Detail`] short of its text.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CodeDigests {
    /// What the source itself lets the compiler see.
    pub seen: Detail,
    /// For [`Detail::Tokens`], [`Detail::Spacing`] and [`Detail::Lines`].
    pub digests: [Digest; 3],
}

impl CodeDigests {
    /// The digest to key by if the compiler also sees `detail`, unless only that of the text will do.
    pub(super) fn at(&self, detail: Detail) -> Option<&Digest> {
        self.digests.get(detail.max(self.seen) as usize)
    }
}
