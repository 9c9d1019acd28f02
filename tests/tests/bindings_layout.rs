//! Random structs and unions, whose Rust layout a kernel confirms on real drivers.

use fastrand::Rng;
use oclbuild_tests::{Driver, Project, Run};

const SCALARS: [&str; 10] = [
    "char", "uchar", "short", "ushort", "int", "uint", "long", "ulong", "float", "double",
];
const RECORDS: usize = 200;

/// Random types, and for each fact about their layout an expression in C and one in Rust.
struct Sample {
    random: Rng,
    declarations: String,
    /// Small types that later records may contain.
    nestable: Vec<String>,
    facts: Vec<(String, String)>,
}

impl Sample {
    fn new(seed: u64) -> Self {
        let mut sample = Self {
            random: Rng::with_seed(seed),
            declarations: String::new(),
            nestable: Vec::new(),
            facts: Vec::new(),
        };
        for index in 0..RECORDS {
            sample.enumeration(index);
            sample.record(index);
        }
        sample
    }

    fn one_in(&mut self, odds: u32) -> bool {
        self.random.u32(..odds) == 0
    }

    /// Now and then `packed`, `aligned` or both.
    fn attributes(&mut self, odds: u32) -> String {
        let mut text = String::new();
        if self.one_in(odds) {
            text += " __attribute__((packed))";
        }
        if self.one_in(odds) {
            text += &format!(" __attribute__((aligned(1 << {})))", self.random.u32(..7));
        }
        text
    }

    fn enumeration(&mut self, index: usize) {
        if self.one_in(10) {
            let packed = if self.random.bool() {
                "__attribute__((packed))"
            } else {
                ""
            };
            let value = self.random.i32(..) >> self.random.u32(..32);
            self.declarations += &format!("enum {packed} e{index} {{ E{index} = {value} }};\n");
            self.nestable.push(format!("enum e{index}"));
        }
    }

    fn builtin(&mut self) -> String {
        let lanes = self
            .random
            .choice(["", "", "", "", "", "2", "3", "4", "8", "16"])
            .unwrap();
        format!("{}{lanes}", self.random.choice(SCALARS).unwrap())
    }

    /// The declaration of the field `name`, and whether its type is one of ours.
    fn field(&mut self, owner: usize, name: &str) -> (String, bool) {
        let nested = self
            .one_in(4)
            .then(|| self.random.choice(&self.nestable).cloned())
            .flatten();
        let is_nested = nested.is_some();
        let mut ty = nested.unwrap_or_else(|| self.builtin());
        let mut lengths = String::new();
        if self.one_in(8) {
            // A typedef can lower an alignment as well as raise it.
            let attributes = self.attributes(2);
            self.declarations += &format!("typedef {ty} t{owner}{name}{attributes};\n");
            ty = format!("t{owner}{name}");
        } else if self.one_in(12) {
            let keyword = if self.random.bool() {
                "struct"
            } else {
                "union"
            };
            ty = format!("{keyword} {{ char a; {ty} b; }}{}", self.attributes(4));
        } else {
            while lengths.len() < 6 && self.one_in(4) {
                lengths += &format!("[{}]", self.random.u32(1..6));
            }
        }
        (
            format!("{ty} {name}{lengths}{};", self.attributes(10)),
            is_nested,
        )
    }

    fn record(&mut self, index: usize) {
        let (c, rust) = (format!("r{index}"), format!("R{index}"));
        let is_union = self.one_in(8);
        self.facts
            .push((format!("sizeof({c})"), format!("size_of::<{rust}>()")));
        self.facts
            .push((format!("__alignof__({c})"), format!("align_of::<{rust}>()")));
        let (mut body, mut nested) = (String::new(), 0);
        for field in 0..self.random.usize(1..7) {
            let name = format!("f{field}");
            let (declaration, is_nested) = self.field(index, &name);
            body += &declaration;
            nested += usize::from(is_nested);
            let member = format!("((global {c} *)out)->{name}");
            let value = if is_union {
                format!("get_{name}()")
            } else {
                name.clone()
            };
            self.facts.push((
                format!("sizeof({member})"),
                format!("size_of_val(&{rust}::default().{value})"),
            ));
            if !is_union {
                self.facts.push((
                    format!("(global char *)&{member} - (global char *)out"),
                    format!("std::mem::offset_of!({rust}, {name})"),
                ));
            }
        }
        let keyword = if is_union { "union" } else { "struct" };
        let mut text = format!(
            "typedef {keyword}{} {{ {body} }}{} {c};\n",
            self.attributes(10),
            self.attributes(6)
        );
        if self.one_in(6) {
            text = format!(
                "#pragma pack(push, {})\n{text}#pragma pack(pop)\n",
                1 << self.random.u32(..5)
            );
        }
        self.declarations += &text;
        // Limits the depth in effect, and with it the sizes.
        if nested == 0 || nested == 1 && self.one_in(3) {
            self.nestable.push(c);
        }
    }

    /// `measure` writes the facts; its struct of all records makes each part of the interface.
    fn kernel(&self) -> String {
        let members: String = (0..RECORDS).map(|i| format!("r{i} m{i};")).collect();
        let stores: String = self
            .facts
            .iter()
            .map(|(c, _)| format!("*next++ = {c};\n"))
            .collect();
        format!(
            "{}struct all {{ {members} }};
            kernel void measure(global ulong *out, global const struct all *all) {{
                global ulong *next = out;
                {stores}
            }}",
            self.declarations
        )
    }
}

/// Set `SEED` to try other types.
fn agrees_on(drivers: &[Driver]) {
    let seed = std::env::var("SEED").map_or(1, |seed| seed.parse().unwrap());
    let sample = Sample::new(seed);
    let facts: String = sample
        .facts
        .iter()
        .map(|(c, rust)| format!("({c:?}, {rust}),\n"))
        .collect();
    let project = Project::new(&[]);
    project
        .application(include_str!("../fixtures/bindings/measure.rs"))
        .file("src/facts.rs", format!("[{facts}]"))
        .file("kernels/layout.cl", sample.kernel());
    project.cargo(&["build"]).succeeds();
    for &driver in drivers {
        project.drivers(&[driver]);
        let run = Run::of(&mut project.command(project.executable("debug")));
        run.succeeds()
            .says(&format!("{} facts agree", sample.facts.len()));
    }
}

#[test]
fn random_layouts_agree_with_the_device() {
    agrees_on(&[Driver::Pocl, Driver::Oclgrind]);
}

#[test]
#[ignore = "needs Intel's runtime"]
fn random_layouts_agree_with_intel() {
    agrees_on(&[Driver::Intel]);
}
