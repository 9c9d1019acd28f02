//! Reads the Rust that a build generated, so that launchers can be tested without `rustc`.

use std::path::Path;

use oclbuild_runtime::Result;
use oclbuild_runtime::typed::KernelSource;
use oclbuild_runtime::typed::generated::Launcher;

/// The text of `kernels.rs`. Types are found by name alone, so a test gives each its own.
pub struct Generated {
    /// The whole file.
    pub text: String,
    /// Its launchers.
    pub bindings: Vec<Binding>,
}

/// What a generated launcher passes to the runtime, and what its `launch` takes.
#[derive(Debug)]
pub struct Binding {
    /// The name of its program.
    pub program: String,
    /// The name of its kernel.
    pub kernel: &'static str,
    fingerprint: u64,
    /// The Rust type of each argument of the kernel; for a buffer, that of its elements.
    pub arguments: Vec<String>,
}

/// The text between the first `start` and the next `end`.
fn between<'a>(text: &'a str, start: &str, end: &str) -> Option<&'a str> {
    Some(text.split_once(start)?.1.split_once(end)?.0)
}

impl Binding {
    /// `text` starts at the name of the program, in the call of `Launcher::new`.
    fn parse(text: &str) -> Option<Self> {
        let mut strings = text.split('"').skip(1).step_by(2);
        let fingerprint = between(text, "\", 0x", ")")?.replace('_', "");
        let arguments = between(text, "__rt::Geometry,", ") -> ")?.lines();
        let arguments = arguments.filter_map(|line| between(line, ": ", ","));
        Some(Self {
            program: strings.next()?.to_owned(),
            kernel: strings.next()?.to_owned().leak(),
            fingerprint: u64::from_str_radix(&fingerprint, 16).ok()?,
            arguments: arguments
                .map(|it| between(it, "<", ">").unwrap_or(it).replace("__types::", ""))
                .collect(),
        })
    }

    /// Does what the generated `new` does.
    pub fn launcher(&self, source: &dyn KernelSource) -> Result<Launcher> {
        Launcher::new(source, &self.program, self.kernel, self.fingerprint)
    }
}

impl Generated {
    /// The Rust that was generated with the bundle at `path`.
    pub fn beside(path: impl AsRef<Path>) -> Self {
        let text = std::fs::read_to_string(path.as_ref().with_extension("rs")).unwrap();
        let calls = text.split("__rt::Launcher::new(source, ").skip(1);
        let bindings = calls.map(|it| Binding::parse(it).expect(it)).collect();
        Self { text, bindings }
    }

    /// The launcher of a kernel, if it has one.
    pub fn find(&self, program: &str, kernel: &str) -> Option<&Binding> {
        let mut bindings = self.bindings.iter();
        bindings.find(|it| it.program == program && it.kernel == kernel)
    }

    /// The launcher of a kernel that must have one.
    #[track_caller]
    pub fn binding(&self, program: &str, kernel: &str) -> &Binding {
        let found = self.find(program, kernel);
        found.unwrap_or_else(|| panic!("no launcher was generated for {program}:{kernel}"))
    }

    /// The type that `name` stands for, through any aliases.
    pub fn resolve<'a>(&'a self, name: &'a str) -> &'a str {
        between(&self.text, &format!("pub type {name} = "), ";").map_or(name, |it| self.resolve(it))
    }

    /// The size of a scalar or a struct.
    pub fn size_of(&self, name: &str) -> i32 {
        let name = self.resolve(name);
        match name.strip_prefix(['i', 'u', 'f']) {
            Some(bits) => bits.parse::<i32>().expect(name) / 8,
            None => self.asserted(&format!("size_of::<{name}>()")),
        }
    }

    /// The offset and the type of a struct's field.
    pub fn field(&self, name: &str, field: &str) -> (i32, &str) {
        let name = self.resolve(name);
        let body = between(&self.text, &format!("pub struct {name} {{"), "const _").expect(name);
        (
            self.asserted(&format!("offset_of!({name}, {field})")),
            between(body, &format!("pub {field}: "), ",").expect(field),
        )
    }

    fn asserted(&self, expression: &str) -> i32 {
        let value = between(&self.text, &format!("{expression} == "), ")");
        value.expect(expression).parse().unwrap()
    }
}
