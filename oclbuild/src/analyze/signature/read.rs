//! Reads each kernel once for each class of plausible device that declares it, or a type that it
//! uses, differently. Only a kernel on which they all agree gets a launcher.
//!
//! ```c
//! #ifdef cl_khr_fp64
//! typedef double real;
//! #else
//! typedef float real;
//! #endif
//! kernel void scale(global real *x) {}
//! kernel void count(global int *n) {}
//! ```
//!
//! `scale` names `real`, so it is read twice, once with each typedef. The two signatures differ,
//! and it gets no launcher. `count` depends on no declaration, so it is read once and gets one.

use std::collections::{BTreeSet, HashMap};

use oclbuild_core::c::Location;
use oclbuild_core::c::lexer::{Lexeme, TokenKind};
use oclbuild_core::c::logic::{Case, Condition, Logic};
use oclbuild_core::c::{Declaration, Flattened};
use oclbuild_core::limits;

use super::kernel::split_header;
use super::parser::{Parser, Symbols, UNKNOWN_TYPE};
use super::tokens::{self, Packing, Token};
use super::{Interface, Kernel, Reading, Signature, Unbound};

/// The declarations of a program, and where to find each name.
struct Outline<'a> {
    program: &'a Flattened,
    declarations: &'a [Declaration],
    /// For each name, the declarations that may declare it.
    declarers: HashMap<&'a str, Vec<usize>>,
    /// The declarations that hold a `#pragma pack`, which acts on all that follows.
    pragmas: Vec<usize>,
    /// The types that each list of declarations gives. Most kernels of a program share a list.
    tables: HashMap<Vec<usize>, Symbols>,
}

/// The typedefs, tags and enumerators that `tokens` may declare. This is a quick guess that errs
/// towards more names, since a wrong one only has a declaration parsed needlessly.
fn declared<'a>(tokens: &[Token<'a>]) -> Vec<&'a str> {
    let (mut names, mut braces) = (Vec::new(), Vec::new());
    let mut follows_enum = false;
    for (at, token) in tokens.iter().enumerate() {
        let before = at.checked_sub(1).map_or("", |it| tokens[it].text);
        let after = tokens.get(at + 1).map_or(",", |it| it.text);
        let declares = match (token.text, braces.last()) {
            ("{", _) => {
                braces.push(std::mem::take(&mut follows_enum));
                false
            }
            ("}", _) => braces.pop().is_none(),
            (word @ ("enum" | ";"), _) => {
                follows_enum = word == "enum";
                false
            }
            ("struct" | "union", _) => false,
            _ if after == "{" => true,
            (_, None) => matches!(after, "," | "[" | "(" | ")") || after.starts_with("__attribute"),
            (_, Some(is_enum)) => *is_enum && matches!(before, "{" | ","),
        };
        names.extend(
            (declares && token.is_word && !token.text.starts_with("__attribute"))
                .then_some(token.text),
        );
    }
    names
}

/// Reads the kernels of `program`. C that is not understood costs a launcher, never the build.
pub(crate) fn read(program: &Flattened, declarations: &[Declaration]) -> Interface {
    let logic = &program.logic;
    // Devices that reach an `#error` are left out. If all do, the drivers will report that.
    let viable = Some(program.viable()).filter(|it| logic.is_plausible(*it));
    let mut interface = Interface {
        has_kernels: viable.is_none(),
        ..Interface::default()
    };
    let exactly_viable = viable.unwrap_or(Condition::ALWAYS);
    // For plausible devices this condition means the same, and it is far smaller.
    let viable = logic.as_expected(exactly_viable);
    let mut outline = Outline {
        program,
        declarations,
        declarers: HashMap::new(),
        pragmas: Vec::new(),
        tables: HashMap::new(),
    };
    let (mut names, mut definitions) = (Vec::new(), HashMap::<_, Vec<_>>::new());
    for (index, declaration) in declarations.iter().enumerate() {
        let devices = logic.and(declaration.devices, viable);
        let is_plausible = logic.is_plausible(devices);
        let is_seen = || logic.and(devices, exactly_viable) != Condition::NEVER;
        if !(is_plausible || declaration.is_kernel && is_seen()) {
            continue;
        }
        let tokens = outline.tokens(index, &mut Packing::default());
        let kernel = split_header(&tokens).filter(|_| declaration.is_kernel);
        interface.has_kernels |= declaration.is_kernel && is_plausible;
        match kernel {
            Some((name, _)) if declaration.has_body && !is_plausible => {
                interface.unexpected.insert(name.to_owned());
            }
            Some((name, _)) if declaration.has_body => {
                let known = definitions.entry(name).or_default();
                names.extend(known.is_empty().then_some(name));
                known.push((index, devices));
            }
            _ if !is_plausible => {}
            Some((name, _)) => outline.declarers.entry(name).or_default().push(index),
            None => {
                outline
                    .pragmas
                    .extend((tokens.len() < declaration.tokens.len()).then_some(index));
                for name in declared(&tokens) {
                    outline.declarers.entry(name).or_default().push(index);
                }
            }
        }
    }
    interface
        .unexpected
        .retain(|it| !definitions.contains_key(&**it));
    let read = |name| outline.kernel(name, &definitions[name], viable);
    interface.kernels = names.into_iter().filter_map(read).collect();
    interface
}

