//! Applies the `exclude` patterns.
//!
//! A mistyped pattern would let its files into the executable, so the usual mistakes are errors.
//! A pattern that simply matches nothing is allowed, since a published crate may lack those files.

use glob::{MatchOptions, Pattern};
use oclbuild_core::c::paths;

use crate::config::{BadSetting, Given};

pub(super) const OPTIONS: MatchOptions = MatchOptions {
    case_sensitive: true,
    require_literal_separator: true,
    require_literal_leading_dot: false,
};

struct Rule<'a> {
    given: &'a Given<String>,
    pattern: Pattern,
    has_matched: bool,
    /// The same pattern with `**/` before it.
    anywhere: Pattern,
    /// The first name that `anywhere` matches and that no pattern excludes.
    near_miss: Option<String>,
}

pub(super) struct Exclusions<'a>(Vec<Rule<'a>>);

impl<'a> Exclusions<'a> {
    pub fn new(exclude: &'a [Given<String>]) -> Result<Self, BadSetting> {
        let rule = |given: &'a Given<String>| {
            let text = paths::normalise(&given.value.replace('\\', "/"), |_| false);
            let bad = |cause: &str| given.refuse(format!("bad pattern: {cause}"));
            if text.contains('{') && text.contains(',') {
                return Err(bad("`{a,b}` is not supported; give a pattern for each"));
            }
            let parse = |text: &str| Pattern::new(text).map_err(|error| bad(error.msg));
            Ok(Rule {
                given,
                pattern: parse(&text)?,
                has_matched: false,
                anywhere: parse(&format!("**/{}", text.trim_start_matches('/')))?,
                near_miss: None,
            })
        };
        exclude.iter().map(rule).collect::<Result<_, _>>().map(Self)
    }

    /// Whether the file or folder `name`, relative to the crate, is left out.
    pub fn covers(&mut self, name: &str) -> bool {
        let mut is_covered = false;
        for rule in &mut self.0 {
            let matches = rule.pattern.matches_with(name, OPTIONS);
            rule.has_matched |= matches;
            is_covered |= matches;
        }
        for rule in self.0.iter_mut().filter(|_| !is_covered) {
            if rule.near_miss.is_none() && rule.anywhere.matches_with(name, OPTIONS) {
                rule.near_miss = Some(name.to_owned());
            }
        }
        is_covered
    }

    /// After the walk: refuses a pattern that was written as if from another folder.
    pub fn conclude(self) -> Result<(), BadSetting> {
        let mut unmatched = self.0.iter().filter(|it| !it.has_matched);
        match unmatched.find_map(|rule| Some((rule, rule.near_miss.as_ref()?))) {
            Some((rule, name)) => Err(rule.given.refuse(format!(
                "the pattern `{}` matches nothing, since it must match a whole path such as \
                 {name}; `{}` would",
                rule.pattern, rule.anywhere
            ))),
            None => Ok(()),
        }
    }
}
