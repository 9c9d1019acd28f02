//! Finds the file that an include names. A build searches folders and records the answers, so
//! that an application can flatten the same program again, under other defines, with no disk.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::digest::code_digests;
use super::directive::{DirectiveKind, Header};
use super::lexer::{Lexeme, TokenKind};
use super::predefined::Assumptions;
use super::{Flattened, Flattener, SourceError, SourceFile, paths};
use crate::model::{CodeDigests, Digest, Hasher, Unit};

/// The answer to an include.
pub enum Lookup {
    /// This file.
    File(Arc<SourceFile>),
    /// There is no such file.
    Missing,
    /// We cannot see where it would be.
    Unknown,
}

/// Something that answers includes.
pub trait Includes {
    /// The file that `header` names in the file `from`.
    fn find(&self, header: &Header, from: &SourceFile) -> Lookup;
}

/// Files by name: a disk, or those of a bundle.
pub trait Files {
    /// The file at `path`, which has `/` between its parts and may hold `.` and `..`.
    fn open(&self, path: &str) -> Option<Arc<SourceFile>>;
}

/// Searches as a C compiler does.
pub struct SearchPath<'a> {
    /// The files.
    pub files: &'a dyn Files,
    /// The folders to search, after the including file's own for a quoted name.
    pub folders: &'a [String],
}

impl Includes for SearchPath<'_> {
    fn find(&self, header: &Header, from: &SourceFile) -> Lookup {
        let Header {
            name,
            is_angled,
            is_next,
        } = header;
        let own = (!is_angled && !is_next).then(|| paths::folder(&from.name));
        // `#include __FILE__` expands to the file's whole name.
        let itself = (**name == *from.name && !is_next).then_some("");
        let folders = self.folders.iter().map(String::as_str);
        let open = |folder| {
            let open = |name: &str| self.files.open(&paths::join(folder, name));
            // Where a backslash separates folders, it must not end up inside a file's name.
            let as_written = (!cfg!(windows) || !name.contains('\\')).then(|| open(name));
            as_written
                .flatten()
                .or_else(|| open(&name.replace('\\', "/")))
        };
        let mut found = own
            .into_iter()
            .chain(folders)
            .chain(itself)
            .filter_map(open);
        let file = if *is_next {
            let found: Vec<_> = found.collect();
            let own = found.iter().rposition(|it| it.identity == from.identity);
            found.get(own.map_or(0, |it| it + 1)).cloned()
        } else {
            found.next()
        };
        file.map_or(Lookup::Missing, Lookup::File)
    }
}

/// By the name of an including file and a header, the file that was found.
type Answers<File> = BTreeMap<(String, Header), Option<File>>;

/// Every file that a program could include, and which include leads to which.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct IncludeGraph {
    /// The files that are joined to make the program, in order.
    pub roots: Vec<String>,
    /// Each file, and the first of its names if it has several.
    pub files: BTreeMap<String, String>,
    /// Where each include leads.
    pub answers: Answers<String>,
}

impl IncludeGraph {
    /// The digests of the program that has these `files` and the signatures `kernels`: to the byte,
    /// and without comments. The files decide its text under any defines, so a key can be found
    /// without flattening anything.
    pub fn digests(
        &self,
        files: &[Arc<SourceFile>],
        kernels: &BTreeMap<String, u64>,
    ) -> (Digest, CodeDigests) {
        let files = Vec::from_iter(files.iter().map(|it| &**it));
        let text = self.digest(&Vec::from_iter(files.iter().map(|it| it.digest)), kernels);
        let structure = self.digest(&vec![Digest::default(); files.len()], kernels);
        let combine = |each: &[Digest]| {
            let mut hasher = Hasher::new("code");
            hasher.field("program", structure.0);
            each.iter().for_each(|it| _ = hasher.field("file", it.0));
            hasher.finish()
        };
        (text, code_digests(&files, combine))
    }

    fn digest(&self, files: &[Digest], kernels: &BTreeMap<String, u64>) -> Digest {
        let mut hasher = Hasher::new("files");
        self.roots
            .iter()
            .for_each(|it| _ = hasher.field("root", it));
        for (file, (name, first)) in files.iter().zip(&self.files) {
            hasher
                .field("name", name)
                .field("same as", first)
                .field("file", file.0);
        }
        for ((from, it), found) in &self.answers {
            let form = [it.is_angled, it.is_next].map(u8::from);
            hasher
                .field("in", from)
                .field("include", &it.name)
                .field("form", form);
            hasher.field("found", found.as_deref().unwrap_or_default());
        }
        for (name, fingerprint) in kernels {
            hasher
                .field("kernel", name)
                .field("signature", fingerprint.to_le_bytes());
        }
        hasher.finish()
    }
}

/// Passes on the answers of other [`Includes`], and keeps them.
pub struct Recorder<'a> {
    includes: &'a dyn Includes,
    answers: RefCell<Answers<Arc<SourceFile>>>,
}

impl Includes for Recorder<'_> {
    #[inline]
    fn find(&self, header: &Header, from: &SourceFile) -> Lookup {
        let mut answers = self.answers.borrow_mut();
        let answer = answers.entry((from.name.to_string(), header.clone()));
        let answer = answer.or_insert_with(|| match self.includes.find(header, from) {
            Lookup::File(file) => Some(file),
            _ => None,
        });
        answer.clone().map_or(Lookup::Missing, Lookup::File)
    }
}