impl<'a> Outline<'a> {
    fn tokens(&self, index: usize, packing: &mut Packing) -> Vec<Token<'a>> {
        let (program, placed) = (self.program, self.declarations[index].tokens.iter());
        let token = |it: &'a oclbuild_core::c::Placed| {
            packing.token(&it.lexeme, &program.files[it.file].name, it.line)
        };
        placed.filter_map(token).collect()
    }

    /// The declarations before `kernel` that it depends on in this case, in order.
    fn dependencies(&self, kernel: usize, case: &mut Case) -> Vec<usize> {
        let (mut found, mut waiting) = (BTreeSet::new(), vec![kernel]);
        let mut take = |index: usize| {
            index < kernel && case.holds(self.declarations[index].devices) && found.insert(index)
        };
        let mut needs_pragmas = false;
        while let Some(index) = waiting.pop() {
            for lexeme in self.declarations[index].tokens.iter().map(|it| &it.lexeme) {
                needs_pragmas |= lexeme.symbol == b'{';
                if lexeme.kind == TokenKind::Word {
                    let declarers = self.declarers.get(&*lexeme.text).into_iter().flatten();
                    waiting.extend(declarers.filter(|it| take(**it)));
                }
            }
        }
        self.pragmas
            .iter()
            .filter(|_| needs_pragmas)
            .for_each(|it| _ = take(*it));
        found.into_iter().collect()
    }

    /// The signature and the required work-group size that the definition `index` has in `case`.
    fn signature(
        &mut self,
        index: usize,
        case: &mut Case,
    ) -> Reading<(Signature, Option<[u32; 3]>)> {
        let list = self.dependencies(index, case);
        let mut symbols = self.tables.remove(&list).unwrap_or_else(|| {
            let (mut symbols, mut packing) = (Symbols::default(), Packing::default());
            for &index in list.iter().filter(|it| !self.declarations[**it].is_kernel) {
                // A failure leaves its names undeclared, which the kernels that use them report.
                let _ = Parser::new(&mut symbols, &self.tokens(index, &mut packing)).declaration();
            }
            symbols
        });
        // A definition inherits the attributes of its prototypes.
        let prototypes = list.iter().filter(|it| self.declarations[**it].is_kernel);
        let headers = Vec::from_iter(
            [&index]
                .into_iter()
                .chain(prototypes)
                .map(|it| self.tokens(*it, &mut Packing::default())),
        );
        let size = headers
            .iter()
            .find_map(|it| Parser::new(&mut symbols, it).required_size());
        let parameters = split_header(&headers[0]).map_or(&[][..], |it| it.1);
        let arguments = Parser::new(&mut symbols, &[]).arguments(parameters);
        self.tables.insert(list, symbols);
        // The driver is asked for the size in any case, so one that we cannot read costs nothing.
        Ok((Signature::new(arguments?), size.and_then(Result::ok)))
    }

    /// Reads the kernel `name` from its `definitions`, each with the devices that compile it.
    fn kernel(
        &mut self,
        name: &str,
        definitions: &[(usize, Condition)],
        viable: Condition,
    ) -> Option<Kernel> {
        let logic = &self.program.logic;
        let mut readings = Vec::new();
        for &(index, devices) in definitions {
            let goes_on = |count, left| count < limits::CASES && logic.is_plausible(left);
            let (found, _) = logic.explore(devices, goes_on, |case| self.signature(index, case));
            readings.extend(found);
        }
        // Where a type is not declared at all, the program does not compile.
        if readings.iter().any(|it| it.1.is_ok()) {
            readings.retain(|it| !matches!(&it.1, Err(reason) if reason.ends_with(UNKNOWN_TYPE)));
        }
        let (mut sizes, mut signatures) = (Vec::new(), Vec::new());
        for (devices, reading) in readings {
            if let Ok((_, size)) = &reading
                && let Err(place) = sizes.binary_search(size)
            {
                sizes.insert(place, *size);
            }
            signatures.push((devices, reading.map(|it| it.0)));
        }
        let (condition, guard) = match definitions.iter().any(|it| it.1 == viable) {
            true => (None, String::new()),
            false => self.availability(name, viable),
        };
        let tokens = self.tokens(definitions[0].0, &mut Packing::default());
        let Location { file, line } = tokens.first()?.location();
        let parameters = tokens::spell(split_header(&tokens)?.1);
        Some(Kernel {
            name: name.to_owned(),
            file,
            line,
            required_size: if let [only] = sizes[..] { only } else { None },
            required_sizes: sizes.into_iter().flatten().collect(),
            binding: agreed(signatures, logic)?,
            condition,
            guard,
            declaration: format!("kernel void {name}({parameters})"),
        })
    }

    /// The [`Kernel::condition`] and [`Kernel::guard`] of a kernel that stands under an `#if`.
    fn availability(&self, name: &str, viable: Condition) -> (Option<String>, String) {
        let (program, logic) = (self.program, &self.program.logic);
        let is_named =
            |it: &&Declaration| it.is_kernel && it.tokens.iter().any(|it| it.lexeme.is(name));
        let all = self.declarations.iter().filter(is_named);
        let holders = all.fold(Condition::NEVER, |sum, it| logic.or(sum, it.devices));
        // Of the answers that one device with the kernel gives, keep those that all of them give.
        let mut needs = logic.example(holders);
        needs.retain(|(atom, answer)| {
            let yes = logic.and(holders, logic.atom(atom.text.clone(), None));
            atom.expected.is_none() && yes == if *answer { holders } else { Condition::NEVER }
        });
        let needs = Vec::from_iter(needs.iter().map(|(atom, answer)| atom.term(*answer)));
        // A macro that the program has changed since says nothing at the end of its text.
        let is_lasting = |term: &&String| match &Lexeme::list(term.trim_start_matches('!'))[..] {
            [defined, _, name, _] => defined.is("defined") && !program.macros.mentions(name),
            _ => false,
        };
        let guard = Vec::from_iter(needs.iter().filter(is_lasting).cloned()).join(" && ");
        let some_lack_it = logic.is_plausible(logic.without(viable, holders));
        (some_lack_it.then(|| needs.join(" && ")), guard)
    }
}

