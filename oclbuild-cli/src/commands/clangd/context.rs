//! Works out what a compiler has seen by the time it reaches each file of a bundle.
//!
//! An editor opens one file, but a header or a fragment may rely on what its includer declares
//! first. Such a file gets a prelude: a copy of the includer up to the `#include`, whose own
//! includes still lead to the real files.

use std::collections::BTreeMap;
use std::sync::Arc;

use oclbuild_core::c::directive::DirectiveKind;
use oclbuild_core::c::lexer::TokenKind;
use oclbuild_core::c::markers::SourceMap;
use oclbuild_core::c::{IncludeGraph, SourceFile, paths};
use oclbuild_core::format::bundle::{Bundle, ProgramRecord};
use oclbuild_core::model::{Additions, Defines, Identity, Unit, branch_of};

use super::macros;
use crate::answer::{Result, Status};
use crate::input::OwnedBundle;

/// How to read one file alone.
#[derive(Clone, Default)]
pub struct Context {
    /// The settings of a program that the file is part of.
    pub unit: Unit,
    /// The folders in which includes are looked up.
    pub search: Vec<String>,
    /// The whole files that the program joins in front of it.
    pub earlier: Vec<String>,
    /// Each file on the way to it, outermost first, with its text up to the `#include`.
    pub preludes: Vec<(String, Vec<u8>)>,
    /// Whether one of those includes lies within a function or an initialiser.
    pub is_inside_a_declaration: bool,
}

/// The text of `file` before the include on `line`, and whether a declaration is open there.
/// The text stops before such a declaration, and closes the conditionals that are open.
fn prelude(file: &SourceFile, line: u32) -> Option<(Vec<u8>, bool)> {
    let mut directives = file.directives.iter();
    let include = directives.find(|it| (it.line..it.next_line).contains(&line))?;
    let (mut depth, mut whole, mut is_body) = (0, 0, false);
    for (index, token) in file.code[..include.position].iter().enumerate() {
        let previous = file.code[..index].last();
        match (token.symbol, depth) {
            // The braces of `extern "C" {` hold whole declarations, and mostly lie in an `#ifdef`.
            (b'{', 0) if previous.is_some_and(|it| it.kind == TokenKind::Literal) => continue,
            (b'}', 0) => continue,
            (b'{', 0) => is_body = previous.is_some_and(|it| it.symbol == b')'),
            _ => {}
        }
        depth += i32::from(token.symbol == b'{') - i32::from(token.symbol == b'}');
        if depth == 0 && (token.symbol == b';' || token.symbol == b'}' && is_body) {
            whole = index + 1;
        }
    }
    let is_open = depth > 0;
    let end = match is_open {
        true => file.code[whole].start as usize,
        false => include.span.start,
    };
    let mut text = file.text[..end].to_vec();
    let before = file.directives.iter().take_while(|it| it.span.start < end);
    let conditionals = before.fold(0_usize, |open, it| match it.kind {
        DirectiveKind::If(_) => open + 1,
        DirectiveKind::Endif => open.saturating_sub(1),
        _ => open,
    });
    text.extend("\n#endif\n".repeat(conditionals).bytes());
    Some((text, is_open))
}

/// The folders of `shared`, and then those that only a program's own `-I` can have named.
fn search_path(shared: &[String], graph: &IncludeGraph) -> Vec<String> {
    let mut search = shared.to_vec();
    for ((from, header), found) in &graph.answers {
        let folder = found.as_ref().and_then(|it| it.strip_suffix(&header.name));
        let folder = folder.and_then(|it| it.strip_suffix('/').or(it.is_empty().then_some("")));
        let is_new = |folder: &&str| {
            (header.is_angled || *folder != paths::folder(from))
                && !search.iter().any(|it| it == folder)
        };
        search.extend(folder.filter(is_new).map(str::to_owned));
    }
    search
}

/// Finds the contexts of one bundle's files.
pub struct Reader<'a> {
    owned: &'a OwnedBundle,
    bundle: Bundle<'a>,
    given: &'a Additions,
    device: Option<&'a Identity>,
    /// The parameters for which it has made up a value.
    pub guesses: BTreeMap<String, &'static str>,
}

impl<'a> Reader<'a> {
    pub fn new(owned: &'a OwnedBundle, given: &'a Additions, device: Option<&'a Identity>) -> Self {
        Self {
            owned,
            bundle: owned.bundle(),
            given,
            device,
            guesses: BTreeMap::new(),
        }
    }

    fn unit(&self, name: &str) -> Result<Unit> {
        Ok(self.bundle.unit(name)?.unwrap_or_default().unit)
    }

