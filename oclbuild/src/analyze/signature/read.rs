//! Reads each kernel once for each class of plausible device that declares it, or a type that it
//! uses, differently. Only a kernel on which they all agree gets a launcher.

use std::collections::{BTreeSet, HashMap};

use oclbuild_core::c::lexer::{Lexeme, TokenKind};
use oclbuild_core::c::logic::{Case, Condition, Logic};
use oclbuild_core::c::{Declaration, Flattened};
use oclbuild_core::limits;

use super::kernel::split_header;
use super::parser::{Parser, Scope, UNKNOWN_TYPE};
use super::tokens::{self, Packing, Token};
use super::{Interface, Kernel, Place, Reading, Signature, Unbound};

/// The declarations of a program, and where to find each name.
struct Outline<'a> {
    program: &'a Flattened,
    declarations: &'a [Declaration],
    declarers: HashMap<&'a str, Vec<usize>>,
    /// The declarations that hold a `#pragma pack`, which acts on all that follows.
    pragmas: Vec<usize>,
    /// The types that each list of declarations gives. Most kernels of a program share a list.
    scopes: HashMap<Vec<usize>, Scope>,
}

/// The names that a declaration of types may declare. Too many only cost time.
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
    // A device that meets an `#error` has no say. If all do, the drivers will report it.
    let viable = Some(program.viable()).filter(|it| logic.is_plausible(*it));
    let mut interface = Interface {
        has_kernels: viable.is_none(),
        ..Interface::default()
    };
    let exactly_viable = viable.unwrap_or(Condition::ALWAYS);
    // This says the same of plausible devices, and is far smaller.
    let viable = logic.as_expected(exactly_viable);
    let mut outline = Outline {
        program,
        declarations,
        declarers: HashMap::new(),
        pragmas: Vec::new(),
        scopes: HashMap::new(),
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
        let mut scope = self.scopes.remove(&list).unwrap_or_else(|| {
            let (mut scope, mut packing) = (Scope::default(), Packing::default());
            for &index in list.iter().filter(|it| !self.declarations[**it].is_kernel) {
                // A failure leaves its names undeclared, which the kernels that use them report.
                let _ = Parser::new(&mut scope, &self.tokens(index, &mut packing)).declaration();
            }
            scope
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
            .find_map(|it| Parser::new(&mut scope, it).required_size());
        let parameters = split_header(&headers[0]).map_or(&[][..], |it| it.1);
        let arguments = Parser::new(&mut scope, &[]).arguments(parameters);
        self.scopes.insert(list, scope);
        // The driver is asked for the size in any case, so one that we cannot read costs nothing.
        Ok((Signature::new(arguments?), size.and_then(Result::ok)))
    }

    fn kernel(
        &mut self,
        name: &str,
        definitions: &[(usize, Condition)],
        viable: Condition,
    ) -> Option<Kernel> {
        let (program, logic) = (self.program, &self.program.logic);
        let mut readings = Vec::new();
        for &(index, devices) in definitions {
            let goes_on = |count, left| count < limits::CASES && logic.is_plausible(left);
            readings.extend(
                logic
                    .explore(devices, goes_on, |case| self.signature(index, case))
                    .0,
            );
        }
        // Where a type is not declared at all, the program does not compile.
        if readings.iter().any(|it| it.1.is_ok()) {
            readings.retain(|it| !matches!(&it.1, Err(reason) if reason.ends_with(UNKNOWN_TYPE)));
        }
        let sizes = BTreeSet::from_iter(readings.iter().flat_map(|it| &it.1).map(|it| it.1));
        let mut readings = readings
            .into_iter()
            .map(|(devices, it)| (devices, it.map(|it| it.0)));
        let (first, binding) = readings.next()?;
        let mut binding = binding.map_err(Unbound::Inexpressible);
        for (devices, theirs) in readings {
            match (&mut binding, theirs) {
                (Err(_), _) => break,
                (Ok(ours), Ok(theirs)) if ours.fingerprint == theirs.fingerprint => {
                    ours.absorb(theirs)
                }
                (Ok(ours), theirs) => {
                    let what =
                        theirs.map_or("its signature".into(), |theirs| ours.difference(&theirs));
                    let mut conditions = [first, devices].map(|it| answers(logic, it));
                    let shared = Vec::from_iter(
                        conditions[0]
                            .iter()
                            .filter(|it| conditions[1].contains(it))
                            .cloned(),
                    );
                    conditions
                        .iter_mut()
                        .for_each(|it| it.retain(|term| !shared.contains(term)));
                    conditions.sort();
                    let conditions = conditions.map(|it| it.join(" && "));
                    binding = Err(Unbound::DeviceDependent { what, conditions });
                }
            }
        }

        // What every device that has the kernel answers, on whichever path it gets there.
        let is_named =
            |it: &&Declaration| it.is_kernel && it.tokens.iter().any(|it| it.lexeme.is(name));
        let is_conditional = definitions.iter().all(|it| it.1 != viable);
        let all = self
            .declarations
            .iter()
            .filter(|it| is_conditional && is_named(it));
        let holders = all.fold(Condition::NEVER, |sum, it| logic.or(sum, it.devices));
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
        let tokens = self.tokens(definitions[0].0, &mut Packing::default());
        let Place { file, line } = Place::of(tokens.first()?);
        Some(Kernel {
            name: name.to_owned(),
            file,
            line,
            required_size: sizes
                .first()
                .copied()
                .flatten()
                .filter(|_| sizes.len() == 1),
            required_sizes: sizes.into_iter().flatten().collect(),
            binding,
            condition: (is_conditional && logic.is_plausible(logic.without(viable, holders)))
                .then(|| needs.join(" && ")),
            guard: Vec::from_iter(needs.iter().filter(is_lasting).cloned()).join(" && "),
            declaration: format!(
                "kernel void {name}({})",
                tokens::spell(split_header(&tokens)?.1)
            ),
        })
    }
}

/// What one of `devices` answers to the questions on which plausible devices differ.
fn answers(logic: &Logic, devices: Condition) -> Vec<String> {
    let open = logic
        .example(devices)
        .into_iter()
        .filter(|it| it.0.expected.is_none());
    open.map(|(atom, answer)| atom.term(answer)).collect()
}