/// The signature that all classes of device have, or why there is none. With no `readings` there
/// is no kernel at all.
fn agreed(
    readings: Vec<(Condition, Reading<Signature>)>,
    logic: &Logic,
) -> Option<Result<Signature, Unbound>> {
    let mut readings = readings.into_iter();
    let (first, mut ours) = match readings.next()? {
        (devices, Ok(signature)) => (devices, signature),
        (_, Err(reason)) => return Some(Err(Unbound::Inexpressible(reason))),
    };
    for (devices, theirs) in readings {
        let what = match theirs {
            Ok(theirs) if ours.fingerprint == theirs.fingerprint => {
                ours.absorb(theirs);
                continue;
            }
            Ok(theirs) => ours.difference(&theirs),
            Err(_) => "its signature".into(),
        };
        // The message names only the answers that tell the two classes apart.
        let [one, other] = [first, devices].map(|it| answers(logic, it));
        let only_in = |these: &[String], those: &[String]| {
            Vec::from_iter(these.iter().filter(|it| !those.contains(it)).cloned()).join(" && ")
        };
        let mut conditions = [only_in(&one, &other), only_in(&other, &one)];
        conditions.sort();
        return Some(Err(Unbound::DeviceDependent { what, conditions }));
    }
    Some(Ok(ours))
}

/// What one of `devices` answers to the questions on which plausible devices differ.
fn answers(logic: &Logic, devices: Condition) -> Vec<String> {
    let open = logic
        .example(devices)
        .into_iter()
        .filter(|it| it.0.expected.is_none());
    open.map(|(atom, answer)| atom.term(answer)).collect()
}