impl<'a> Recorder<'a> {
    /// A recorder with no answers yet.
    #[inline]
    pub fn new(includes: &'a dyn Includes) -> Self {
        let answers = RefCell::default();
        Self { includes, answers }
    }

    /// Adds what other defines could make `roots` include, and returns the graph and its files.
    #[inline]
    pub fn finish(self, roots: &[Arc<SourceFile>]) -> (IncludeGraph, Vec<Arc<SourceFile>>) {
        let mut waiting = roots.to_vec();
        waiting.extend(self.answers.borrow().values().flatten().cloned());
        let mut files = BTreeMap::new();
        while let Some(file) = waiting.pop() {
            if files.insert(file.name.clone(), file.clone()).is_none() {
                for header in named_headers(&file) {
                    if let Lookup::File(found) = self.find(&header, &file) {
                        waiting.push(found);
                    }
                }
            }
        }
        let mut first_names = BTreeMap::new();
        let mut graph = IncludeGraph::default();
        for (name, file) in &files {
            let first = first_names.entry(&file.identity).or_insert(name);
            graph.files.insert(name.to_string(), first.to_string());
        }
        let name = |file: &Arc<SourceFile>| file.name.to_string();
        graph.roots = roots.iter().map(name).collect();
        let answers = self.answers.into_inner().into_iter();
        graph.answers = answers
            .map(|(key, file)| (key, file.as_ref().map(name)))
            .collect();
        (graph, files.into_values().collect())
    }
}

/// The headers that `file` spells out, in includes and in `__has_include`, outside `#if 0`.
fn named_headers(file: &SourceFile) -> Vec<Header> {
    let (mut headers, mut depth, mut off_at) = (Vec::new(), 0, None);
    for kind in file.directives.iter().map(|it| &it.kind) {
        if matches!(
            kind,
            DirectiveKind::Elif(_) | DirectiveKind::Else | DirectiveKind::Endif
        ) {
            off_at.take_if(|it| *it == depth);
        }
        depth += i32::from(matches!(kind, DirectiveKind::If(_)))
            - i32::from(matches!(kind, DirectiveKind::Endif));
        match kind {
            _ if off_at.is_some() => {}
            DirectiveKind::If(_) if kind.is_never() => off_at = Some(depth),
            DirectiveKind::If(operand) | DirectiveKind::Elif(operand) => {
                let names_header = |it: &&[Lexeme]| it[2].kind == TokenKind::HeaderName;
                let read = |it: &[Lexeme]| Header::read(&it[2..], it[0].text.ends_with("next"));
                headers.extend(operand.windows(3).filter(names_header).filter_map(read));
            }
            _ => headers.extend(kind.header()),
        }
    }
    headers
}

/// Gives the answers of an [`IncludeGraph`] again.
pub struct Replay<'a> {
    /// The answers.
    pub graph: &'a IncludeGraph,
    /// The files that they name.
    pub files: HashMap<&'a str, Arc<SourceFile>>,
}

impl Includes for Replay<'_> {
    fn find(&self, header: &Header, from: &SourceFile) -> Lookup {
        match self
            .graph
            .answers
            .get(&(from.name.to_string(), header.clone()))
        {
            Some(Some(name)) => self
                .files
                .get(&**name)
                .cloned()
                .map_or(Lookup::Unknown, Lookup::File),
            Some(None) => Lookup::Missing,
            None => Lookup::Unknown,
        }
    }
}

impl Replay<'_> {
    /// The files that are joined to make the program.
    pub fn roots(&self) -> Vec<Arc<SourceFile>> {
        let names = self.graph.roots.iter();
        names
            .filter_map(|it| self.files.get(&**it).cloned())
            .collect()
    }

    /// The program under the defines of `unit`.
    pub fn flatten(&self, unit: &Unit) -> Result<Flattened, SourceError> {
        let flattener = Flattener {
            includes: self,
            defines: &unit.defines,
            assumptions: &Assumptions::of(unit),
            driver_may_read: false,
        };
        flattener.flatten(&self.roots())
    }

    /// Whether the program spells `name` anywhere, or could paste it together from two words.
    pub fn mentions(&self, name: &str, defines: &SourceFile) -> bool {
        let (mut starts, mut ends, mut pastes) = (Vec::new(), Vec::new(), false);
        let files = self.files.values().map(|it| &**it).chain([defines]);
        for file in files {
            let mut previous = Vec::new();
            for token in super::lexer::Lexer::new(&file.text) {
                let word = token.bytes(&file.text);
                let is_own_definition = std::ptr::eq(file, defines) && previous == b"define";
                if *word == *name.as_bytes() && !is_own_definition {
                    return true;
                }
                pastes |= *word == *b"##";
                starts.extend(name.as_bytes().starts_with(&word).then_some(word.len()));
                ends.extend(name.as_bytes().ends_with(&word).then_some(word.len()));
                previous.splice(.., word.iter().copied().take(7));
            }
        }
        let ends = HashSet::<usize>::from_iter(ends);
        pastes && starts.iter().any(|it| ends.contains(&(name.len() - it)))
    }
}