    /// The item of the bundle that stands for the program `name`, and the unit to read it under.
    fn choose(&mut self, name: &str, record: &ProgramRecord) -> Result<(String, Unit)> {
        let (template, scope) = (&record.template, &record.unit.scope);
        let mut variant = template.nearest(&self.given.defines).variant_of(name);
        let lacks_values = template.matrix.is_empty() && !template.parameters.is_empty();
        if lacks_values {
            let start = format!("{name}[");
            let mut recorded = self.bundle.variant_names();
            let first = recorded.find(|it| it.starts_with(&start) && it.ends_with(']'));
            variant = first.map_or(variant, str::to_owned);
        }
        if self.bundle.unit(&variant)?.is_none() {
            variant = name.to_owned();
        }
        let item = branch_of(&variant, self.device.and_then(|it| scope.branch_for(it)));
        let mut unit = self.unit(&item)?;
        self.given.apply(&mut unit);

        // With no device to choose a `when`, the source may need a macro that only those define.
        let mut offered = Defines::default();
        for branch in (0..scope.branches.len())
            .rev()
            .filter(|_| self.device.is_none())
        {
            offered.extend(&self.unit(&branch_of(&variant, Some(branch)))?.defines);
        }
        let missing = template.missing(&unit.defines);
        if missing.is_empty() && offered.names().next().is_none() {
            return Ok((item, unit));
        }
        let graph = self.bundle.source_record(&item)?.includes;
        let files = Vec::from_iter(self.bundle.replay(&graph)?.files.into_values());
        let refuse = |cause| Status::File.because(cause);
        for (name, (head, value)) in offered.names().zip(offered.pairs()) {
            if unit.defines.get(name).is_none() && !macros::is_optional(name, &files) {
                unit.defines.set(&head, &value).map_err(refuse)?;
            }
        }
        for name in missing {
            let value = macros::guess(&name, &files);
            unit.defines.set(&name, value).map_err(refuse)?;
            self.guesses.insert(name, value);
        }
        Ok((item, unit))
    }

    /// The context of `file`, which a program with the context `outer` and these `roots` includes.
    fn included(
        &self,
        file: &str,
        (outer, roots): (&Context, &[String]),
        map: &SourceMap,
        opened: &mut BTreeMap<String, Arc<SourceFile>>,
    ) -> Result<Context> {
        let (mut context, chain) = (outer.clone(), map.included_from(file));
        let root = chain
            .last()
            .and_then(|last| roots.iter().position(|it| *it == last.file));
        context.earlier = roots[..root.unwrap_or(0)].to_vec();
        for place in chain.into_iter().rev() {
            if !opened.contains_key(&place.file) {
                let text = self.bundle.file(&place.file)?.unwrap_or_default();
                opened.insert(
                    place.file.clone(),
                    SourceFile::new(&place.file, &text).into(),
                );
            }
            if let Some((text, is_open)) = prelude(&opened[&place.file], place.line) {
                context.preludes.push((place.file, text));
                context.is_inside_a_declaration |= is_open;
            }
        }
        Ok(context)
    }

    /// Every source file with its context. A file that several programs use is read as a part of
    /// the first that lists it, or else of the first that includes it.
    pub fn contexts(&mut self) -> Result<BTreeMap<String, Context>> {
        let (bundle, shared) = (self.bundle, self.bundle.head()?.search);
        let (mut contexts, mut programs) = (BTreeMap::new(), Vec::new());
        for name in bundle.program_names().chain(bundle.template_names()) {
            let (item, unit) = self.choose(name, &bundle.unit(name)?.unwrap_or_default())?;
            let record = bundle.source_record(&item)?;
            let outer = Context {
                unit,
                search: search_path(&shared, &record.includes),
                ..Context::default()
            };
            let roots = &record.includes.roots;
            for (index, root) in roots.iter().enumerate() {
                contexts.entry(root.clone()).or_insert_with(|| Context {
                    earlier: roots[..index].to_vec(),
                    ..outer.clone()
                });
            }
            programs.push((item, outer, record.includes, record.files));
        }

        let mut opened = BTreeMap::new();
        for (item, outer, graph, inlined) in &programs {
            let new = Vec::from_iter(inlined.iter().filter(|it| !contexts.contains_key(*it)));
            if new.is_empty() {
                continue;
            }
            let map = SourceMap::new(&bundle.source(item, &outer.unit)?.text);
            for file in new {
                let context = self.included(file, (outer, &graph.roots), &map, &mut opened)?;
                contexts.insert(file.clone(), context);
            }
        }
        // Files that are included only under other defines get their program's flags, but no prelude.
        for (_, outer, graph, _) in &programs {
            for file in graph.files.keys() {
                contexts
                    .entry(file.clone())
                    .or_insert_with(|| outer.clone());
            }
        }

        let mut unused = Context {
            search: shared,
            ..Context::default()
        };
        unused.unit = self.owned.shared.clone();
        self.given.apply(&mut unused.unit);
        for (file, _) in self.owned.paths.iter().filter(|it| it.1.is_file()) {
            contexts
                .entry(file.clone())
                .or_insert_with(|| unused.clone());
        }
        Ok(contexts)
    }
}
